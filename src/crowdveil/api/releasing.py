"""`release`: from traces to counts that may be published."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from crowdveil.api.append_options import check_same_terms, new_period
from crowdveil.api.appending import Appending
from crowdveil.api.charging import Account, not_private
from crowdveil.api.chosen_area import ChosenArea
from crowdveil.api.counting import warn_if_days_are_utc
from crowdveil.api.mechanism_choice import MechanismRequest
from crowdveil.api.publishing import publish
from crowdveil.api.release_job import (
    GivenArea,
    Job,
    mechanism_for,
    reading_options,
    request_options,
)
from crowdveil.api.released import Release, open_release
from crowdveil.api.true_error import tell_true_error
from crowdveil.engine.choice import check_engine, open_on_engine
from crowdveil.model.area import Area, unpack
from crowdveil.model.area_request import AreaRequest
from crowdveil.model.counted import Counted
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_new_folder
from crowdveil.model.period import Moment
from crowdveil.model.unit import Unit
from crowdveil.privacy.noise_source import noise_source
from crowdveil.read.options import Reading, ReadOptions, Traces
from crowdveil.store.folder import read_folder


def release(
    traces: Traces,
    area: Area | Mapping[str, Any] | None = None,
    *,
    count: str | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    unit: str | None = None,
    max_steps: int | None = None,
    mechanism: str | None = None,
    prior: Traces | Release | None = None,
    prior_is_public: bool = False,
    prior_start: Moment | None = None,
    prior_end: Moment | None = None,
    rmse: float | None = None,
    distortion: float | None = None,
    exact: bool = False,
    places: int | None = None,
    objective: str | None = None,
    sampler: str = "builtin",
    append: str | os.PathLike[str] | Release | None = None,
    output: str | os.PathLike[str] | None = None,
    ledger: str | os.PathLike[str] | None = None,
    name: str | None = None,
    fresh: bool = False,
    engine: str = "duckdb",
    **reading: Unpack[Reading],
) -> Release:
    """Publishes noisy counts in each cell and step. Every call spends the budget.

    Facts about the raw data, such as dropped rows, go to the `crowdveil` logger and never into
    the release.

    Args:
        traces: Files, folders or globs, or pandas, Polars or Arrow tables.
        area: The cells and steps, as an `Area` or a dict of its arguments. Any of `bbox`, `grid`,
            `start` and `end` that are missing are chosen privately, from a share of `epsilon`.
        count: `"people"` present in a step (the default), or `"events"`, one for each row.
        epsilon: The privacy budget of the `dp` mechanism.
        delta: 1e-6 if left out. 0 gives pure DP, with discrete Laplace noise.
        unit: What is protected: `"person"` (the default), or `"person-day"` for one local day.
        max_steps: The steps or events counted for each unit. Chosen privately if left out.
        mechanism: `"dp"` (the default), or at a given error the least leakage about the counts
            (`"pamdrm-agg"`) or about the worst-off person (`"pamdrm-user"`), or a trained network
            (`"adversarial"`, which is not DP).
        prior: For all but `dp`: an earlier release or its folder, or traces.
        prior_is_public: Confirms that a prior made of traces needs no protection.
        prior_start: Leaves out the prior's rows before this.
        prior_end: Leaves out the prior's rows from this on. At most the area's start.
        rmse: For all but `dp`: the error to aim for in each cell.
        distortion: The same aim as the Euclidean distance of a whole step's counts.
        exact: For a small group: solves its finite model. Not DP, and discloses the head count.
        places: With `exact`: how many of the prior's busiest cells to follow.
        objective: For `adversarial`: `"aggregate"` (the default) or `"worst-user"`.
        sampler: `"opendp"` draws the noise with OpenDP, which is far slower.
        append: An earlier release or its folder, to carry on up to the area's `end`. Its rows
            are copied, and its cells and terms are used.
        output: A new folder to save the release in.
        ledger: A file made by `budget_init`, which is charged before any noise is drawn.
        name: Identifies the request to the ledger, in place of `output`. Repeating a finished
            request gives the stored release, and neither reads the traces nor spends anything.
        fresh: Charges the ledger again for a finished request.
        engine: `"spark"` reads, bins and caps on Spark. A Spark DataFrame implies it.
    """
    read, source = ReadOptions.parse(**reading), noise_source(sampler)
    check_engine(engine)
    if ledger is None and output is not None:
        check_new_folder(Path(output))  # before a prior is fitted
    if ledger is not None and (exact or mechanism == "adversarial"):
        raise not_private()
    if sampler != "builtin" and (exact or mechanism == "adversarial"):
        raise InputError("--sampler is for discrete noise, which this mechanism does not add.")
    request = MechanismRequest(
        mechanism="dp" if mechanism is None else mechanism,
        unit=Unit.PERSON if unit is None else Unit.parse(unit),
        epsilon=epsilon,
        delta=1e-6 if delta is None else delta,
        max_steps=max_steps,
        prior=prior._publication if isinstance(prior, Release) else prior,
        prior_is_public=prior_is_public,
        prior_start=prior_start,
        prior_end=prior_end,
        rmse=rmse,
        distortion=distortion,
        exact=exact,
        places=places,
        objective=objective,
    )
    job: Job
    if append is None:
        counted = Counted.PEOPLE if count is None else Counted.parse(count)
        job = _first_job(area, request, counted, read, may_be_empty=ledger is not None)
        guarantee = None if ledger is None else job.guarantee()
        options = request_options(request, guarantee) | {"count": counted.value}
    else:
        old = (append if isinstance(append, Release) else open_release(append))._publication
        stated = {"mechanism": mechanism, "count": count, "delta": delta, "unit": unit}
        check_same_terms(old, **vars(request) | stated)
        job = Appending.of(old, new_period(old, area), sampler)
        guarantee, options = None if ledger is None else job.guarantee(), {}
    options |= job.options() | reading_options(read) | {"sampler": sampler}
    account = Account(
        "release",
        options,
        guarantee,
        job.period,
        ledger=ledger,
        name=name,
        fresh=fresh,
        output=output,
    )
    drawn, truth = account.stored, None
    if drawn is None:
        with open_on_engine(engine, traces, read, job.zone) as fixes:
            drawn, truth = job.draw(fixes, source, account)
    result = publish(**vars(job.outcome(drawn)), sampler=sampler)
    if truth is not None:
        tell_true_error(result._publication, truth)
    account.deliver(result.save, lambda path: read_folder(path).is_same_draw(result._publication))
    return result


def _first_job(
    area: Area | Mapping[str, Any] | None,
    request: MechanismRequest,
    counted: Counted,
    read: ReadOptions,
    may_be_empty: bool,
) -> Job:
    if not isinstance(area, Area):
        asked = AreaRequest(area)
        if asked.missing and request.mechanism == "dp":
            return ChosenArea(asked, request, counted, read, may_be_empty)
        area = asked.complete()
    grid, period = unpack(area)
    request.unit.span_of_step(period)
    mechanism = mechanism_for(request, counted, grid, period, read)
    warn_if_days_are_utc(area, request.unit)
    return GivenArea(grid, period, mechanism, counted, may_be_empty)
