"""Builds the mechanism that `release` was asked for, from public inputs alone."""

import math
from dataclasses import dataclass
from numbers import Real

from crowdveil.api.priors import PriorRequest, load_prior
from crowdveil.domain.errors import InputError
from crowdveil.domain.grid import Grid
from crowdveil.domain.period import Moment, Period
from crowdveil.domain.progress import working
from crowdveil.domain.publication import Publication
from crowdveil.domain.unit import Unit
from crowdveil.leakage.crowd_model import fit_crowd_model
from crowdveil.mechanisms.capped_counts import CappedCounts
from crowdveil.mechanisms.least_leakage import LeastLeakage
from crowdveil.mechanisms.protocol import Mechanism
from crowdveil.privacy.accounting import Budget, checked_delta
from crowdveil.traces.options import ReadOptions, Traces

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
    if request.mechanism == "dp":
        request.refuse("--mechanism pamdrm-agg", *_PRIOR_OPTIONS, "exact", "places")
        budget = Budget.checked(request.epsilon, request.delta)
        return CappedCounts(period, grid.size, budget, request.unit, request.max_steps)
    if request.mechanism != "pamdrm-agg":
        raise InputError(f"--mechanism must be dp or pamdrm-agg, not {request.mechanism!r}.")
    request.refuse("--mechanism dp", "epsilon", "max_steps")
    if request.prior is None:
        raise InputError("Missing --prior: an earlier release's folder, or public traces.")
    prior = PriorRequest(
        request.prior, request.prior_is_public, request.prior_start, request.prior_end
    )
    target = _target_rmse(request.rmse, request.distortion, grid)
    return _least_leakage(prior, target, request.unit, request.delta, grid, period, options)


def _least_leakage(
    request: PriorRequest,
    rmse: float,
    unit: Unit,
    delta: float,
    grid: Grid,
    period: Period,
    options: ReadOptions,
) -> LeastLeakage:
    if checked_delta(delta) == 0:
        raise InputError("pamdrm-agg adds Gaussian noise, so --delta cannot be 0. Leave it out.")
    if grid.size > _MAX_MODEL_CELLS:
        raise InputError(
            f"pamdrm-agg models at most {_MAX_MODEL_CELLS:,} cells, and this area has "
            f"{grid.size:,}. Use a coarser --grid."
        )
    history, record = load_prior(request, grid, period, options)
    with working("Fitting the prior"):
        model = fit_crowd_model(history, grid, period.slots_per_day)
    return LeastLeakage(period, model, record, rmse, unit, float(delta))


def _target_rmse(rmse: float | None, distortion: float | None, grid: Grid) -> float:
    given = distortion if rmse is None else rmse
    if given is None or (rmse is not None and distortion is not None):
        raise InputError("pamdrm-agg needs the error to aim for: either --rmse or --distortion.")
    # The mean distance is at most the root of the mean squared distance, and close to it.
    per_cell = 1.0 if rmse is not None else math.sqrt(grid.size)
    if not (isinstance(given, Real) and _LEAST_RMSE <= given / per_cell <= _MOST_RMSE):
        raise InputError(
            f"{'--distortion' if rmse is None else '--rmse'} must be a number from "
            f"{_LEAST_RMSE * per_cell:g} to {_MOST_RMSE * per_cell:g}, not {given!r}."
        )
    return given / per_cell
