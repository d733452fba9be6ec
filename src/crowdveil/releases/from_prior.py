"""Builds the mechanisms that are fitted on a prior, from that and other public inputs alone."""

import logging
import math
import os
from datetime import datetime, time
from numbers import Integral, Real
from pathlib import Path

import numpy as np

from crowdveil.kernel import Budget
from crowdveil.leakage.adversarial import Adversarial
from crowdveil.leakage.city import LeastLeakage
from crowdveil.leakage.crowd_model import History, fit_crowd_model
from crowdveil.leakage.finite.calibration import MAX_STEPS
from crowdveil.leakage.finite.model import refuse_too_many_states
from crowdveil.leakage.finite.stored_group import StoredGroup
from crowdveil.leakage.linear_sensor import LinearSensor
from crowdveil.leakage.paths import Paths
from crowdveil.leakage.presence_check import check_price
from crowdveil.leakage.priors import from_release, from_traces
from crowdveil.leakage.sensors import sensor_from
from crowdveil.leakage.small_group import LongerSmallGroup, SmallGroup
from crowdveil.leakage.user_sensor import UserSensor
from crowdveil.leakage.water_filling import WaterFilling
from crowdveil.model.area import refuse_too_many_cell_steps
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import PriorRecord
from crowdveil.model.period import DAY, Period, unix_seconds
from crowdveil.model.progress import working
from crowdveil.model.publication import Publication
from crowdveil.model.rounding import figure_above
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.releases.caveats import TOLERATED_ERROR
from crowdveil.releases.methods import estimate_counts
from crowdveil.releases.request import Asked
from crowdveil.statistics.protocol import Statistic
from crowdveil.store.folder import is_release, read_folder

_log = logging.getLogger(__name__)

_MOST_CELLS = {"pamdrm-agg": 50_000, "pamdrm-user": 50_000, "adversarial": 10_000}
_OBJECTIVES = ("aggregate", "worst-user")
_LEAST_RMSE, _MOST_RMSE = 0.001, 10_000
_PROTECTED_DAYS, _PROTECTED_STEPS = 14, 56  # such a prior reaches back the longer of these


def fitted(asked: Asked, grid: Grid, period: Period, read: ReadOptions) -> Statistic:
    name, rmse = asked.mechanism, _checked_target(asked, grid)
    if name == "adversarial":
        return trained(asked, grid, period, read)
    if asked.exact:
        _check_small_group(asked.places, grid, period)
        _, paths, record = _load(asked, grid, period, read, with_paths=True)
        assert paths
        return SmallGroup(name, grid, period, paths, record, asked.places, rmse, asked.distortion)
    history, _, record = _load(asked, grid, period, read, with_paths=False)
    plan, people = _plan(name, history, rmse, grid, period), history.whereabouts
    worst = None if people is None else plan.person_bits(people, period.steps).max() / period.steps
    return LeastLeakage(name, grid, period, plan, record, rmse, asked.unit, asked.delta, worst)


def trained(
    asked: Asked, grid: Grid, period: Period, read: ReadOptions, seed: int | None = None
) -> Adversarial:
    """`seed` is of the training alone, and not of the noise that the mechanism adds."""
    objective, rmse = asked.objective or _OBJECTIVES[0], _checked_target(asked, grid)
    if objective not in _OBJECTIVES:
        raise InputError(f"--objective must be {' or '.join(_OBJECTIVES)}, not {objective!r}.")
    from crowdveil.learn.city_release import learn_release
    from crowdveil.learn.samples import nearest_cells

    history, paths, record = _load(asked, grid, period, read, with_paths=True)
    assert paths
    near, rng = nearest_cells(grid), np.random.default_rng(seed)
    learned = learn_release(history, paths, near, period.slots_per_day, rmse, objective, rng)
    if learned.record.held_out_rmse > TOLERATED_ERROR * rmse:
        _log.warning(
            "On the prior's held-out days the RMSE is %.3g, against a target of %.3g. The prior "
            "is short or changes over time; a longer one may help.",
            learned.record.held_out_rmse,
            rmse,
        )
    price = check_price(np.median(history.counts.sum(axis=1)))
    return Adversarial(
        grid, period, price, learned.release, learned.leakage, learned.record, record
    )


def carried_on(old: Publication, period: Period) -> Statistic:
    """It measures the new steps, and gives the measurements and terms of all."""
    manifest, grid = old.manifest, old.grid
    if manifest.exact:
        group = StoredGroup.from_arrays(old.model)
        return LongerSmallGroup(grid, period, manifest.only_terms(), group)
    leakage, privacy, prior = manifest.leakage, manifest.privacy, manifest.prior
    if not (leakage and privacy and prior):
        raise InputError(f"A release made by {manifest.mechanism} cannot be appended to.")
    terms = sensor_from(old.model), prior, leakage.target_rmse, privacy.unit, privacy.delta
    # The prior's people were followed only through hours like the first release's.
    return LeastLeakage(manifest.mechanism, grid, period, *terms, None, old)


