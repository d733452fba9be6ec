"""`release --append`: more days for an earlier release, whose rows stay as they were published.

The new part takes its options from the earlier one, and any that are given must agree. It is then
measured on its own terms, with its own cap, noise and scale factor.
"""

import copy
import hashlib
import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from crowdveil.kernel import CHECK_SHARE, epsilon_of_rho, followed_by
from crowdveil.model.area import (
    Area,
    cells_asked_for,
    in_default_zone,
    is_cell_size,
    unpack,
    with_default_step,
)
from crowdveil.model.area_request import AreaRequest
from crowdveil.model.definitions import Definitions
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import AreaRecord, Part
from crowdveil.model.period import Period
from crowdveil.model.publication import Measured, Publication, joined_period, name_in_part
from crowdveil.model.unit import Unit
from crowdveil.read.options import Reading, ReadOptions
from crowdveil.releases.methods import method_of
from crowdveil.releases.request import Asked, reading_for, refuse_too_large
from crowdveil.statistics.protocol import Statistic

_log = logging.getLogger(__name__)


def edges_asked_for(
    old: Publication, area: Area | Mapping[str, Any] | None
) -> tuple[int | None, int]:
    """The start and the end. All else about the area must be the earlier release's."""
    before, record = old.period, old.manifest.area
    start: int | None
    if isinstance(area, Area):
        grid, asked = unpack(in_default_zone(with_default_step(area, record.every), before.zone))
        start, end, zone, length = asked.start, asked.end, asked.zone, asked.every
    else:
        asked_for = AreaRequest(area, tz=record.tz, every=record.every)
        if asked_for.end is None:
            raise InputError(f"Missing --end. The earlier release ends at {record.end}.")
        start, end, zone, length = asked_for.start, asked_for.end, asked_for.zone, asked_for.every
        grid = _grid_asked_for(asked_for, old.grid)
    _require_same("tz", zone.key, record.tz)
    _require_same("every", length, record.every)
    if grid.lookup and grid.lookup.content != (old.grid.lookup and old.grid.lookup.content):
        raise InputError(
            "This is not the list of places of the earlier release. Leave out --lookup, and its "
            "own is used, or start a new release."
        )
    if not _same_cells(grid, old.grid):
        box = ",".join(map(str, record.bbox))
        raise InputError(
            f"These are not the cells of the earlier release (--bbox={box} --grid {record.grid}). "
            "Leave out --bbox and --grid, and its own are used."
        )
    return start, end


def new_period(old: Publication, area: Area | Mapping[str, Any] | None) -> Period:
    """The steps to add. The area may start where the earlier release ends, or where it starts."""
    before, record, (start, end) = old.period, old.manifest.area, edges_asked_for(old, area)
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
    refuse_too_large(method_of(old.manifest.counted), old.grid, whole, old.manifest.definitions)
    return period


