"""What noise costs, and what a run may cost for one unit and for one person.

Costs are in zero-concentrated DP (ρ), or, if all the noise is Laplace's, in pure DP (ε). Either
kind adds up, also when later shares are chosen from earlier noisy results.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from numbers import Real
from typing import Self

import numpy as np

from crowdveil.kernel.samplers import gaussian_noise, laplace_noise
from crowdveil.model.arrays import Floats
from crowdveil.model.errors import InputError
from crowdveil.model.manifest import Guarantee
from crowdveil.model.measurement import Noise, Sensitivity
from crowdveil.model.rounding import as_typed, float_above
from crowdveil.model.unit import Unit

_LEAST_EPSILON, _MOST_EPSILON, _MOST_DELTA = 1e-4, 1e9, 0.01
# Every order gives a valid bound; a fine ladder only makes the best of them tight.
_ORDERS = 1 + np.geomspace(0.011, 1e7, 1500)


@dataclass(frozen=True)
class Budget:
    epsilon: float
    delta: float

    @classmethod
    def checked(cls, epsilon: float | None, delta: float, option: str = "--epsilon") -> Self:
        if epsilon is None:
            raise InputError(
                "Missing --epsilon, the privacy budget. 1 is a common choice; smaller is more "
                "private. `crowdveil plan` shows the noise that it brings."
            )
        if not (isinstance(epsilon, Real) and _LEAST_EPSILON <= epsilon <= _MOST_EPSILON):
            raise InputError(
                f"{option} must be a positive number from {_LEAST_EPSILON:g} to "
                f"{_MOST_EPSILON:g}, not {epsilon!r}. 1 is a common choice."
            )
        if not (isinstance(delta, Real) and (delta == 0 or 1e-100 <= delta <= _MOST_DELTA)):
            raise InputError(
                f"--delta must be 0, or a small probability from 1e-100 to {_MOST_DELTA}, not "
                f"{delta!r}. Keep it well below one over the number of people."
            )
        return cls(float(epsilon), float(delta))

    @property
    def is_pure(self) -> bool:
        return self.delta == 0

    @property
    def amount(self) -> Fraction:
        """What there is to spend: ε if the budget is pure, and otherwise ρ."""
        if self.is_pure:  # Never above the ε as typed, so that ten of 0.1 fit a ledger of 1.
            return min(Fraction(self.epsilon), as_typed(self.epsilon))
        return Fraction(_rho_within(self.epsilon, self.delta))

    def forecast(self, share: Fraction, total: int, squared: int) -> Noise:
        """For planning: the noise if a unit's values came to this total and this sum of squares."""
        return least_noise(share * self.amount, Sensitivity(squared, total), self.is_pure)


@dataclass(frozen=True)
class Price:
    """The most that a run spends, fixed before any noise. Its session holds it to both figures."""

    unit: Unit
    budget: Budget  # as stated for a unit
    of_unit: Fraction
    of_person: Fraction | None  # None while the days are still to be chosen
    private: bool = True  # Otherwise it pays for a check, and the result is not DP.
    pure: "Price | None" = None  # what the run may spend in its place, on Laplace noise alone

    @classmethod
    def of(
        cls, budget: Budget, unit: Unit, pools: Sequence[int] = (1,), pooled: Fraction | int = 0
    ) -> Self:
        """A person is a unit on each day of the `pools`, over which a share is summed."""
        amount, apart = budget.amount, [1] * sum(pools)
        of_person = sum(
            share * amount * (sum(days) if budget.is_pure else sum(d * d for d in days))
            for share, days in ((pooled, pools), (1 - pooled, apart))
        )
        return cls(unit, budget, amount, Fraction(of_person))

    @classmethod
    def in_rho(cls, of_unit: Fraction, of_person: Fraction, unit: Unit, delta: float) -> Self:
        """Of Gaussian noise that was not sized to a budget."""
        stated = Budget(epsilon_of_rho(float_above(of_unit), delta), delta)
        return cls(unit, stated, of_unit, of_person)

    def or_pure(self, days: int = 1) -> Self:
        """With a pure branch inside both stated ε, unless that is noisier even for one value."""
        if self.budget.is_pure:
            return self
        each_day = math.nextafter(self.guarantee.epsilon_whole_period / days, 0)
        budget = Budget(self.budget.epsilon if days == 1 else min(self.budget.epsilon, each_day), 0)
        laplace, gauss = (b.forecast(Fraction(1), 1, 1).variance for b in (budget, self.budget))
        return replace(self, pure=Price.of(budget, self.unit, [days])) if laplace < gauss else self

    @property
    def branches(self) -> list["Price"]:
        return [self.pure, self] if self.pure else [self]

    @property
    def guarantee(self) -> Guarantee:
        assert self.private
        assert self.of_person is not None
        budget, same = self.budget, self.of_person == self.of_unit
        whole = float_above(self.of_person)
        return Guarantee(
            epsilon=budget.epsilon,
            delta=budget.delta,
            unit=self.unit,
            epsilon_whole_period=budget.epsilon if same else _epsilon(whole, budget.delta),
            rho=None if budget.is_pure else float_above(self.of_unit),
            rho_whole_period=None if budget.is_pure else whole,
        )


