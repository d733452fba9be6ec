"""The estimator for DP releases: level, typical day, departures from it, and sudden crowds."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import special

from crowdveil.estimate.crowds import find_crowds
from crowdveil.estimate.cycle import Cycle, estimate_typical
from crowdveil.estimate.departures import estimate_departures
from crowdveil.estimate.evidence import Evidence
from crowdveil.estimate.intervals import Z_90, nonnegative
from crowdveil.estimate.neighbours import Neighbours
from crowdveil.estimate.sums import plain_sum
from crowdveil.model.arrays import Floats, Mask
from crowdveil.model.grid import Grid
from crowdveil.model.period import Period
from crowdveil.model.publication import MeasuredPart

_SEEING_THINGS = 1e-3  # the chance that noise alone passes for people


class CountsEstimate:
    def __init__(self, parts: Sequence[MeasuredPart], grid: Grid, period: Period) -> None:
        self._evidence = evidence = Evidence.of(parts)
        self._period, self._cycle = period, Cycle.of(period, evidence.variance)
        self._neighbours = Neighbours.of(grid)
        fitted = self._smooth(evidence)
        # The first smoothing takes in part of a crowd and echoes it on the other days. So crowds
        # are taken out, sized again against the new smoothing, and taken out once more.
        for _ in range(2):
            self._crowds = find_crowds(evidence, fitted, self._neighbours)
            if self._crowds is None:
                break
            fitted = self._smooth(evidence.without(self._crowds.people))
        if self._crowds:
            fitted += self._crowds.people
        self.mean = nonnegative(fitted)

    @property
    def detected(self) -> bool:
        """A crowd, the city's total or one cell's level stands clear of the noise."""
        levels = self._typical.levels
        chances = np.array([1, 1 / len(levels.mean)]) * _SEEING_THINGS / 2
        # A sum of few Laplace draws has a long tail, which exp(−√2 z) bounds.
        laplace = self._evidence.heavy_tails
        limits = -np.log(chances) / np.sqrt(2) if laplace else -special.ndtri(chances)
        return self._crowds is not None or bool((np.array(levels.clarity) > limits).any())

    @cached_property
    def variance(self) -> Floats:
        typical, evidence, slots = self._typical, self._evidence, self._cycle.slot_of_step
        level = typical.levels.mean
        busyness = (np.maximum(typical.counts, 0) + 0.3 * level) / (1.3 * level)
        by_pattern = typical.own_variance + (typical.shared_error**2).sum(axis=1)
        by_slot = typical.levels.variance * busyness
        by_slot += typical.patterns**2 @ by_pattern * np.sqrt(busyness)
        variance: Floats = self.mean**2
        variance *= (evidence.scale_error**2 + evidence.bias**2)[:, None]
        for steps, departing in zip(evidence.alike, self._departing, strict=True):
            variance[steps] += (by_slot + departing * busyness)[slots[steps]]
        if not self.detected:  # Any level that the noise could hide is then possible.
            variance += typical.levels.noise
        if self._crowds:
            np.add.at(variance, self._crowds.variance.coords, self._crowds.variance.data)
        return variance

    def sum_variance(self, steps: Mask, cells: Mask) -> float:
        return plain_sum(self._evidence, self.mean, steps, cells)[1]

    def sum_bounds(self, steps: Mask, cells: Mask) -> tuple[float, float]:
        plain, variance = plain_sum(self._evidence, self.mean, steps, cells)
        return plain - Z_90 * variance**0.5, max(plain, 0) + Z_90 * variance**0.5

    def _smooth(self, evidence: Evidence) -> Floats:
        self._typical = estimate_typical(evidence, self._cycle, self._neighbours)
        fitted: Floats = self._typical.counts[self._cycle.slot_of_step]
        self._departing = []
        for steps in evidence.alike:
            departures, variance = estimate_departures(
                evidence, steps, self._period, self._cycle, self._typical, self._neighbours
            )
            fitted[steps] += departures
            self._departing.append(variance)
        return fitted
