"""Canonical correlation analysis of two matrices whose columns are paired observations."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from crowdveil.model.arrays import Floats, Ints

_NEGLIGIBLE = 1e-12  # of the largest eigenvalue: rounding error, not a direction


@dataclass(frozen=True, eq=False)
class Pairs:
    """Column k of `u` and of `v` weigh the rows of X and Y into the kth pair of variates.

    Pairs beyond `rank` do not exist. Their weights and correlations are zero.
    """

    u: Floats
    v: Floats
    correlations: Floats
    mean_x: Floats
    mean_y: Floats
    rank: int

    def scores(self, x: Floats, y: Floats) -> Floats:
        """(Uᵀx)·(Vᵀy) for each centred column. Over the fitted ones it averages Σ correlations."""
        first, second = self.variates(x, y)
        scores: Floats = (first * second).sum(axis=0)
        return scores

    def variates(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        return _project(self.u, x, self.mean_x), _project(self.v, y, self.mean_y)


def _project(weights: Floats, matrix: Floats, mean: Floats) -> Floats:
    projected: Floats = weights.T @ matrix - (weights.T @ mean)[:, None]
    return projected


def moments(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The mean and the covariance, over N and not N − 1, of X stacked on Y."""
    joined = np.vstack([x, y])
    first = joined[:, 0].copy()
    joined -= first[:, None]  # A constant row is now exactly zero, whatever its mean rounds to.
    shift = joined.mean(axis=1)
    joined -= shift[:, None]
    return first + shift, joined @ joined.T / joined.shape[1]


def fit_pairs(x: Floats, y: Floats, components: int, ridge: float) -> Pairs:
    """`ridge` is a share of each matrix's mean variance, so the result has no units."""
    mean, covariance = moments(x, y)
    rows = len(x)
    variances = np.diag(covariance)
    ridges = ridge * variances[:rows].mean(), ridge * variances[rows:].mean()
    return pairs_of(mean, covariance, rows, components, ridges)


def refitted_correlations(x: Floats, y: Floats, ridge: float, orders: Iterable[Ints]) -> Floats:
    """The correlation of the first pair of variates, fitted anew for each order of Y's columns.

    No order changes a matrix's own covariance, so each is whitened only once.
    """
    first, second = _whitened(x, ridge), _whitened(y, ridge)
    found = []
    for order in orders:
        moved = second[order]
        left, strengths, right = np.linalg.svd(first.T @ moved, full_matrices=False)
        if strengths.any():
            a, b = first @ left[:, 0], moved @ right[0]
            found.append(min(a @ b / np.sqrt((a @ a) * (b @ b)), 1))
        else:
            found.append(0)
    return np.array(found, np.float64)


def _whitened(matrix: Floats, ridge: float) -> Floats:
    """With the observations in rows, where they are quick to reorder."""
    mean, covariance = moments(matrix, matrix[:0])
    whitening = _whitening(covariance, ridge * np.diag(covariance).mean())
    whitened: Floats = matrix.T @ whitening - mean @ whitening
    return whitened


def pairs_of(
    mean: Floats, covariance: Floats, rows: int, components: int, ridges: tuple[float, float]
) -> Pairs:
    """U and V come from one SVD. Two eigenproblems would leave each pair's signs unrelated."""
    from_x = _whitening(covariance[:rows, :rows], ridges[0])
    from_y = _whitening(covariance[rows:, rows:], ridges[1])
    left, correlations, right = np.linalg.svd(
        from_x.T @ covariance[:rows, rows:] @ from_y, full_matrices=False
    )
    rank = min(components, int((correlations > _NEGLIGIBLE).sum()))
    u, v = np.zeros((rows, components)), np.zeros((len(mean) - rows, components))
    u[:, :rank], v[:, :rank] = from_x @ left[:, :rank], from_y @ right[:rank].T
    signs = np.where(u[np.abs(u).argmax(axis=0), np.arange(components)] < 0, -1, 1)
    found = np.pad(np.minimum(correlations[:rank], 1), (0, components - rank))
    return Pairs(u * signs, v * signs, found, mean[:rows], mean[rows:], rank)


def _whitening(covariance: Floats, ridge: float) -> Floats:
    """W with Wᵀ(C + ridge)W = I, on the directions in which the data vary at all."""
    # Without a ridge the units of the rows do not matter, so they must not decide the rank.
    scales = np.sqrt(np.diag(covariance)) if ridge == 0 else np.ones(len(covariance))
    scales = np.where(scales > 0, scales, 1)
    variances, directions = np.linalg.eigh(covariance / scales / scales[:, None])
    real = variances > _NEGLIGIBLE * max(variances[-1], 0)
    whitening: Floats = directions[:, real] / np.sqrt(variances[real] + ridge) / scales[:, None]
    return whitening