def check_same_terms(old: Publication, given: Mapping[str, Any], sampler: str) -> None:
    """`given` holds the arguments of `release`, which are None or False where left out."""
    manifest, caps = old.manifest, old.manifest.caps
    first = manifest.parts[0].privacy if manifest.parts else manifest.privacy
    dp, target = manifest.mechanism == "dp", manifest.leakage and manifest.leakage.target_rmse
    earlier: dict[str, object] = {
        "mechanism": manifest.mechanism,
        "count": manifest.counted,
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
        covered = dp and _covered_all(old)
        if covered and isinstance(given["max_steps"], int):
            given = {**given, "max_steps": min(given["max_steps"], caps.max_steps)}
    if manifest.exact and manifest.exact.measure == "distance":
        earlier["distortion"] = manifest.exact.distortion
    for name, value in earlier.items():
        if given[name] is not None and given[name] is not False:
            _require_same(name, given[name], value)
    for name, meaning in manifest.definitions.meaning.items():
        field = "breakdown" if name == "by" else name
        if (
            given[name] is not None
            and Definitions(**{field: str(given[name])}).meaning[name] != meaning
        ):
            _require_same(name, given[name], getattr(manifest.definitions, field))
    if given["prior"] is not None:
        if dp:
            _require_same("prior", "given", None)
        _log.warning("--prior was not read: appending carries on the earlier release's own model.")
    if sampler != manifest.sampler:
        _log.warning(
            "The earlier noise was drawn with --sampler %s, and this part's is with %s.",
            manifest.sampler,
            sampler,
        )


def reading_of(made: Publication, given: Mapping[str, Any]) -> ReadOptions:
    """A release's own options for reading, but for those that are given."""
    manifest, typed = made.manifest, {k: v for k, v in given.items() if v is not None}
    if unknown := (recorded := manifest.reading or {}).keys() - Reading.__annotations__.keys():
        raise InputError(f"The release was read with {min(unknown)!r}, which is unknown. Upgrade.")
    public = {name: value for name, value in recorded.items() if name not in ("where", "sql")}
    read = ReadOptions.parse(**{**public, **typed})
    for name in ["where", *["sql"] * ("sql" in recorded)] if recorded else ():
        if read.recorded.get(name) != recorded.get(name):
            raise InputError(
                f"The release was made with a --{name} that it does not keep. Give it again, as it "
                "was."
                if name in recorded
                else f"The release was made without --{name}. Leave it out."
            )
    unit = manifest.privacy.unit if manifest.privacy else Unit.PERSON
    return reading_for(read, method_of(manifest.counted), unit, manifest.definitions)


def same_reading(old: Publication, given: Mapping[str, Any]) -> ReadOptions:
    """Another column for the person would make the stated ε false, so every option carries over."""
    read = reading_of(old, given)
    if old.manifest.reading is None:  # Formats 1 and 2 did not record them.
        return replace(read, sure_of_person=True)
    secret = {name: given.get(name) for name in ("where", "sql")}
    for name, earlier in reading_of(old, secret).recorded.items():
        both = read.recorded[name], earlier
        _require_same(name, *(_as_typed(value) for value in both))
    return read


def _as_typed(value: object) -> object:
    if not isinstance(value, Mapping):
        return value
    return ",".join(f"{field}={column}" for field, column in sorted(value.items())) or None


def continued(old: Publication, period: Period, cap_is_given: bool) -> Statistic:
    manifest, caps = old.manifest, old.manifest.caps
    if manifest.mechanism != "dp":
        from crowdveil.releases.from_prior import carried_on  # It loads much of SciPy.

        return carried_on(old, period)
    first = manifest.parts[0].privacy if manifest.parts else manifest.privacy
    assert first
    # Where a unit had one step, formats 1 and 2 did not say that the cap was left open.
    given = not caps.chosen_privately and not (_covered_all(old) and "totals" in old.measurements)
    epsilon, choice = first.epsilon, manifest.area_choice
    if first.unit is Unit.PERSON_DAY and choice and "end" in choice.chosen:
        # Later days had a vote on the end, so each has spent that share of its budget already.
        left = 1 - choice.budget_share - float(CHECK_SHARE)
        epsilon = epsilon_of_rho(first.rho * left, first.delta) if first.rho else epsilon * left
    return Asked(
        count=manifest.counted,
        unit=first.unit,
        epsilon=epsilon,
        delta=first.delta,
        max_steps=caps.max_steps if given or cap_is_given else None,
    ).counting(old.grid, period)


def identity(old: Publication) -> str:
    """A ledger knows the earlier release by its stored counts, wherever its folder is now."""
    stored = old.older or old
    digest = hashlib.sha256(stored.estimates.count.astype(np.float64, copy=False).tobytes())
    for measurement in stored.measurements.values():
        digest.update(measurement.noisy.astype(np.int64, copy=False).tobytes())
    return digest.hexdigest()


def joined(old: Publication, new: Measured, period: Period, sampler: str) -> Measured:
    earlier = old.manifest
    parts = [
        *(earlier.parts or [_part(earlier.area, old.measured, earlier.sampler)]),
        _part(AreaRecord.of(old.grid, period), new, sampler),
    ]
    privacy = earlier.privacy and followed_by(*(part.privacy for part in parts if part.privacy))
    if earlier.mechanism != "dp":  # It carries on a filter, and gives the readings of all steps.
        return replace(new, terms=new.terms.only_terms(parts=parts, privacy=privacy))
    measurements, split = dict(old.measurements), dict(earlier.budget_split)
    for name, added in new.measurements.items():
        own = name_in_part(name, len(parts))
        measurements[own], split[own] = replace(added, name=own), new.terms.budget_split[name]
    by_value = list(dict.fromkeys(earlier.by_value + new.terms.by_value))
    terms = earlier.only_terms(parts=parts, privacy=privacy, budget_split=split, by_value=by_value)
    return Measured(terms, measurements)


def _part(area: AreaRecord, measured: Measured, sampler: str) -> Part:
    terms, has_habits = measured.terms, "habits" in measured.measurements
    return Part(
        start=area.start,
        end=area.end,
        steps=area.steps,
        privacy=terms.privacy,
        scale_factor=terms.scale_factor,
        scale_error=terms.scale_error,
        noise_if_pure=terms.noise_if_pure,
        has_habits=has_habits,
        sampler=sampler,
        caps=terms.caps if has_habits else terms.caps.model_copy(update={"habits": None}),
    )


def _covered_all(old: Publication) -> bool:
    caps, privacy = old.manifest.caps, old.manifest.privacy
    assert privacy
    return caps.of == "steps" and caps.max_steps == privacy.unit.most_steps(old.periods[0])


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
    box, given = area.box or old.box, area.given
    if "grid" in given or (box != old.box and is_cell_size(old.label)):
        grid = cells_asked_for({"grid": old.label, **given}, box)
    else:
        grid = copy.copy(old)
        if "lookup" in given:
            grid.lookup = cells_asked_for(given, None).lookup
    grid.lookup = grid.lookup or old.lookup
    return grid


def _same_cells(asked: Grid, old: Grid) -> bool:
    if (asked.label, asked.box, asked.size) != (old.label, old.box, old.size):
        return False
    if old.label != "zones":
        return True
    shapes = (shapely.normalize(grid.shapes(np.arange(old.size))) for grid in (asked, old))
    return asked.ids() == old.ids() and bool(shapely.equals_exact(*shapes, tolerance=1e-9).all())
