"""One count, sum or mean over people, with pure DP from discrete Laplace noise."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np

from crowdveil.model.arrays import Floats, Ints, Mask
from crowdveil.model.manifest import Guarantee
from crowdveil.model.measurement import Measurement, Noise, Sensitivity
from crowdveil.model.unit import Unit
from crowdveil.privacy.accounting import Budget
from crowdveil.privacy.noise_source import NoiseSource
from crowdveil.privacy.spending import Spending

MOST_STEPS = 10**10  # of the lattice, from zero to the further bound: 900 million fit in 64 bits
UNRECORDED_STEPS = 10**6  # the same, for stored answers that do not state theirs
_MOST_SCALE = 10**8  # of the noise, well inside what the samplers can draw


@dataclass(frozen=True)
class Lattice:
    """Totals as whole numbers of `step` from `origin`, between `low` and `high`. All public."""

    origin: Fraction
    step: Fraction
    low: int
    high: int

    @classmethod
    def between(cls, low: Fraction, high: Fraction, origin: Fraction, steps: float) -> Self:
        """The step is a power of ten, so that whole numbers and cents mostly stay as they are."""
        reach = max(abs(low - origin), abs(high - origin))
        step = Fraction(10) ** math.ceil(math.log10(reach / Fraction(steps)))
        return cls(origin, step, round((low - origin) / step), round((high - origin) / step))

    @property
    def reach(self) -> int:
        return max(abs(self.low), abs(self.high))

    def whole(self, totals: Floats) -> Ints:
        with np.errstate(over="ignore"):
            steps = np.rint((totals - float(self.origin)) / float(self.step))
        return np.clip(steps, self.low, self.high).astype(np.int64)


@dataclass(frozen=True)
class Statistic:
    """Built from public inputs alone. A count has no bounds."""

    kind: str  # count, sum or mean
    bounds: tuple[Fraction, Fraction] | None
    budget: Budget
    most_steps: int = MOST_STEPS

    @cached_property
    def lattice(self) -> Lattice:
        """A mean is summed about the middle of its bounds, which lowers the sensitivity."""
        assert self.bounds is not None
        origin = sum(self.bounds) / Fraction(2) if self.kind == "mean" else Fraction(0)
        # As fine as the noise allows, since everyone's rounding may go the same way.
        steps = min(self.most_steps, _MOST_SCALE * self.budget.epsilon)
        return Lattice.between(*self.bounds, origin, steps)

    def guarantee(self, unit: Unit) -> Guarantee:
        """One day's rows, or all of a person's, change the number of people by at most 1."""
        return self.budget.guarantee(unit, Fraction(1))

    def noise(self) -> tuple[Noise, Fraction]:
        """Of a count or a sum, and the size of one of its integers."""
        if self.kind == "count":
            return self.budget.noise(Fraction(1), _moves_by(1)), Fraction(1)
        return self.budget.noise(Fraction(1), _moves_by(self.lattice.reach)), self.lattice.step

    def measure(
        self, people: int, totals: Floats | None, source: NoiseSource
    ) -> dict[str, Measurement]:
        spending = Spending(self.budget, source)
        share = Fraction(1, 2 if self.kind == "mean" else 1)
        if self.kind != "count":
            assert totals is not None
            # A person adds one integer, which the last step of `whole` holds within ± `reach`.
            exact = self.lattice.whole(totals).sum(keepdims=True)
            spending.measure("sum", exact, _moves_by(self.lattice.reach), share)
        if self.kind != "sum":
            # A person adds 1.
            spending.measure("count", np.array([people], np.int64), _moves_by(1), share)
        return spending.measurements


def _moves_by(most: int) -> Sensitivity:
    return Sensitivity(l2_squared=most**2, l1=most)


def keep_chances(epsilons: Floats, threshold: float) -> Floats:
    """min(1, (e^εᵢ − 1)/(e^t − 1)), rounded down (Jorgensen, Yu and Cormode).

    If person i is kept with this chance p, a t-DP answer is ln(1 + p(e^t − 1)) ≤ εᵢ private for i.
    """
    own = np.minimum(epsilons, threshold)
    chances = np.exp(own - threshold) * np.expm1(-own) / math.expm1(-threshold)
    return np.where(epsilons >= threshold, 1.0, chances * (1 - 1e-12))


def sample_people(
    ids: Sequence[str], epsilons: Floats, threshold: float, source: NoiseSource
) -> Mask:
    """Each person's coin is a keyed hash of their id, so nobody else's rows can turn it.

    The key is secret, has 128 bits and is never stored: who was kept must not become known.
    """
    key = source.key().to_bytes(8) + source.key().to_bytes(8)
    coins = (hashlib.blake2b(name.encode(), key=key, digest_size=8).digest() for name in ids)
    limits = keep_chances(epsilons, threshold).tolist()
    pairs = zip(coins, limits, strict=True)
    return np.array([int.from_bytes(coin) < int(p * 2**64) for coin, p in pairs], np.bool_)
