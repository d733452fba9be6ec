"""Builds the mechanism that `release` was asked for, from public inputs alone."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from crowdveil.api.adversarial_choice import train_adversarial
from crowdveil.api.priors import PriorRequest, load_people, load_prior, needs_people
from crowdveil.leakage.crowd_model import History, fit_crowd_model
from crowdveil.leakage.finite.calibration import MAX_STEPS
from crowdveil.leakage.finite.model import refuse_too_many_states
from crowdveil.leakage.finite.stored_group import StoredGroup
from crowdveil.leakage.linear_sensor import LinearSensor
from crowdveil.leakage.sensors import sensor_from
from crowdveil.leakage.user_sensor import UserSensor
from crowdveil.leakage.water_filling import WaterFilling
from crowdveil.mechanisms.capped_counts import CappedCounts
from crowdveil.mechanisms.least_leakage import LeastLeakage
from crowdveil.mechanisms.protocol import Mechanism
from crowdveil.mechanisms.small_group import LongerSmallGroup, SmallGroup
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Terms
from crowdveil.model.period import Moment, Period
from crowdveil.model.progress import working
from crowdveil.model.publication import Publication
from crowdveil.model.unit import Unit
from crowdveil.privacy.accounting import Budget, checked_delta
from crowdveil.read.options import ReadOptions, Traces

_NAMES = ("dp", "pamdrm-agg", "pamdrm-user", "adversarial")
_MAX_MODEL_CELLS = 50_000
_LEAST_RMSE, _MOST_RMSE = 0.001, 10_000
_PRIOR_OPTIONS = ("prior", "prior_is_public", "prior_start", "prior_end", "rmse", "distortion")


@dataclass(frozen=True, kw_only=True)
class MechanismRequest:
    """The arguments of `release` with the same names."""

    mechanism: str
    unit: Unit
    epsilon: float | None = None
    delta: float = 1e-6
    max_steps: int | None = None
    prior: Traces | Publication | None = None
    prior_is_public: bool = False
    prior_start: Moment | None = None
    prior_end: Moment | None = None
    rmse: float | None = None
    distortion: float | None = None
    exact: bool = False
    places: int | None = None
    objective: str | None = None

    def refuse(self, owner: str, *names: str) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None and value is not False:
                option = "--" + name.replace("_", "-")
                raise InputError(f"{option} goes with {owner}. Leave it out, or use that.")


def choose_mechanism(
    request: MechanismRequest, grid: Grid, period: Period, options: ReadOptions
) -> Mechanism:
    name = request.mechanism
    if name not in _NAMES:
        raise InputError(f"--mechanism must be one of {', '.join(_NAMES)}, not {name!r}.")
    if name != "adversarial":
        request.refuse("--mechanism adversarial", "objective")
    if name == "dp":
        request.refuse("--mechanism pamdrm-agg", *_PRIOR_OPTIONS, "exact", "places")
        budget = Budget.checked(request.epsilon, request.delta)
        return CappedCounts(period, grid.size, budget, request.unit, request.max_steps)
    request.refuse("--mechanism dp", "epsilon", "max_steps")
    if not request.exact:
        request.refuse("--exact", "places")
    if request.prior is None:
        raise InputError("Missing --prior: an earlier release's folder, or public traces.")
    prior = PriorRequest(
        request.prior, request.prior_is_public, request.prior_start, request.prior_end
    )
    rmse = _target_rmse(request.rmse, request.distortion, grid)
    if name == "adversarial":
        request.refuse("--mechanism pamdrm-agg or pamdrm-user", "exact")
        return train_adversarial(prior, rmse, request.objective, grid, period, options)
    if grid.size > _MAX_MODEL_CELLS:
        raise InputError(
            f"{name} models at most {_MAX_MODEL_CELLS:,} cells, and this area has "
            f"{grid.size:,}. Use a coarser --grid."
        )
    if request.exact:
        _check_small_group(request.places, grid, period)
        _, paths, record = load_people(prior, grid, period, options)
        return SmallGroup(name, paths, record, request.places, rmse, request.distortion)
    if checked_delta(request.delta) == 0:
        raise InputError(f"{name} adds Gaussian noise, so --delta cannot be 0. Leave it out.")
    history, record = load_prior(prior, grid, period, options)
    plan, people = _plan(name, history, rmse, grid, period), history.whereabouts
    worst = None if people is None else plan.person_bits(people, period.steps).max() / period.steps
    return LeastLeakage(name, period, plan, record, rmse, request.unit, float(request.delta), worst)


def continued(old: Publication, whole: Period) -> Mechanism:
    """Carries on a release that was made from a prior, to the end of the `whole` period.

    It measures the presence of the new steps, and gives the measurements and terms of all.
    """
    manifest = old.manifest
    if manifest.exact:
        terms = Terms(**{name: getattr(manifest, name) for name in Terms.model_fields})
        return LongerSmallGroup(terms, StoredGroup.from_arrays(old.model))
    leakage, privacy = manifest.leakage, manifest.privacy
    if not (leakage and privacy and manifest.prior):
        raise InputError(f"A release made by {manifest.mechanism} cannot be appended to.")
    return LeastLeakage(
        manifest.mechanism,
        whole,
        sensor_from(old.model),
        manifest.prior,
        leakage.target_rmse,
        privacy.unit,
        privacy.delta,
        None,  # The prior's people were followed only through hours like the first release's.
        old.measurements["sensor"].noisy,
    )


def _plan(name: str, history: History, rmse: float, grid: Grid, period: Period) -> LinearSensor:
    if name == "pamdrm-user" and history.whereabouts is None:
        raise needs_people()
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


def _target_rmse(rmse: float | None, distortion: float | None, grid: Grid) -> float:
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
