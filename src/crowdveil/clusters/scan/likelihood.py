"""How counts vary about their mean, and what noise was added to them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from crowdveil.clusters.scan import densities
from crowdveil.model.arrays import Floats

LEAST_MEAN = 1e-9  # Stands for zero, and keeps logarithms finite.


@dataclass(frozen=True)
class AddedNoise:
    """Laplace noise of scale b, or Gaussian noise of scale σ. A scale of 0 is no noise."""

    scale: float = 0.0
    laplace: bool = True
    discrete: bool = False

    def __str__(self) -> str:
        if not self.scale:
            return "none"
        kind = "Laplace, b" if self.laplace else "Gaussian, σ"
        return f"{'discrete ' if self.discrete else ''}{kind} = {self.scale:.4g}"

    @cached_property
    def variance(self) -> float:
        if self.scale and self.discrete:
            if self.laplace:
                return 2 * math.exp(-1 / self.scale) / math.expm1(-1 / self.scale) ** 2
            if self._is_lumpy:
                values, weights = self._lumps
                return float(values**2 @ weights / weights.sum())
        return self.scale**2 * (2 if self.laplace else 1)

    @cached_property
    def log_constant(self) -> float:
        """Of the sum or integral of exp(−|x|/b) or exp(−x²/2σ²)."""
        if not self.scale:
            return 0.0
        if self.laplace:
            return math.log(1 / math.tanh(0.5 / self.scale) if self.discrete else 2 * self.scale)
        if self.discrete and self._is_lumpy:
            return math.log(self._lumps[1].sum())
        return math.log(self.scale * math.sqrt(2 * math.pi))

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        """For simulated maps only: this protects nothing."""
        if not self.scale:
            return np.zeros(shape)
        if not self.discrete:
            return (rng.laplace if self.laplace else rng.normal)(0, self.scale, shape)
        if self.laplace:
            up, down = np.floor(rng.exponential(self.scale, (2, *shape)))
            return np.asarray(up - down)
        if self._is_lumpy:
            values, weights = self._lumps
            return rng.choice(values, shape, p=weights / weights.sum())
        # Rounding adds 1/12 to the variance. The rest of the difference falls as σ⁻⁴.
        return np.rint(rng.normal(0, math.sqrt(self.scale**2 - 1 / 12), shape))

    @property
    def _is_lumpy(self) -> bool:
        return self.scale < 10

    @cached_property
    def _lumps(self) -> tuple[Floats, Floats]:
        values = np.arange(-100.0, 101.0)
        return values, np.exp(-0.5 * (values / self.scale) ** 2)


@dataclass(frozen=True)
class Law:
    """Whole counts have variance m + dispersion·m². Gaussian ones keep theirs as the mean rises."""

    noise: AddedNoise
    gaussian: bool = False
    dispersion: float = 0.0

    @property
    def is_exact_poisson(self) -> bool:
        return not (self.noise.scale or self.gaussian or self.dispersion)

    def evaluate(self, seen: Floats, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """log p(seen), and the mean of the true count given `seen`. The shapes must agree."""
        noise = self.noise
        x, means = seen.ravel(), np.maximum(mean, LEAST_MEAN).ravel()
        if not self.gaussian:
            logs, counts = densities.of_whole_counts(
                x, means, self.dispersion, noise.laplace, noise.scale
            )
            logs -= noise.log_constant
        elif noise.scale and noise.discrete:
            logs, counts = densities.of_normal_with_whole_noise(
                x, means, variance.ravel(), noise.laplace, noise.scale
            )
            logs -= noise.log_constant
        elif noise.scale and noise.laplace:
            logs, counts = _normal_with_laplace(x, means, variance.ravel(), noise.scale)
        else:
            both = variance.ravel() + noise.variance
            logs = -0.5 * ((x - means) ** 2 / both + np.log(2 * np.pi * both))
            counts = x - (x - means) * noise.variance / both
        return logs.reshape(seen.shape), counts.reshape(seen.shape)

    def draw(self, rng: np.random.Generator, mean: Floats, variance: Floats) -> Floats:
        counts: np.ndarray
        if self.gaussian:
            counts = rng.normal(mean, np.sqrt(variance))
        elif self.dispersion:
            counts = rng.poisson(rng.gamma(1 / self.dispersion, self.dispersion * mean))
        else:
            counts = rng.poisson(mean)
        return np.asarray(counts + self.noise.draw(rng, mean.shape))


def _normal_with_laplace(
    seen: Floats, mean: Floats, variance: Floats, scale: float
) -> tuple[Floats, Floats]:
    deviation = np.sqrt(variance)
    u, r = (seen - mean) / deviation * np.array([[1.0], [-1.0]]), deviation / scale
    # The first form cancels badly where r > u, and the second overflows where r < u.
    plain = r * r / 2 - r * u + special.log_ndtr(u - r)
    scaled = -u * u / 2 + np.log(special.erfcx(np.maximum(r - u, 0) / math.sqrt(2)) / 2)
    above, below = np.where(r > u, scaled, plain)
    counts = mean + variance / scale * np.tanh((above - below) / 2)
    return np.logaddexp(above, below) - math.log(2 * scale), counts
