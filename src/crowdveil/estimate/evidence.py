"""The noisy measurements of a DP release, scaled up to stand for the uncapped counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
    uneven: float  # the same, in a cell of ordinary people
    longest: float  # the length that a unit's habit is cut to
    removed: Floats | float = 0.0  # from the values, where they may have weighed more or less


@dataclass(frozen=True)
class Losses:
    """What the cap dropped in each cell, over all the parts that measured it."""

    steps: Mask
    values: Floats  # (layers, cells). Where there are two, the first is of units that lose less.
    variance: Floats  # by layer
    most: Floats  # by layer, what one unit can lose in a cell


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
    tail: float  # the scale of Laplace noise in a count, or 0 if it is Gaussian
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
        tails = [
            each.noise.scale * own[0][0] * (each.noise.distribution == "discrete_laplace")
            for each, own in zip(counts, by_step, strict=True)
        ]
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
            max(tails),
            parts,
            habits,
        )

    @property
    def heavy_tails(self) -> bool:
        return self.tail > 0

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
            habits=[],
            removed=None,
        )

    def stayer(self, steps: slice) -> tuple[float, float]:
        """The rows and the scale factor of a unit that is there for these steps, at the rate of
        the largest unit."""
        part = self.parts[self._part_of(steps.start)]
        rows = (steps.stop - steps.start) * max(_most_in_step(part), 1)
        return rows, _factor_of(part, rows)

    def against_crowd(self, steps: slice, cells: Ints, people: float, precision: float) -> float:
        """The log odds that the habits give against so many more people in each of these counts.

        They must hold the crowd, though least of it if all its people stay put.
        """
        least = held = variance = 0.0
        for habits in self.habits:
            first = habits.steps.start
            bands = habits.band_of_step[max(steps.start - first, 0) : max(steps.stop - first, 0)]
            part = self.parts[self._part_of(first)]
            if not len(bands) or part.terms.caps.of != "steps" or not part.terms.privacy:
                continue
            stay = min(len(bands), part.terms.privacy.unit.most_steps(part.period))
            kept = stay / _factor_of(part, stay)
            length = kept * np.linalg.norm(np.bincount(bands)) / len(bands)
            taken = (stay - kept) / self.losses.most[0] if self.losses else 0
            room = math.sqrt(max(1 - taken**2, 0))
            least += len(bands) * len(cells) * min(room * habits.longest / length, 1)
            values = habits.values[np.ix_(np.unique(bands), cells)]
            held, variance = held + values.sum(), variance + habits.variance * values.size
        return max(people * least - held, 0) ** 2 / (variance + least**2 / precision + 1e-9) / 2

    def _part_of(self, step: int) -> int:
        return int((np.cumsum([part.period.steps for part in self.parts]) <= step).sum())

    @cached_property
    def losses(self) -> Losses | None:
        layers = list(map(_read_losses, self.parts))
        if not (count := max(map(len, layers))):
            return None
        values, variance, most = np.zeros((count, self.shape[1])), np.zeros(count), np.zeros(count)
        for own in layers:
            for index, (lost, noise, of_unit) in enumerate(own, count - len(own)):
                values[index] += lost
                variance[index] += noise
                most[index] = max(most[index], of_unit)
        steps = np.repeat(list(map(bool, layers)), [part.period.steps for part in self.parts])
        return Losses(steps, values, variance, most)

    @property
    def most_factor(self) -> float:
        """The scale factor of a unit that is there all the time."""
        return max(_factor_of(part, np.inf) for part in self.parts)

    @property
    def dropped(self) -> Floats:
        """The share of the people in each step."""
        return 1 - 1 / self.scale_factor

    @property
    def bias(self) -> Floats:
        """The likely error of a cell, as a share of its count, from what a cap dropped."""
        return _UNEVEN_LOSS * self.dropped

    @cached_property
    def clumping(self) -> Floats:
        """The variance, for each event in a count, from those that were dropped in piles."""
        piles = [
            _most_in_step(part) ** 0.5 * (part.terms.caps.of == "events") for part in self.parts
        ]
        by_step: Floats = np.repeat(piles, [part.period.steps for part in self.parts])
        return by_step * self.dropped / 2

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
    values = pools[:, : bands.max() + 1].sum(axis=0) * scale
    times, error = _calibration(part, values.sum(axis=0), variance * len(values), cap.scale_error)
    cut = 1 - 1 / max(cap.scale_factor * times, 1)
    bias, uneven = math.hypot(cut, error), math.hypot(_UNEVEN_LOSS * cut, error)
    longest = math.sqrt(cap.most_squared)
    return [Habits(steps, bands, values * times, variance * times**2, bias, uneven, longest)]


def _read_losses(part: MeasuredPart) -> list[tuple[Floats, float, float]]:
    """By layer: what was dropped in each cell, the variance of that, and the most of one unit."""
    caps = part.terms.caps
    name = "losses" if "losses" in part.measurements else "habits"
    if name == "habits" and not (caps.habits and caps.habits.losses and name in part.measurements):
        return []
    weights = caps.habits.losses if caps.habits and name == "habits" else [caps.weight]
    pools, length = part.measurements[name].noisy, part.measurements[name].sensitivity.l2_squared
    layers = pools.sum(axis=0).reshape(-1, pools.shape[-1])[-len(weights) :]
    return [
        (layer / weight, _variance(part, name, 1 / weight) * len(pools), length**0.5 / weight)
        for layer, weight in zip(layers, weights, strict=True)
    ]


def _calibration(
    part: MeasuredPart, habits: Floats, variance: float, error: float
) -> tuple[float, float]:
    """What the habits' own factor is off by, and the error that is left. Cells' habits must add up
    to their counts, and all of them to the totals."""
    scale, of_count, _, totals, of_total, *_ = _read(part)
    counts = part.measurements["counts"].noisy.sum(axis=0, dtype=np.float64) * scale
    noise, level = variance + of_count * part.period.steps, np.maximum(habits, 0)
    level *= habits > 3 * variance**0.5
    # People who stay put are in the factor, but the other cells' habits must not make up for them.
    usual = counts - habits < 3 * noise**0.5 + 2 * error * level
    total = max(habits[usual].sum(), 0)
    error = math.hypot(error, min((counts - habits)[~usual].sum() / (total + 1), 1))
    reach = 2 * noise**0.5 + 2 * error * level
    weights = usual * level / (noise + (0.02 * level) ** 2)
    of_all, counted = min(
        (of_total, np.sum(totals) - counts[~usual].sum()),
        (of_count * usual.sum(), counts[usual].sum()),
    )
    of_sum = total / (variance * len(habits) + of_all * part.period.steps)
    precision = weights @ level + of_sum * total + 1 / (error**2 + 1e-6)
    more = (
        weights @ np.clip(counts - habits, -reach, reach) + of_sum * (counted - total)
    ) / precision
    return float(np.clip(1 + more, 0.1, 2)), float(precision**-0.5)


def _most_in_step(part: MeasuredPart) -> float:
    """The mean rows in a step of the largest unit that is counted."""
    assert part.terms.privacy
    return (part.terms.caps.most_counted or 0) / part.terms.privacy.unit.most_steps(part.period)


def _factor_of(part: MeasuredPart, steps: float) -> float:
    caps, privacy = part.terms.caps, part.terms.privacy
    assert privacy
    most = privacy.unit.most_steps(part.period) if caps.of == "steps" else 1000 * caps.max_steps
    steps = min(steps, caps.most_counted or most)
    kept = min(steps, caps.max_steps)
    return steps / min(kept, math.sqrt(kept * (caps.most_squared or kept)))


def _variance(part: MeasuredPart, name: str, scale: float) -> float:
    return max(part.measurements[name].noise.variance * scale**2, _LEAST_VARIANCE)
