"""The noisy measurements of a DP release, scaled up to stand for the uncapped counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.pooling import Pooling
from crowdveil.model.publication import MeasuredPart

_LEAST_VARIANCE = 1e-6  # keeps precisions finite when ε is huge
# Those who lose steps to a cap keep to other places than the rest. A cell is then off by about
# this share of what was dropped.
_UNEVEN_LOSS = 0.25
_ALIKE = 2.0  # steps whose variances are within this ratio are filtered together


@dataclass(frozen=True)
class Habits:
    """One part's counts, summed over its days before the noise was added."""

    steps: slice
    band_of_step: Ints
    values: Floats  # (bands, cells)
    variance: float
    bias: float  # likely error as a share of a value, from weighting units down


@dataclass(frozen=True)
class Evidence:
    """Each appended part has its own cap and noise, so these are given step by step."""

    counts: Floats  # (steps, cells)
    variance: Floats  # of a count's noise
    luck: Floats  # the variance that sampling steps adds, for each person counted
    totals: Floats
    totals_variance: Floats  # infinite where they were not measured
    scale_factor: Floats
    scale_error: Floats  # as a share of the factor
    heavy_tails: bool
    habits: list[Habits]

    @classmethod
    def of(cls, parts: Sequence[MeasuredPart]) -> Self:
        lengths = [part.period.steps for part in parts]
        counts = np.empty((sum(lengths), parts[0].measurements["counts"].noisy.shape[1]))
        by_step, habits = np.empty((6, len(counts))), []
        for part, end in zip(parts, np.cumsum(lengths), strict=True):
            steps = slice(end - part.period.steps, end)
            by_step[:, steps] = np.broadcast_arrays(*_read(part, counts[steps]))
            habits += _read_habits(part, steps)
        kinds = {part.measurements["counts"].noise.distribution for part in parts}
        variance, luck, totals, totals_variance, factor, error = by_step
        laplace = "discrete_laplace" in kinds
        return cls(counts, variance, luck, totals, totals_variance, factor, error, laplace, habits)

    @property
    def bias(self) -> Floats:
        """The likely error of a cell, as a share of its count, from what a cap dropped."""
        return _UNEVEN_LOSS * (1 - 1 / self.scale_factor)

    @cached_property
    def count_sums(self) -> Floats:
        sums: Floats = self.counts.sum(axis=1)
        return sums

    @cached_property
    def alike(self) -> list[Ints]:
        """The steps, in groups whose noise is about the same. The last step's is in the middle."""
        rungs = np.rint(np.log(self.variance / self.variance[-1]) / np.log(_ALIKE))
        return [np.flatnonzero(rungs == rung) for rung in np.unique(rungs)]

    def count_noise(self, steps: Ints, level: Floats) -> Floats:
        """The mean variance of a count in these steps: the noise, and the luck of the cap."""
        noise: Floats = self.variance[steps].mean() + self.luck[steps].mean() * np.maximum(level, 0)
        return noise

    def without(self, people: Floats) -> Self:
        """What would have been measured had these people, by step and cell, not been there."""
        habits = [
            replace(each, values=each.values - sum_by(each.band_of_step, people[each.steps]))
            for each in self.habits
        ]
        totals = self.totals - people.sum(axis=1)
        return replace(self, counts=self.counts - people, totals=totals, habits=habits)


def sum_by(labels: Ints, rows: Floats, weights: Floats | None = None) -> Floats:
    """Adds up the rows that share a label."""
    weights = np.ones(len(labels)) if weights is None else weights
    sums: Floats = sparse.csr_array((weights, (labels, np.arange(len(labels))))) @ rows
    return sums


def _read(part: MeasuredPart, counts: Floats) -> tuple[Floats | float, ...]:
    """Fills in a part's `counts`, and returns the fields of `Evidence` that go by step."""
    terms, measured = part.terms, part.measurements
    scale = terms.scale_factor / terms.caps.weight  # people for each 1 measured
    luck = terms.scale_factor - 1 if terms.caps.weight == 1 else 0
    np.multiply(measured["counts"].noisy, scale, out=counts)
    totals, totals_variance = counts.sum(axis=1), np.inf
    if "totals" in measured:
        totals = measured["totals"].noisy * scale
        totals_variance = _variance(part, "totals", scale) + luck * max(totals.mean(), 0)
    variance = _variance(part, "counts", scale)
    return variance, luck, totals, totals_variance, terms.scale_factor, terms.scale_error


def _read_habits(part: MeasuredPart, steps: slice) -> list[Habits]:
    terms, cap = part.terms, part.terms.caps.habits
    if not (cap and terms.privacy and "habits" in part.measurements):
        return []
    scale = terms.scale_factor * cap.scale_factor / cap.weight
    pools = part.measurements["habits"].noisy
    bands = Pooling.of(part.period, terms.privacy.unit, cap.band_seconds).band_of_step
    variance = _variance(part, "habits", scale) * len(pools)
    bias = float(np.hypot(1 - 1 / cap.scale_factor, cap.scale_error))
    return [Habits(steps, bands, pools.sum(axis=0) * scale, variance, bias)]


def _variance(part: MeasuredPart, name: str, scale: float) -> float:
    return max(part.measurements[name].noise.variance * scale**2, _LEAST_VARIANCE)
