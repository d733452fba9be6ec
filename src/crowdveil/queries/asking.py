"""The way from a request for one figure to its answer."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from crowdveil.kernel import Budget, Rule, Run, Session, Source, kept_by_chance
from crowdveil.ledger.account import Request, area_options
from crowdveil.ledger.drawn import Drawn
from crowdveil.model.area import Area, in_default_zone, unpack
from crowdveil.model.errors import InputError
from crowdveil.model.rounding import as_typed
from crowdveil.model.unit import Unit
from crowdveil.queries.answers import Accuracy, Answer
from crowdveil.queries.certificate import Interval, half_width, ratio
from crowdveil.read.by_person import People
from crowdveil.statistics.figures import UNRECORDED_STEPS, Figure

_log = logging.getLogger(__name__)


def count_people(
    source: Source,
    area: Area | Mapping[str, Any],
    count: Figure,
    unit: Unit,
    accuracy: Accuracy,
    request: Request,
) -> Answer:
    """It always answers, since the answer is itself a noisy number of units."""
    grid, period = unpack(in_default_zone(_area(area), request.zone))
    if refusal := _refusal(count, accuracy):
        return refusal

    def measure(session: Session) -> Drawn:
        (rows,) = session.contributions(grid, period, Rule.LAST)
        session.measure("count", rows.people(), Fraction(1))
        return Drawn({"protects": session.guarantee.protects}, session.measurements)

    epsilon = count.budget.epsilon
    options = area_options(grid, period) | source.options.request | accuracy.options
    request = replace(request, options=options | {"epsilon": epsilon, "sampler": request.sampler})
    with Run(replace(request, may_shrink=False), count.price(unit), period, [source]) as run:
        drawn = run.draw(measure)
        if source.latest and not source.latest.scanned.rows_by_code.get(0):
            _log.warning("The result is noise alone. %s", source.why_too_few())
    answer = accuracy.answer("count", _interval(count, drawn, accuracy.miss), epsilon)
    answer = replace(answer, protects=drawn.facts.get("protects"))
    return answer if run.account.stored is None else _replayed(answer, "traces")


def sum_values(
    columns: tuple[ArrayLike, ArrayLike | None, ArrayLike | None],
    asked: Figure,
    accuracy: Accuracy,
    request: Request,
) -> Answer:
    """`columns` are the values, the ids and the personal ε."""
    sampled, threshold = columns[2] is not None, asked.budget.epsilon
    if accuracy.at_least is not None and (asked.kind == "mean" or sampled):
        raise InputError(
            "at_least cannot settle beforehand the error of a mean, or of a sample of the people. "
            "Leave it out."
        )
    if request.ledger is not None and request.name is None:
        raise InputError("Give a name with the ledger: nothing else tells one column from another.")
    if refusal := _refusal(asked, accuracy):
        return refusal

    def measure(session: Session) -> Drawn:
        found = People.of(*columns)
        totals = found.totals
        if not found.ids:
            _log.warning("There are no usable rows, so the answer is noise alone.")
        if found.epsilons is not None:
            key = session.key().to_bytes(8) + session.key().to_bytes(8)
            totals = totals[kept_by_chance(found.ids, found.epsilons, threshold, key)]
        asked.measure(totals, session)
        return Drawn({"steps": asked.most_steps}, session.measurements)

    options = accuracy.options | {
        "statistic": asked.kind,
        "bounds": asked.bounds and list(map(str, asked.bounds)),
        "epsilon": threshold,
        "personal": sampled,
        "sampler": request.sampler,
    }
    request = replace(request, options=options, may_shrink=False)
    with Run(request, asked.price(Unit.PERSON), None, []) as run:
        drawn = run.draw(measure)
    measured = replace(asked, most_steps=drawn.facts.get("steps", UNRECORDED_STEPS))
    interval = _interval(measured, drawn, accuracy.miss)
    answer = accuracy.answer(asked.kind, interval, threshold, sampled=sampled)
    return answer if run.account.stored is None else _replayed(answer, "values")


def _area(area: Area | Mapping[str, Any]) -> Area:
    if not isinstance(area, Mapping):
        return area
    given = {"every": "1d", **area}
    if given.get("grid") is None:
        if given.get("bbox") is None and given.get("lookup") is None:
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


def _interval(asked: Figure, drawn: Drawn, miss: float) -> Interval:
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


def _refusal(asked: Figure, accuracy: Accuracy) -> Answer | None:
    def half_width_at(epsilon: float) -> Fraction:
        noise, step = replace(asked, budget=Budget(epsilon, 0)).noise()
        return half_width(noise, accuracy.miss) * step

    return accuracy.refusal(asked.kind, asked.budget.epsilon, half_width_at)


def checked_bounds(statistic: str, bounds: Any) -> tuple[Fraction, Fraction] | None:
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
    return as_typed(ends[0]), as_typed(ends[1])
