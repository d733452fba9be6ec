"""Adds up what a release's stated noise costs, apart from the code that stated its ε."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from crowdveil.model.arrays import Floats
from crowdveil.model.counted import Counted
from crowdveil.model.manifest import Guarantee, Terms
from crowdveil.model.measurement import Measurement, Sensitivity
from crowdveil.model.period import Period
from crowdveil.model.pooling import Pooling
from crowdveil.model.publication import periods_of_parts
from crowdveil.model.unit import Unit
from crowdveil.privacy.accounting import Budget, cost, epsilon_of_rho

_BY_STEP = ("counts", "totals")
POOLED = ("sizes", "lengths", "piles")  # histograms that each of a person's units adds to


def share_of_needed_noise(
    terms: Terms, measurements: dict[str, Measurement], period: Period
) -> float:
    """Below 1 if the noise is too little for any stated ε or ρ, of the release or of a part."""
    privacy = terms.privacy
    assert privacy
    pure = privacy.delta == 0
    kind = "discrete_laplace" if pure else "discrete_gaussian"
    if any(each.noise.distribution != kind for each in measurements.values()):
        return 0.0  # Gaussian noise gives no pure ε, and Laplace noise is never counted in ρ.
    of_unit, of_person = [], []
    for number, part in enumerate(periods_of_parts(terms, period)):
        pooling = Pooling.of(part, privacy.unit)
        pooled = sum(spans ** (1 if pure else 2) for spans in pooling.spans_per_pool)
        times = dict.fromkeys(_BY_STEP, pooling.spans) | dict.fromkeys((*POOLED, "habits"), pooled)
        costs = dict(_costs(terms, measurements, number, privacy.unit.most_steps(part)))
        of_unit.append(sum(costs.values(), Fraction(0)))
        of_person.append(sum((c * times.get(name, 1) for name, c in costs.items()), Fraction(0)))
    return _least_share(terms, of_unit, of_person)


def share_of_sensors_noise(terms: Terms, rho_by_step: Floats, period: Period) -> float:
    """The same for a sensor with Gaussian noise, from the most that a person's step can cost."""
    privacy = terms.privacy
    assert privacy
    if privacy.delta == 0:
        return 0.0
    parts = periods_of_parts(terms, period)
    ends = np.cumsum([part.steps for part in parts])[:-1]
    spans = privacy.unit.span_of_step(period)
    of_unit, of_person = [], []
    for costs, own in zip(np.split(rho_by_step, ends), np.split(spans, ends), strict=True):
        of_unit.append(Fraction(np.bincount(own, costs).max()))
        of_person.append(Fraction(costs.sum()))
    return _least_share(terms, of_unit, of_person)


def _least_share(terms: Terms, of_unit: list[Fraction], of_person: list[Fraction]) -> float:
    """From what each part costs a unit, and a person."""
    privacy = terms.privacy
    assert privacy
    whole = sum(of_person, Fraction(0))
    claims = [(privacy, whole if privacy.unit is Unit.PERSON else max(of_unit), whole)]
    for record, unit_cost, person_cost in zip(terms.parts, of_unit, of_person, strict=False):
        if record.privacy:
            claims.append((record.privacy, unit_cost, person_cost))
    if any((claim.delta == 0) != (privacy.delta == 0) for claim, _, _ in claims):
        return 0.0  # The costs are all in ε or all in ρ.
    return min((share for claim in claims for share in _shares(*claim)), default=1.0)


def _shares(claim: Guarantee, of_unit: Fraction, of_person: Fraction) -> Iterator[float]:
    for epsilon, rho, spent in {
        (claim.epsilon, claim.rho, of_unit),
        (claim.epsilon_whole_period, claim.rho_whole_period, of_person),
    }:
        if not spent:  # A sensor may read nothing.
            continue
        yield _share(Budget(epsilon, claim.delta), spent)
        if rho is not None:  # Appending and ledgers add up this, not ε.
            yield math.sqrt(max(rho, 0) / spent)


def _share(claim: Budget, spent: Fraction) -> float:
    if claim.is_pure:
        return min(float(claim.amount / spent), 1)
    if epsilon_of_rho(float(spent), claim.delta) <= claim.epsilon:
        return 1.0
    return math.sqrt(claim.amount / spent)


def _costs(
    terms: Terms, measurements: dict[str, Measurement], part: int, most_steps: int
) -> Iterator[tuple[str, Fraction]]:
    """For one unit in one part. Sensitivities that follow from the caps are not taken on trust."""
    caps, events = terms.caps, terms.counted is Counted.EVENTS
    cap = caps.max_steps if events else min(caps.max_steps, most_steps)
    squared = cap**2 if events else cap
    shared = {
        "counts": Sensitivity((events and caps.most_squared) or squared, cap),
        "totals": Sensitivity(squared, cap),
    }
    if (habits := caps.habits) and (part == 0 or terms.parts[part].has_habits):
        shared["habits"] = Sensitivity(habits.weight**2 * habits.most_squared, habits.weight * cap)
    for name, measurement in measurements.items():
        kind, _, number = name.rpartition("/")  # An appended part's own are such as `sizes/2`.
        if name in shared:
            stored = [measurement.sensitivity] if part == 0 else []  # That is the first part's.
            yield name, max(cost(measurement.noise, each) for each in (shared[name], *stored))
        elif (int(number) - 1 if number.isdigit() else 0) == part:
            yield kind if part else name, cost(measurement.noise, measurement.sensitivity)
