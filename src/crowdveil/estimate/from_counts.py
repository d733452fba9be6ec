"""The estimator for DP releases: level, typical day, departures from it, and sudden crowds."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy import special

from crowdveil.estimate.crowds import find_crowds
from crowdveil.estimate.cycle import Cycle, estimate_typical
from crowdveil.estimate.departures import estimate_departures
from crowdveil.estimate.evidence import Evidence
from crowdveil.estimate.intervals import nonnegative
from crowdveil.estimate.neighbours import Neighbours
from crowdveil.estimate.protocol import too_little_data
from crowdveil.estimate.sums import Fit, sum_variance
from crowdveil.model.arrays import Floats, Mask
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Terms
from crowdveil.model.measurement import Measurement
from crowdveil.model.period import Period

_SEEING_THINGS = 1e-3  # the chance that noise alone passes for people


class CountsEstimate:
    def __init__(
        self, measurements: Mapping[str, Measurement], terms: Terms, grid: Grid, period: Period
    ) -> None:
        self._period, self._cycle = period, Cycle.of(period)
        self._neighbours = Neighbours.of(grid)
        self._evidence = evidence = Evidence.of(measurements, terms, period)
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
        typical, departures = self._typical, self._departures
        level = typical.levels.mean
        busyness = (np.maximum(typical.counts, 0) + 0.3 * level) / (1.3 * level)
        by_pattern = typical.own_variance + (typical.shared_error**2).sum(axis=1)
        by_band = departures.own_variance + (departures.shared_error**2).sum(axis=1)
        frequencies = np.bincount(departures.band_of_frequency + 1)[1:] / self._period.steps
        by_slot = (
            typical.levels.variance * busyness
            + typical.patterns**2 @ by_pattern * np.sqrt(busyness)
            + frequencies @ by_band * busyness
        )
        variance: Floats = self.mean**2
        variance *= self._evidence.scale_error**2 + self._evidence.counts.bias**2
        variance += by_slot[self._cycle.slot_of_step]
        if not self.detected:  # Any level that the noise could hide is then possible.
            variance += typical.levels.noise
        if self._crowds:
            np.add.at(variance, self._crowds.variance.coords, self._crowds.variance.data)
        return variance

    def sum_variance(self, steps: Mask, cells: Mask) -> float:
        return sum_variance(self._fit, self.mean, steps, cells)

    @cached_property
    def _fit(self) -> Fit:
        parts = self._evidence, self._cycle, self._typical, self._departures, self._crowds
        return Fit(*parts, trusted=not too_little_data(self))

    def _smooth(self, evidence: Evidence) -> Floats:
        self._typical = estimate_typical(evidence, self._cycle, self._neighbours)
        self._departures, fitted = estimate_departures(
            evidence, self._period, self._cycle, self._typical, self._neighbours
        )
        fitted += self._typical.counts[self._cycle.slot_of_step]
        return fitted
