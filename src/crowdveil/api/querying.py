"""`query` and `query_values`: one figure, with its accuracy certified or not."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from numbers import Real
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from crowdveil.analysis.certificate import Interval, half_width, ratio
from crowdveil.api.answers import Accuracy, Answer, decimal
from crowdveil.api.charging import Account, area_options
from crowdveil.engine.choice import check_engine, open_on_engine
from crowdveil.mechanisms.statistics import UNRECORDED_STEPS, Statistic, sample_people
from crowdveil.model.area import Area, unpack
from crowdveil.model.errors import InputError
from crowdveil.model.unit import Unit
from crowdveil.privacy.accounting import Budget
from crowdveil.privacy.drawn import Drawn
from crowdveil.privacy.noise_source import noise_source
from crowdveil.read.options import Reading, ReadOptions, Traces
from crowdveil.traces.presence import require_presence
from crowdveil.traces.values_by_person import People

_log = logging.getLogger(__name__)


def query(
    traces: Traces,
    area: Area | Mapping[str, Any],
    *,
    relative_error: float | None = None,
    epsilon: float | None = None,
    delta: float = 0,
    confidence: float = 0.95,
    at_least: float | None = None,
    unit: str = "person",
    sampler: str = "builtin",
    ledger: str | os.PathLike[str] | None = None,
    name: str | None = None,
    fresh: bool = False,
    engine: str = "duckdb",
    **reading: Unpack[Reading],
) -> Answer:
    """Counts the distinct people in an area and period, with pure ε-DP and an interval.

    The budget is spent whether or not the answer is certified, unless the request is infeasible.

    Args:
        area: An `Area`, or a dict of its arguments, in which a `bbox` needs no `grid`.
        relative_error: What the analyst asks for, such as 0.05.
        epsilon: What the curator allows.
        delta: Changes nothing: the answer is pure DP, which satisfies any δ.
        confidence: The chance that the interval holds the true count.
        at_least: A public lower bound on the count. With it, a request that the noise would not
            allow is turned down at no cost, and told what would be feasible.
        unit: The ledger's unit. The answer protects a whole person under either.

    The other arguments are as for `release`.
    """
    grid, period = unpack(_area(area))
    read = ReadOptions.parse(**reading)
    accuracy = Accuracy.checked(relative_error, confidence, at_least)
    count = Statistic("count", None, Budget(Budget.checked(epsilon, delta).epsilon, 0))
    protected, source = Unit.parse(unit), noise_source(sampler)
    check_engine(engine)
    if refusal := _refusal(count, accuracy):
        return refusal
    options = (
        area_options(grid, period)
        | read.request
        | {"label": None, "one_person": False}
        | accuracy.options
    )
    options |= {"epsilon": count.budget.epsilon, "sampler": sampler}
    guarantee = count.guarantee(protected)
    account = Account("query", options, guarantee, period, ledger=ledger, name=name, fresh=fresh)
    drawn = account.stored
    if drawn is None:
        with open_on_engine(engine, traces, read, period.zone) as fixes:
            people = require_presence(fixes, grid, period, may_be_empty=True).people()
        drawn = account.draw(lambda: Drawn({}, count.measure(people, None, source)))
    answer = accuracy.answer("count", _interval(count, drawn, accuracy.miss), count.budget.epsilon)
    return answer if account.stored is None else _replayed(answer, "traces")


def query_values(
    values: ArrayLike,
    *,
    statistic: str,
    relative_error: float,
    epsilon: float,
    bounds: ArrayLike | None = None,
    people: ArrayLike | None = None,
    personal_epsilons: ArrayLike | None = None,
    confidence: float = 0.95,
    at_least: float | None = None,
    sampler: str = "builtin",
    ledger: str | os.PathLike[str] | None = None,
    name: str | None = None,
    fresh: bool = False,
) -> Answer:
    """The count of people, or the sum or mean of their totals, with pure ε-DP and an interval.

    Args:
        values: A number for each row. Rows without a finite one, or masked, are dropped.
        statistic: `"count"`, `"sum"` or `"mean"`.
        bounds: Public lowest and highest totals of one person, for a sum or a mean. Totals are
            clamped to them and finely rounded, and the interval is for those totals.
        people: Each row's id. If left out, every row is a person of its own.
        personal_epsilons: Each row's own ε, of which a person's smallest counts. Those below
            `epsilon` are kept only by chance, and the answer is of the people who were kept.
        ledger: A ledger whose unit is the person. It needs a `name` for what is summed.

    The other arguments are as for `query`.
    """
    accuracy = Accuracy.checked(relative_error, confidence, at_least)
    asked = Statistic(statistic, _bounds(statistic, bounds), Budget.checked(epsilon, 0))
    source, sampled = noise_source(sampler), personal_epsilons is not None
    if at_least is not None and (statistic == "mean" or sampled):
        raise InputError(
            "at_least cannot settle beforehand the error of a mean, or of a sample of the people. "
            "Leave it out."
        )
    if ledger is not None and name is None:
        raise InputError("Give a name with the ledger: nothing else tells one column from another.")
    if refusal := _refusal(asked, accuracy):
        return refusal
    threshold = asked.budget.epsilon
    options = {"statistic": statistic, "bounds": asked.bounds and list(map(str, asked.bounds))}
    account = Account(
        "query_values",
        {
            **options,
            **accuracy.options,
            "epsilon": threshold,
            "personal": sampled,
            "sampler": sampler,
        },
        asked.guarantee(Unit.PERSON),
        None,
        ledger=ledger,
        name=name,
        fresh=fresh,
    )
    drawn = account.stored
    if drawn is None:
        found = People.of(values, people, personal_epsilons)
        if not found.ids:
            _log.warning("There are no usable rows, so the answer is noise alone.")

        def add_noise() -> Drawn:
            totals = found.totals
            if found.epsilons is not None:
                totals = totals[sample_people(found.ids, found.epsilons, threshold, source)]
            return Drawn({"steps": asked.most_steps}, asked.measure(len(totals), totals, source))

        drawn = account.draw(add_noise)
    measured = replace(asked, most_steps=drawn.facts.get("steps", UNRECORDED_STEPS))
    interval = _interval(measured, drawn, accuracy.miss)
    answer = accuracy.answer(statistic, interval, threshold, sampled=sampled)
    return answer if account.stored is None else _replayed(answer, "values")


def _area(area: Area | Mapping[str, Any]) -> Area:
    if not isinstance(area, Mapping):
        return area
    given = {"every": "1d", **area}
    if given.get("grid") is None:
        if given.get("bbox") is None:
            raise InputError("Missing the area to count in: --bbox=W,S,E,N, or zones as --grid.")
        given["grid"] = "360deg"  # One count needs no cells.
    try:
        return Area(**given)
    except TypeError as error:
        raise InputError(f"The area's dict must hold arguments of Area: {error}.") from error


def _replayed(answer: Answer, data: str) -> Answer:
    note = (
        f"This is the ledger's stored answer: the {data} were not read, and nothing more was "
        "spent. For other data give another name."
    )
    return replace(answer, note=f"{answer.note} {note}".lstrip())


def _interval(asked: Statistic, drawn: Drawn, miss: float) -> Interval:
    """Each measurement's interval gets an equal part of the chance of a miss."""
    parts = {
        name: Interval.around(measurement, miss / len(drawn.measurements))
        for name, measurement in drawn.measurements.items()
    }
    if asked.kind == "count":
        return parts["count"]
    lattice, whole = asked.lattice, parts["sum"]
    if asked.kind == "mean":
        whole = ratio(whole, parts["count"], Fraction(lattice.reach))
    return whole.mapped(lattice.step, lattice.origin)


