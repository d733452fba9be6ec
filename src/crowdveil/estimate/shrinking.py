"""Empirical Bayes for large tables of noisy counts that each have an expected value."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import scipy  # Its slow parts load when they are used, and a release of counts uses none.
from scipy import special

Values = np.ndarray  # mostly of single precision, as a table may have tens of millions
Pool = Callable[[Values], Values]

TINY = 1e-9
_DOUBT = 8  # a pool's ratio counts half where its evidence is that of so many exact trips
_MOST_FITTED = 1_000_000
# The posterior's table, in deviations of the noise: rungs of the prior's logarithm, and readings.
_LOWEST, _RUNG, _RUNGS = -12, 0.25, 72
_BELOW, _CLEAR, _PER_SD = 8, 30, 8
_EDGES = np.r_[0, 2.0 ** np.arange(-6, -2), np.arange(0.25, 4, 0.25), np.arange(4, 36.1, 0.5)]
_SPREADS, _CLUMPS = (0.12, 0.3, 0.7), (1, 4, 20, 100)


@dataclass(frozen=True, eq=False)
class Reading:
    """Counts plus independent noise."""

    values: Values
    sd: float
    laplace: bool = False

    def trust(self, prior: Values, spread: float = 0.5) -> Values:
        """The prior over the variance about it: of noise, of chance, and of the model."""
        return np.asarray(prior / (self.sd**2 + prior + (spread * prior) ** 2))

    def reach(self, entries: float) -> float:
        """What the noise of so many entries passes once in ten times, and no less than 5 trips."""
        rare = math.log(10 * max(entries, 10))
        return max(self.sd * (rare / 2**0.5 if self.laplace else (2 * rare) ** 0.5), 5)


def sharpened(prior: Values, reading: Reading, pools: Sequence[Pool]) -> Values:
    """Multiplies each prior by powers of the ratios of read to expected in the pools about it.

    A pool adds up other entries, never the entry itself, so the powers are fitted to signal alone.
    """
    trust = reading.trust(prior)
    expected, off = trust * prior, trust * (reading.values - prior)
    # Entries that can tell the most are all fitted, and the rest only while there is room.
    some = np.flatnonzero(expected > np.sum(expected) / _MOST_FITTED / 4)
    some = some[:: len(some) // _MOST_FITTED + 1]
    del trust
    ratios = [
        np.log1p(np.maximum(pool(off) / (np.maximum(pool(expected), 0) + _DOUBT), -0.8))
        for pool in pools
    ]
    known = np.array([np.ravel(each)[some] for each in (*ratios, prior, reading.values)], float)
    logs, powers, ridge = known[:-2], np.zeros(len(pools)), 6 * np.eye(len(pools))
    for _ in range(6):
        mean = known[-2] * np.exp(np.minimum(powers @ logs, 10))
        trust = reading.trust(mean, 0.3)
        slope = logs @ (trust * (known[-1] - mean)) - ridge @ (powers - 0.2)
        powers += np.clip(np.linalg.solve(logs * trust * mean @ logs.T + ridge, slope), -0.5, 0.5)
    change = sum(power * each for power, each in zip(powers.tolist(), ratios, strict=True))
    return np.asarray(np.maximum(prior * np.exp(np.minimum(change, 10)), TINY))


def shrunk(
    prior: Values, reading: Reading, one: float = 1, calm: float = 0.5
) -> tuple[Values, Values]:
    """Each count's posterior mean and variance. `one` is a single trip in the reading's units.

    A count is gamma about its prior, or else anything at all. How widely, and how often, is fitted
    to the readings. One that is clear of the noise stands as it is. Where they say little, a
    width is believed in by its inverse to the power `calm`.
    """
    sd, columns = reading.sd, (_CLEAR + _BELOW) * _PER_SD + 1
    above = np.clip((np.log(prior / sd) - _LOWEST) / _RUNG, 0, _RUNGS - 1.001)
    column = np.clip(np.rint((reading.values / sd + _BELOW) * _PER_SD), 0, columns - 1)
    clear, index = column == columns - 1, (np.floor(above) * columns + column).astype(np.int32)
    above -= np.floor(above)
    seen = np.bincount(
        np.where(above > 0.5, index + columns, index).ravel(), None, _RUNGS * columns
    )
    seen = seen.reshape(_RUNGS, columns)
    used = np.flatnonzero(np.convolve(seen.any(axis=1), [1, 1, 1], "same"))
    tables = np.zeros((2, _RUNGS, columns), np.float32)
    tables[:, used] = _posterior(
        seen[used], np.exp(_LOWEST + _RUNG * used), one / sd, calm, reading
    )
    above = np.expm1(above * _RUNG) / float(np.expm1(_RUNG))
    mean, variance = (
        table[index] + above * np.diff(table.reshape(_RUNGS, -1), axis=0).ravel()[index]
        for table in (tables[0].ravel() * sd, tables[1].ravel() * sd**2)
    )
    mean[clear], variance[clear] = reading.values[clear], sd**2
    return np.maximum(mean, TINY), variance


def _posterior(
    seen: np.ndarray, priors: np.ndarray, one: float, calm: float, reading: Reading
) -> np.ndarray:
    """Means and variances by prior and reading, given how many entries have each of those."""
    middles = np.r_[0, (_EDGES[1:-1] + _EDGES[2:]) / 2]
    gaps = (np.arange(seen.shape[1] - 1) + 0.5) / _PER_SD - _BELOW - middles[:, None]
    beyond = np.exp(-(2**0.5) * abs(gaps)) / 2 if reading.laplace else special.ndtr(-abs(gaps))
    # By differences of the nearer tail, which stay exact far out.
    likelihood = np.diff(np.where(gaps < 0, beyond, -beyond), prepend=0, append=0)
    likelihood += np.diff(gaps >= 0, prepend=False, append=True)
    edges, mean = np.r_[_EDGES[:-1], np.inf], priors[:, None]
    moments = []  # of each component of the prior, within each bin
    for spread, clump in product(_SPREADS, _CLUMPS):
        scale = spread**2 * mean + clump * one
        factors = enumerate([1, mean, mean * (mean + scale)])
        moments.append(
            [f * np.diff(special.gammainc(mean / scale + k, edges / scale)) for k, f in factors]
        )
    anything = np.diff(np.r_[0, 0.2 + 0.1 * np.log1p(_EDGES[1:-1]), 1]) * np.ones_like(mean)
    table = np.array([*moments, [anything * middles**k for k in range(3)]])
    chances = (table[:, 0] @ likelihood)[:, seen > 0] + 1e-30
    widths = np.outer(np.array(_SPREADS) / _SPREADS[0], np.array(_CLUMPS)).ravel()
    counts, belief = seen[seen > 0], np.r_[widths**-calm / 2, 0.1]  # in entries
    start = np.log(np.r_[belief[:-1], 1e-4])
    chances /= special.softmax(start) @ chances

    def misfit(logs: np.ndarray) -> tuple[float, np.ndarray]:
        mixed = (shares := special.softmax(logs)) @ chances
        votes = shares * (chances @ (counts / mixed)) + belief
        return -counts @ np.log(mixed) - belief @ np.log(shares), shares * votes.sum() - votes

    fit = scipy.optimize.minimize(misfit, start, jac=True, bounds=[(-25, 5)] * len(start))
    total, first, second = np.tensordot(special.softmax(fit.x), table, 1) @ likelihood
    return np.array([first / total, np.maximum(second / total - (first / total) ** 2, 0)])
