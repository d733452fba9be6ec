"""Chooses caps, and the factors that make up for them, from noisy histograms alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np
from scipy import special

from crowdveil.estimate.factors import measured_factor
from crowdveil.kernel import Budget
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.measurement import Measurement
from crowdveil.statistics.error_model import Way

KNOT_WEIGHT = 256  # what one unit adds to the histogram of sizes
WEIGHT = 64  # what 1 becomes where units are weighted, so that the weights are whole numbers
_PRIOR = np.log(
    [0.895, 0.005, 0.1]
)  # that a bin is as its neighbours suggest, far fuller, or empty
_NEAR_ZERO, _NEAR_THE_VALUE = np.r_[0, np.geomspace(1e-4, 9, 50)], np.linspace(-9, 9, 109)


@dataclass(frozen=True)
class Choice:
    cap: int
    scale_factor: float
    scale_error: float  # as a share of the factor

    @classmethod
    def of(cls, way: Way) -> Self:
        return cls(way.cap, round(1 / way.kept, 6), way.doubt)

    def remeasured(self, measurements: Mapping[str, Measurement]) -> "Choice":
        doubt = min(self.scale_error / (1 - 1 / self.scale_factor) + 0.4, 1.5)
        factor, error = measured_factor(self.scale_factor, {doubt: 1}, measurements)
        return Choice(self.cap, round(factor, 6), round(error, 6))

    def and_then(self, other: "Choice") -> "Choice":
        """This cap, with a factor that also makes up for what a second limit drops."""
        factor = self.scale_factor * other.scale_factor
        error = min(math.hypot(self.scale_error, other.scale_error), 1.0)
        return Choice(self.cap, round(factor, 6), round(error, 6))


def size_knots(most_steps: int, cap: int | None) -> Ints:
    """The public sizes that the histogram is kept at, which are also the candidate caps."""
    ladder = 2 ** np.arange(0, np.log2(most_steps / 2), 0.5)
    near_the_top = most_steps * np.arange(4, 9) / 8
    knots = np.rint([*ladder, *near_the_top]).astype(np.int64)
    return np.unique([*knots[knots > 0], cap or 1])


def spread_over(knots: Ints) -> Ints:
    """For each size from 1, how a unit shares KNOT_WEIGHT between the knots around it.

    Unlike plain bins this keeps the sum of the sizes, capped at any knot or not.
    """
    sizes = np.arange(1, knots[-1] + 1)
    above = np.searchsorted(knots, sizes)
    below = np.maximum(above - 1, 0)
    gap = np.maximum(knots[above] - knots[below], 1)
    spread = np.zeros((len(sizes), len(knots)), np.int64)
    spread[sizes - 1, below] = (KNOT_WEIGHT * (knots[above] - sizes) + gap // 2) // gap
    spread[sizes - 1, above] += KNOT_WEIGHT - spread[sizes - 1, below]
    return spread


@dataclass(frozen=True, eq=False)
class Sizes:
    """What the noisy histogram shows. A unit above the last knot counts as if it were at it."""

    knots: Ints
    rows: Floats  # of all the units at each knot
    doubt: Floats  # their standard deviation

    @classmethod
    def of(cls, histogram: Measurement, knots: Ints, count: int) -> Self:
        """Keeps so many knots."""
        index = np.minimum(np.arange(len(knots)), count - 1)
        units, doubt = (np.bincount(index, each) for each in denoise(histogram, knots))
        kept = knots[:count]
        return cls(kept, units * kept / KNOT_WEIGHT, doubt * kept / KNOT_WEIGHT)

    @property
    def total(self) -> float:
        return float(self.rows.sum())

    @property
    def most(self) -> int:
        return int(self.knots[-1])

    def bounded(self, budget: Budget, cap: int, squared: int, lengths: Ints | None = None) -> Way:
        """Sampled to the cap, and then, if the knots' squared `lengths` are given, weighted."""
        each = sampled = np.minimum(cap / self.knots, 1)
        weight = 1
        if lengths is not None:  # Even the longest unit's weight has five bits, rounded down.
            weight = 2 ** math.ceil(math.log2(WEIGHT / 2 * math.sqrt(lengths.max() / squared)))
            each = each * np.where(lengths > squared, np.sqrt(squared / lengths) - 0.5 / weight, 1)
        shares = self.rows / self.total
        kept = float(each @ shares)
        return Way(
            budget,
            cap,
            squared,
            weight,
            kept,
            doubt=_choice(cap, each, self.rows, self.doubt).scale_error,
            shifted=float(shares @ np.abs(each / kept - 1)),
            scatter=max(float(shares @ (each**2 / sampled)) / kept**2 - 1, 0),
            rows=float(shares @ (each * np.minimum(self.knots, cap))) / kept,
            lost=math.sqrt(shares @ (each * (self.knots * (1 - each)) ** 2) / kept),
        )


def merged(first: Measurement, second: Measurement) -> Measurement:
    """Two readings of one sum, weighed by their precision. The noise is taken as the second's."""
    one, other = first.noise.variance + 1e-9, second.noise.variance
    noisy = np.rint((first.noisy * other + second.noisy * one) / (one + other)).astype(np.int64)
    power = 0.5 if second.noise.distribution == "discrete_laplace" else 1
    parameter = second.noise.parameter * Fraction((one / (one + other)) ** power)
    noise = replace(second.noise, parameter=parameter)
    return replace(second, noisy=noisy, noise=noise)


