"""The counts as far as they are ordinary: the typical day, and gentle departures from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from crowdveil.estimate.chunks import chunks, weighted_sum, zeros
from crowdveil.estimate.cycle import Cycle, Typical, estimate_typical
from crowdveil.estimate.departures import estimate_departures
from crowdveil.estimate.evidence import Evidence
from crowdveil.estimate.neighbours import Neighbours
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.period import Period

# Real departures stray further than the filter's normal ones, so their variance is raised by this
# share. Not in faint cells: rounding to whole people widens those intervals enough.
_LONG_TAILS = 0.12
_STANDS_OUT = 2  # standard deviations


@dataclass(frozen=True)
class Smooth:
    counts: Floats  # (steps, cells)
    cycle: Cycle
    typical: Typical
    departing: list[tuple[Ints, Floats]]  # steps that are alike, and the variance by cell there
    expected: Floats  # (slots, cells) what a change multiplies
    lasting: Floats  # by cell, the noisy counts' excess all through, as a share of those

    @classmethod
    def of(cls, evidence: Evidence, period: Period, cycle: Cycle, neighbours: Neighbours) -> Self:
        typical = estimate_typical(evidence, cycle, neighbours)
        counts, departing = zeros(*evidence.shape), []
        for steps in evidence.alike:
            variance = estimate_departures(
                evidence, steps, period, cycle, typical, neighbours, out=counts
            )
            departing.append((steps, variance))
        expected = _expected(typical, cycle)
        terms = np.zeros((2, evidence.shape[1]))
        for some in chunks(*evidence.shape):
            counts[some] += typical.counts[cycle.slot_of_step[some]]
            usual = expected[cycle.slot_of_step[some]]
            weighted = usual / (evidence.variance[some, None] + evidence.luck[some, None] * usual)
            terms[0] += (weighted * (evidence.counts(some) - counts[some])).sum(axis=0)
            terms[1] += (weighted * usual).sum(axis=0)
        return cls(counts, cycle, typical, departing, expected, terms[0] / (terms[1] + 1e-12))

    @cached_property
    def totals(self) -> Floats:
        totals: Floats = self.counts.sum(axis=1, dtype=np.float64)
        return totals

    @cached_property
    def typical_totals(self) -> Floats:
        totals: Floats = self.typical.counts.sum(axis=1, dtype=np.float64)[self.cycle.slot_of_step]
        return totals

    def folded(self) -> Self:
        """As one day that is the mean of all."""
        cycle = replace(self.cycle, slot_of_step=np.arange(len(self.cycle.phase)))
        return replace(self, counts=self.cycle.means(self.counts), cycle=cycle)

    def calmed(self, cells: slice, variance: Floats) -> Floats:
        """The counts of some cells, whose mean `variance` is given, with their quiet steps cleared.

        The filters treat all steps alike, so a cell with high peaks keeps its noise all night. But
        a count strays from its share of the whole area by about that share, unless it stands out.
        """
        counts, level = self.counts[:, cells], self.typical.levels.mean[cells]
        share = np.outer(np.maximum(self.totals, 0) / max(self.totals.mean(), 1e-9), level)
        gap, spread = counts - share, share + share**2
        noise = variance * np.maximum(1 - spread / (level + level**2), 0)
        spread += np.maximum(gap**2 - _STANDS_OUT**2 * variance, 0)
        calmed: Floats = counts - gap * noise / (noise + spread + 1e-12)
        return calmed

    def variance(self, cells: slice) -> Floats:
        """Of the counts of some cells."""
        typical, slots = self.typical, self.cycle.slot_of_step
        level = typical.levels.mean[cells]
        busyness = (np.maximum(typical.counts[:, cells], 0) + 0.3 * level) / (1.3 * level)
        by_slot = typical.levels.variance[cells] * busyness
        by_slot += typical.patterns**2 @ typical.variance[:, cells] * np.sqrt(busyness)
        busyness *= 1 + _LONG_TAILS * level / (level + 3)
        variance = np.empty((len(slots), len(level)))
        for steps, departing in self.departing:
            variance[steps] = (by_slot + departing[cells] * busyness)[slots[steps]]
        return variance


def _expected(typical: Typical, cycle: Cycle) -> Floats:
    """The typical day, but with the city's shape in cells where their own is mostly noise.

    That noise is also in the counts, which would seem to rise wherever they are expected to.
    """
    level, expected = typical.levels.mean, zeros(*typical.counts.shape)
    city = np.maximum(typical.counts.sum(axis=1, dtype=np.float64), 1e-9)
    city /= np.average(city, weights=cycle.steps_in_slot)
    blur = weighted_sum(np.mean(typical.patterns**2, axis=0), typical.variance)
    own = level**2 / (level**2 + 4 * blur)
    for cells in chunks(len(level), len(city)):
        expected[:, cells] = own[cells] * np.maximum(typical.counts[:, cells], 0)
        expected[:, cells] += np.outer(city, (1 - own[cells]) * level[cells])
    return expected