def _refusal(asked: Statistic, accuracy: Accuracy) -> Answer | None:
    def half_width_at(epsilon: float) -> Fraction:
        noise, step = replace(asked, budget=Budget(epsilon, 0)).noise()
        return half_width(noise, accuracy.miss) * step

    return accuracy.refusal(asked.kind, asked.budget.epsilon, half_width_at)


def _bounds(statistic: str, bounds: Any) -> tuple[Fraction, Fraction] | None:
    if statistic not in ("count", "sum", "mean"):
        raise InputError(f"statistic must be count, sum or mean, not {statistic!r}.")
    if statistic == "count":
        if bounds is not None:
            raise InputError("A count takes no bounds. Leave them out.")
        return None
    pair = bounds.tolist() if isinstance(bounds, np.ndarray) else bounds
    ends: list[float] = list(pair) if isinstance(pair, tuple | list) else []
    numbers = len(ends) == 2 and all(isinstance(end, Real) and abs(end) < 1e100 for end in ends)
    if not (numbers and ends[1] - ends[0] > 1e-100):
        raise InputError(
            f"A {statistic} needs bounds=(lowest, highest) on one person's total, not {bounds!r}. "
            "They are public, so do not read them off the data."
        )
    return decimal(ends[0]), decimal(ends[1])
