"""Counts beside their baseline at every step, and the runs of steps that deserve a full search.

A run is judged by each cell's sum over it. That sum is taken to follow a shifted, scaled Poisson
law with its own variance and skew, which covers noise, overdispersion and people who stay put.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from crowdveil.clusters.scan.compiled import compiled
from crowdveil.clusters.scan.evidence import Effect, Evidence
from crowdveil.clusters.scan.likelihood import AddedNoise, Law
from crowdveil.clusters.scan.search import Search
from crowdveil.model.arrays import Floats, Ints, Mask

_KEPT = 3
_CLEARLY = 1.15, 6.0  # how much better other ends must fit: times, and in squared deviations


@dataclass(frozen=True, eq=False)
class Series:
    """Arrays are shaped (steps, cells), but for those that say otherwise."""

    seen: Floats
    mean: Floats
    passing: Floats  # the variance that is new at each step, noise included
    lasting: Floats  # the variance that carries over to the next steps
    growth: Floats  # by length of run, from 1: what the sums of those two are multiplied by
    tails: Floats  # by step: the skew that gives the noise's upper tail, times its variance
    usable: Mask  # not missing, and not in a cluster already
    law: Law
    is_exact: bool  # The law holds for a run's sums too, and no approximation is needed.
    effect: Effect
    totals: Floats | None  # by step, where the counts are conditioned on them

    def without(self, steps: slice, cells: Ints) -> Self:
        usable = self.usable.copy()
        usable[steps, cells] = False
        return replace(self, usable=usable)

    def during(self, steps: slice) -> Evidence:
        parts = (self.seen, self.mean, self.passing, self.lasting)
        seen, mean, passing, lasting = (part[steps].sum(axis=0) for part in parts)
        wider, longer = self.growth[steps.stop - steps.start - 1]
        variance, free = wider * passing + longer * lasting, np.asarray(self.usable[steps].all(0))
        if self.is_exact:
            total = None if self.totals is None else float(self.totals[steps].sum())
            of_counts = np.maximum(variance - self.law.noise.variance, 1e-12 * variance)
            return Evidence(seen, mean, of_counts, free, self.law, self.effect, total)
        tails = self.tails[steps].sum()
        skew = _skew(mean, variance, longer * lasting, tails, not self.law.gaussian)
        return Evidence(seen, mean, variance, free, Law(AddedNoise()), self.effect, skew=skew)

    def timed(self, steps: slice, cells: Ints, within: slice, longest: int) -> slice:
        """Where a find starts and stops. Its score allows for people who stay put, which makes one
        step of a crowd about as good as all of them. Here each step speaks for itself."""
        gaps = (self.seen[:, cells] - self.mean[:, cells]).sum(axis=1)
        variances = (self.passing[:, cells] + self.lasting[:, cells]).sum(axis=1)
        usable = np.asarray(self.usable[:, cells].all(axis=1))

        def fit(run: slice) -> float:
            return float(usable[run].all() and max(gaps[run].sum(), 0) ** 2 / variances[run].sum())

        peak = steps.start + int(gaps[steps].argmax())
        starts = range(max(peak + 1 - longest, within.start), peak + 1)
        start = max(starts, key=lambda at: fit(slice(at, peak + 1)))
        stops = range(peak + 1, min(start + longest, within.stop) + 1)
        best = max((slice(start, stop) for stop in stops), key=fit)
        return best if fit(best) > _CLEARLY[0] * fit(steps) + _CLEARLY[1] else steps

    def promising(self, steps: slice, search: Search, longest: int) -> list[slice]:
        """Replicates are screened in the same way, so a miss costs power and never validity."""
        parts = (self.seen, self.mean, self.passing, self.lasting, self.tails)
        seen, mean, passing, lasting, tails = (part[steps] for part in parts)
        scores = _best_patches(
            search.graph.starts, search.graph.targets, seen, mean, passing, lasting, tails,
            self.usable[steps], self.growth[:longest], not self.law.gaussian,
            search.usual_cell_penalty,
        )  # fmt: skip
        best = np.argsort(-scores, axis=None, kind="stable")[:_KEPT]
        runs = (divmod(int(at), longest) for at in best if scores.flat[at] > -np.inf)
        return [slice(steps.start + first, steps.start + first + more + 1) for first, more in runs]


@compiled
def _skew(mean: Floats, variance: Floats, lasting: Floats, tails: float, whole: bool) -> Floats:
    """The third cumulant over the variance, for Poisson counts about a gamma mean. Never 0."""
    third = whole * (mean + 3 * lasting + 2 * lasting * lasting / mean) + tails
    return third / variance + 1e-4 * variance**0.5


@compiled
def _best_patches(
    starts: Ints, targets: Ints, seen: Floats, mean: Floats, passing: Floats, lasting: Floats,
    tails: Floats, usable: Mask, growth: Floats, whole: bool, penalty: float,
) -> Floats:  # fmt: skip
    """Each run's heaviest patch of adjoining cells that each repay their penalty."""
    steps, size = seen.shape
    scores = np.full((steps, len(growth)), -np.inf)
    gains, high, queue = np.zeros(size), np.empty(size, np.int64), np.empty(size, np.int64)
    is_high = np.empty(size, np.bool_)
    for first in range(steps):
        excess, due, passed, lasted = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
        tail = 0.0
        for more in range(min(len(growth), steps - first)):
            step, wider, longer, found = first + more, growth[more, 0], growth[more, 1], 0
            tail += tails[step]
            for cell in range(size):
                gap = seen[step, cell] - mean[step, cell]
                excess[cell] += gap if usable[step, cell] else -np.inf
                due[cell] += mean[step, cell]
                passed[cell] += passing[step, cell]
                lasted[cell] += lasting[step, cell]
                variance = wider * passed[cell] + longer * lasted[cell]
                is_high[cell] = excess[cell] * abs(excess[cell]) > 2 * penalty * variance
            for cell in range(size):
                high[found] = cell
                found += is_high[cell]
            for cell in high[:found]:
                variance = wider * passed[cell] + longer * lasted[cell]
                skew = _skew(due[cell], variance, longer * lasted[cell], tail, whole)
                rise = excess[cell] * skew / variance
                # Bernstein's form is as good for a slight skew, and spares the logarithm.
                ratio = (
                    rise**2 / (2 + rise / 1.5) if rise < 1 else (1 + rise) * math.log1p(rise) - rise
                )
                gains[cell] = ratio * variance / skew**2 - penalty
            best = -penalty
            for cell in high[:found]:
                at, count, patch = 0, 1, gains[cell]
                queue[0], gains[cell] = cell, 0.0
                while at < count and patch > 0:
                    for slot in range(starts[queue[at]], starts[queue[at] + 1]):
                        other = targets[slot]
                        if gains[other] > 0:
                            patch += gains[other]
                            queue[count], gains[other] = other, 0.0
                            count += 1
                    at += 1
                best = max(best, patch)
            scores[first, more] = best
    return scores
