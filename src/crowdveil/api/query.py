"""`query` and `query_values`: one figure, with its accuracy certified or not."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from numpy.typing import ArrayLike

from crowdveil.kernel import Budget, Source
from crowdveil.ledger.account import Request
from crowdveil.model.area import Area
from crowdveil.model.unit import Unit
from crowdveil.queries.answers import Accuracy, Answer
from crowdveil.queries.asking import checked_bounds, count_people, sum_values
from crowdveil.read.options import Reading, ReadOptions, Traces
from crowdveil.statistics.figures import Figure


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
        unit: The ledger's unit. The answer protects a whole person, unless it is `"trip"`.
        name: Identifies the request to the ledger. Repeating a finished one gives the stored
            answer, and spends nothing. Without a name, every call is charged and answered anew.
        every: Changes nothing, since the whole period is one count.

    The other arguments are as for `release`.

    Example:
        >>> city = crowdveil.simulate(people=1000, days=1)
        >>> crowdveil.query(city.table, city.area(), relative_error=0.05, epsilon=1).certified
        True
    """
    protected = Unit.parse(unit)
    read = replace(ReadOptions.parse(**reading), trips=protected is Unit.TRIP)
    accuracy = Accuracy.checked(relative_error, confidence, at_least)
    count = Figure("count", None, Budget(Budget.checked(epsilon, delta).epsilon, 0))
    source, request = Source(traces, read, engine), Request.of("query", locals())
    return count_people(source, area, count, protected, accuracy, request)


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

    Example:
        >>> asked = {"statistic": "sum", "bounds": (0, 3), "relative_error": 0.05, "epsilon": 1}
        >>> crowdveil.query_values([2.5] * 1000, **asked).certified
        True
    """
    accuracy = Accuracy.checked(relative_error, confidence, at_least)
    asked = Figure(statistic, checked_bounds(statistic, bounds), Budget.checked(epsilon, 0))
    request = Request.of("query_values", locals())
    return sum_values((values, people, personal_epsilons), asked, accuracy, request)
