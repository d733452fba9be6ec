"""The error to expect of a release after estimation, from public facts and noisy sizes alone.

It serves only to rank the ways of measuring, so it is rough. A count is its cell's level, which all
steps show together, plus departures from that, which only its own step shows.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from crowdveil.kernel import Budget
from crowdveil.model.arrays import Floats
from crowdveil.model.measurement import Noise
from crowdveil.model.pooling import Pooling

_UNEVEN = 1.5  # the standard deviation of the logarithm of the cells' levels
# How far a count departs from its level, as a share of it: on its own, and with the whole area.
_VARYING, _TOGETHER = 0.2, 0.15
_OWN_PLACES = 0.17  # of what a bound shifts between units, the part that shifts between cells
_NEWCOMERS = 0.15  # those who lose nothing, and whom the scale factor makes too many
_SURE = 0.25  # the likely error of a scale factor, beside the cautious one that is stated
_TIE = 0.03  # Of two ways with about the same error, that which needs less scaling is safer.
REPEATS = 0.15  # the chance that two of a unit's rows are in one cell

# Cells, drawn in proportion to their level, which is in multiples of the mean.
_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(15)
_LEVELS, _MASSES = np.exp(_UNEVEN * (_NODES + _UNEVEN / 2)), _MASSES / _MASSES.sum()


@dataclass(frozen=True)
class Way:
    """A kind of noise and a bound, with what it would do to the units."""

    budget: Budget
    cap: int  # on a unit's rows
    squared: int  # on its squared length
    weight: int = 1  # what 1 becomes. If it is 1, units are sampled and not weighted.
    kept: float = 1.0  # the share of all rows
    doubt: float = 0.0  # its standard error, as a share of it, at a cautious guess
    shifted: float = 0.0  # the mean by which a row counts for more or less than 1, after scaling
    scatter: float = 0.0  # the variance of what it counts for
    rows: float = 1.0  # those of the unit that a kept row belongs to, on average
    lost: float = 0.0  # those that this unit loses, as a root mean square

    @property
    def keeps(self) -> float:
        """Of a large unit whose rows are all apart."""
        return min(self.cap, math.sqrt(self.cap * self.squared))

    @property
    def noise(self) -> float:
        """Its standard deviation after scaling, if the counts had the whole budget."""
        return math.sqrt(self.variance(1) + 1e-4) / self.kept

    def drawable(self, one: int, share: Fraction) -> float:
        """The largest squared length that this share can measure, where 1 is `one`.

        The budget is charged by then, so nothing may stop the release: neither noise too large for
        the samplers, nor one unit's squares passing 64 bits.
        """
        noise = Way(self.budget, 1, 1, one).variance(share / 2) * one**2
        return min(1e17 / max(noise, 1), 2.0**60 / one**2)

    def variance(self, share: float | Fraction) -> float:
        """Of a count's noise, before scaling. Whole numbers hide a faint noise altogether."""
        amount, weight = share * float(self.budget.amount), self.weight
        if self.budget.is_pure:
            noise = Noise("discrete_laplace", Fraction(weight * self.cap / amount))
        else:
            noise = Noise("discrete_gaussian", Fraction(weight**2 * self.squared / (2 * amount)))
        return noise.variance / weight**2


def expected_error(
    way: Way, pooling: Pooling, cells: int, mean: float, shares: Mapping[str, Fraction]
) -> float:
    """The mean squared error of counts with this mean, which get what these shares leave."""
    counts, habits = float(1 - sum(shares.values())), float(shares.get("habits", 0))
    levels, steps = mean * _LEVELS, len(pooling.band_of_step)
    noise = way.variance(counts) / way.kept**2 + 1e-12
    precision = steps / noise
    if habits:
        summed = steps / pooling.bands / pooling.pools
        growth = 1 if way.budget.is_pure else 1 + REPEATS * max(way.rows / pooling.bands - 1, 0)
        precision += steps * summed * way.kept**2 / (growth * way.variance(habits) + 1e-12)
    of_count = noise + way.scatter * levels
    of_level = 1 / precision + way.scatter * levels / steps
    departure = levels + (_VARYING * levels) ** 2
    unseen, seen = of_count / (of_count + departure), levels**2 / (levels**2 + of_level)
    shifted = way.shifted + _NEWCOMERS * (1 - way.kept)
    bias = math.hypot(_OWN_PLACES * shifted, _SURE * way.doubt) * levels * seen
    of_city = _TOGETHER**-2 + cells * _MASSES @ (levels**2 / (of_count + departure) / _LEVELS)
    if totals := shares.get("totals"):
        of_city += (cells * mean * way.kept) ** 2 / (way.variance(totals) + 1e-12)
    errors: Floats = departure * unseen + (of_level + levels**2 / of_city) * seen * unseen**2
    errors += bias**2
    return float(_MASSES @ (errors / _LEVELS)) * (1 + _TIE * (1 - way.kept))
