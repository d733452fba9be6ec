"""How true counts vary beyond Poisson's law, and how that is learnt from a series."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from crowdveil.clusters.scan.compiled import compiled
from crowdveil.clusters.scan.graph import Graph
from crowdveil.clusters.scan.other_steps import Calendar, OtherSteps, nearby_steps
from crowdveil.clusters.scan.series import Series
from crowdveil.model.arrays import Floats

_MOST = 1000.0
_CLIP = 32.0  # variances, so that a cluster is not taken for ordinary scatter
_ALLOWED = 1.5  # standard deviations of a district's day
_ALLOWED_ALONE = 2.0
_LONGEST_REACH = 3
_MEMORIES = np.linspace(0, 0.9, 19)  # What lasts longer would go into a replicate's baseline.


@dataclass(frozen=True, eq=False)
class Scatter:
    """A mean m has the further variance `linear`·m + `square`·m², which fades by `memory` a step.

    The last two fields stand for what replicates do not simulate, and apply to the real map alone.
    """

    linear: float = 0.0
    square: float = 0.0
    memory: float = 0.0
    unruly: Floats | float = 1.0  # multiplies the variance of cells that vary more on other days
    allowance: Floats | float = 0.0  # the share by which whole districts vary from day to day

    def variance(self, mean: Floats) -> Floats:
        return mean * (self.linear + self.square * mean)

    def carried(self, steps: int) -> Floats:
        """By length from 1: the variance of a run's sum, over the sum of its steps' variances."""
        pairs = 2 * np.cumsum(np.cumsum(self.memory ** np.arange(steps)) - 1)
        return np.asarray(1 + pairs / np.arange(1, steps + 1))

    def drifted(self, mean: Floats, rng: np.random.Generator) -> Floats:
        """The means of one simulated series."""
        if not (self.linear or self.square):
            return mean
        return _drifted(mean, self.linear, self.square, self.memory, rng)


STAYING_PUT = Scatter(linear=1.0, memory=0.9)
"""Covers Poisson counts of people who all stay for the length of a run."""


def fit_scatter(
    counts: Floats, noise: Floats, rest: Series, baseline: OtherSteps | None, graph: Graph,
    least: Scatter, longest: int,
) -> Scatter:  # fmt: skip
    """From the rises alone, as a crowd on one day makes dips on the days that it predicts."""
    predicted, error = baseline.unbiased if baseline else (rest.mean, 0.0)
    gaps = (counts - predicted) * rest.usable
    # Pooled with the count itself, the mean is uncorrelated with the gap.
    mean = np.maximum(predicted + gaps * error / (1 + error), 0) * rest.usable
    plain = (mean + noise) * (1 + error) * rest.usable + 1e-9
    terms = np.stack([mean, mean**2]) * (1 + error)
    reach = min(max(longest // 2, 1), _LONGEST_REACH, len(gaps) // 4)
    run, due, variance, *more = (nearby_steps(each, reach) for each in (gaps, mean, plain, *terms))
    variance *= rest.growth[2 * reach, 0]
    squares = _upward(run, due, variance)
    # The sums of runs give the scatter, and single steps how much of it is carried over.
    sizes = moments(squares, variance, np.stack(more))
    variance += np.tensordot(sizes, more, 1)
    (share,) = moments(_upward(gaps, mean, plain), plain, np.tensordot(sizes, terms, 1)[None])
    carried = [Scatter(memory=memory).carried(2 * reach + 1)[-1] for memory in _MEMORIES]
    share = max(share, 1 / carried[-1])
    scatter = Scatter(
        max(float(sizes[0] * share), least.linear),
        float(sizes[1] * share),
        max(float(np.interp(1 / share, carried, _MEMORIES)), least.memory),
    )
    if baseline is None:
        return scatter
    ratios = np.minimum(squares / variance, _CLIP) * rest.usable
    chance = np.sqrt(5 * (2 * reach + 1) / baseline.known)
    unruly = np.maximum(baseline.others(ratios) / baseline.known - chance, 1)
    allowance = _allowance(run, due, variance, graph, baseline.calendar)
    return replace(scatter, unruly=unruly, allowance=allowance)


def _allowance(
    gaps: Floats, due: Floats, variance: Floats, graph: Graph, calendar: Calendar
) -> Floats:
    """From what neighbours vary together, on weekdays and on weekend days."""
    ring, ring_due, ring_variance, own = (of @ graph.rings for of in (gaps, due, variance, due**2))
    squares, shared = _upward(ring, ring_due, ring_variance), ring_due**2 - own
    allowance = np.zeros((len(gaps), 1))
    for kind in (kind for kind in (calendar.weekend, ~calendar.weekend) if kind.any()):
        square = moments(squares[kind], ring_variance[kind], shared[None, kind])[0]
        allowance[kind] = _ALLOWED * np.sqrt(square)
        if calendar.lone[kind].any():
            # Nothing says what is usual on such a day, so a cluster must far outdo its other rises.
            spread = np.sqrt(variance[kind])
            rises = (gaps[kind] - 2 * spread) / (due[kind] + spread)
            allowance[kind] += _ALLOWED_ALONE * rises.max(initial=0)
    return allowance


def moments(squares: Floats, plain: Floats, terms: Floats) -> Floats:
    """The multiples of `terms` that with `plain` make up the mean of `squares`.

    Each is weighted by its precision at the estimate so far.
    """
    squares, plain, terms = squares.ravel(), plain.ravel(), terms.reshape(len(terms), -1)
    sizes = np.zeros(len(terms))
    for _ in range(12):
        variance, before = plain + sizes @ terms, sizes
        weighted, beyond = terms / variance, np.minimum(squares, _CLIP * variance) - plain
        sizes = np.minimum(optimize.nnls(weighted.T, beyond / variance)[0], _MOST)
        if np.allclose(sizes, before, rtol=0.02):
            break
    return sizes


def _upward(gaps: Floats, third: Floats, variance: Floats) -> Floats:
    """The squares of the rises, scaled to the whole variance: half of it, or more if skewed."""
    return np.asarray(np.maximum(gaps, 0) ** 2 * 2 / (1 + np.tanh(0.27 * third / variance**1.5)))


@compiled
def _drifted(
    mean: Floats, linear: float, square: float, memory: float, rng: np.random.Generator
) -> Floats:
    """Nearly gamma, as Wilson and Hilferty's cube of a normal variable that drifts."""
    drifted, drift = np.zeros(mean.shape), np.zeros(mean.shape[1])
    for step in range(len(mean)):
        fresh = np.sqrt(1 - memory**2) if step else 1.0
        for cell in range(len(drift)):
            drift[cell] = memory * drift[cell] + fresh * rng.standard_normal()
            if mean[step, cell] > 0:
                ninth = min((linear / mean[step, cell] + square) / 9, 1.0)
                root = max(1 - ninth + drift[cell] * np.sqrt(ninth), 0.0)
                drifted[step, cell] = mean[step, cell] * root**3
    return drifted