def protected_prior(asked: Asked, grid: Grid, period: Period) -> tuple[Traces, Asked, Period]:
    """The release that `--prior-epsilon` stands for. Its period is fixed without a look at them."""
    _checked_target(asked, grid)
    Budget.checked(asked.prior_epsilon, asked.delta, "--prior-epsilon")
    traces, (start, end) = _source(asked), _window(asked, period)
    if isinstance(traces, Publication) or asked.prior_is_public:
        raise InputError(
            "--prior-epsilon protects a prior of raw traces. Leave it out for a release, or for "
            "traces that --prior-is-public."
        )
    if start is None:
        reach = max(_PROTECTED_DAYS * DAY, _PROTECTED_STEPS * period.step_seconds)
        day = period.local(end - reach + DAY // 2).date()
        start = int(datetime.combine(day, time(), period.zone).timestamp())
    past = Period.between(start, end, period.every, period.zone)
    refuse_too_many_cell_steps(grid, past)
    if (
        asked.unit == "person-day"
        and period.local(past.end - 1).date() == period.local(period.start).date()
    ):
        raise InputError("The prior and the release would share a day. Start at local midnight.")
    return traces, Asked(unit=asked.unit, epsilon=asked.prior_epsilon, delta=asked.delta), past


def _load(
    asked: Asked, grid: Grid, period: Period, read: ReadOptions, with_paths: bool
) -> tuple[History, Paths | None, PriorRecord]:
    source, window = _source(asked), _window(asked, period)
    if not isinstance(source, Publication):
        if not asked.prior_is_public:
            raise InputError(
                "A prior made of raw traces is not protected: it can be read back from the "
                "release. With --mechanism pamdrm-agg, protect it with --prior-epsilon, such as 1. "
                "If those traces are public, say so with --prior-is-public."
            )
        return from_traces(source, read, grid, period, window, with_paths)
    if with_paths or asked.mechanism == "pamdrm-user":
        raise InputError(
            "This mechanism needs to know how each person moves, and a release holds only counts. "
            "Give public traces as --prior, with --prior-is-public, or use --mechanism pamdrm-agg "
            "without --exact."
        )
    doubt = estimate_counts(
        source.of_counts("--prior").measured, source.grid, source.period
    ).variance
    history, record = from_release(source, doubt, grid, period, window)
    if asked.prior_epsilon is not None:
        per = asked.unit.called(source.manifest.noun)
        note = (
            f"The prior's traces were made private with ε = {figure_above(asked.prior_epsilon)} "
            f"per {per}, which the stated guarantee includes."
        )
        record = record.model_copy(update={"kind": "traces", "note": note})
    return history, None, record


def _source(asked: Asked) -> Traces | Publication:
    source = asked.prior
    assert source is not None
    if isinstance(source, list) and len(source) == 1:
        (source,) = source
    if isinstance(source, str | os.PathLike) and is_release(Path(source)):
        return read_folder(Path(source))
    return source


def _window(asked: Asked, period: Period) -> tuple[int | None, int]:
    start, end = (
        None if moment is None else unix_seconds(moment, period.zone, option)
        for moment, option in (
            (asked.prior_start, "--prior-start"),
            (asked.prior_end, "--prior-end"),
        )
    )
    end = period.start if end is None else end
    if end > period.start or (start is not None and start >= end):
        raise InputError(
            "The prior must lie before the release: --prior-start, then --prior-end, then --start."
        )
    return start, end


def _plan(name: str, history: History, rmse: float, grid: Grid, period: Period) -> LinearSensor:
    with working("Fitting the prior"):
        model = fit_crowd_model(history, grid, period.slots_per_day)
    plan, people = WaterFilling.for_rmse(model, rmse), history.whereabouts
    if name == "pamdrm-agg" or people is None or plan.width == 0:
        return plan
    plans = (UserSensor.for_rmse(model, people, rmse), plan)
    return min(plans, key=lambda each: each.person_bits(people, period.steps).max())


def _check_small_group(places: int | None, grid: Grid, period: Period) -> None:
    if places is not None:
        if not (isinstance(places, Integral) and places >= 1):
            raise InputError(f"--places must be a whole number from 1, not {places!r}.")
        refuse_too_many_states([(1, min(places, grid.size) + 1)])
    if period.steps > MAX_STEPS:
        raise InputError(f"--exact takes at most {MAX_STEPS:,} steps, not {period.steps:,}.")


def _checked_target(asked: Asked, grid: Grid) -> float:
    """The RMSE to aim for."""
    name, rmse, distortion = asked.mechanism, asked.rmse, asked.distortion
    if grid.size > _MOST_CELLS[name]:
        raise InputError(
            f"{name} models at most {_MOST_CELLS[name]:,} cells, and this area has "
            f"{grid.size:,}. Use a coarser --grid."
        )
    if asked.is_private and Budget.checked(1, asked.delta).is_pure:
        raise InputError(f"{name} adds Gaussian noise, so --delta cannot be 0. Leave it out.")
    given = distortion if rmse is None else rmse
    if given is None or (rmse is not None and distortion is not None):
        raise InputError(
            "This mechanism needs the error to aim for: either --rmse or --distortion."
        )
    # The mean distance is at most the root of the mean squared distance, and close to it.
    per_cell = 1.0 if rmse is not None else math.sqrt(grid.size)
    if not (isinstance(given, Real) and _LEAST_RMSE <= given / per_cell <= _MOST_RMSE):
        raise InputError(
            f"{'--distortion' if rmse is None else '--rmse'} must be a number from "
            f"{_LEAST_RMSE * per_cell:g} to {_MOST_RMSE * per_cell:g}, not {given!r}."
        )
    return given / per_cell
