"""What the city-scale plans share: integer readings of the counts, and the filter's errors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from crowdveil.kernel import Sensor
from crowdveil.leakage.crowd_model import CrowdModel
from crowdveil.leakage.whereabouts import Whereabouts
from crowdveil.model.arrays import Floats, Ints

LATTICE_BITS = 16  # of each entry of a sensor, so that rounding changes it by about 1e-5
_PEOPLE_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Block:
    cells: Ints
    readings: Ints  # its columns among a step's readings
    first: Ints  # the rounded sensor at the first step, (readings, cells)
    later: Ints


@dataclass(frozen=True, eq=False)
class LinearSensor(ABC):
    """A plan depends on the prior alone, and is the same at every step after the first."""

    model: CrowdModel

    @property
    @abstractmethod
    def noise_scale(self) -> int:
        """The sensor is scaled up by this and rounded to integers, and the noise has this σ."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The readings at each step."""

    @property
    @abstractmethod
    def error_variance(self) -> Floats:
        """In each of the model's directions, once the filter has settled."""

    @property
    @abstractmethod
    def cell_variance(self) -> Floats:
        """The same in each cell."""

    @abstractmethod
    def blocks(self) -> Iterator[Block]: ...

    @abstractmethod
    def bits(self, steps: int) -> float:
        """Bounds the mutual information for any counts with the model's second moments."""

    @abstractmethod
    def track(self, noisy: Ints, typical: Floats) -> Floats:
        """The filter's estimate of the counts at each step, from the readings up to it."""

    @abstractmethod
    def arrays(self) -> dict[str, Floats]:
        """What a release stores of the plan, beside the model."""

    @property
    def predicted(self) -> Floats:
        """The variance of each direction before the first step's readings, and the later ones'."""
        variance, kept = self.model.variance, self.model.persistence**2
        return np.array([variance, kept * self.error_variance + (1 - kept) * variance])

    def sensor(self, opening: bool = True) -> Sensor:
        """Without `opening`, the counts carry on from earlier steps."""
        blocks = [
            (block.cells, block.readings, block.first if opening else block.later, block.later)
            for block in self.blocks()
        ]
        return Sensor(self.width, blocks)

    def person_bits(self, people: Whereabouts, steps: int) -> Floats:
        """For each row, bounds what the readings say of a person who spends their time so.

        It holds even given everyone else. A step through the sensor C reveals at most
        ½ E‖C(x − c)‖² nats of a place x, for any fixed c. Here c is the person's usual shares.
        """
        squares = np.zeros(people.shares.shape[0])
        for block in self.blocks():
            shares, usual = people.shares[:, block.cells], people.usual[:, block.cells]
            for sensor, uses in ((block.first, 1), (block.later, steps - 1)):
                columns = sensor.T / self.noise_scale
                squares += uses * (shares @ (columns**2).sum(axis=1))
                for first in range(0, len(squares), _PEOPLE_AT_ONCE):
                    some = slice(first, first + _PEOPLE_AT_ONCE)
                    centre, mean = usual[some] @ columns, shares[some] @ columns
                    squares[some] += uses * (centre * (centre - 2 * mean)).sum(axis=1)
        return np.maximum(squares, 0) / (2 * math.log(2))


def water_level(variances: Floats, weights: Floats, total: float) -> float:
    """The level at which the weighted sum of min(variance, level) is `total`, or the top one."""
    order = np.argsort(variances)
    variances, weights = variances[order], weights[order]
    below = np.r_[0, np.cumsum(variances * weights)[:-1]]
    levels = (total - below) / np.cumsum(weights[::-1])[::-1]
    fits = np.flatnonzero(levels < variances)
    return float(levels[fits[0]] if len(fits) else variances[-1])
