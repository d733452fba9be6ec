"""Adds up what a release's stated noise costs, apart from the code that stated its ε."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from crowdveil.kernel import Budget, epsilon_of_rho
from crowdveil.model.arrays import Floats
from crowdveil.model.manifest import Terms
from crowdveil.model.period import Period
from crowdveil.model.pooling import Pooling
from crowdveil.model.publication import MeasuredPart, periods_of_parts
from crowdveil.model.unit import Unit

_BY_DAY = ("counts", "totals", "dropped", "units")
POOLED = ("sizes", "lengths", "piles")  # histograms that each of a person's units adds to

Cost = tuple[Fraction, Fraction]  # in pure ε, and then in ρ


def share_of_needed_noise(terms: Terms, parts: list[MeasuredPart]) -> float:
    """Below 1 if the noise is too little for any stated ε or ρ, of the release or of a part."""
    of_unit, of_person = list[Cost](), list[Cost]()
    for part in parts:
        privacy = part.terms.privacy
        assert privacy
        pure, kinds = (
            privacy.rho is None,
            {m.noise.distribution for m in part.measurements.values()},
        )
        if pure and "discrete_gaussian" in kinds:
            return 0.0  # Gaussian noise gives no pure ε.
        pooling = Pooling.of(part.period, privacy.unit)
        pooled = sum(spans ** (1 if pure else 2) for spans in pooling.spans_per_pool)
        times = dict.fromkeys(_BY_DAY, pooling.spans) | dict.fromkeys((*POOLED, "habits"), pooled)
        if losses := part.measurements.get("losses"):
            times["losses"] = pooling.spans if len(losses.noisy) == pooling.spans else pooled
        costs = dict(_costs(part, privacy.unit.most_steps(part.period), pure))
        whole = sum(cost * times.get(name.split()[0], 1) for name, cost in costs.items())
        for costs_of, cost in ((of_unit, sum(costs.values())), (of_person, whole)):
            costs_of.append((Fraction(cost * pure), Fraction(cost * (not pure))))
    return _least_share(terms, of_unit, of_person)


def share_of_sensors_noise(terms: Terms, rho_by_step: Floats, period: Period) -> float:
    """The same for a sensor with Gaussian noise, from the most that a person's step can cost."""
    privacy = terms.privacy
    assert privacy
    parts = periods_of_parts(terms, period)
    ends = np.cumsum([part.steps for part in parts])[:-1]
    spans = privacy.unit.span_of_step(period)
    of_unit, of_person = [], []
    for costs, own in zip(np.split(rho_by_step, ends), np.split(spans, ends), strict=True):
        of_unit.append((Fraction(0), Fraction(np.bincount(own, costs).max())))
        of_person.append((Fraction(0), Fraction(costs.sum())))
    return _least_share(terms, of_unit, of_person)


def _least_share(terms: Terms, of_unit: list[Cost], of_person: list[Cost]) -> float:
    """From what each part costs a unit, and a person."""
    privacy = terms.privacy
    assert privacy
    pure, rho = (sum(each, Fraction(0)) for each in zip(*of_person, strict=True))
    units = of_unit if privacy.unit is Unit.PERSON_DAY else [(pure, rho)]
    claims = [(privacy, cost, (pure, rho)) for cost in units]
    for record, unit_cost, person_cost in zip(terms.parts, of_unit, of_person, strict=False):
        if record.privacy:
            claims.append((record.privacy, unit_cost, person_cost))
    return min(
        _share(Budget(epsilon, claim.delta), stated_rho, *cost)
        for claim, unit_cost, person_cost in claims
        for epsilon, stated_rho, cost in (
            (claim.epsilon, claim.rho, unit_cost),
            (claim.epsilon_whole_period, claim.rho_whole_period, person_cost),
        )
    )


def _share(claim: Budget, stated_rho: float | None, pure: Fraction, rho: Fraction) -> float:
    if (rho and claim.is_pure) or (pure and stated_rho is not None):
        return 0.0  # It is stated in terms that this noise cannot be counted in.
    share = 1.0
    if rho and stated_rho is not None:  # Appending and ledgers add up this, not ε.
        share = min(math.sqrt(max(stated_rho, 0) / rho), 1)
    needed = pure + Fraction(epsilon_of_rho(float(rho), claim.delta))
    if needed <= claim.epsilon:
        return share
    return min(share, float(claim.epsilon / needed) if pure else math.sqrt(claim.amount / rho))


def _costs(part: MeasuredPart, most_steps: int, pure: bool) -> Iterator[tuple[str, Fraction]]:
    """For one unit. Sensitivities that follow from the caps are not taken on trust."""
    caps = part.terms.caps
    cap = min(caps.max_steps, most_steps) if caps.of == "steps" else caps.max_steps
    longest = cap if caps.of == "steps" else cap**2
    squared = min(caps.most_squared or longest, longest)
    limits: dict[str, tuple[int, int | Fraction]] = {
        "counts": (caps.weight, squared),
        "totals": (
            caps.weight,
            squared if caps.of == "steps" else min(cap, math.isqrt(cap * squared)) ** 2,
        ),
    }
    most = caps.most_counted or most_steps  # A unit of so many rows loses at least this.
    lost = math.floor(most - math.sqrt(min(cap, most) * min(squared, cap)))
    limits["losses"] = limits["dropped"] = caps.weight, lost**2
    if habits := caps.habits:  # Alone, a habit is no longer than the sum of its counts.
        whole = Fraction(math.isqrt(caps.weight**2 * cap * squared), caps.weight) ** 2
        own = Fraction(habits.most_squared)
        limits["habits"] = habits.weight, own if habits.losses else min(own, whole)
    for name, measurement in part.measurements.items():
        weight, length = limits.get(name, (0, 0))
        stored, noise = measurement.sensitivity, measurement.noise
        if pure:
            total = math.isqrt(int(length)) if name in ("losses", "dropped") else cap
            yield name, max(weight * total, stored.l1 or 0) / noise.parameter
        else:  # Laplace noise of scale b costs the ρ of Gaussian noise with σ = b.
            power = 2 if noise.distribution == "discrete_laplace" else 1
            yield name, max(weight**2 * length, stored.l2_squared) / (2 * noise.parameter**power)
