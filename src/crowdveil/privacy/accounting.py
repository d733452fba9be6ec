"""Budgets, and the noise that spends a share of one.

Gaussian noise is accounted for in zero-concentrated DP (ρ), and Laplace noise in pure DP (ε).
Either kind of cost adds up, also when later shares are chosen from earlier noisy results.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from numbers import Real
from typing import Self

import numpy as np

from crowdveil.model.errors import InputError
from crowdveil.model.manifest import Guarantee
from crowdveil.model.measurement import Noise, Sensitivity
from crowdveil.model.unit import Unit
from crowdveil.privacy.samplers import gaussian_noise, laplace_noise

_LEAST_EPSILON, _MOST_EPSILON = 1e-4, 1e9
_MOST_DELTA = 0.01
# Every order gives a valid bound; a fine ladder only makes the best of them tight.
_RENYI_ORDERS = 1 + np.geomspace(0.011, 1e7, 1500)


@dataclass(frozen=True)
class Budget:
    epsilon: float
    delta: float

    @classmethod
    def checked(cls, epsilon: float | None, delta: float) -> Self:
        if epsilon is None:
            raise InputError(
                "Missing --epsilon, the privacy budget. 1 is a common choice; smaller is more "
                "private. `crowdveil plan` shows the noise that it brings."
            )
        if not (isinstance(epsilon, Real) and _LEAST_EPSILON <= epsilon <= _MOST_EPSILON):
            raise InputError(
                f"--epsilon must be a positive number from {_LEAST_EPSILON:g} to "
                f"{_MOST_EPSILON:g}, not {epsilon!r}. 1 is a common choice."
            )
        return cls(float(epsilon), checked_delta(delta))

    @property
    def is_pure(self) -> bool:
        return self.delta == 0

    @property
    def amount(self) -> Fraction:
        """What there is to spend: ε if the budget is pure, and otherwise ρ."""
        if self.is_pure:  # Never above the ε as typed, so that ten of 0.1 fit a ledger of 1.
            return min(Fraction(self.epsilon), as_typed(self.epsilon))
        return Fraction(rho_within(self.epsilon, self.delta))

    def noise(self, share: Fraction, sensitivity: Sensitivity) -> Noise:
        """The least noise whose `cost` is within this share of the budget."""
        if self.is_pure:
            return laplace_noise(_l1(sensitivity) / (share * self.amount))
        return gaussian_noise(sensitivity.l2_squared / (2 * share * self.amount))

    def epsilon_of(self, multiple: Fraction) -> float:
        """The ε, at the same δ, of spending this budget `multiple` times."""
        if multiple == 1:
            return self.epsilon
        spent = float_above(multiple * self.amount)
        return spent if self.is_pure else epsilon_of_rho(spent, self.delta)

    def guarantee(self, unit: Unit, multiple: Fraction) -> Guarantee:
        """Of spending this on each unit, which is `multiple` times as much for a whole person."""
        return Guarantee(
            epsilon=self.epsilon,
            delta=self.delta,
            unit=unit,
            epsilon_whole_period=self.epsilon_of(multiple),
            rho=None if self.is_pure else float_above(self.amount),
            rho_whole_period=None if self.is_pure else float_above(multiple * self.amount),
        )


def checked_delta(delta: float) -> float:
    if not (isinstance(delta, Real) and (delta == 0 or 1e-100 <= delta <= _MOST_DELTA)):
        raise InputError(
            f"--delta must be 0, or a small probability from 1e-100 to {_MOST_DELTA}, not "
            f"{delta!r}. Keep it well below one over the number of people."
        )
    return float(delta)


def cost(noise: Noise, sensitivity: Sensitivity) -> Fraction:
    """ρ = Δ₂²/2σ² for the discrete Gaussian, and ε = Δ₁/b for the discrete Laplace."""
    if noise.distribution == "discrete_gaussian":
        return sensitivity.l2_squared / (2 * noise.parameter)
    return _l1(sensitivity) / noise.parameter


def guarantee_of(per_unit: Fraction, whole_period: Fraction, unit: Unit, delta: float) -> Guarantee:
    """From two costs, in ε if δ is 0 and otherwise in ρ."""
    one, whole = float_above(per_unit), float_above(whole_period)
    return Guarantee(
        epsilon=epsilon_of_rho(one, delta) if delta else one,
        delta=delta,
        unit=unit,
        epsilon_whole_period=epsilon_of_rho(whole, delta) if delta else whole,
        rho=one if delta else None,
        rho_whole_period=whole if delta else None,
    )


def followed_by(old: Guarantee, new: Guarantee) -> Guarantee:
    """Of two releases of separate days. A person is in both, but a person-day in only one."""
    costs = (each.rho_whole_period or each.epsilon_whole_period for each in (old, new))
    whole = sum(map(Fraction, costs), Fraction(0))
    both = guarantee_of(whole, whole, old.unit, old.delta)
    if old.unit is Unit.PERSON:
        return both
    costlier = max(old, new, key=lambda each: each.rho or each.epsilon)
    return both.model_copy(update={"epsilon": costlier.epsilon, "rho": costlier.rho})


def epsilon_of_rho(rho: float, delta: float) -> float:
    import dp_accounting  # It takes over a second to load.

    if rho == 0:
        return 0.0
    accountant = dp_accounting.rdp.RdpAccountant(_RENYI_ORDERS.tolist())
    accountant.compose(dp_accounting.ZCDpEvent(rho))
    return float(accountant.get_epsilon(delta))


@cache
def rho_within(epsilon: float, delta: float) -> float:
    """The largest ρ, to one part in a billion, that dp-accounting finds to be (ε, δ)-DP."""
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


def as_typed(number: float) -> Fraction:
    """The decimal that a float stands for: exactly a tenth for 0.1."""
    return Fraction(repr(number))


def float_above(value: Fraction) -> float:
    """Stated losses are rounded up, never down."""
    nearest = float(value)
    return nearest if nearest >= value else math.nextafter(nearest, math.inf)


def _l1(sensitivity: Sensitivity) -> int:
    if sensitivity.l1 is None:
        raise ValueError("Laplace noise needs an L1 sensitivity.")
    return sensitivity.l1
