"""The sensor that reaches an error with the lowest bound on the worst-off person's leakage.

People are weighted, and S is the fourth root of the weighted variance of their presence in each
cell. Water-filling on S⁻¹PS⁻¹ then leaves more error where those people are, and less elsewhere.
The weights of those who leak most are raised, and the sensor is made again.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from crowdveil.leakage.crowd_model import CrowdModel
from crowdveil.leakage.linear_sensor import LATTICE_BITS, Block, LinearSensor, water_level
from crowdveil.leakage.whereabouts import Whereabouts
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.progress import tracked

_ROUNDS, _SETTLING_ROUNDS = 24, 4
# Of the mean variance, added in every cell: people also go where the prior never saw them.
_RIDGE = 0.1
_SETTLED, _MOST_FILTER_STEPS = 1e-4, 40


@dataclass(frozen=True, eq=False)
class UserSensor(LinearSensor):
    """One matrix for each of the model's blocks, the same at every step."""

    matrices: list[Ints]
    scale: int

    @classmethod
    def for_rmse(cls, model: CrowdModel, people: Whereabouts, rmse: float) -> Self:
        presence = people.spread
        blocks = list(model.blocks())
        predicted = [np.diag(model.variance[cells]) for cells, _ in blocks]
        weights, lowest = np.ones(presence.shape[0]), math.inf
        for done in tracked("Weighing the people", range(_ROUNDS)):
            spread = weights @ presence / weights.sum()
            root = (spread + _RIDGE * spread.mean() + 1e-9) ** 0.25
            sensors, predicted = _water_fill(model, root, predicted, rmse)
            effects = np.zeros(len(root))
            for (cells, _), sensor in zip(blocks, sensors, strict=True):
                effects[cells] = (sensor**2).sum(axis=0)
            leaked = presence @ effects
            # The error is only right once the filter's variance has settled.
            if done >= _SETTLING_ROUNDS and leaked.max() < lowest:
                lowest, best = leaked.max(), sensors
            weights *= np.exp(8 / math.sqrt(done + 1) * leaked / (leaked.max() + 1e-300))
            weights /= weights.max()
        largest = max(abs(sensor).max(initial=0) for sensor in best) or 1
        scale = 1 << max(4, LATTICE_BITS - math.floor(math.log2(largest)))
        return cls(model, [np.rint(scale * sensor).astype(np.int64) for sensor in best], scale)

    @property
    def noise_scale(self) -> int:
        return self.scale

    @property
    def width(self) -> int:
        return sum(map(len, self.matrices))

    @property
    def error_variance(self) -> Floats:
        return self._settled[0]

    @property
    def cell_variance(self) -> Floats:
        return self._settled[1]

    def blocks(self) -> Iterator[Block]:
        first = 0
        for (cells, _), matrix in zip(self.model.blocks(), self.matrices, strict=True):
            yield Block(cells, np.arange(first, first + len(matrix)), matrix, matrix)
            first += len(matrix)

    def bits(self, steps: int) -> float:
        """The filter's variance only falls, so its last step's bits bound all later ones."""
        by_step = self._settled[2]
        return float(by_step[np.minimum(np.arange(steps), len(by_step) - 1)].sum())

    def track(self, noisy: Ints, typical: Floats) -> Floats:
        innovations, counts = (noisy - self.sensor().read(typical)) / self.scale, typical.copy()
        for block, basis in zip(self.blocks(), self.model.bases, strict=True):
            sensor, persistence = (
                block.later @ basis / self.scale,
                self.model.persistence[block.cells],
            )
            along, belief = np.zeros((len(counts), len(basis))), np.zeros(len(basis))
            updates = self._filter(block.cells, sensor)
            update = next(updates)
            for step, reading in enumerate(innovations[:, block.readings]):
                along[step] = belief + update[0] @ (reading - sensor @ belief)
                belief, update = persistence * along[step], next(updates, update)
            counts[:, block.cells] += along @ basis.T
        return counts

    def arrays(self) -> dict[str, Floats]:
        return {
            "sensor": np.concatenate([matrix.ravel() for matrix in self.matrices], dtype=float),
            "sensor_rows": np.array([len(matrix) for matrix in self.matrices], float),
            "sensor_scale": np.array([self.scale], float),
        }

    @cached_property
    def _settled(self) -> tuple[Floats, Floats, Floats]:
        """The errors by direction and by cell, and the bits of each step until they settle."""
        by_direction, by_cell = np.zeros((2, len(self.model.variance)))
        bits = np.zeros(_MOST_FILTER_STEPS)
        for block, basis in zip(self.blocks(), self.model.bases, strict=True):
            sensor, own = block.later @ basis / self.scale, np.zeros(_MOST_FILTER_STEPS)
            for step, update in enumerate(self._filter(block.cells, sensor)):
                _, error, own[step:] = update
            bits += own
            by_direction[block.cells] = error.diagonal()
            by_cell[block.cells] = (basis @ error * basis).sum(axis=1)
        return by_direction, by_cell, bits

    def _filter(self, cells: Ints, sensor: Floats) -> Iterator[tuple[Floats, Floats, float]]:
        """Kalman's gain, error and bits at each step until they settle, in the model's basis."""
        predicted = np.diag(self.model.variance[cells])
        for _ in range(_MOST_FILTER_STEPS):
            shared = sensor @ predicted
            factor = np.linalg.cholesky(shared @ sensor.T + np.eye(len(sensor)))
            gain = linalg.cho_solve((factor, True), shared).T if len(sensor) else shared.T
            error = predicted - gain @ shared
            yield gain, error, float(np.log2(factor.diagonal()).sum())
            before, predicted = predicted.trace(), _predict(self.model, cells, error)
            if before - predicted.trace() <= _SETTLED * before:
                return


def _predict(model: CrowdModel, cells: Ints, error: Floats) -> Floats:
    persistence = model.persistence[cells]
    new = np.diag((1 - persistence**2) * model.variance[cells])
    return np.outer(persistence, persistence) * error + new


def _water_fill(
    model: CrowdModel, root: Floats, predicted: list[Floats], rmse: float
) -> tuple[list[Floats], list[Floats]]:
    """Each block's sensor, and the variance that it would leave for the next step."""
    blocks, spectra = list(model.blocks()), []
    for (cells, basis), variance in zip(blocks, predicted, strict=True):
        whitened = basis / root[cells, None]
        spectra.append(np.linalg.eigh(whitened @ variance @ whitened.T))
    level = water_level(
        np.concatenate([values for values, _ in spectra]),
        np.concatenate([root[b[0]] ** 2 @ s[1] ** 2 for b, s in zip(blocks, spectra, strict=True)]),
        len(root) * rmse**2,
    )
    sensors, following = [], []
    for (cells, basis), (values, directions) in zip(blocks, spectra, strict=True):
        used = values > level
        precision = 1 / level - 1 / values[used]
        sensors.append(np.sqrt(precision)[:, None] * directions.T[used] / root[cells])
        back = basis.T @ (root[cells, None] * directions)
        following.append(_predict(model, cells, back * np.minimum(values, level) @ back.T))
    return sensors, following