def of_person(of_unit: Sensitivity, overlapping: Sequence[int]) -> Sensitivity:
    """A person's units fall into groups of these sizes, and no two groups touch the same value.

    Within a group of d the lengths add up, to d times one unit's. Between groups the squares do.
    """
    l1 = None if of_unit.l1 is None else of_unit.l1 * sum(overlapping)
    return Sensitivity(of_unit.l2_squared * sum(d * d for d in overlapping), l1)


def least_noise(amount: Fraction, sensitivity: Sensitivity, pure: bool) -> Noise:
    """The least whose `cost` is within this amount. What nobody can move may have any."""
    if sensitivity.l2_squared == 0:
        amount, sensitivity = Fraction(1), Sensitivity(1, 1)
    if pure:
        return laplace_noise(_l1(sensitivity) / amount)
    return gaussian_noise(sensitivity.l2_squared / (2 * amount))


def cost(noise: Noise, sensitivity: Sensitivity, pure: bool) -> Fraction:
    """The discrete Gaussian costs ρ = Δ₂²/2σ², and the discrete Laplace ε = Δ₁/b or ρ = Δ₂²/2b²:
    a value that moves by d is d/b-DP, which implies ρ = (d/b)²/2 (Bun and Steinke)."""
    if noise.distribution == "discrete_gaussian":
        assert not pure
        return sensitivity.l2_squared / (2 * noise.parameter)
    b = noise.parameter
    return _l1(sensitivity) / b if pure else sensitivity.l2_squared / (2 * b**2)


def followed_by(first: Guarantee, *later: Guarantee) -> Guarantee:
    """Of results from separate days. A person is in all, but a person-day in only one.

    Only the first may have taken a pure branch, within ε₁. It might have spent a ρ₁ that converts
    to ε₁ instead, and the figure covers both ways, by the better of two bounds. The ways share out
    δ, and cost ε₁ + ε(ρ) and ε(ρ₁ + ρ). Or, as divergences add up along either way, that of order
    α is at most max(ε₁, αρ₁) + αρ.
    """
    delta, parts = first.delta, (first, *later)
    branched = delta > 0 and first.rho is None
    costs = [each.rho_whole_period if delta else each.epsilon_whole_period for each in parts]
    whole = float_above(sum(map(Fraction, costs[branched:]), Fraction(0)))  # type: ignore[arg-type]
    epsilon, rho = _epsilon(whole, delta), whole if delta and not branched else None
    if branched:
        pure = first.epsilon_whole_period
        both = _rho_within(pure, delta) * (1 + 1e-6) + whole
        shared = (
            max(pure + epsilon_of_rho(whole, delta - part), epsilon_of_rho(both, part))
            for part in delta * np.geomspace(1e-6, 0.9, 30)
        )
        divergences = np.maximum(pure + _ORDERS * whole, _ORDERS * both)
        epsilon = float(min(*shared, (divergences + _tails(delta)).min()))
    stated = {"epsilon_whole_period": epsilon, "rho_whole_period": rho}
    if first.unit is Unit.PERSON_DAY:
        epsilon = max(each.epsilon for each in parts)
        rho = None if rho is None else max(each.rho or 0 for each in parts)
    return parts[-1].model_copy(update=stated | {"epsilon": epsilon, "rho": rho})


def epsilon_of_rho(rho: float, delta: float) -> float:
    """The bound of Canonne, Kamath and Steinke, at the best of the orders."""
    return max(float((rho * _ORDERS + _tails(delta)).min()), 0.0) if rho else 0.0


def _tails(delta: float) -> Floats:
    return np.log1p(-1 / _ORDERS) - np.log(delta * _ORDERS) / (_ORDERS - 1)


@cache
def _rho_within(epsilon: float, delta: float) -> float:
    """The largest ρ that is (ε, δ)-DP, to one part in a billion."""
    # The classic bound ε = ρ + 2√(ρ log 1/δ) is looser, so a little less than its ρ fits.
    log_term = math.log(1 / delta)
    fits = (epsilon / (math.sqrt(log_term + epsilon) + math.sqrt(log_term))) ** 2 / 4
    too_much = 2 * epsilon
    while too_much > fits * (1 + 1e-9):
        middle = math.sqrt(fits * too_much)
        if epsilon_of_rho(middle, delta) <= epsilon:
            fits = middle
        else:
            too_much = middle
    return fits


def _epsilon(amount: float, delta: float) -> float:
    return epsilon_of_rho(amount, delta) if delta else amount


def _l1(sensitivity: Sensitivity) -> int:
    if sensitivity.l1 is None:
        raise ValueError("Laplace noise needs an L1 sensitivity.")
    return sensitivity.l1
