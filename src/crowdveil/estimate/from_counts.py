"""The estimator for DP releases: level, typical day, departures from it, and sudden crowds."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy import special

from crowdveil.domain.arrays import Floats, Mask
from crowdveil.domain.grid import Grid
from crowdveil.domain.manifest import Terms
from crowdveil.domain.measurement import Measurement
from crowdveil.domain.period import Period
from crowdveil.estimate.crowds import find_crowds
from crowdveil.estimate.cycle import Cycle, estimate_typical
from crowdveil.estimate.departures import estimate_departures, hartley
from crowdveil.estimate.evidence import Evidence
from crowdveil.estimate.intervals import nonnegative
from crowdveil.estimate.neighbours import Neighbours

_SEEING_THINGS = 1e-3  # the chance that noise alone passes for people
_ALIKE = 0.1  # how far the errors of cells that lean on the same prior go together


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
            self._crowds = find_crowds(
                evidence.counts.values - fitted,
                fitted,
                evidence.count_noise(self._typical.levels.mean),
                self._neighbours,
                evidence.heavy_tails,
            )
            if self._crowds is None:
                break
            fitted = self._smooth(evidence.without(self._crowds.people))
        self.mean = nonnegative(fitted)
        if self._crowds:
            self.mean = np.maximum(self.mean + self._crowds.people, 0)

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
        if self._crowds:
            np.add.at(variance, self._crowds.variance.coords, self._crowds.variance.data)
        return variance

    def sum_variance(self, steps: Mask, cells: Mask) -> float:
        evidence = self._evidence
        chosen = np.ix_(steps, cells)
        by_cell = self.mean[chosen].sum(axis=0)
        modelled = self._modelled_sum_variance(steps, cells)
        # The plain sum of the noisy counts needs no model. If it disagrees, the model is at fault.
        plain = float(evidence.counts.values[chosen].sum())
        plain_variance = steps.sum() * evidence.count_noise(self._typical.levels.mean[cells]).sum()
        disagreement = (plain - by_cell.sum()) ** 2 - 2 * plain_variance
        from_cap = (evidence.scale_error * by_cell.sum()) ** 2
        from_cap += evidence.counts.bias**2 * by_cell @ by_cell
        return float(max(modelled, disagreement) + from_cap)

    def _modelled_sum_variance(self, steps: Mask, cells: Mask) -> float:
        typical, departures, cycle = self._typical, self._departures, self._cycle
        levels, totals = typical.levels, self._evidence.totals

        def over(part: Mask, own: Floats, shared: Floats, noise: Floats) -> Floats:
            """The variance of each band's sum over some cells, never above the plain sum's."""
            alike = own[:, part].sum(axis=1) + _ALIKE * np.sqrt(own[:, part]).sum(axis=1) ** 2
            common = (shared[..., part].sum(axis=2) ** 2).sum(axis=1)
            variance: Floats = np.minimum(alike + common, noise[..., part].sum(axis=-1))
            return variance

        def of_bands(*errors: Floats, totals_variance: Floats | float) -> Floats:
            """The chosen cells are also the city's total less all the others."""
            return np.minimum(over(cells, *errors), totals_variance + over(~cells, *errors))

        of_level = of_bands(
            levels.variance[None],
            np.zeros((1, 1, len(cells))),
            levels.noise,
            totals_variance=levels.total_variance,
        )
        of_patterns = of_bands(
            typical.own_variance,
            typical.shared_error,
            typical.noise,
            totals_variance=typical.totals_noise,
        )
        of_departures = of_bands(
            departures.own_variance,
            departures.shared_error,
            self._evidence.count_noise(levels.mean),
            totals_variance=totals.variance if totals else np.inf,
        )
        in_slot = np.bincount(cycle.slot_of_step, steps)
        spectrum = hartley(steps - (in_slot / cycle.steps_in_slot)[cycle.slot_of_step])
        variance = (
            steps.sum() ** 2 * of_level[0]
            + (in_slot @ typical.patterns) ** 2 @ of_patterns
            + np.bincount(departures.band_of_frequency + 1, spectrum**2)[1:] @ of_departures
        )
        if self._crowds:  # A crowd's size errs the same way in all its steps.
            step, cell = self._crowds.variance.coords
            errors = np.sqrt(self._crowds.variance.data) * steps[step] * cells[cell]
            variance += (np.bincount(cell, errors) ** 2).sum()
        return float(variance)

    def _smooth(self, evidence: Evidence) -> Floats:
        self._typical = estimate_typical(evidence, self._cycle, self._neighbours)
        self._departures, fitted = estimate_departures(
            evidence, self._period, self._cycle, self._typical, self._neighbours
        )
        fitted += self._typical.counts[self._cycle.slot_of_step]
        return fitted
