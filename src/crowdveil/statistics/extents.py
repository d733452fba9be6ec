"""Reads how far the people reach along one axis from noisy histograms of their votes."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.measurement import Measurement, Noise

_SEEING_THINGS = 1e-4  # the chance that noise alone passes for people in one histogram
_FALSE_TAIL = 0.005
_STRAGGLERS = 0.005  # the share of the people who may reach beyond an edge
_NEARLY = 2.5  # in logs of likelihood
_MOST_BINS = 3000
_WIDENING = 1.15


def clear_of_noise(votes: Measurement, chance: float = _SEEING_THINGS) -> Floats:
    """The votes in the runs of bins that stand out from the noise, and zero elsewhere.

    The clearest run is taken first, and its votes are spread evenly over its bins. `chance` is
    that of finding anything in noise alone.
    """
    noisy = votes.noisy.astype(np.float64)
    chance /= 5 * len(noisy)  # Overlapping runs are far from independent: about five tests a bin.
    widths = np.unique(np.rint(np.geomspace(1, len(noisy), 30)).astype(int))
    found = np.where(noisy > _threshold(votes.noise, np.ones(1), chance), noisy, 0)
    while True:
        free = found == 0
        sums, bins = (np.cumsum(np.r_[0, values]) for values in (noisy * free, free))
        best = (1.0, 0, 0)
        for width in widths:
            terms = np.maximum(bins[width:] - bins[:-width], 1)
            clarity = (sums[width:] - sums[:-width]) / _threshold(votes.noise, terms, chance)
            best = max(best, (clarity.max(), int(clarity.argmax()), width))
        _, first, width = best
        if not width:
            return found
        run = first + np.flatnonzero(free[first : first + width])
        found[run] = noisy[run].mean()


def likeliest_run(votes: Measurement, people: float, bins: Ints) -> Floats:
    """The run among these adjoining bins that best fits so many votes, spread evenly over it.

    It is for votes that are known to be there, but are too thinly spread to stand out.
    """
    sums = np.cumsum(np.r_[0, votes.noisy[bins]])
    fits = (
        (fit.max(), int(fit.argmax()), width)
        for width in range(1, len(bins) + 1)
        for fit in [(2 * (sums[width:] - sums[:-width]) - people) / width]
    )
    _, first, width = max(fits)
    found = np.zeros(len(votes.noisy))
    found[bins[first : first + width]] = people / width
    return found


def with_tails(votes: Measurement, found: Floats) -> Floats:
    """Adds the fainter runs that touch either end. They are few, so less evidence will do."""
    found = found.copy()
    for way in (1, -1):
        noisy, marked = votes.noisy[::way], found[::way]
        longest = int(np.ptp(np.flatnonzero(marked))) + 1
        while (end := np.flatnonzero(marked)[-1] + 1) < len(marked):
            sums = np.cumsum(noisy[end : end + longest])
            terms = np.arange(1.0, len(sums) + 1)
            clarity = sums / _threshold(votes.noise, terms, _FALSE_TAIL)
            if clarity[best := int(clarity.argmax())] <= 1:
                break
            marked[end : end + best + 1] = sums[best] / terms[best]
    return found


def sure_end(votes: Measurement, found: Floats) -> int:
    """The last bin that is likely to have votes. A run that was found may overshoot its people.

    Were they spread evenly up to some bin, this is the earliest that is nearly the likeliest.
    """
    last = int(np.flatnonzero(found)[-1])
    other = np.flatnonzero(found[:last] != found[last])
    first, height = int(other.max(initial=-1)) + 1, found[last]
    fits = np.cumsum(votes.noisy[first : last + 1] - height / 2) * height
    return first + int(np.argmax(fits >= fits.max() - _NEARLY * votes.noise.variance))


def reach(found: Floats, edges: Ints) -> tuple[int, int]:
    """The edges between which all but the stragglers lie. Somebody must have been found."""
    share = np.cumsum(found) / found.sum()
    first, last = np.searchsorted(share, [_STRAGGLERS, 1 - _STRAGGLERS])
    return int(edges[first]), int(edges[last + 1])


@dataclass(frozen=True, eq=False)
class Zoom:
    """Even bins over part of an axis, and ever wider ones from there to its ends."""

    edges: Ints
    width: int  # of the even bins
    even_bins: Ints

    @classmethod
    def on(cls, near: tuple[int, int], whole: tuple[int, int], bins: float) -> Self:
        width = round_size(max((near[1] - near[0]) / min(bins, _MOST_BINS), 1), (1, 2, 5))
        low, high = near[0] // width * width, -(-near[1] // width) * width
        beyond = np.rint(np.cumsum(_WIDENING ** np.arange(120))).astype(np.int64) * width
        edges = np.r_[whole, low - beyond, np.arange(low, high + 1, width), high + beyond]
        edges = np.unique(np.clip(edges, *whole))
        return cls(edges, width, np.flatnonzero((edges[:-1] >= low) & (edges[1:] <= high)))


def round_size(size: float, leading: tuple[float, ...]) -> int:
    """The nearest, by ratio, of these figures times a power of ten."""
    decade: int = 10 ** math.floor(math.log10(size))
    sizes = (round(figure * decade) for figure in (*leading, 10))
    return min(sizes, key=lambda each: abs(math.log(each / size)))


def _threshold(noise: Noise, terms: Floats, chance: float) -> Floats:
    """What the noise in a sum of so many bins passes with no more than this chance."""
    laplace = noise.distribution == "discrete_laplace"
    long_tail = -noise.scale * math.log(chance) * 0.45 * laplace
    return float(-special.ndtri(chance)) * np.sqrt(terms * noise.variance) + long_tail + 0.5
