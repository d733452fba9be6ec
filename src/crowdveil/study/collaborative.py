"""The collaborative mechanism as it was published, and the baselines that it was compared with.

NOT PRIVATE. The collaborative mechanism and filtered noise are not differentially private at any
ε, and the baselines use seeded, floating-point noise. To publish, use `crowdveil.query`.

Each function perturbs every one of `values` on its own. `discrete` swaps Laplace noise for the
discrete Laplace, and `rng` is a seed or a NumPy generator.
"""

import math
from numbers import Real
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from crowdveil.model.arrays import Floats
from crowdveil.model.errors import InputError

Seed: TypeAlias = int | np.random.Generator | None


def collaborative(
    values: ArrayLike,
    *,
    relative_error: float,
    epsilon: float,
    sensitivity: float = 1,
    discrete: bool = False,
    rng: Seed = None,
) -> Floats:
    """x + ρxn, for filtered noise n. Not private: x = 100 can give outputs that 101 cannot."""
    exact = _numbers(values)
    noise = _filtered(exact.shape, _scale(sensitivity, epsilon), discrete, rng)
    return exact + _positive(relative_error, "relative_error") * exact * noise


def filtered_noise(
    values: ArrayLike,
    *,
    epsilon: float,
    sensitivity: float = 1,
    discrete: bool = False,
    rng: Seed = None,
) -> Floats:
    """x + n, for noise drawn until 0.5 < |n| < 1.5. Not private: its range moves with x."""
    exact = _numbers(values)
    return exact + _filtered(exact.shape, _scale(sensitivity, epsilon), discrete, rng)


def plain(
    values: ArrayLike,
    *,
    epsilon: float,
    sensitivity: float = 1,
    discrete: bool = False,
    rng: Seed = None,
) -> Floats:
    """x + n, with noise of scale Δ/ε. Integer noise leaves the fraction of x in plain view."""
    exact = _numbers(values)
    return exact + _laplace(np.full(exact.shape, _scale(sensitivity, epsilon)), discrete, rng)


def personalised(
    values: ArrayLike,
    *,
    epsilons: ArrayLike,
    sensitivity: float = 1,
    discrete: bool = False,
    rng: Seed = None,
) -> Floats:
    """As `plain`, with each value's own ε. The size of the noise gives the εᵢ away."""
    exact, own = _numbers(values), _numbers(epsilons)
    if own.shape not in ((), exact.shape) or not (own > 0).all():
        raise InputError("epsilons must be positive: one number, or one for each value.")
    scales = np.broadcast_to(_positive(sensitivity, "sensitivity") / own, exact.shape)
    return exact + _laplace(scales, discrete, rng)


def individual(
    values: ArrayLike,
    *,
    epsilon: float,
    local_sensitivity: float,
    discrete: bool = False,
    rng: Seed = None,
) -> Floats:
    """Individual DP (Soria-Comas and others): noise sized to the data in hand, which is not DP."""
    return plain(values, epsilon=epsilon, sensitivity=local_sensitivity, discrete=discrete, rng=rng)


def _laplace(scales: Floats, discrete: bool, rng: Seed) -> Floats:
    """The difference of two exponentials, or of their whole parts, which are geometric."""
    sizes = scales * np.random.default_rng(rng).exponential(size=(2, *scales.shape))
    first, second = np.floor(sizes) if discrete else sizes
    return np.asarray(first - second)


def _filtered(shape: tuple[int, ...], scale: float, discrete: bool, rng: Seed) -> Floats:
    """Drawn by inversion. The paper's rejection loop has the same law, but may never end."""
    generator = np.random.default_rng(rng)
    signs = generator.choice([-1.0, 1.0], shape)
    if discrete:  # ±1 are the only integers that pass the filter, whatever ε is.
        return signs
    beyond_half = -scale * np.log1p(generator.random(shape) * math.expm1(-1 / scale))
    return np.asarray(signs * (0.5 + beyond_half))


def _scale(sensitivity: float, epsilon: float) -> float:
    return _positive(sensitivity, "The sensitivity") / _positive(epsilon, "epsilon")


def _positive(value: float, name: str) -> float:
    if not (isinstance(value, Real) and 0 < value < math.inf):
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def _numbers(values: ArrayLike) -> Floats:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError("The values and their epsilons must be numbers.") from None
