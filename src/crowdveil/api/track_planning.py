"""From a prior and a distortion to the plan by which one trace is distorted."""

import logging
import re
from zoneinfo import ZoneInfo

from crowdveil.leakage.track.movement import Tracks
from crowdveil.leakage.track.pdpr import TrackPlan
from crowdveil.model.errors import InputError
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.read.tracks import TrackRows, read_tracks

_log = logging.getLogger(__name__)

_MOST_PRIOR_FIXES, _LEAST_PRIOR_FIXES = 500_000, 20
_SHORTEST, _LONGEST = 5, 200_000  # metres


def read_prior(prior: Traces, options: ReadOptions, zone: ZoneInfo) -> TrackRows:
    return read_tracks(prior, options, zone, "Rows of the prior", _MOST_PRIOR_FIXES)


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


def as_tracks(rows: TrackRows) -> Tracks:
    return Tracks(rows.person, rows.micros / 1e6, rows.points)


def plan_from(prior: Tracks, displacement: float, cell: float | None) -> TrackPlan:
    if len(prior.person) < _LEAST_PRIOR_FIXES:
        raise InputError(
            f"The prior has {len(prior.person)} usable fixes that are not in the trace, and a "
            f"model needs at least {_LEAST_PRIOR_FIXES}. Give earlier traces, or public ones."
        )
    return TrackPlan.of(prior, displacement, cell)


def checked_sizes(distortion: str | float, grid: str | float | None) -> tuple[float, float | None]:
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
