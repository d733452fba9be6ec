"""What each person adds to the measurements of a DP release, under its published caps.

The kernel finds only the sums of these, in SQL. The tests hold the two against each other.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from crowdveil.attacks.tracks import Tracks
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.pooling import Pooling
from crowdveil.model.publication import MeasuredPart


@dataclass(frozen=True, eq=False)
class Footprints:
    """Of one part of a release. The people's steps are counted from its start."""

    part: MeasuredPart

    @cached_property
    def pooling(self) -> Pooling:
        assert self.part.terms.privacy
        return Pooling.of(self.part.period, self.part.terms.privacy.unit)

    def draw(
        self, people: Tracks, rng: np.random.Generator, log_odds: Floats | float = 0.0
    ) -> dict[str, sparse.csr_array]:
        """People by coordinates, for each measurement. `log_odds` favours keeping some visits."""
        caps, pooling, (steps, cells) = self.part.terms.caps, self.pooling, people.shape
        kept = self._kept(people, log_odds + rng.gumbel(size=len(people.step)))
        person, step, cell = people.person[kept], people.step[kept], people.cell[kept]
        unit, values = self._units(people)[kept], np.ones(len(kept))

        def matrix(values: Floats, columns: Ints, width: int) -> sparse.csr_array:
            return sparse.csr_array((values, (person, columns)), (people.people, width))

        def norms(values: Floats, units: Ints, columns: Ints) -> Floats:
            shape = people.people * pooling.spans, columns.max(initial=0) + 1
            return np.asarray(sparse.csr_array((values, (units, columns)), shape).power(2).sum(1))

        if caps.weight > 1 and caps.most_squared:
            norm = norms(values, unit, step * cells + cell)
            values *= _factors(caps.weight**2 * caps.most_squared, norm, caps.weight)[unit]
        by = self.part.measurements["counts"].noisy[0, 0].size  # the values of a breakdown
        added = {
            "counts": matrix(values, step * cells + cell, steps * cells),
            "totals": matrix(values, step * by + cell % by, steps * by),
        }
        lost, units = self._lost(people, kept, values), self._units(people)

        def of_losses(values: Floats, rows: Ints, name: str) -> sparse.csr_array:
            shape = people.people, self.part.measurements[name].noisy.size
            return sparse.csr_array((values, (people.person, rows * cells + people.cell)), shape)

        if (losses := self.part.measurements.get("losses")) is not None:
            apart = len(losses.noisy) == pooling.spans
            rows = (pooling.span_of_step if apart else pooling.pool_of_step)[people.step]
            added["losses"] = of_losses(lost, rows, "losses")
        if (dropped := self.part.measurements.get("dropped")) is not None:
            spots = people.person, pooling.span_of_step[people.step] * by + people.cell % by
            added["dropped"] = sparse.csr_array((lost, spots), (people.people, dropped.noisy.size))
        if habits := caps.habits:
            room = habits.weight**2 * habits.most_squared
            left: Floats | int = room
            first = pooling.pool_of_step * (pooling.bands + len(habits.losses))
            if habits.losses:  # They take their part of a unit's room first.
                weights = np.array(habits.losses) // caps.weight
                limits, norm = room // np.square(habits.losses), norms(lost, units, people.cell)
                layer = (norm > limits[0] * caps.weight**2) * (len(limits) - 1)
                factors = _factors((limits * np.square(habits.losses))[layer], norm, weights[layer])
                lost, left = lost * factors[units], room - factors**2 * norm
            columns = (first + pooling.band_of_step)[step] * cells + cell
            factors = _factors(left, norms(values, unit, columns), habits.weight // caps.weight)
            width = self.part.measurements["habits"].noisy.size
            added["habits"] = matrix(values * factors[unit], columns, width)
            if habits.losses:
                rows = first[people.step] + pooling.bands + layer[units]
                added["habits"] += of_losses(lost, rows, "habits")
        return added

    def spans_by_pool(self, people: Tracks) -> Ints:
        """How many units each person is in each pool."""
        _, first = np.unique(self._units(people), return_index=True)
        spans = np.zeros((people.people, self.pooling.pools), np.int64)
        np.add.at(spans, (people.person[first], self.pooling.pool_of_step[people.step[first]]), 1)
        return spans

    def _units(self, people: Tracks) -> Ints:
        return people.person * self.pooling.spans + self.pooling.span_of_step[people.step]

    def _lost(self, people: Tracks, kept: Ints, values: Floats) -> Floats:
        caps, units = self.part.terms.caps, self._units(people)
        lost = np.full(len(units), float(caps.weight))
        lost[kept] -= values
        # Of a unit beyond the limit, the kernel has sampled the rows that these stand for.
        size, own = np.bincount(units)[units], np.bincount(units, lost)[units]
        beyond = caps.weight * np.maximum(size - (caps.most_counted or size), 0)
        return np.asarray(lost * (1 - beyond / np.maximum(own, 1)))

    def _kept(self, people: Tracks, priority: Floats) -> Ints:
        caps, unit = self.part.terms.caps, self._units(people)  # in order already
        first = np.searchsorted(unit, unit)
        order = np.lexsort((-priority, unit))
        kept: Ints = order[np.arange(len(unit)) - first < caps.max_steps]
        if caps.most_squared is None or caps.weight > 1:
            return kept
        # Format 2 dropped the events that would pass the limit on the squared length. The j-th in
        # one cell and step adds 2j − 1 to that.
        unit = unit[kept]
        spot = (people.person[kept] * people.shape[0] + people.step[kept]) * people.shape[1]
        spot += people.cell[kept]
        by_spot, added = np.argsort(spot, kind="stable"), np.empty(len(kept), np.int64)
        added[by_spot] = (
            2 * (np.arange(len(kept)) - np.searchsorted(spot[by_spot], spot[by_spot])) + 1
        )
        running = np.cumsum(added)
        squared = running - (running - added)[np.searchsorted(unit, unit)]
        within: Ints = kept[squared <= caps.most_squared]
        return within


def _factors(room: Floats | int, norms: Floats, weight: Ints | int) -> Floats:
    """By unit, the largest whole number up to the weight that keeps its squared length in room."""
    return np.asarray(np.minimum(np.floor(np.sqrt(room // np.maximum(norms, 1))), weight))
