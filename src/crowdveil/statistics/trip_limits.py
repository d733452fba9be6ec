"""Chooses the limit on a unit's trips from noisy histograms, by a model of the error."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.flow_views import UNLIKE
from crowdveil.model.measurement import Measurement
from crowdveil.statistics.cap_choice import denoise, occupied

_MOST_UNSEEN, _NEGLIGIBLE = 3, 0.04  # bins, and the share of the trips in the last one
# A pair's squared error after estimation is at most half of its noise times its prior's deviation,
# which is a part of its count. So they add up to about this, times the noise, times the trips.
_UNRESOLVED = 0.1


@dataclass(frozen=True, eq=False)
class Norms:
    """Units in bins of the sum of a power of their values, and the trips of each bin's units."""

    ends: Ints
    power: Literal[1, 2]
    middles: Floats
    units: Floats
    trips: Floats

    @classmethod
    def of(cls, seen: Measurement, ends: Ints, sizes: Self | None = None) -> Self:
        """Of sizes; or of squared lengths, in which a unit is taken to rank as in `sizes`."""
        lengths, count = np.sqrt(ends).astype(np.int64) if sizes else ends, bulk(seen)[1]
        units, _ = denoise(replace(seen, noisy=seen.noisy[:, : count + _MOST_UNSEEN]), lengths)
        # A tail that is falling slowly holds many trips in too few units to show.
        mass = units * lengths[: len(units)]
        while count < len(mass) and mass[count - 1] > _NEGLIGIBLE * mass[:count].sum():
            count += 1
        ends, units = ends[:count], units[:count]
        middles = np.sqrt(ends * np.r_[float(ends[0]), ends[:-1] + 1.0])
        if sizes is None:
            return cls(ends, 1, middles, units, units * middles)
        ranks, known = (np.r_[0, each.cumsum() / each.sum()] for each in (units, sizes.units))
        trips = np.diff(np.interp(ranks, known, np.r_[0, sizes.trips.cumsum()]))
        # The longest may not show, but no vector is shorter than one of trips that all differ.
        middles = np.maximum(middles, ends[0] * trips / (units + 1e-9))
        return cls(ends, 2, np.maximum.accumulate(middles), units, trips + 1e-9)

    def scaled(self, one: int, power: Literal[1, 2], growth: float = 1) -> Self:
        """From sizes, if a trip has the norm `one`, and n trips n to the `growth` times that."""
        ends, middles = (
            np.rint(one * self.ends**growth).astype(np.int64),
            one * self.middles**growth,
        )
        return replace(self, ends=ends, power=power, middles=middles)

    def above(self, end: int) -> Self:
        return replace(self, trips=self.trips * (self.ends > end) + 1e-9)

    def size_at(self, limit: int) -> int:
        """The trips of a unit that just keeps its full weight."""
        sizes = np.maximum.accumulate(self.trips / (self.units + 1e-9))
        return max(round(float(np.interp(limit, self.middles, sizes))), 1)

    def weighed(self, limit: int) -> tuple[float, float]:
        """The share of the trips that is kept, and the variance that this adds for each trip.

        Scaled back up, a unit is off by its own trips times its weight's distance from 1. It is
        taken to make each of them as often as the root of their number.
        """
        weights = np.minimum(limit / self.middles, 1) ** (1 / self.power)
        shares, sizes = self.trips / self.trips.sum(), self.trips / (self.units + 1e-9)
        kept = float(weights @ shares)
        return kept, float((weights / kept - 1) ** 2 * np.sqrt(np.maximum(sizes, 1)) @ shares)

    def best(self, noise: float, values: int, least_kept: float = 0) -> tuple[float, int]:
        """The least sum of squared errors and its limit, if a limit of 1 gives pairs this noise."""
        trips = float(self.trips.sum())

        def error(limit: int) -> float:
            kept, clumping = self.weighed(limit)
            sd = noise * limit ** (1 / self.power) / kept
            unresolved = 1 / (1 / (values * sd**2) + 1 / (_UNRESOLVED * sd * trips))
            # Trips gather as if they were spread evenly over about a row and a half of the pairs.
            squares = trips**2 / (1.5 * math.sqrt(values))
            return float(unresolved + trips * clumping + UNLIKE * (1 - kept) * squares)

        between = np.rint(np.sqrt(self.ends[1:] * self.ends[:-1].astype(float))).astype(np.int64)
        limits = np.union1d(self.ends, between).tolist()
        least_kept = min(least_kept, self.weighed(limits[-1])[0])
        return min((error(each), each) for each in limits if self.weighed(each)[0] >= least_kept)


def bulk(seen: Measurement) -> tuple[float, int]:
    """How far the best run of bins stands out, in deviations, and how many bins may have units.

    With few units no bin is clear by itself. A tail goes on unseen, the further the wider the run.
    """
    noisy = seen.noisy.sum(axis=0) / math.sqrt(seen.noise.variance * len(seen.noisy) + 1e-9)
    runs = np.array([np.convolve(noisy, [n**-0.5] * n)[: len(noisy)] for n in range(1, 17)])
    # Noise far up would pass for huge units, so a run there needs a little more.
    width, last = divmod(int(np.argmax(runs - 0.05 * np.arange(len(noisy)))), len(noisy))
    clear, spare = float(runs[width, last]), max(2, 1 + (width + 1) // 3)
    beyond = last + 1 + spare
    while noisy[last + 1 : last + 4].sum() > 4:
        last += 1
    return clear, max(beyond, last + 3, occupied(seen, 2))


def ladder(first: float, last: float, ratio: float) -> Ints:
    rungs = first * ratio ** np.arange(math.log(last / first, ratio))
    return np.unique(np.ceil([*rungs.round(6), last]).astype(np.int64))
