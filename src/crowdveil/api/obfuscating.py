"""`obfuscate`: one person's trace, distorted online."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np
import pyarrow as pa

from crowdveil.api.track_planning import (
    as_tracks,
    checked_sizes,
    plan_from,
    read_prior,
    warn_if_off_target,
)
from crowdveil.leakage.track.lattice import metres
from crowdveil.leakage.track.movement import Tracks
from crowdveil.leakage.track.pdpr import TrackRun
from crowdveil.leakage.uniforms import system_uniforms
from crowdveil.model.display import Facts
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_file, staged
from crowdveil.model.period import time_zone
from crowdveil.model.progress import tracked
from crowdveil.model.track_files import check_track_name, write_track
from crowdveil.pages.track_page import render_tracks
from crowdveil.read.options import Reading, ReadOptions, Traces
from crowdveil.read.sources import trace_files
from crowdveil.read.tracks import TrackRows, read_tracks

_log = logging.getLogger(__name__)

_MOST_FIXES = 200_000
_ASSUMPTION = (
    "This is not differential privacy. The prior is assumed known to the observer, so the places "
    "and habits in it are not protected. Times are not protected."
)


@dataclass(frozen=True, repr=False, kw_only=True)
class Obfuscation(Facts):
    """A distorted trace. `table` may be shared; the figures are for the trace's owner alone."""

    table: pa.Table  # time, lat and lon
    mean_displacement: float  # in metres
    bits_per_fix: float | None  # over the fixes inside the model's places, if there were any
    unmodelled_fixes: int  # the others, which got planar Laplace noise
    cell_size: float  # in metres
    places: int

    def _title(self) -> str:
        return "Obfuscated trace (these figures are for its owner only)"

    def _facts(self) -> dict[str, str]:
        facts = {
            "Fixes": f"{len(self.table):,}",
            "Grid": f"{self.cell_size:,.0f} m, with {self.places:,} places in the model",
            "Mean displacement": f"{self.mean_displacement:,.0f} m",
            "Leakage": "not measured, since no fix was where the prior has been",
        }
        if self.bits_per_fix is not None:
            facts["Leakage"] = f"{self.bits_per_fix:.3f} bits a fix, as the prior's model sees it"
        if self.unmodelled_fixes:
            facts["Far from the prior"] = (
                f"{self.unmodelled_fixes:,} fixes got planar Laplace noise, and are not in the "
                "leakage. A long stay there can be found by averaging."
            )
        return facts | {"Note": _ASSUMPTION}


def obfuscate(
    trace: Traces,
    *,
    prior: Traces,
    distortion: str | float,
    grid: str | float | None = None,
    output: str | os.PathLike[str] | None = None,
    page: str | os.PathLike[str] | None = None,
    tz: str | None = None,
    **reading: Unpack[Reading],
) -> Obfuscation:
    """Moves each fix of one person's trace to a public grid, leaking as little as it can.

    Each release depends only on the fixes up to it. It is not differentially private, times are
    not protected, and the prior is assumed known to the observer.

    Args:
        trace: One person's fixes, which need no person column.
        prior: That person's earlier fixes, or public traces from the same city.
        distortion: The mean displacement, such as `"500m"` or `"1km"`, or a number of metres.
        grid: The size of the grid's cells. The distortion or half of it, if left out.
        output: A `.csv`, `.gpx` or `.parquet` file for the released trace.
        page: An `.html` file that draws both tracks. It is confidential.
        tz: The zone of times that have no offset. The reading options are as for `release`.
    """
    sizes, zone = checked_sizes(distortion, grid), time_zone(tz)
    options = ReadOptions.parse(**reading)
    _check_outputs(output, page, [*trace_files(trace), *trace_files(prior)])
    true = read_tracks(trace, options, zone, "Rows", _MOST_FIXES)
    if true.people > 1:
        raise InputError(f"The trace holds {true.people:,} people, and obfuscate is for one.")
    if true.total > _MOST_FIXES:
        raise InputError(f"The trace has {true.total:,} fixes, and the limit is {_MOST_FIXES:,}.")
    known = read_prior(prior, options, zone)
    plan = plan_from(_without(known, true), *sizes)
    run, seconds = TrackRun(plan, system_uniforms), true.micros / 1e6
    released = [
        run.step(seconds[fix], true.points[fix]) for fix in tracked("Distorting", range(true.total))
    ]
    points = np.array([fix.point for fix in released])
    bits = [fix.bits for fix in released if fix.bits is not None]
    times = pa.array(true.micros, pa.timestamp("us", zone.key))
    result = Obfuscation(
        table=pa.table({"time": times, "lat": points[:, 0], "lon": points[:, 1]}),
        mean_displacement=float(metres(true.points, points).mean()),
        bits_per_fix=float(np.mean(bits)) if bits else None,
        unmodelled_fixes=true.total - len(bits),
        cell_size=plan.movement.places.lattice.size,
        places=len(plan.movement.places.cells),
    )
    warn_if_off_target("The", result.mean_displacement, plan.displacement)
    if output is not None:
        with staged(Path(output)) as draft:
            write_track(result.table, draft)
    if page is not None:
        with staged(Path(page)) as draft:
            draft.touch(0o600)
            draft.write_text(render_tracks(result.table, true.points, result._facts()), "utf-8")
    return result


def _without(prior: TrackRows, trace: TrackRows) -> Tracks:
    """A model that had seen the trace itself would pass it on, and state too little leakage."""
    fixes = set(zip(trace.micros.tolist(), *trace.points.round(5).T.tolist(), strict=True))
    in_prior = zip(prior.micros.tolist(), *prior.points.round(5).T.tolist(), strict=True)
    repeated = np.array([fix in fixes for fix in in_prior])
    if repeated.any():
        _log.warning(
            "Rows of the prior left out, being in the trace too: %s.", f"{repeated.sum():,}"
        )
    return as_tracks(prior).take(~repeated)


def _check_outputs(
    output: str | os.PathLike[str] | None, page: str | os.PathLike[str] | None, inputs: list[Path]
) -> None:
    if output is not None:
        check_track_name(Path(output))
    if page is not None and Path(page).suffix.lower() != ".html":
        raise InputError(f"The page {page} must end in .html.")
    for file in (Path(given) for given in (output, page) if given is not None):
        check_file(file)
        if file.exists() and any(map(file.samefile, inputs)):
            raise InputError(f"{file} is one of the inputs. Write to another file.")
