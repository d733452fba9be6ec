"""Each cell's mean count, by empirical Bayes.

Most cells are nearly empty and a few are busy, and busy ones lie together. So a cell's prior is
a mixture of zero and two log-normals that follows its neighbours, fitted to the noisy levels.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from crowdveil.estimate.chunks import chunks
from crowdveil.estimate.neighbours import Neighbours
from crowdveil.model.arrays import Floats

_FITTED_CELLS = 1500
# The centre's constant and its slopes on the two rings; the log width and its slope; the log
# odds, and the extra width, of a cell that is unlike its neighbours; the log odds of one that is
# wholly empty, and their slope. Then how far each may stray.
_USUAL = np.array([-0.7, 0.9, 0.1, 0.0, -0.1, -2.0, 0.8, -1.5, -0.7])
_LEEWAY = np.array([1.0, 0.4, 0.4, 0.4, 0.15, 0.7, 0.3, 1.0, 0.5])


@dataclass(frozen=True)
class Levels:
    mean: Floats
    variance: Floats
    noise: Floats  # the variance of each level as it was measured
    clarity: tuple[
        float, float
    ]  # their measured sum, and the clearest cell, in standard deviations


def estimate_levels(
    noisy: Floats,
    variance: Floats,
    tail: float,
    total: float,
    total_variance: float,
    neighbours: Neighbours,
) -> Levels:
    """Far out, the noise's density falls by e over each `tail` at most. `total` is a separate,
    noisy reading of the sum of the levels."""
    sd = np.sqrt(variance)
    precision = 1 / total_variance + 1 / variance.sum()
    average = (total / total_variance + noisy.sum() / variance.sum()) / precision / len(noisy)
    clarity = float(average * len(noisy) * np.sqrt(precision)), float((noisy / sd).max())
    average = max(average, 0.3 / np.sqrt(precision) / len(noisy))
    rings = (neighbours.near, neighbours.around)
    features = np.array([_log_mean(ring, noisy, variance, average) for ring in rings])

    sample = np.linspace(0, len(noisy) - 1, min(len(noisy), _FITTED_CELLS)).astype(int)
    known = np.array([noisy / average, sd / average, sd / (tail + 1e-30)])
    shape = _fit(_Bins(*known[:, sample]), features[:, sample])

    def posterior(tilt: float) -> Floats:
        parts = []
        for cells in chunks(len(noisy), 100):
            bins = _Bins(*known[:, cells])
            parts.append(bins.moments(shape, features[:, cells], tilt * average))
        return np.multiply(np.concatenate(parts, axis=1), [[average], [average**2]])

    # Conditioning on the total tilts every posterior by the same exp(tilt × level).
    tilt = 0.0
    mean, spread = posterior(tilt)
    for _ in range(3):
        miss = total - tilt * total_variance - mean.sum()
        limit = 1 / sd.min()  # Newton's steps may overshoot, as the posteriors are skewed.
        tilt += float(np.clip(miss / (spread.sum() + total_variance), -limit, limit))
        mean, spread = posterior(tilt)
    return Levels(np.maximum(mean, 1e-9), spread, variance, clarity)


def _log_mean(ring: Floats, noisy: Floats, variance: Floats, average: float) -> Floats:
    """The log of a ring's mean level beside the city's, kept off zero by its own noise."""
    mean, blur = ring @ noisy, (ring * ring) @ variance + (0.01 * average) ** 2
    return np.log((mean + np.sqrt(mean**2 + blur)) / 2 / (average + np.sqrt(blur) / 2))


class _Bins:
    """For each cell, bins that cover the levels which its noisy one allows."""

    def __init__(self, noisy: Floats, sd: Floats, knee: Floats) -> None:
        top = np.maximum(noisy + 4.5 * sd, 2 * sd)[:, None]
        bottom = np.maximum(noisy - 4.5 * sd, 0.6 * sd)[:, None]
        towards_zero = bottom * np.array([1e-30, 1e-3, 0.01, 0.04, 0.12, 0.3, 0.6])
        edges = np.hstack([towards_zero, bottom + (top - bottom) * np.linspace(0, 1, 14)])
        self.log_edges = np.log(edges)
        self.levels = np.sqrt(edges[:, 1:] * np.maximum(edges[:, :-1], edges[:, 1:] / 10))
        misfit = special.huber(knee[:, None], (self.levels - noisy[:, None]) / sd[:, None])
        self.log_likelihood = misfit.min(axis=1, keepdims=True) - misfit
        self.likelihood = np.exp(self.log_likelihood)

    def prior(self, shape: Floats, features: Floats) -> Floats:
        centre = (shape[0] + shape[1:3] @ features)[:, None]
        width = np.exp(shape[3] + shape[4] * features[0])[:, None]
        odd = special.expit(shape[5])
        distance = (self.log_edges - centre) / width
        above = (1 - odd) * special.ndtr(-distance) + odd * special.ndtr(
            -distance / np.exp(shape[6])
        )
        empty = special.expit(shape[7] + shape[8] * features[0])
        masses: Floats = np.maximum(-np.diff(above, axis=1) * (1 - empty[:, None]), 1e-200)
        masses[:, 0] += empty
        return masses

    def moments(self, shape: Floats, features: Floats, tilt: float) -> Floats:
        log_prior = np.log(self.prior(shape, features)) + tilt * self.levels
        weights = special.softmax(log_prior + self.log_likelihood, axis=1)
        mean = (weights * self.levels).sum(axis=1)
        return np.array([mean, (weights * (self.levels - mean[:, None]) ** 2).sum(axis=1)])


def _fit(bins: _Bins, features: Floats) -> Floats:
    """The likeliest prior, by Newton's method with the cells' scores standing in for curvature."""

    def fits(departure: Floats) -> Floats:
        prior = bins.prior(_USUAL + _LEEWAY * departure, features)
        logs: Floats = np.log(np.einsum("ij,ij->i", prior, bins.likelihood))
        return logs

    axes, best = np.eye(len(_USUAL)), np.zeros(len(_USUAL))
    now = fits(best)
    for _ in range(12):
        scores = np.array([fits(best + 1e-5 * axis) - now for axis in axes]) / 1e-5
        step = np.linalg.solve(scores @ scores.T + axes, scores.sum(axis=1) - best)
        for share in (1, 0.3, 0.1):
            trial = np.clip(best + share * step, -4, 4)
            then = fits(trial)
            gain = (then - now).sum() - (trial @ trial - best @ best) / 2
            if gain > 0:
                best, now = trial, then
                break
        if gain < 0.02:
            break
    shape: Floats = _USUAL + _LEEWAY * best
    return shape
