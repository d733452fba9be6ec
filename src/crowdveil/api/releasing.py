"""`release`: from traces to counts that may be published."""

import logging
import math
import os
from importlib.metadata import version
from numbers import Real
from pathlib import Path

import numpy as np

from crowdveil.api.counting import warn_if_days_are_utc
from crowdveil.api.priors import PriorRequest, load_prior
from crowdveil.api.released import Release
from crowdveil.domain.area import Area, unpack
from crowdveil.domain.errors import InputError
from crowdveil.domain.grid import Grid
from crowdveil.domain.manifest import AreaRecord, Manifest, NoiseRecord
from crowdveil.domain.output import check_new_folder
from crowdveil.domain.period import Moment, Period
from crowdveil.domain.progress import working
from crowdveil.domain.publication import Publication
from crowdveil.domain.unit import Unit
from crowdveil.estimate.caveats import caveats
from crowdveil.estimate.estimators import estimate_counts
from crowdveil.estimate.intervals import with_intervals
from crowdveil.estimate.protocol import too_little_data
from crowdveil.leakage.crowd_model import fit_crowd_model
from crowdveil.mechanisms.capped_counts import CappedCounts
from crowdveil.mechanisms.least_leakage import LeastLeakage
from crowdveil.mechanisms.protocol import Measured, Mechanism
from crowdveil.privacy.accounting import Budget, checked_delta
from crowdveil.privacy.noise_source import noise_source
from crowdveil.traces.fixes import open_fixes
from crowdveil.traces.options import Columns, ReadOptions, Traces
from crowdveil.traces.presence import require_presence

_log = logging.getLogger(__name__)

_MAX_MODEL_CELLS = 50_000
_LEAST_RMSE, _MOST_RMSE = 0.001, 10_000
_TOLERATED_ERROR = 1.25


def release(
    traces: Traces,
    area: Area,
    *,
    epsilon: float | None = None,
    delta: float = 1e-6,
    unit: str = "person",
    max_steps: int | None = None,
    mechanism: str = "dp",
    prior: Traces | Release | None = None,
    prior_is_public: bool = False,
    prior_start: Moment | None = None,
    prior_end: Moment | None = None,
    rmse: float | None = None,
    distortion: float | None = None,
    sampler: str = "builtin",
    output: str | os.PathLike[str] | None = None,
    columns: Columns | None = None,
    time_format: str | None = None,
    encoding: str = "utf-8",
) -> Release:
    """Publishes noisy counts of the people in each cell and step. Every call spends the budget.

    Facts about the raw data, such as dropped rows, go to the `crowdveil` logger and never into
    the release.

    Args:
        traces: Files, folders or globs, or pandas, Polars or Arrow tables.
        area: The cells and steps.
        epsilon: The privacy budget of the `dp` mechanism.
        delta: 0 gives pure DP, with discrete Laplace noise.
        unit: What is protected: `"person"`, or `"person-day"` for one person's local day.
        max_steps: The steps counted for each unit. Chosen privately if left out.
        mechanism: `"dp"`, or `"pamdrm-agg"` for the least leakage at a given error.
        prior: For `pamdrm-agg`: an earlier release or its folder, or traces.
        prior_is_public: Confirms that a prior made of traces needs no protection.
        prior_start: Leaves out the prior's rows before this.
        prior_end: Leaves out the prior's rows from this on. At most the area's start.
        rmse: For `pamdrm-agg`: the error to aim for in each cell.
        distortion: The same aim as the Euclidean distance of a whole step's counts.
        sampler: `"opendp"` draws the noise with OpenDP, which is far slower.
        output: A new folder to save the release in.
        columns: Such as `{"person": "uid", "time": 2}`, where the names are not usual ones.
        time_format: A strptime format, where times are neither ISO nor Unix.
        encoding: Of text files.
    """
    grid, period = unpack(area)
    options = ReadOptions.parse(columns, time_format, encoding)
    protected, source = Unit.parse(unit), noise_source(sampler)
    protected.span_of_step(period)
    if output is not None:
        check_new_folder(Path(output))
    chosen: Mechanism
    if mechanism == "dp":
        _refuse_options(
            "--mechanism pamdrm-agg",
            prior=prior,
            prior_is_public=prior_is_public or None,
            prior_start=prior_start,
            prior_end=prior_end,
            rmse=rmse,
            distortion=distortion,
        )
        budget = Budget.checked(epsilon, delta)
        chosen = CappedCounts(period, grid.size, budget, protected, max_steps)
    elif mechanism == "pamdrm-agg":
        _refuse_options("--mechanism dp", epsilon=epsilon, max_steps=max_steps)
        if prior is None:
            raise InputError("Missing --prior: an earlier release's folder, or public traces.")
        earlier = prior._publication if isinstance(prior, Release) else prior
        request = PriorRequest(earlier, prior_is_public, prior_start, prior_end)
        target = _target_rmse(rmse, distortion, grid)
        chosen = _least_leakage(request, target, protected, delta, grid, period, options)
    else:
        raise InputError(f"--mechanism must be dp or pamdrm-agg, not {mechanism!r}.")
    warn_if_days_are_utc(area, protected)

    with open_fixes(traces, options, period.zone) as fixes:
        presence = require_presence(fixes, grid, period)
        with working("Adding noise"):
            measured = chosen.measure(presence, source)
        truth = presence.counts() if measured.terms.leakage else None
        simulated = fixes.simulated
    result = publish(measured, grid, period, sampler, simulated)
    if truth is not None and measured.terms.leakage:
        error = math.sqrt(np.mean((result._publication.estimates.count - truth) ** 2))
        _tell_curator(error, measured.terms.leakage.target_rmse)
    if output is not None:
        result.save(output)
    return result


def publish(
    measured: Measured, grid: Grid, period: Period, sampler: str, simulated: bool
) -> Release:
    """Everything after the noise. It is handed nothing confidential."""
    terms, measurements = measured.terms, measured.measurements
    with working("Estimating the counts"):
        estimate = estimate_counts(terms, measurements, measured.model, grid, period)
        estimates = with_intervals(estimate)
    manifest = Manifest(
        crowdveil_version=version("crowdveil"),
        simulated=simulated,
        area=AreaRecord.of(grid, period),
        **dict(terms),
        sampler=sampler,
        noise={name: NoiseRecord.of(measurement) for name, measurement in measurements.items()},
        too_little_data=too_little_data(estimate),
        warnings=caveats(terms, estimate),
    )
    if manifest.too_little_data:
        _log.warning("There is too little data for the noise. The report says so.")
    return Release(
        Publication(manifest, grid, period, measurements, measured.model, estimates), estimate
    )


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


def _refuse_options(owner: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            option = "--" + name.replace("_", "-")
            raise InputError(f"{option} goes with {owner}. Leave it out, or use that mechanism.")


def _tell_curator(error: float, target: float) -> None:
    # As a warning, because Python shows nothing lower unless logging is set up.
    _log.warning("For the curator only: the true RMSE is %.3f, and the target %.3g.", error, target)
    if error > _TOLERATED_ERROR * target:
        _log.warning(
            "The true error is %.0f%% above the target: the period is unlike the prior, so the "
            "intervals and the bits a step are too small. The worst-case ε still holds. Trying "
            "again because of this figure is itself a use of the private data.",
            100 * (error / target - 1),
        )
