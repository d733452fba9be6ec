"""An appended release takes its options from the earlier one. Any that are given must agree."""

import logging
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import shapely

from crowdveil.model.area import Area, make_grid, refuse_too_many_cell_steps, unpack
from crowdveil.model.area_request import AreaRequest
from crowdveil.model.counted import Counted
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.period import Period
from crowdveil.model.publication import Publication, joined_period
from crowdveil.model.unit import Unit

_log = logging.getLogger(__name__)


def new_period(old: Publication, area: Area | Mapping[str, Any] | None) -> Period:
    """The steps to add. The area may start where the earlier release ends, or where it starts."""
    before, record = old.period, old.manifest.area
    start: int | None
    if isinstance(area, Area):
        grid, asked = unpack(area)
        start, end, zone, length = asked.start, asked.end, asked.zone, asked.every
    else:
        asked_for = AreaRequest(area, tz=record.tz, every=record.every)
        if asked_for.end is None:
            raise InputError(f"Missing --end. The earlier release ends at {record.end}.")
        start, end, zone, length = asked_for.start, asked_for.end, asked_for.zone, asked_for.every
        grid = _grid_asked_for(asked_for, old.grid)
    _require_same("tz", zone.key, record.tz)
    _require_same("every", length, record.every)
    if not _same_cells(grid, old.grid):
        box = ",".join(map(str, record.bbox))
        raise InputError(
            f"These are not the cells of the earlier release (--bbox={box} --grid {record.grid}). "
            "Leave out --bbox and --grid, and its own are used."
        )
    if start not in (None, before.start, before.end) or end <= before.end:
        raise InputError(
            f"The earlier release runs from {record.start} to {record.end}, and new steps must "
            "follow it without a gap or an overlap. Give a later --end, and leave out --start."
        )
    privacy = old.manifest.privacy
    period = Period.between(before.end, end, before.every, before.zone)
    whole = joined_period(before, period)
    if privacy and privacy.unit is Unit.PERSON_DAY and before.end not in whole.day_starts:
        raise InputError(
            f"The earlier release ends in the middle of a day, at {record.end}, so that day would "
            "be measured twice for one person-day. Start a new release at the next midnight."
        )
    refuse_too_many_cell_steps(old.grid, whole)
    return period


def check_same_terms(old: Publication, **given: Any) -> None:
    """`given` holds the arguments of `release`, which are None or False where left out."""
    manifest, caps = old.manifest, old.manifest.caps
    first = manifest.parts[0].privacy if manifest.parts else manifest.privacy
    dp, target = manifest.mechanism == "dp", manifest.leakage and manifest.leakage.target_rmse
    earlier: dict[str, object] = {
        "mechanism": manifest.mechanism,
        "count": manifest.counted.value,
        "epsilon": first.epsilon if first and dp else None,
        "max_steps": caps.max_steps if dp else None,
        "rmse": target,
        "distortion": target and target * math.sqrt(old.grid.size),
        "exact": manifest.exact is not None,
        "places": manifest.exact and len(manifest.exact.places),
        "objective": manifest.learned and manifest.learned.objective,
    }
    if first:
        earlier |= {"delta": first.delta, "unit": first.unit.value}
        # A cap that covered every step was stored as the number of steps.
        of_people = dp and manifest.counted is Counted.PEOPLE
        covered = of_people and caps.max_steps == first.unit.most_steps(old.periods[0])
        if covered and isinstance(given["max_steps"], int):
            given["max_steps"] = min(given["max_steps"], caps.max_steps)
    if manifest.exact and manifest.exact.measure == "distance":
        earlier["distortion"] = manifest.exact.distortion
    for name, value in earlier.items():
        if given[name] is not None and given[name] is not False:
            _require_same(name, given[name], value)
    if given["prior"] is not None:
        if dp:
            _require_same("prior", "given", None)
        _log.warning("--prior was not read: appending carries on the earlier release's own model.")


def _require_same(name: str, given: object, earlier: object) -> None:
    if isinstance(given, float | int) and isinstance(earlier, float):
        same = math.isclose(given, earlier, rel_tol=1e-9)
    else:
        same = given == earlier
    if not same:
        option = "--" + name.replace("_", "-")
        unused = earlier is None or earlier is False
        made = f"without {option}" if unused else f"with {option} {earlier}"
        raise InputError(
            f"The earlier release was made {made}, and appended days are measured in the same way. "
            f"Leave out {option}, or start a new release."
        )


def _grid_asked_for(area: AreaRequest, old: Grid) -> Grid:
    box = area.box or old.box
    if "grid" in area.given:
        return make_grid(os.fspath(area.given["grid"]), box, area.zone_options)
    if box == old.box or old.label == "zones":
        return old
    return make_grid(old.label, box, area.zone_options)


def _same_cells(asked: Grid, old: Grid) -> bool:
    if (asked.label, asked.box, asked.size) != (old.label, old.box, old.size):
        return False
    if asked is old or old.label != "zones":
        return True
    shapes = (shapely.normalize(grid.shapes(np.arange(old.size))) for grid in (asked, old))
    return asked.ids() == old.ids() and bool(shapely.equals_exact(*shapes, tolerance=1e-9).all())
