"""What each person adds to the measurements of a DP release, under its published caps.

The mechanism finds only the sums of these, in SQL. The tests hold the two against each other.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from crowdveil.attacks.tracks import Tracks
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.manifest import Caps, Terms
from crowdveil.model.period import Period
from crowdveil.model.pooling import Pooling
from crowdveil.model.publication import periods_of_parts


@dataclass(frozen=True, eq=False)
class Footprints:
    """An appended release has several parts, each with its own units and pools."""

    caps: Caps
    parts: list[Pooling]
    has_habits: list[bool]

    @classmethod
    def of(cls, terms: Terms, period: Period) -> Self:
        assert terms.privacy
        parts = [Pooling.of(each, terms.privacy.unit) for each in periods_of_parts(terms, period)]
        return cls(terms.caps, parts, [part.has_habits for part in terms.parts] or [True])

    @cached_property
    def pooling(self) -> Pooling:
        """Of the whole period, with each part's spans and pools numbered on from the last's."""
        spans = np.cumsum([0, *(part.spans for part in self.parts)])
        return Pooling(
            np.concatenate([part.span_of_step + spans[n] for n, part in enumerate(self.parts)]),
            np.concatenate(
                [part.pool_of_step + self.pools(n).start for n, part in enumerate(self.parts)]
            ),
            np.concatenate([part.band_of_step for part in self.parts]),
        )

    def pools(self, part: int) -> slice:
        first = sum(earlier.pools for earlier in self.parts[:part])
        return slice(first, first + self.parts[part].pools)

    def draw(
        self, people: Tracks, rng: np.random.Generator, log_odds: Floats | float = 0.0
    ) -> dict[str, sparse.csr_array]:
        """People by coordinates, for each measurement. `log_odds` favours keeping some visits."""
        kept = self._kept(people, log_odds + rng.gumbel(size=len(people.step)))
        steps, cells = people.shape
        person, step, cell = people.person[kept], people.step[kept], people.cell[kept]

        def matrix(values: Floats, rows: Ints, columns: Ints, width: int) -> sparse.csr_array:
            return sparse.csr_array((values, (rows, columns)), (people.people, width))

        ones = np.ones(len(kept))
        added = {
            "counts": matrix(ones, person, step * cells + cell, steps * cells),
            "totals": matrix(ones, person, step, steps),
        }
        if habits := self.caps.habits:
            pooling = self.pooling
            unit = person * pooling.spans + pooling.span_of_step[step]
            band = pooling.pool_of_step[step] * pooling.bands + pooling.band_of_step[step]
            width = pooling.pools * pooling.bands * cells
            shape = people.people * pooling.spans, width
            by_unit = sparse.csr_array((ones, (unit, band * cells + cell)), shape)
            room = habits.weight**2 * habits.most_squared // np.maximum(by_unit.power(2).sum(1), 1)
            weights = np.minimum(np.floor(np.sqrt(room)), habits.weight)
            added["habits"] = matrix(weights[unit], person, band * cells + cell, width)
            if len(self.parts) > 1:
                measured = [
                    np.tile(np.arange(pooling.bands) < part.bands * has_habits, part.pools)
                    for part, has_habits in zip(self.parts, self.has_habits, strict=True)
                ]
                added["habits"] = added["habits"][:, np.repeat(np.concatenate(measured), cells)]
        return added

    def spans_by_pool(self, people: Tracks) -> Ints:
        """How many units each person is in each pool."""
        _, first = np.unique(self._units(people), return_index=True)
        spans = np.zeros((people.people, self.pooling.pools), np.int64)
        np.add.at(spans, (people.person[first], self.pooling.pool_of_step[people.step[first]]), 1)
        return spans

    def _units(self, people: Tracks) -> Ints:
        return people.person * self.pooling.spans + self.pooling.span_of_step[people.step]

    def _kept(self, people: Tracks, priority: Floats) -> Ints:
        unit = self._units(people)  # in order already
        first = np.searchsorted(unit, unit)
        order = np.lexsort((-priority, unit))
        kept: Ints = order[np.arange(len(unit)) - first < self.caps.max_steps]
        if self.caps.most_squared is None:
            return kept
        # The j-th event in one cell and step adds 2j − 1 to the unit's squared length.
        unit = unit[kept]
        spot = (people.person[kept] * people.shape[0] + people.step[kept]) * people.shape[1]
        spot += people.cell[kept]
        by_spot, added = np.argsort(spot, kind="stable"), np.empty(len(kept), np.int64)
        added[by_spot] = (
            2 * (np.arange(len(kept)) - np.searchsorted(spot[by_spot], spot[by_spot])) + 1
        )
        running = np.cumsum(added)
        squared = running - (running - added)[np.searchsorted(unit, unit)]
        within: Ints = kept[squared <= self.caps.most_squared]
        return within
