"""Dirichlet laws over the last axis, for concentrations of at least 1."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import digamma


def sample(key: Array, concentrations: Array) -> Array:
    """Differentiable in the concentrations, and many times faster than JAX's own on a CPU.

    It is Marsaglia and Tsang's gamma sampler, cut off after the second try. At worst one entry in
    400 would have needed a third.
    """
    bits = jax.random.uniform(key, (3, *concentrations.shape), minval=1e-7, maxval=1 - 1e-7)
    first, second = math.sqrt(2) * jax.lax.erf_inv(2 * bits[:2] - 1)
    size = concentrations - 1 / 3

    def cube(normal: Array) -> Array:
        return jnp.maximum(1 + normal * jax.lax.rsqrt(9 * size), 1e-3) ** 3

    # Above a size of 100 hardly any try is refused, and single precision could not tell which.
    odds = first**2 / 2 + size * (1 - cube(first) + jnp.log(cube(first)))
    gammas = size * cube(jnp.where((size > 100) | (jnp.log(bits[2]) < odds), first, second))
    return gammas / gammas.sum(axis=-1, keepdims=True)


def score(concentrations: Array, drawn: Array) -> Array:
    """Has the gradient of the log density in the concentrations, but not its value."""
    slope = jnp.log(drawn) - digamma(concentrations) + digamma(concentrations.sum(-1))[..., None]
    return (jax.lax.stop_gradient(slope) * concentrations).sum(axis=-1)


def entropy(concentrations: Array) -> Array:
    total = concentrations.sum(axis=-1)
    others = concentrations.shape[-1] - 1
    return _of_gamma(concentrations).sum(axis=-1) - _of_gamma(total) - others * digamma(total)


def _of_gamma(shape: Array) -> Array:
    """The entropy by Stirling's series, within 0.001. The exact terms cancel in single precision."""
    x = 1 / shape
    series = x * (1 / 3 + x * (1 / 12 + x * (1 / 90 - x / 120)))
    return jnp.log(2 * math.pi * math.e * shape) / 2 - series