def occupied(histogram: Measurement, spare: int = 3) -> int:
    """How many bins there are before those in which noise would pass for huge units.

    A tail goes on unseen for a while, so `spare` are kept beyond the last that shows. A bin far
    from the rest must be clearer, since so many could show by chance.
    """
    noisy = histogram.noisy.sum(axis=0)
    sd = histogram.noise.scale * math.sqrt(len(histogram.noisy))
    clear = 4 if histogram.noise.distribution == "discrete_gaussian" else 8.5
    heights = np.maximum(noisy, np.convolve(noisy, [3**-0.5] * 3, "same"))
    last = 0
    for number, at in enumerate(np.flatnonzero(heights > clear * sd).tolist()):
        if not number or at <= last + spare or heights[at] > 1.35 * clear * sd:
            last = at
    return min(last + 1 + spare, len(noisy))


def length_limits(longest_squared: int, cap: int) -> Ints:
    """The public bins of a unit's squared length, which are also the candidate limits."""
    shortest = max(1, cap // 4)
    rungs = int(np.log2(longest_squared / shortest) * 1.5) + 2
    return np.unique(np.rint(np.geomspace(shortest, longest_squared, rungs)).astype(np.int64))


def choose_length(
    lengths: Measurement, limits: Ints, variances: Floats, mean_count: float
) -> Choice:
    """`variances` is the noise that a count would get under each limit."""
    steps, doubt = denoise(lengths, limits)
    middles = np.sqrt(limits * np.r_[1.0, limits[:-1] + 1])  # Integers would overflow.
    kept_of_each = np.sqrt(np.minimum(limits[:, None] / middles, 1))
    best = _least_error(kept_of_each @ steps / steps.sum(), variances, mean_count)
    return _choice(int(limits[best]), kept_of_each[best], steps, doubt)


def _least_error(kept: Floats, variances: Floats, mean_count: float) -> int:
    """Weighs noise, which grows with the cap, against the bias of keeping only a part.

    Estimation removes most noise that is large beside the counts, and none that is small. Those
    who lose steps keep to other places than the rest, so some of what is dropped stays as error.
    """
    noise = variances / kept**2
    remaining = 1 / (1 / noise + 1 / (0.05 * mean_count * np.sqrt(noise)))
    bias = 0.5 * mean_count * (1 - kept)
    return int(np.argmin(remaining / np.sqrt(kept) + bias**2))


def _choice(cap: int, kept_of_each: Floats, steps: Floats, doubt: Floats) -> Choice:
    kept = float(kept_of_each @ steps / steps.sum())
    # Faint bins lean on their neighbours, so their errors are taken to go the same way.
    error = np.abs(kept_of_each - kept) @ doubt / steps.sum()
    return Choice(cap, round(1 / kept, 6), round(min(float(error / kept), 1.0), 6))


def denoise(histogram: Measurement, positions: Ints) -> tuple[Floats, Floats]:
    """The posterior mean and standard deviation of each bin, summed over the pools.

    The last bins weigh most and are often empty, so clipping their noise at zero would invent
    heavy users. Each bin's prior is exponential, on the scale that its neighbours suggest.
    """
    noisy = histogram.noisy.sum(axis=0).astype(np.float64)
    sd = max(float(np.sqrt(histogram.noise.variance * len(histogram.noisy))), 1e-3)
    laplace = histogram.noise.distribution == "discrete_laplace"
    sure = np.maximum(noisy - (2 + laplace / 2) * sd, 0)
    means, deviations = np.zeros(len(noisy)), np.zeros(len(noisy))
    for index, value in enumerate(noisy):
        from_below = _continued(means[:index], positions[: index + 1]) if index else sure[0]
        suggested = max(from_below, sure[index + 1 : index + 2].sum() / 2)
        scales = np.array([suggested, noisy.max(initial=0) + sd, 0])[:, None] + sd / 1000
        edges = np.unique(np.maximum(np.r_[sd * _NEAR_ZERO, value + sd * _NEAR_THE_VALUE], 0))
        heights, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        priors = _PRIOR[:, None] - edges[:-1] / scales + np.log(-np.expm1(-widths / scales))
        misses = np.abs(heights - value) / sd
        fits = -(2**0.5) * misses if laplace else -(misses**2) / 2
        weights = special.softmax(priors + fits).sum(axis=0)
        means[index] = weights @ heights
        deviations[index] = np.sqrt(weights @ (heights - means[index]) ** 2)
    return means, deviations


def _continued(heights: Floats, positions: Ints) -> float:
    """The next bin's height, if the histogram goes on falling as its last three bins did."""
    back = max(len(heights) - 3, 0)
    run = max(float(np.log(positions[-2] / positions[back])), 0.1)
    slope = np.clip(np.log(heights[back] / heights[-1]) / run, 1.2, 4)
    return float(heights[-1] * (positions[-2] / positions[-1]) ** slope)
