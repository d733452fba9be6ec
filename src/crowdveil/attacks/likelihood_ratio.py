"""How well the best test tells noise from noise plus one person's known contribution."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse, special

from crowdveil.attacks.replica import FALSE_POSITIVE_RATE
from crowdveil.model.arrays import Floats
from crowdveil.model.measurement import Noise

_CONVOLVED = 250
_BINS = 1 << 14  # that the log likelihood ratio is resolved into, at least


def rates_of_footprints(shown: Sequence[tuple[sparse.csr_array, Noise]]) -> Floats:
    """For each person, from what they add to each measurement, and its noise."""
    footprint = sparse.hstack([part for part, _ in shown], format="csr")
    scales = np.concatenate([np.full(part.shape[1], noise.scale) for part, noise in shown])
    if all(noise.distribution == "discrete_laplace" for _, noise in shown):
        return laplace_rates_of_all(footprint, scales)
    # Among Gaussian noise, Laplace noise of scale b hides about as well as that of σ = b.
    return gaussian_rates(footprint.power(2) @ scales**-2)


def gaussian_rates(separation_squared: Floats) -> Floats:
    """AUC and true positive rate, from Σ contribution² / σ²: the ratio's logarithm is normal."""
    separation = np.sqrt(separation_squared)
    shifts = [separation / math.sqrt(2), separation + special.ndtri(FALSE_POSITIVE_RATE)]
    rates: Floats = special.ndtr(shifts)
    return rates


def laplace_rates(contributions: Floats, scales: Floats) -> Floats:
    """The same for discrete Laplace noise, by convolving the ratio's terms.

    With contribution c and noise n, a term is (2 clip(n, 0, c) − c)/b without the person. With
    them the terms have the opposite sign, so one distribution gives both error rates.
    """
    reach = float(np.sum(contributions / scales))
    if not reach:
        return np.array([0.5, FALSE_POSITIVE_RATE])
    resolution = max(_BINS, 8 * len(contributions))
    unit = 2 * reach / resolution
    kinds, repeats = np.unique([contributions, scales], axis=1, return_counts=True)
    size = 1 << (resolution + int(repeats.sum())).bit_length()
    spectrum, top = np.ones(size // 2 + 1, np.complex128), 0
    for (contribution, scale), repeat in zip(kinds.T, repeats, strict=True):
        values, ratio = np.arange(int(contribution) + 1), math.exp(-1 / scale)
        chances = -np.diff(np.r_[1, ratio ** values[1:] / (1 + ratio), 0])
        bins = np.rint(2 * values / scale / unit).astype(np.int64)
        spectrum *= np.fft.rfft(np.bincount(bins, chances), size) ** repeat
        top += int(bins[-1] * repeat)
    absent = np.maximum(np.fft.irfft(spectrum)[: top + 1], 0)
    false, true = np.r_[0, np.cumsum(absent[::-1])], np.r_[0, np.cumsum(absent)]
    rates = [np.trapezoid(true, false), np.interp(FALSE_POSITIVE_RATE, false, true)]
    return np.minimum(rates, 1)


def laplace_rates_of_all(footprints: sparse.csr_array, scales: Floats) -> Floats:
    """For each row. Of many, some are convolved, and the rest lie between those by their size."""
    terms = footprints.multiply(1 / scales).tocsr()
    # Each term's Bhattacharyya distance, which orders people much as their AUC does.
    terms.data = terms.data / 2 - np.log1p(terms.data / 2)
    sizes = terms.sum(axis=1)
    order = np.argsort(sizes, kind="stable")
    spread = np.linspace(0, len(order) - 1, _CONVOLVED).round().astype(np.int64)
    chosen = order[np.union1d(spread, np.arange(len(order))[-_CONVOLVED // 5 :])]
    rows = (footprints[[person]] for person in chosen)
    exact = np.transpose([laplace_rates(row.data, scales[row.indices]) for row in rows])
    rates = np.array([np.interp(sizes, sizes[chosen], each) for each in exact])
    rates[:, chosen] = exact
    return rates


def ceilings(epsilon: float, delta: float) -> tuple[float, float]:
    """The most that (ε, δ)-DP allows of both: its ROC curve is two straight lines."""
    odds, rate = math.exp(min(epsilon, 100)), FALSE_POSITIVE_RATE
    return (
        1 - (1 - delta) ** 2 / (1 + odds),
        min(odds * rate + delta, 1 - (1 - delta - rate) / odds),
    )
