"""One count, sum or mean over people, with pure DP from discrete Laplace noise."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np

from crowdveil.kernel import Budget, Price, Session, clamped_total
from crowdveil.model.arrays import Floats
from crowdveil.model.measurement import Noise
from crowdveil.model.unit import Unit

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

    def steps(self, totals: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return (totals - float(self.origin)) / float(self.step)


@dataclass(frozen=True)
class Figure:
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

    def price(self, unit: Unit) -> Price:
        """One day's rows, or all of a person's, change the number of people by at most 1."""
        return Price.of(self.budget, unit)

    def noise(self) -> tuple[Noise, Fraction]:
        """Of a count or a sum, and the size of one of its integers."""
        most, step = (1, 1) if self.kind == "count" else (self.lattice.reach, self.lattice.step)
        return self.budget.forecast(Fraction(1), most, most**2), Fraction(step)

    def measure(self, totals: Floats, session: Session) -> None:
        """From one total for each person."""
        share = Fraction(1, 2 if self.kind == "mean" else 1)
        if self.kind != "count":
            lattice = self.lattice
            summed = clamped_total(lattice.steps(totals), lattice.low, lattice.high)
            session.measure("sum", summed, share)
        if self.kind != "sum":
            session.measure("count", clamped_total(np.ones(len(totals)), 1, 1), share)
