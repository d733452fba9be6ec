"""The noisy measurement: the only thing that crosses from raw data to the public side."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from crowdveil.model.arrays import Ints


@dataclass(frozen=True)
class Noise:
    """Integer noise: P(x) ∝ exp(−x²/2σ²) with `parameter` σ², or exp(−|x|/b) with `parameter` b."""

    distribution: Literal["discrete_gaussian", "discrete_laplace"]
    parameter: Fraction

    @property
    def scale(self) -> float:
        """σ or b."""
        if self.distribution == "discrete_gaussian":
            return math.sqrt(self.parameter)
        return float(self.parameter)

    @property
    def variance(self) -> float:
        if self.distribution == "discrete_laplace":
            ratio = math.exp(-1 / self.scale)
            return 2 * ratio / math.expm1(-1 / self.scale) ** 2
        if self.parameter > 2:  # From here on σ² is right to 1e-15.
            return float(self.parameter)
        weights = {x: math.exp(-x * x / (2 * self.parameter)) for x in range(-20, 21)}
        return sum(x * x * weight for x, weight in weights.items()) / sum(weights.values())


@dataclass(frozen=True)
class Sensitivity:
    """The most that adding or removing one unit can change a vector of integers."""

    l2_squared: int
    l1: int | None = None  # None where only Gaussian noise is ever used


@dataclass(frozen=True, eq=False)
class Measurement:
    """Integers computed from the traces, each with independent noise added."""

    name: str
    noisy: Ints
    noise: Noise
    sensitivity: Sensitivity
