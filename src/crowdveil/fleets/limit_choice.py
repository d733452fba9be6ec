"""Chooses a limit on the units' norms, and what makes up for it, from a noisy histogram alone."""

import numpy as np

from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.measurement import Noise

_MOST_ABOVE = 0.8  # of the units
_CLIPPED_PER_NOISE = 10


def ladder(largest: int, cap: int | None = None) -> Ints:
    """The public upper ends of the bins, half an octave apart. They are the candidate limits.

    A given cap is one of them, or units within it would share a bin with units above it.
    """
    rungs = np.rint(2 ** np.arange(0, np.log2(largest), 0.5)).astype(np.int64)
    return np.unique([*rungs[rungs < largest], min(cap or largest, largest), largest])


def choose_limit(noisy: Ints, noise: Noise, rungs: Ints, noise_length: float) -> int:
    """`noise_length` is the length of the sum's noise, with a unit's term at the limit as 1.

    Lowering the limit a little takes that share off the noise, and off each unit above it. So
    the two balance where about `noise_length` units are above (Amin and others, "Bounding User
    Contributions"). The scale factor repairs most of the loss, so more are allowed.
    """
    units = _plain_to_see(noisy, noise)
    above = units.sum() - np.cumsum(units)
    allowed = min(_CLIPPED_PER_NOISE * noise_length, _MOST_ABOVE * units.sum())
    return int(rungs[np.argmax(above <= allowed + 1e-6)])


def scale_factor(noisy: Ints, noise: Noise, rungs: Ints, limit: int, power: int) -> float:
    """The sum of the norms over the same after weighting, for norms in the middle of each bin."""
    middles = np.sqrt(rungs * np.r_[1, rungs[:-1] + 1])
    mass = _plain_to_see(noisy, noise) * middles
    kept = np.minimum(limit / middles, 1) ** (1 / power)
    return round(float(mass.sum() / (mass @ kept)), 6)


def _plain_to_see(noisy: Ints, noise: Noise) -> Floats:
    """The bins that stand clear of the noise, and those beside them that nearly do.

    The last bins weigh most and are mostly empty, so their noise must not pass for heavy users.
    Where nothing stands out, the fullest three bins in a row are the best guess.
    """
    sd = np.sqrt(noise.variance)
    padded = np.pad(noisy, 1)
    runs = padded[:-2] + 1.5 * padded[1:-1] + padded[2:]
    clear = noisy > (4 if noise.distribution == "discrete_gaussian" else 6) * sd
    clear[np.argmax(runs if not clear.any() else noisy)] = True
    beside = np.convolve(clear, [1, 1, 1])[1:-1] > 0
    return np.where(clear | (beside & (noisy > sd)), np.maximum(noisy, 1.0), 0.0)
