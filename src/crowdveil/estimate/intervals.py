"""Estimates as they are published: never negative, and with 90% intervals."""

import math
from functools import cache

import numpy as np
from scipy import special

from crowdveil.estimate.protocol import BoundsSums, Estimate
from crowdveil.model.arrays import Floats, Mask
from crowdveil.model.publication import Estimates

Z_90 = float(special.ndtri(0.95))
_LOG_SHAPES = np.linspace(-12, 16, 561)
_DECIMALS = 3
_CHUNK_VALUES = 1_000_000


def below_highest(estimates: int) -> float:
    """The standard errors from the highest of many estimates down to the end of its 90% interval.

    It is the highest partly by luck, so all of them share the 5% chance of an interval that is
    too high (Bonferroni). The upper end needs no change: luck can hide the true peak only once.
    """
    return float(-special.ndtri(0.05 / estimates))


def nonnegative(series: Floats) -> Floats:
    """The nearest counts that are never negative and keep each cell's sum over time.

    Merely clipping at zero would add people, and inflate every total.
    """
    wanted = np.maximum(series.sum(axis=0), 0)
    counts = np.maximum(series, 0)
    for _ in range(4):  # Newton's method on the amount taken off each positive count.
        counts -= (counts.sum(axis=0) - wanted) / np.maximum(np.count_nonzero(counts, axis=0), 1)
        np.maximum(counts, 0, out=counts)
    return counts


def with_intervals(estimate: Estimate) -> Estimates:
    """Where the noise may be all there is, zero is the safest count, and the interval says more."""
    mean, variance = estimate.mean, estimate.variance
    count, low, high = mean.round(_DECIMALS), np.empty_like(mean), np.empty_like(mean)
    height = max(1, _CHUNK_VALUES // mean.shape[1])
    for first in range(0, len(mean), height):
        steps = slice(first, first + height)
        low[steps], high[steps] = count_interval(count[steps], variance[steps])
    if not estimate.detected:
        count[:] = low[:] = 0
        high = np.ceil(mean + Z_90 * np.sqrt(variance))
    return Estimates(count, low, high)


def count_interval(mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """A gamma's quantiles, since counts are skewed and never negative, in whole people.

    Both ends count as inside, so each is drawn in a little before it is rounded. A gamma has no
    room for a cell that is truly empty, so the lower end is zero wherever a normal's would be.
    And one of tiny shape puts even its 95th percentile at zero: the upper end is kept a standard
    deviation above the estimate, so that a cell which noise may be hiding says so.
    """
    sd = np.sqrt(variance)
    log_shape = 2 * np.log(np.maximum(mean, 1e-100) / np.maximum(sd, 1e-50))
    below, above = (np.interp(log_shape, _LOG_SHAPES, table) for table in _quantiles())
    nearest = np.rint(mean)
    low = np.clip(np.rint(mean + below * sd + 0.3), 0, np.minimum(mean, nearest))
    low *= mean > Z_90 * sd
    high = np.maximum(np.rint(mean + np.maximum(above, 1) * sd - 0.3), np.maximum(mean, nearest))
    return low, high


def total_interval(
    estimate: Estimate, steps: Mask, cells: Mask, published: float
) -> tuple[float, float]:
    """The 90% interval of a sum. It always holds `published`, the sum of the published counts."""
    if isinstance(estimate, BoundsSums):
        ends = [*estimate.sum_bounds(steps, cells)]
    else:  # The wider of a normal and a gamma on each side, as a sum may have either shape.
        mean = estimate.mean[np.ix_(steps, cells)].sum()
        variance = estimate.sum_variance(steps, cells)
        ends = [mean - Z_90 * variance**0.5, mean + Z_90 * variance**0.5]
        ends += map(float, count_interval(np.array(mean), np.array(variance)))
    lowest, highest = min(*ends, published), max(*ends, published)
    return float(max(math.floor(lowest), 0)), float(math.ceil(highest))


@cache
def _quantiles() -> Floats:
    """The 5th and 95th percentiles of gammas, in standard deviations from their means."""
    shapes = np.exp(_LOG_SHAPES)
    quantiles: Floats = (special.gammaincinv(shapes, [[0.05], [0.95]]) - shapes) / np.sqrt(shapes)
    return quantiles
