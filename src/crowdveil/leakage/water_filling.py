"""The sensor that reaches an error with the least leakage at each step, and its Kalman filter.

A direction whose predicted variance λ passes the water level θ is measured with precision
s = 1/θ − 1/λ, which leaves it with variance θ. The others are never measured. The plan depends on
the model alone, and it is the same at every step after the first.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from crowdveil.domain.arrays import Floats, Ints, Mask
from crowdveil.leakage.crowd_model import CrowdModel

_LATTICE_BITS = 16  # of each entry of the sensor, so that rounding changes it by about 1e-5


@dataclass(frozen=True, eq=False)
class WaterFilling:
    model: CrowdModel
    water_level: float

    @classmethod
    def for_rmse(cls, model: CrowdModel, rmse: float) -> Self:
        """The level at which the mean of min(variance, level) is the squared error."""
        variances = np.sort(model.variance)
        cells = len(variances)
        levels = (cells * rmse**2 - np.r_[0, np.cumsum(variances[:-1])]) / np.arange(cells, 0, -1)
        fits = np.flatnonzero(levels < variances)
        return cls(model, float(levels[fits[0]] if len(fits) else variances[-1]))

    @cached_property
    def measured(self) -> Mask:
        return self.model.variance > self.water_level

    @cached_property
    def predicted(self) -> Floats:
        """λ of each direction at the first step, and at the later ones."""
        variance, kept = self.model.variance, self.model.persistence**2
        return np.array([variance, kept * self.error_variance + (1 - kept) * variance])

    @property
    def error_variance(self) -> Floats:
        return np.minimum(self.model.variance, self.water_level)

    @property
    def precision(self) -> Floats:
        return np.maximum(1 / self.water_level - 1 / self.predicted, 0) * self.measured

    @property
    def noise_scale(self) -> int:
        """The sensor is scaled up by this and rounded to integers, and the noise has this σ."""
        return 1 << max(4, _LATTICE_BITS + math.ceil(math.log2(self.water_level) / 2))

    def bits(self, steps: int) -> float:
        """Bounds the mutual information for any counts with the model's second moments."""
        first, later = np.log2(1 + self.predicted * self.precision).sum(axis=1) / 2
        return float(first + (steps - 1) * later)

    def read(self, counts: np.ndarray) -> np.ndarray:
        """The sensor's exact output, (steps, measured directions). Integers give integers."""
        readings = np.zeros((len(counts), len(self.measured)), counts.dtype)
        for cells, (first, later) in self._sensors():
            rows = cells[self.measured[cells]]
            readings[:1, rows] = counts[:1, cells] @ first.T
            readings[1:, rows] = counts[1:, cells] @ later.T
        return readings[:, self.measured]

    def largest_effects(self, steps: int) -> list[int]:
        """For each step, the most that one person adds to the squared length of its readings.

        A person is in one cell or none, so they add one column of the rounded sensor or nothing.
        """
        columns = [(sensors**2).sum(axis=1).max(axis=1) for _, sensors in self._sensors()]
        first, later = np.max(columns, axis=0).tolist()
        return [first] + [later] * (steps - 1)

    def track(self, noisy: Ints, typical: Floats) -> Floats:
        """The filter's estimate of the counts at each step, from the readings up to it."""
        innovations = (noisy - self.read(typical)) / self.noise_scale
        roots = np.sqrt(self.precision[:, self.measured])
        persistence = self.model.persistence[self.measured]
        along, belief = np.zeros_like(typical), np.zeros(len(persistence))
        for step, reading in enumerate(innovations):
            root, belief = roots[min(step, 1)], persistence * belief
            belief = belief + self.water_level * root * (reading - root * belief)
            along[step, self.measured] = belief
        for cells, basis in self.model.blocks():
            along[:, cells] = along[:, cells] @ basis.T
        return typical + along

    def _sensors(self) -> Iterator[tuple[Ints, Ints]]:
        """Each block's cells, and its rounded sensors as (first or later, directions, cells)."""
        roots = self.noise_scale * np.sqrt(self.precision)
        for cells, basis in self.model.blocks():
            used = self.measured[cells]
            yield cells, np.rint(roots[:, cells[used], None] * basis.T[used]).astype(np.int64)
