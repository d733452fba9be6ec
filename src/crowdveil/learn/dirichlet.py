"""Dirichlet laws over the last axis, for concentrations of at least 1."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import digamma

from crowdveil.leakage.layers import Array


def noise(rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """What `sample` needs. On a CPU, NumPy draws it faster than JAX."""
    first, second = rng.standard_normal((2, *shape), np.float32)
    return first, second, rng.standard_exponential(shape, np.float32)


def sample(concentrations: Array, first: Array, second: Array, leeway: Array) -> Array:
    """Differentiable in the concentrations.

    It is Marsaglia and Tsang's gamma sampler, cut off after the second try. At worst one entry in
    400 would have needed a third.
    """
    size = concentrations - 1 / 3
    scale = jax.lax.rsqrt(9 * size)
    tried = jnp.maximum(1 + first * scale, 1e-3) ** 3
    # Above a size of 100 hardly any try is refused, and single precision could not tell which.
    kept = (size > 100) | (first**2 / 2 + size * (1 - tried + jnp.log(tried)) > -leeway)
    gammas = size * jnp.maximum(1 + jnp.where(kept, first, second) * scale, 1e-3) ** 3
    return gammas / gammas.sum(axis=-1, keepdims=True)


def score(concentrations: Array, drawn: Array) -> Array:
    """Has the gradient of the log density in the concentrations, but not its value."""
    slope = jnp.log(drawn) - digamma(concentrations) + digamma(concentrations.sum(-1))[..., None]
    return (jax.lax.stop_gradient(slope) * concentrations).sum(axis=-1)


def entropy(concentrations: Array) -> Array:
    total = concentrations.sum(axis=-1)
    others = concentrations.shape[-1] - 1
    mean_log = jnp.log(total) - 1 / (2 * total) - 1 / (12 * total**2)  # ψ, which is slow to compile
    return _of_gamma(concentrations).sum(axis=-1) - _of_gamma(total) - others * mean_log


def _of_gamma(shape: Array) -> Array:
    """The entropy by Stirling's series, within 0.001. Exact terms cancel in single precision."""
    x = 1 / shape
    series = x * (1 / 3 + x * (1 / 12 + x * (1 / 90 - x / 120)))
    return jnp.log(2 * math.pi * math.e * shape) / 2 - series
