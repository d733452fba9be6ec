"""The noisy measurements of a DP release, scaled up to stand for the uncapped counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
from scipy import sparse

from crowdveil.estimate.chunks import chunks, zeros
from crowdveil.model.arrays import Floats, Ints, Mask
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
    removed: Floats | float = 0.0  # from the values, where they may have weighed more or less


@dataclass(frozen=True)
class Losses:
    """What the cap dropped in each cell, over all the parts that measured it."""

    steps: Mask
    values: Floats
    variance: float
    most_factor: float  # of a unit that is there all the time


@dataclass(frozen=True)
class Evidence:
    """Each appended part has its own cap and noise, so these are given step by step."""

    noisy: Ints | Floats  # (steps, cells), as measured: a scaled copy would not fit a large release
    scale: Floats  # the people that each 1 in `noisy` stands for
    variance: Floats  # of a count's noise
    luck: Floats  # the variance that sampling steps adds, for each person counted
    totals: Floats
    totals_variance: Floats  # infinite where they were not measured
    scale_factor: Floats
    scale_error: Floats  # as a share of the factor
    heavy_tails: bool
    parts: Sequence[MeasuredPart]
    habits: list[Habits]
    removed: Floats | None = None  # people who are taken not to have been there

    @classmethod
    def of(cls, parts: Sequence[MeasuredPart]) -> Self:
        by_step, habits, first = [], [], 0
        for part in parts:
            by_step.append(np.broadcast_arrays(*_read(part)))
            habits += _read_habits(part, slice(first, first + part.period.steps))
            first += part.period.steps
        counts = [part.measurements["counts"] for part in parts]
        noisy = np.vstack([each.noisy for each in counts]) if counts[1:] else counts[0].noisy
        laplace = any(each.noise.distribution == "discrete_laplace" for each in counts)
        scale, variance, luck, totals, totals_variance, factor, error = np.hstack(by_step)
        return cls(
            noisy,
            scale,
            variance,
            luck,
            totals,
            totals_variance,
            factor,
            error,
            laplace,
            parts,
            habits,
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.noisy.shape[0], self.noisy.shape[1]

    def counts(self, steps: slice, cells: slice | Ints = slice(None)) -> Floats:
        def some(values: np.ndarray) -> np.ndarray:
            return (
                values[steps, cells] if isinstance(cells, slice) else values[steps].take(cells, 1)
            )

        counts: Floats = (some(self.noisy).T * self.scale[steps]).T
        return counts if self.removed is None else counts - some(self.removed)

    def sum_by(
        self, labels: Ints, weights: Floats | None = None, first: int = 0, cells: Ints | None = None
    ) -> Floats:
        """Adds up the counts of the steps that share a label, from step `first` on."""
        size = self.shape[1] if cells is None else len(cells)
        sums, steps = zeros(labels.max() + 1, size), slice(first, first + len(labels))
        for some in chunks(size, len(labels)):
            counts = self.counts(steps, some if cells is None else cells[some])
            sums[:, some] = sum_by(labels, counts, weights)
        return sums

    def folded(self, slots: Ints, shares: Floats) -> Self:
        """As if the means of the steps that share a slot had been measured."""
        spreads = np.column_stack([self.variance, self.luck, self.totals_variance])
        variance, luck, totals_variance = sum_by(slots, spreads, shares**2).T
        return replace(
            self,
            noisy=self.sum_by(slots, shares),
            scale=np.ones(len(variance)),
            variance=variance,
            luck=luck,
            totals=sum_by(slots, self.totals, shares),
            totals_variance=totals_variance,
            removed=None,
        )

    def factor_of(self, step: int, steps: float) -> float:
        """The scale factor of a unit that has so many steps from `step` on."""
        ends = np.cumsum([part.period.steps for part in self.parts])
        return _factor_of(self.parts[int((ends <= step).sum())], steps)

    @cached_property
    def losses(self) -> Losses | None:
        have = ["losses" in part.measurements for part in self.parts]
        values, variance, most = np.zeros(self.shape[1]), 0.0, 1.0
        for part in compress(self.parts, have):
            pools, scale = part.measurements["losses"].noisy, 1 / part.terms.caps.weight
            values += pools.sum(axis=0) * scale
            variance += _variance(part, "losses", scale) * len(pools)
            most = max(most, _factor_of(part, np.inf))
        steps = np.repeat(have, [part.period.steps for part in self.parts])
        return Losses(steps, values, variance, most) if any(have) else None

    @property
    def bias(self) -> Floats:
        """The likely error of a cell, as a share of its count, from what a cap dropped."""
        return _UNEVEN_LOSS * (1 - 1 / self.scale_factor)

    @cached_property
    def count_sums(self) -> Floats:
        return np.hstack([self.counts(steps).sum(axis=1) for steps in chunks(*self.shape)])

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
        habits = []
        for each in self.habits:
            removed = sum_by(each.band_of_step, people[each.steps])
            habits.append(replace(each, values=each.values - removed, removed=removed))
        return replace(self, removed=people, totals=self.totals - people.sum(axis=1), habits=habits)


def sum_by(labels: Ints, rows: Floats, weights: Floats | None = None) -> Floats:
    """Adds up the rows that share a label."""
    weights = (np.ones(len(labels)) if weights is None else weights).astype(rows.dtype)
    sums: Floats = sparse.csr_array((weights, (labels, np.arange(len(labels))))) @ rows
    return sums


def _read(part: MeasuredPart) -> tuple[Floats | float, ...]:
    """The fields of `Evidence` that go by step."""
    terms, measured = part.terms, part.measurements
    scale = terms.scale_factor / terms.caps.weight  # people for each 1 measured
    luck = terms.scale_factor - 1 if terms.caps.weight == 1 else 0
    totals, totals_variance = measured["counts"].noisy.sum(axis=1) * scale, np.inf
    if "totals" in measured:
        totals = measured["totals"].noisy * scale
        totals_variance = _variance(part, "totals", scale) + luck * max(totals.mean(), 0)
    variance = _variance(part, "counts", scale)
    return scale, variance, luck, totals, totals_variance, terms.scale_factor, terms.scale_error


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


def _factor_of(part: MeasuredPart, steps: float) -> float:
    caps, privacy = part.terms.caps, part.terms.privacy
    assert privacy
    most = privacy.unit.most_steps(part.period) if caps.of == "steps" else 1000 * caps.max_steps
    steps = min(steps, caps.most_counted or most)
    kept = min(steps, caps.max_steps)
    return steps / min(kept, math.sqrt(kept * (caps.most_squared or kept)))


def _variance(part: MeasuredPart, name: str, scale: float) -> float:
    return max(part.measurements[name].noise.variance * scale**2, _LEAST_VARIANCE)
