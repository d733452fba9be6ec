"""What the counts of some steps say about each cell."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, TypeAlias

import numpy as np
from scipy import special

from crowdveil.clusters.scan.likelihood import LEAST_MEAN, Law
from crowdveil.model.arrays import Floats, Ints, Mask

Effect: TypeAlias = Literal["ratio", "extra", "either"]

_LEAST_SHARE = 0.02  # Of the mean expected count. Emptier cells do not stretch the ladder.
_AT_ONCE = 100_000


@dataclass(frozen=True)
class Ladder:
    """The strengths of cluster to try, from `weakest` standard deviations in one cell upward."""

    weakest: float
    factor: float
    most_rungs: int


@dataclass(frozen=True, eq=False)
class Evidence:
    """Each cell's count beside its baseline."""

    seen: Floats
    mean: Floats
    variance: Floats  # without the law's noise
    free: Mask  # not missing, and not in a cluster already
    law: Law
    effect: Effect
    total: float | None = None  # of the whole map, where the counts are conditioned on it
    skew: Floats | None = None  # If given, counts are this times a Poisson count, and shifted.

    def within(self, cells: Ints) -> Self:
        parts = {name: getattr(self, name) for name in ("seen", "mean", "variance", "free", "skew")}
        return replace(self, **{name: of[cells] for name, of in parts.items() if of is not None})

    @cached_property
    def excess(self) -> Floats:
        return np.where(self.free, self.seen - self.mean, 0.0)

    @cached_property
    def deviation(self) -> Floats:
        return np.asarray(np.sqrt(self.variance + self.law.noise.variance))

    @property
    def z_scores(self) -> Floats:
        return np.where(self.free, self.excess / self.deviation, -np.inf)

    @cached_property
    def patterns(self) -> list[Floats]:
        """A cluster adds a multiple of one of these to the means."""
        even = np.ones_like(self.mean)
        if self.effect == "extra":
            return [even]
        return [self.mean, even] if self.effect == "either" else [self.mean]

    def log_ratios(self, rise: Floats) -> Floats:
        """The log-likelihood of the mean plus `rise`, or each of its rows, against the mean."""
        if self.skew is not None:
            shifted = self.seen - self.mean + self.variance / self.skew
            logs = shifted * np.log1p(rise * (self.skew / self.variance)) - rise
            return np.asarray(logs / self.skew)
        if self.law.is_exact_poisson:
            return np.asarray(self.seen * np.log1p(rise / self.mean) - rise)
        seen, variance = (np.resize(part, rise.shape) for part in (self.seen, self.variance))
        return self.law.evaluate(seen, self.mean + rise, variance)[0] - self._null

    def weights(self, ladder: Ladder) -> Floats:
        """Log-likelihood ratios by rung and cell, and −inf in cells that cannot be used."""
        rises = [np.outer(self._rungs(pattern, ladder), pattern) for pattern in self.patterns]
        weights = np.concatenate(rises)
        rows = max(_AT_ONCE // len(self.free), 1)
        for some in (weights[first : first + rows] for first in range(0, len(weights), rows)):
            some[:] = self.log_ratios(some)
        weights[:, ~self.free] = -np.inf
        return weights

    def best_rise(self) -> tuple[float, float]:
        """Taking every cell as one cluster: its log-likelihood ratio and its relative risk."""
        seen, expected = float(self.seen.sum()), float(self.mean.sum())
        if self.total is not None:
            outside = (self.total - seen) / max(self.total - expected, LEAST_MEAN)
            risk = seen / expected / outside if outside else math.inf
            return kulldorff_ratio(seen, expected, self.total), risk
        ratio, added = max(self._best_multiple(pattern) for pattern in self.patterns)
        return ratio, 1 + added / expected

    def _best_multiple(self, pattern: Floats) -> tuple[float, float]:
        excess = self.seen - self.mean
        if self.skew is None and self.law.is_exact_poisson and pattern is self.mean:
            strength = max(excess.sum(), 0) / pattern.sum()
            return float(self.log_ratios(strength * pattern).sum()), strength * pattern.sum()
        # Grids of strengths, each about the best of the one before, all evaluated at once.
        low, high = 0.0, 3 * (np.abs(excess) + 1).sum() / pattern.sum()
        for _ in range(5):
            strengths = np.linspace(low, high, 9)
            logs = self.log_ratios(np.outer(strengths, pattern)).sum(axis=1)
            best = int(logs.argmax())
            low, high = strengths[max(best - 1, 0)], strengths[min(best + 1, 8)]
        return max(float(logs[best]), 0.0), float(strengths[best] * pattern.sum())

    def _rungs(self, pattern: Floats, ladder: Ladder) -> Floats:
        size = np.maximum(pattern, _LEAST_SHARE * pattern.mean())
        z = self.excess / self.deviation
        lowest = ladder.weakest * (self.deviation / size).min()
        highest = max((self.excess / size)[z >= min(2, z.max())].max(), 2 * lowest)
        span = math.log(highest / lowest)
        count = min(math.ceil(span / math.log(ladder.factor)) + 1, ladder.most_rungs)
        return np.asarray(lowest * np.exp(np.arange(count) * span / (count - 1)))

    @cached_property
    def _null(self) -> Floats:
        return self.law.evaluate(self.seen, self.mean, self.variance)[0]


def kulldorff_ratio(cases: float, expected: float, total: float) -> float:
    """The Poisson log-likelihood ratio given the total, to which `expected` is scaled."""
    if cases <= expected:
        return 0.0
    rest = special.rel_entr(total - cases, max(total - expected, LEAST_MEAN))
    return float(special.rel_entr(cases, expected) + rest)
