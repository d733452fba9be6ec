"""From a prior and a distortion to the plan by which one trace is distorted."""

import logging
import re
from typing import Unpack

import numpy as np

from crowdveil.leakage.track.movement import Tracks
from crowdveil.leakage.track.pdpr import LEAST_PRIOR_FIXES, TrackPlan
from crowdveil.model.errors import InputError
from crowdveil.model.period import step_seconds, time_zone
from crowdveil.read.options import Reading, ReadOptions, Traces
from crowdveil.read.tracks import read_tracks

_log = logging.getLogger(__name__)

_MOST_FIXES, _MOST_PRIOR_FIXES = 200_000, 500_000
_SHORTEST, _LONGEST = 5, 200_000  # metres


class Planner:
    """Checks the arguments that `obfuscate` and `Obfuscator` share, before anything is read."""

    def __init__(
        self,
        distortion: str | float,
        grid: str | float | None,
        every: str,
        tz: str | None,
        **reading: Unpack[Reading],
    ) -> None:
        self._sizes = _checked_sizes(distortion, grid)
        self._step = step_seconds(str(every).strip())
        self._options, self.zone = ReadOptions.parse(**reading), time_zone(tz)

    def read_trace(self, trace: Traces) -> Tracks:
        rows = read_tracks(trace, self._options, self.zone, "Rows", _MOST_FIXES)
        if rows.people > 1:
            raise InputError(f"The trace holds {rows.people:,} people, and obfuscate is for one.")
        if rows.total > _MOST_FIXES:
            raise InputError(
                f"The trace has {rows.total:,} fixes, and the limit is {_MOST_FIXES:,}."
            )
        return Tracks(rows.person, rows.micros / 1e6, rows.points)

    def plan(self, prior: Traces, trace: Tracks | None = None) -> TrackPlan:
        rows = read_tracks(prior, self._options, self.zone, "Rows of the prior", _MOST_PRIOR_FIXES)
        known = Tracks(rows.person, rows.micros / 1e6, rows.points)
        known = known if trace is None else _without(known, trace)
        if len(known.person) < LEAST_PRIOR_FIXES:
            raise InputError(
                f"The prior has {len(known.person)} usable fixes that are not in the trace, and a "
                f"model needs at least {LEAST_PRIOR_FIXES}. Give earlier traces, or public ones."
            )
        return TrackPlan.of(known, *self._sizes, self._step)


def warn_if_off_target(opening: str, displacement: float, target: float) -> None:
    if abs(displacement / target - 1) > 0.1:
        cause = (
            "Releases stay near the places that the prior already shows, which are not hidden."
            if displacement < target
            else "The person moves more than the prior expects, or the trace is short."
        )
        _log.warning(
            "%s mean displacement is %.0f m, not %.0f m. %s", opening, displacement, target, cause
        )


def _without(prior: Tracks, trace: Tracks) -> Tracks:
    """A model that had seen the trace itself would pass it on, and state too little leakage."""
    fixes = set(zip(trace.seconds.tolist(), *trace.points.round(5).T.tolist(), strict=True))
    in_prior = zip(prior.seconds.tolist(), *prior.points.round(5).T.tolist(), strict=True)
    repeated = np.array([fix in fixes for fix in in_prior])
    if repeated.any():
        _log.warning(
            "Rows of the prior left out, being in the trace too: %s.", f"{repeated.sum():,}"
        )
    return prior.take(~repeated)


def _checked_sizes(distortion: str | float, grid: str | float | None) -> tuple[float, float | None]:
    displacement = _length(distortion, "--distortion")
    cell = None if grid is None else _length(grid, "--grid")
    if cell and cell > 1.5 * displacement:
        raise InputError(
            f"A --distortion of {displacement:g} m cannot be met with cells of {cell:g} m: moving "
            "to a cell's centre would use up most of it. Give a --grid of at most 1.5 times it."
        )
    return displacement, cell


def _length(given: str | float, option: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(m|km|)", str(given).strip().lower())
    length = float(match[1]) * (1000 if match[2] == "km" else 1) if match else 0
    if not _SHORTEST <= length <= _LONGEST:
        raise InputError(
            f"{option} must be a length from {_SHORTEST}m to {_LONGEST // 1000}km, such as 500m, "
            f"not {given!r}."
        )
    return length
