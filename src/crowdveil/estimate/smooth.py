"""The counts as far as they are ordinary: the typical day, and gentle departures from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from crowdveil.estimate.chunks import chunks, zeros
from crowdveil.estimate.cycle import Cycle, Typical, estimate_typical
from crowdveil.estimate.departures import estimate_departures
from crowdveil.estimate.evidence import Evidence
from crowdveil.estimate.neighbours import Neighbours
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.period import Period

# Real departures stray further than the filter's normal ones, so their variance is raised by this
# share. Not in faint cells: rounding to whole people widens those intervals enough.
_LONG_TAILS = 0.12


@dataclass(frozen=True)
class Smooth:
    counts: Floats  # (steps, cells)
    cycle: Cycle
    typical: Typical
    departing: list[tuple[Ints, Floats]]  # steps that are alike, and the variance by cell there
    lasting: Floats  # by cell, how much higher the noisy counts are on average

    @classmethod
    def of(cls, evidence: Evidence, period: Period, cycle: Cycle, neighbours: Neighbours) -> Self:
        typical = estimate_typical(evidence, cycle, neighbours)
        counts, departing = zeros(*evidence.shape), []
        for steps in evidence.alike:
            variance = estimate_departures(
                evidence, steps, period, cycle, typical, neighbours, out=counts
            )
            departing.append((steps, variance))
        lasting = np.zeros(evidence.shape[1])
        for some in chunks(*evidence.shape):
            counts[some] += typical.counts[cycle.slot_of_step[some]]
            lasting += cycle.weights[some] @ (evidence.counts(some) - counts[some])
        return cls(counts, cycle, typical, departing, lasting / period.steps)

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
