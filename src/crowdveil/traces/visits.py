"""A fleet's visits, and the sums over them that one unit can only move so far.

Everything here treats each unit on its own: what its visits weigh, and which of them are kept,
depends only on its own rows. The mechanism's sensitivities rest on that.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from crowdveil.model.arrays import Floats, Ints

# Sums of c·ln c are kept in integers, so that the order of the rows cannot change a last digit.
_LOG_UNIT = 2**36


@dataclass(frozen=True, eq=False)
class Visits:
    """One row for each unit and *pair*: a step and a cell in which the unit has a fix."""

    unit: Ints  # from 0
    pair: Ints  # step × cells + cell
    fixes: Ints
    shape: tuple[int, int]  # steps, cells
    fleets_of_unit: Ints  # how many fleets of the same input each unit is seen in
    hash_of_unit: NDArray[np.uint64]  # the same for an id, whoever else is in the traces

    def units_present(self) -> Ints:
        return self._sum(1)

    def entropy(self, max_visits: int | None = None) -> Floats:
        """−Σ p ln p over the units' shares p of a pair's fixes, as ln n − (Σ c ln c)/n."""
        fixes = self.fixes if max_visits is None else np.minimum(self.fixes, max_visits)
        fractions, wholes = np.modf(fixes * np.log(fixes))
        own = self._sum(np.rint(fractions * _LOG_UNIT).astype(np.int64)) / _LOG_UNIT
        own += self._sum(wholes.astype(np.int64))
        total = np.maximum(self._sum(fixes), 1)
        entropy = np.log(total) - own / total
        return np.where(self.units_present() > 1, entropy, 0.0)

    @cached_property
    def sizes(self) -> Ints:
        """Each unit's pairs. One seen in two fleets counts double, and so gets half of each cap."""
        return self._by_unit(1) * self.fleets_of_unit

    def sampled(self, cap: int, key: int) -> Self:
        """Keeps each unit's pairs with the smallest hash of (key, unit, pair), up to its cap."""
        secret = _mixed(self.hash_of_unit ^ np.uint64(key))
        order = np.lexsort((_mixed(secret[self.unit] ^ self.pair.astype(np.uint64)), self.unit))
        unit = self.unit[order]
        rank = np.arange(len(unit)) - np.searchsorted(unit, unit)
        kept = order[rank < cap // self.fleets_of_unit[unit]]
        return replace(self, unit=self.unit[kept], pair=self.pair[kept], fixes=self.fixes[kept])

    def presence(self) -> "Terms":
        """1 for each pair of each unit."""
        return Terms(self, self.unit, self.pair, np.ones_like(self.pair), self.shape)

    def stays(self) -> "Terms":
        """For each unit and cell, the number of steps in which it was there."""
        cells = self.shape[1]
        keys, steps = np.unique(self.unit * cells + self.pair % cells, return_counts=True)
        return Terms(self, keys // cells, keys % cells, steps, (cells,))

    def _sum(self, values: Ints | int) -> Ints:
        return _totals(self.pair, values, math.prod(self.shape)).reshape(self.shape)

    def _by_unit(self, values: Ints | int) -> Ints:
        return _totals(self.unit, values, len(self.fleets_of_unit))


@dataclass(frozen=True, eq=False)
class Terms:
    """Each unit's term of a sum, as a sparse vector with at most one row for an index."""

    visits: Visits
    unit: Ints
    index: Ints
    values: Ints
    shape: tuple[int, ...]

    def norms(self, power: int) -> Ints:
        """Σ valueᵖ for each unit, times the number of fleets that it is seen in."""
        fleets = self.visits.fleets_of_unit
        return _totals(self.unit, self.values**power, len(fleets)) * fleets

    def weighted_sum(self, limit: int, room: int, power: int) -> Ints:
        """The sum of the terms, each times the largest whole number w with wᵖ × norm ≤ `room`.

        Norms below `limit` count as `limit`, so that all those units weigh the same.
        """
        weights = whole_root(room // np.maximum(self.norms(power), limit), power)
        values = self.values * weights[self.unit]
        return _totals(self.index, values, math.prod(self.shape)).reshape(self.shape)


def whole_root(numbers: Ints, power: int) -> Ints:
    """⌊numberˡᐟᵖ⌋ for a power of 1 or 2. A double's square root is exact enough below 2⁵²."""
    return numbers if power == 1 else np.sqrt(numbers).astype(np.int64)


def _totals(index: Ints, values: Ints | int, size: int) -> Ints:
    totals = np.zeros(size, np.int64)
    np.add.at(totals, index, values)
    return totals


def _mixed(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser. It is one-to-one, so two pairs of a unit never tie."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = (words ^ (words >> np.uint64(shift))) * np.uint64(factor)
    return words ^ (words >> np.uint64(31))
