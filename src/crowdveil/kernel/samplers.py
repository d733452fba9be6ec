"""Exact discrete Laplace and Gaussian noise, in integers only, many draws at a time.

The method is that of Canonne, Kamath and Steinke, "The Discrete Gaussian for Differential
Privacy". Each function makes a batch of independent attempts and keeps those that succeed.
"""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from crowdveil.kernel.randomness import Randomness
from crowdveil.model.arrays import Ints, Mask
from crowdveil.model.errors import InputError
from crowdveil.model.measurement import Noise

_BATCH = 1 << 16  # small enough to stay in the processor's cache
_MAX_SCALE = 1 << 30  # keeps every denominator below 2⁶²
_PRECISION_BITS = 24


def gaussian_noise(least_variance: Fraction) -> Noise:
    """Noise that `draw` can make, with σ² rounded up, by at most one part in a million.

    σ² is t·m/d, with t = ⌊σ⌋ + 1 and d a power of two, so that the acceptance test is a ratio of
    64-bit integers. Below σ = 1 the rounding is at most 2⁻²³.
    """
    _refuse_unless_drawable(least_variance, _MAX_SCALE**2)
    t, d = _gaussian_lattice(least_variance)
    variance = Fraction(t * math.ceil(least_variance * d / t), d)
    # Rounding up may reach t², which has a lattice of its own.
    fits = (t, d) == _gaussian_lattice(variance)
    return Noise("discrete_gaussian", variance) if fits else gaussian_noise(variance)


def laplace_noise(least_scale: Fraction) -> Noise:
    """Noise that `draw` can make, with the scale rounded up to 24 significant bits or 2⁻²⁴."""
    _refuse_unless_drawable(least_scale, _MAX_SCALE)
    denominator = 1 << max(0, _PRECISION_BITS - int(least_scale).bit_length())
    return Noise("discrete_laplace", Fraction(math.ceil(least_scale * denominator), denominator))


def draw(noise: Noise, size: int, randomness: Randomness) -> Ints:
    """`size` independent draws of noise made by `gaussian_noise` or `laplace_noise`."""
    attempt: Callable[[Fraction, int, Randomness], Ints]
    attempt = _gaussian if noise.distribution == "discrete_gaussian" else _laplace
    values = np.empty(size, np.int64)
    filled = 0
    while filled < size:
        batch = attempt(noise.parameter, min(_BATCH, 3 * (size - filled) + 16), randomness)
        batch = batch[: size - filled]
        values[filled : filled + len(batch)] = batch
        filled += len(batch)
    return values


def _refuse_unless_drawable(parameter: Fraction, limit: int) -> None:
    if parameter >= limit:
        raise InputError(
            "The noise would be over a billion, so nothing could be learned. Raise --epsilon."
        )


def _gaussian_lattice(variance: Fraction) -> tuple[int, int]:
    t = math.isqrt(int(variance)) + 1
    return t, 1 << max(0, _PRECISION_BITS - t.bit_length())


def _gaussian(variance: Fraction, attempts: int, randomness: Randomness) -> Ints:
    """Laplace draws of scale t, each kept with probability exp(−(|y| − σ²/t)² / 2σ²)."""
    t, d = _gaussian_lattice(variance)
    m, remainder = divmod(variance * d, t)
    if remainder:
        raise ValueError("The variance did not come from gaussian_noise.")
    candidates = _laplace(Fraction(t), attempts, randomness)
    gaps = np.abs(np.abs(candidates) * d - m)
    denominator = 2 * t * m * d
    # Python's integers take over whenever a square might not fit in 64 bits.
    squares = (gaps if gaps.max(initial=0) < 1 << 31 else gaps.astype(object)) ** 2
    whole, fraction = squares // denominator, (squares % denominator).astype(np.int64)
    kept = _exp_coins(fraction, denominator, randomness)
    far = np.flatnonzero(kept & (whole > 0))
    kept[far] = _geometric(len(far), randomness) >= whole[far]
    return candidates[kept]


def _laplace(scale: Fraction, attempts: int, randomness: Randomness) -> Ints:
    t, s = scale.numerator, scale.denominator
    low = randomness.below(t, attempts)
    low = low[_exp_coins(low, t, randomness)]
    sizes = (low + t * _geometric(len(low), randomness)) // s
    negative = randomness.bits(len(sizes))
    # Dropping "minus zero" keeps zero from being drawn twice as often.
    return np.where(negative, -sizes, sizes)[~negative | (sizes > 0)]


def _exp_coins(numerators: Ints, denominator: int, randomness: Randomness, k: int = 1) -> Mask:
    """True with probability exp(−γ), for γ = numerator/denominator in [0, 1].

    Flip coins of probability γ/1, γ/2, … until one fails. It is an odd one with probability
    1 − γ + γ²/2 − …, which is exp(−γ). With `k`, the first k − 1 coins have already passed.
    """
    odd = np.full(len(numerators), k % 2 == 1)
    going = np.flatnonzero(randomness.coins(numerators, denominator, k))
    while len(going):
        k += 1
        odd[going] = k % 2 == 1
        going = going[randomness.coins(numerators[going], denominator, k)]
    return odd


# With γ = 1 the first k coins all pass with probability 1/k!, so one draw below 6! settles six.
_SETTLED = 6
_ORDERINGS = math.factorial(_SETTLED)
_PASSES_EVEN = (
    sum(np.arange(_ORDERINGS) < _ORDERINGS // math.factorial(k) for k in range(1, _SETTLED + 1)) % 2
    == 0
)


def _geometric(size: int, randomness: Randomness) -> Ints:
    """P(value ≥ n) = exp(−n): the lengths of runs in one long row of exp(−1) coins."""
    flips = np.empty(0, np.bool_)
    while len(run_ends := np.flatnonzero(~flips)) < size:
        draws = randomness.below(_ORDERINGS, 5 * (size - len(run_ends)) // 3 + 16)
        more = np.take(_PASSES_EVEN, draws)
        unsettled = np.flatnonzero(draws == 0)
        more[unsettled] = _exp_coins(np.ones_like(unsettled), 1, randomness, _SETTLED + 1)
        flips = np.concatenate([flips, more])
    return np.diff(run_ends[:size], prepend=-1) - 1
