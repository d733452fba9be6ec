"""The baseline that ignores the model: Laplace noise, drawn anew at each step."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from crowdveil.leakage.finite.channels import (
    Channel,
    Uniforms,
    Weighted,
    kernel_of,
    log,
    normalised,
)
from crowdveil.leakage.finite.policy import Policy, Situation
from crowdveil.model.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Dmlm(Policy):
    """Discrete Laplace noise of scale 1/price on every count, so releases may be negative.

    Where the model gives distances, a place is released with odds exp(−price × distance).
    """

    def channel(self, now: Situation) -> Channel:
        if self.model.distance is None:
            return _NoiseOnCounts(self.model.counts, self.price(now.step))
        kernel = kernel_of(-self.price(now.step) * self.model.distance)
        return Weighted(np.ones_like(now.law), kernel)

    def counts_of(self, release: Ints) -> Ints:
        return release if self.model.distance is None else super().counts_of(release)


@dataclass(frozen=True, eq=False)
class _NoiseOnCounts:
    """Its releases are too many to sum over, so its figures are those of the one drawn."""

    counts: Ints
    price: float

    def emit(self, count: Ints, uniforms: Uniforms) -> Ints:
        draws = uniforms((2, len(count), self.counts.shape[1]))
        up, down = np.floor(np.log1p(-draws) / -self.price).astype(np.int64)
        release: Ints = self.counts[count] + up - down
        return release

    def likelihood(self, release: Ints) -> Floats:
        apart = sum(abs(release[:, [place]] - column) for place, column in enumerate(self.counts.T))
        return kernel_of(-self.price * np.asarray(apart))

    def distortion(self, law: Floats, matrix: Floats) -> Floats:
        return np.full(len(law), _mean_length(self.price, self.counts.shape[1]))

    def information(self, law: Floats, likelihood: Floats) -> Floats:
        posterior = normalised(law * likelihood)
        moved: Floats = (posterior * (log(posterior) - log(law))).sum(axis=1)
        return moved

    def divergence(self, informed: Floats, law: Floats, likelihood: Floats) -> Floats:
        return log((informed * likelihood).sum(axis=1)) - log((law * likelihood).sum(axis=1))


@lru_cache(maxsize=64)
def _mean_length(price: float, places: int) -> float:
    """E‖noise‖, from √x = ∫ (1 − e^(−sx)) s^(−3/2) ds / 2√π and the independence of the places."""
    sizes = np.arange(1, 40 / price + 2)
    chances = 2 * math.tanh(price / 2) * np.exp(-price * sizes)
    logs, spacing = np.linspace(-60, 40, 251, retstep=True)
    shortfall = np.array([-np.expm1(-scale * sizes**2) @ chances for scale in np.exp(logs)])
    integrand = -np.expm1(places * np.log1p(-shortfall)) * np.exp(-logs / 2)
    return float(integrand.sum() * spacing / (2 * math.sqrt(math.pi)))
