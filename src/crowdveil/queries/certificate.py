"""Intervals around answers with discrete Laplace noise, and the relative error that they allow."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from crowdveil.model.measurement import Measurement, Noise


@dataclass(frozen=True)
class Interval:
    """Exact numbers, so that no rounding can certify what falls short."""

    answer: Fraction
    low: Fraction
    high: Fraction

    @classmethod
    def around(cls, measurement: Measurement, miss: float) -> Self:
        """It leaves out the truth with probability `miss` or less."""
        noisy, reach = Fraction(measurement.noisy.item()), half_width(measurement.noise, miss)
        return cls(noisy, noisy - reach, noisy + reach)

    def within(self, least: Fraction | None, most: Fraction | None = None) -> Self:
        """Cut to what the truth is known to be, which can only bring the answer nearer to it."""
        values = [self.answer, self.low, self.high]
        values = values if least is None else [max(value, least) for value in values]
        return type(self)(*(values if most is None else [min(value, most) for value in values]))

    def mapped(self, factor: Fraction, shift: Fraction = Fraction(0)) -> Self:
        return type(self)(*(shift + factor * end for end in (self.answer, self.low, self.high)))

    def relative_error(self, at_least: Fraction | None = None) -> Fraction | None:
        """The largest |answer − x|/|x| for any x inside, or None if that has no bound.

        Around a noisy y ± h it is h/(|y| − h). `at_least` is a public, positive bound on x.
        """
        low = self.low if at_least is None else max(self.low, at_least)
        if low > self.high:
            return None
        if low == self.high == self.answer:
            return Fraction(0)
        if low <= 0 <= self.high:
            return None
        return max(abs(self.answer - end) / abs(end) for end in (low, self.high))


def half_width(noise: Noise, miss: float) -> int:
    """The smallest h with P(|noise| > h) = 2aʰ⁺¹/(1 + a) ≤ `miss`, where a = e^(−1/scale)."""
    needed = noise.scale * (math.log(2 / miss) - math.log1p(math.exp(-1 / noise.scale)))
    return max(math.ceil(needed * (1 + 1e-12)) - 1, 0)  # A tie errs toward the wider interval.


def ratio(total: Interval, count: Interval, reach: Fraction) -> Interval:
    """Of a mean that lies within ± `reach`. It holds whenever both intervals hold."""
    count = count.within(Fraction(1))
    ends = [top / bottom for top in (total.low, total.high) for bottom in (count.low, count.high)]
    if min(ends) > reach or max(ends) < -reach:  # An interval missed, so nothing is known.
        ends = [-reach, reach]
    return Interval(total.answer / count.answer, min(ends), max(ends)).within(-reach, reach)
