"""Estimates as they are published: never negative, and with 90% intervals."""

import math
from functools import cache

import numpy as np
from scipy import special

from crowdveil.estimate.chunks import chunks
from crowdveil.estimate.protocol import BoundsSums, Estimate
from crowdveil.model.arrays import Floats, Mask
from crowdveil.model.publication import DECIMALS, Estimates

Z_90 = float(special.ndtri(0.95))
_LOG_SHAPES = np.linspace(-12, 16, 561)


def below_highest(estimates: int) -> float:
    """The standard errors from the highest of many estimates down to the end of its 90% interval.

    It is the highest partly by luck, so all of them share the 5% chance of an interval that is
    too high (Bonferroni). The upper end needs no change: luck can hide the true peak only once.
    """
    return float(-special.ndtri(0.05 / estimates))


def nonnegative(series: Floats, span: int | None = None) -> Floats:
    """The nearest counts that are never negative and keep each cell's sum over time.

    Merely clipping at zero would add people, and inflate every total. Sums over each `span` of
    steps are kept too where they can be, so that a closed day does not borrow from the others.
    """
    counts, steps = np.maximum(series, 0), len(series)
    for length in (span, steps) if span else (steps,):
        starts, spans = np.arange(0, steps, length), np.arange(steps) // length
        wanted = np.maximum(np.add.reduceat(series, starts), 0)
        for _ in range(4):  # Newton's method on the amount taken off each positive count.
            positive = np.maximum(np.add.reduceat(counts > 0, starts, dtype=np.int32), 1)
            counts -= ((np.add.reduceat(counts, starts) - wanted) / positive)[spans]
            np.maximum(counts, 0, out=counts)
    return counts


def with_intervals(estimate: Estimate, published: Estimates | None = None) -> Estimates:
    """The first steps stay as they were `published`, if they were."""
    mean, variance = estimate.mean, estimate.variance
    earlier = published or Estimates(mean[:0], mean[:0], mean[:0])
    precision, first = np.result_type(mean, earlier.count), len(earlier.count)
    count, low, high = (np.zeros(mean.shape, precision) for _ in range(3))
    # A table rounds 32-bit counts as it is written, which spares a large release a copy.
    shared = estimate.detected and mean.dtype == np.float32 and not published
    count[:first], low[:first], high[:first] = earlier.count, earlier.low, earlier.high
    for steps in chunks(len(mean), mean.shape[1], first):
        means, variances = mean[steps].astype(np.float64), variance[steps].astype(np.float64)
        if estimate.detected:
            means = means.round(DECIMALS)
            if not shared:
                count[steps] = means
            low[steps], high[steps] = count_interval(means, variances)
        else:  # The noise may be all there is. Zero is the safest count, and `high` says more.
            high[steps] = np.ceil(means + Z_90 * np.sqrt(variances))
    return Estimates(mean if shared else count, low, high)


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
    nearest, inset = np.rint(mean), np.where(mean > 3 * sd, np.minimum(sd / 3, 0.3), 0.3)
    low = np.clip(np.rint(mean + below * sd + inset), 0, np.minimum(mean, nearest))
    low *= mean > Z_90 * sd
    high = np.maximum(np.rint(mean + np.maximum(above, 1) * sd - inset), np.maximum(mean, nearest))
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
