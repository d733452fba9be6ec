"""Adds up what a release's stated noise costs, apart from the code that stated its ε."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from crowdveil.kernel import Budget, epsilon_of_rho
from crowdveil.model.arrays import Floats
from crowdveil.model.manifest import Guarantee, Terms
from crowdveil.model.period import Period
from crowdveil.model.pooling import Pooling
from crowdveil.model.publication import MeasuredPart, periods_of_parts
from crowdveil.model.unit import Unit

_BY_DAY = ("counts", "totals", "units", "units again")
POOLED = ("sizes", "lengths", "piles")  # histograms that each of a person's units adds to


def share_of_needed_noise(terms: Terms, parts: list[MeasuredPart]) -> float:
    """Below 1 if the noise is too little for any stated ε or ρ, of the release or of a part."""
    privacy = terms.privacy
    assert privacy
    pure = privacy.delta == 0
    kind = "discrete_laplace" if pure else "discrete_gaussian"
    of_unit, of_person = [], []
    for part in parts:
        if any(each.noise.distribution != kind for each in part.measurements.values()):
            return 0.0  # Gaussian noise gives no pure ε, and Laplace noise is never counted in ρ.
        pooling = Pooling.of(part.period, privacy.unit)
        pooled = sum(spans ** (1 if pure else 2) for spans in pooling.spans_per_pool)
        times = dict.fromkeys(_BY_DAY, pooling.spans) | dict.fromkeys((*POOLED, "habits"), pooled)
        costs = dict(_costs(part, privacy.unit.most_steps(part.period)))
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
    claims = [(privacy, max(of_unit) if privacy.unit is Unit.PERSON_DAY else whole, whole)]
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


def _costs(part: MeasuredPart, most_steps: int) -> Iterator[tuple[str, Fraction]]:
    """For one unit. Sensitivities that follow from the caps are not taken on trust."""
    caps = part.terms.caps
    cap = min(caps.max_steps, most_steps) if caps.of == "steps" else caps.max_steps
    longest = cap if caps.of == "steps" else cap**2
    squared = min(caps.most_squared or longest, longest)
    limits = {
        "counts": (caps.weight, squared),
        "totals": (caps.weight, squared if caps.of == "steps" else longest),
    }
    if habits := caps.habits:
        limits["habits"] = habits.weight, habits.most_squared
    for name, measurement in part.measurements.items():
        weight, length = limits.get(name, (0, 0))
        stored, noise = measurement.sensitivity, measurement.noise
        if noise.distribution == "discrete_laplace":
            yield name, max(weight * cap, stored.l1 or 0) / noise.parameter
        else:
            yield name, max(weight**2 * length, stored.l2_squared) / (2 * noise.parameter)
