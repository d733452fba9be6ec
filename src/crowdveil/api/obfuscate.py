"""`obfuscate` and `Obfuscator`: one person's trace, distorted online."""

import math
import os
from datetime import datetime
from pathlib import Path
from typing import Unpack

import numpy as np

from crowdveil.api.options import ReadingAndLooks, apart
from crowdveil.leakage.track.files import check_outputs, write_track
from crowdveil.leakage.track.movement import step_start
from crowdveil.leakage.track.obfuscation import PROTECTION, Obfuscation, distorted
from crowdveil.leakage.track.page import render_tracks
from crowdveil.leakage.track.pdpr import TrackRun
from crowdveil.leakage.track.planning import Planner, warn_if_off_target
from crowdveil.leakage.uniforms import system_uniforms
from crowdveil.model.errors import InputError
from crowdveil.model.output import staged, write_page
from crowdveil.read.options import Reading, Traces
from crowdveil.read.sources import trace_files


def obfuscate(
    trace: Traces,
    *,
    prior: Traces,
    distortion: str | float,
    grid: str | float | None = None,
    every: str = "5m",
    output: str | os.PathLike[str] | None = None,
    page: str | os.PathLike[str] | None = None,
    tz: str | None = None,
    **shared: Unpack[ReadingAndLooks],
) -> Obfuscation:
    """Moves one person's trace onto a public grid and step, leaking as little as it can. Not DP.

    Each release depends only on the fixes up to it. Which steps have a fix is not hidden.

    Args:
        trace: One person's fixes, which need no person column.
        prior: That person's earlier fixes, or public traces from the same city. It is assumed
            known to the observer.
        distortion: The mean displacement, such as `"500m"` or `"1km"`, or a number of metres.
        grid: The size of the grid's cells. The distortion or half of it, if left out.
        every: The public step. Only the first fix in each is released, dated at its start.
        output: A `.csv`, `.gpx` or `.parquet` file for the released trace.
        page: An `.html` file that draws both tracks. It is confidential.
        tz: The zone of times that have no offset, and of those written. UTC if left out.
        **shared: As for `release`. Those for reading apply to both the trace and the prior.

    Example:
        >>> from datetime import datetime
        >>> import pyarrow as pa
        >>> def walk(day):
        ...     times = [datetime(2024, 5, day, 9, minute, 17) for minute in range(60)]
        ...     lats = [45.5 + minute / 1000 for minute in range(60)]
        ...     return pa.table({"time": times, "lat": lats, "lon": [5.1] * 60})
        >>> shared = crowdveil.obfuscate(walk(14), prior=walk(13), distortion="1km").table
        >>> len(shared), str(shared["time"][1])
        (12, '2024-05-14 09:05:00+00:00')
    """
    reading, look = apart(shared)
    planner = Planner(distortion, grid, every, tz, **reading)
    check_outputs(output, page, [*trace_files(trace), *trace_files(prior)])
    fixes = planner.read_trace(trace)
    plan = planner.plan(prior, fixes)
    true = fixes.on_steps(plan.step)
    result = distorted(true, plan, planner.zone)
    if output is not None:
        with staged(Path(output)) as draft:
            write_track(result.table, draft)
    if page is not None:
        write_page(Path(page), render_tracks(result, true.points, look), confidential=True)
    return result


class Obfuscator:
    """Distorts one person's fixes as they come, with the operating system's randomness. Not DP.

    The moment at which a release is sent is a time too. Send one for each step, when the step
    ends, and date it with `step_start`.

    Args:
        prior: That person's earlier fixes, or public traces from the same city. It is assumed
            known to the observer.
        distortion: The mean displacement, such as `"500m"` or `"1km"`, or a number of metres.
        grid: The size of the grid's cells. The distortion or half of it, if left out.
        every: The public step. Only the first fix in each is released, dated at its start.
        tz: The zone of times that have no offset. UTC if left out.
        **reading: As for `release`.

    Example:
        >>> from datetime import datetime
        >>> city = crowdveil.simulate(people=20, days=1)
        >>> live = crowdveil.Obfuscator(city.table, distortion="5km")
        >>> now = datetime(2024, 5, 14, 9, 7, 31)
        >>> lat, lon = live.step(now, city.table["lat"][0].as_py(), city.table["lon"][0].as_py())
        >>> str(live.step_start(now))
        '2024-05-14 09:05:00+00:00'
    """

    def __init__(
        self,
        prior: Traces,
        *,
        distortion: str | float,
        grid: str | float | None = None,
        every: str = "5m",
        tz: str | None = None,
        **reading: Unpack[Reading],
    ) -> None:
        planner = Planner(distortion, grid, every, tz, **reading)
        plan = planner.plan(prior)
        warn_if_off_target("On the prior, the", plan.rehearsed, plan.displacement)
        self._run, self._step, self._zone = TrackRun(plan, system_uniforms), plan.step, planner.zone
        self._latest, self._shared = -math.inf, (math.nan, math.nan)

    def step(self, time: datetime, lat: float, lon: float) -> tuple[float, float]:
        """The latitude and longitude to share. Later fixes of a step get those of its first."""
        start = self.step_start(time).timestamp()
        if not (abs(lat) <= 90 and abs(lon) <= 180):
            raise InputError("The latitude or the longitude is out of range, or NaN.")
        if start < self._latest:
            raise InputError(f"Fixes must come in order, and {time} is before the previous one.")
        if start > self._latest:
            shared = self._run.step(start, np.array([lat, lon], float)).point
            self._latest, self._shared = start, (float(shared[0]), float(shared[1]))
        return self._shared

    def step_start(self, time: datetime) -> datetime:
        """The time to share in place of a fix's own."""
        if not isinstance(time, datetime):
            raise InputError(f"The time must be a datetime, not {time!r}.")
        seconds = time.replace(tzinfo=time.tzinfo or self._zone).timestamp()
        return datetime.fromtimestamp(float(step_start(seconds, self._step)), self._zone)

    def __repr__(self) -> str:
        return f"Obfuscator. {PROTECTION}"
