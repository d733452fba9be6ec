"""The sensor that reaches an error with the least leakage at each step, and its Kalman filter.

A direction whose predicted variance λ passes the water level θ is measured with precision
s = 1/θ − 1/λ, which leaves it with variance θ. The others are never measured.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from crowdveil.leakage.crowd_model import CrowdModel
from crowdveil.leakage.linear_sensor import LATTICE_BITS, Block, LinearSensor, water_level
from crowdveil.model.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class WaterFilling(LinearSensor):
    water_level: float

    @classmethod
    def for_rmse(cls, model: CrowdModel, rmse: float) -> Self:
        """The level at which the mean of min(variance, level) is the squared error."""
        cells = len(model.variance)
        return cls(model, water_level(model.variance, np.ones(cells), cells * rmse**2))

    @cached_property
    def measured(self) -> Mask:
        return self.model.variance > self.water_level

    @property
    def error_variance(self) -> Floats:
        return np.minimum(self.model.variance, self.water_level)

    @property
    def cell_variance(self) -> Floats:
        by_cell = np.zeros(len(self.measured))
        for cells, basis in self.model.blocks():
            by_cell[cells] = basis**2 @ self.error_variance[cells]
        return by_cell

    @property
    def width(self) -> int:
        return int(self.measured.sum())

    @property
    def precision(self) -> Floats:
        return np.maximum(1 / self.water_level - 1 / self.predicted, 0) * self.measured

    @property
    def noise_scale(self) -> int:
        return 1 << max(4, LATTICE_BITS + math.ceil(math.log2(self.water_level) / 2))

    def bits(self, steps: int) -> float:
        first, later = np.log2(1 + self.predicted * self.precision).sum(axis=1) / 2
        return float(first + (steps - 1) * later)

    def track(self, noisy: Ints, typical: Floats) -> Floats:
        innovations = (noisy - self.sensor().read(typical)) / self.noise_scale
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

    def blocks(self) -> Iterator[Block]:
        roots, columns = self.noise_scale * np.sqrt(self.precision), self.measured.cumsum() - 1
        for cells, basis in self.model.blocks():
            used = self.measured[cells]
            first, later = np.rint(roots[:, cells[used], None] * basis.T[used]).astype(np.int64)
            yield Block(cells, columns[cells[used]], first, later)

    def arrays(self) -> dict[str, Floats]:
        return {"water_level": np.array([self.water_level])}
