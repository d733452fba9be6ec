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


@dataclass(frozen=True)
class Ladder:
    """The strengths of cluster to try, from `weakest` standard deviations in one cell upward."""

    weakest: float
    factor: float
    most_rungs: int


@dataclass(frozen=True, eq=False)
class Evidence:
    """Counts beside their baseline, each shaped (steps, cells)."""

    seen: Floats
    mean: Floats
    variance: Floats  # of the true counts
    usable: Mask  # not missing, and not in a cluster already
    law: Law
    effect: Effect
    step_totals: Floats | None = None  # of the whole map, where the counts are conditioned on them

    @property
    def total(self) -> float | None:
        return None if self.step_totals is None else float(self.step_totals.sum())

    def during(self, steps: slice) -> Self:
        return self._part((steps, slice(None)))

    def within(self, cells: Ints) -> Self:
        return self._part((slice(None), cells))

    def without(self, steps: slice, cells: Ints) -> Self:
        usable = self.usable.copy()
        usable[steps, cells] = False
        return replace(self, usable=usable)

    @cached_property
    def free(self) -> Mask:
        return np.asarray(self.usable.all(axis=0))

    @cached_property
    def excess(self) -> Floats:
        return np.where(self.free, (self.seen - self.mean).sum(axis=0), 0.0)

    @cached_property
    def deviation(self) -> Floats:
        return np.asarray(np.sqrt((self.variance + self.law.noise.variance).sum(axis=0)))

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
        """For each step and cell: the log-likelihood of the mean plus `rise`, against the mean."""
        if self.law.is_exact_poisson:
            return np.asarray(self.seen * np.log1p(rise / self.mean) - rise)
        return self.law.evaluate(self.seen, self.mean + rise, self.variance)[0] - self._null

    def weights(self, ladder: Ladder) -> Floats:
        """Log-likelihood ratios by rung and cell, and −inf in cells that cannot be used."""
        rungs = [
            (pattern, each) for pattern in self.patterns for each in self._rungs(pattern, ladder)
        ]
        weights = np.empty((len(rungs), len(self.free)))
        for row, (pattern, strength) in zip(weights, rungs, strict=True):
            self.log_ratios(strength * pattern).sum(axis=0, out=row)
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
        excess = (self.seen - self.mean).ravel()
        if self.law.is_exact_poisson and pattern is self.mean:
            strength = max(excess.sum(), 0) / pattern.sum()
            return float(self.log_ratios(strength * pattern).sum()), strength * pattern.sum()
        # Grids of strengths, each about the best of the one before, all evaluated at once.
        mean, rise, points = self.mean.ravel(), pattern.ravel(), np.arange(9) / 8
        seen, variance = (part.reshape(1, -1).repeat(9, 0) for part in (self.seen, self.variance))
        low, high = 0.0, 3 * (np.abs(excess) + 1).sum() / rise.sum()
        for _ in range(5):
            strengths = low + (high - low) * points
            logs = self.law.evaluate(seen, mean + strengths[:, None] * rise, variance)[0].sum(
                axis=1
            )
            best = int(logs.argmax())
            low, high = strengths[max(best - 1, 0)], strengths[min(best + 1, 8)]
        return max(float(logs[best] - self._null.sum()), 0.0), float(strengths[best] * rise.sum())

    def _rungs(self, pattern: Floats, ladder: Ladder) -> Floats:
        size = pattern.sum(axis=0)
        size = np.maximum(size, _LEAST_SHARE * size.mean())
        z = self.excess / self.deviation
        lowest = ladder.weakest * (self.deviation / size).min()
        highest = max((self.excess / size)[z >= min(2, z.max())].max(), 2 * lowest)
        span = math.log(highest / lowest)
        count = min(math.ceil(span / math.log(ladder.factor)) + 1, ladder.most_rungs)
        return np.asarray(lowest * np.exp(np.arange(count) * span / (count - 1)))

    @cached_property
    def _null(self) -> Floats:
        return self.law.evaluate(self.seen, self.mean, self.variance)[0]

    def _part(self, index: tuple[slice, slice | Ints]) -> Self:
        return replace(
            self,
            seen=self.seen[index],
            mean=self.mean[index],
            variance=self.variance[index],
            usable=self.usable[index],
            step_totals=None if self.step_totals is None else self.step_totals[index[0]],
        )


def kulldorff_ratio(cases: float, expected: float, total: float) -> float:
    """The Poisson log-likelihood ratio given the total, to which `expected` is scaled."""
    if cases <= expected:
        return 0.0
    rest = special.rel_entr(total - cases, max(total - expected, LEAST_MEAN))
    return float(special.rel_entr(cases, expected) + rest)
