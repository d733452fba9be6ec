"""Expected counts from the other steps of a series: each cell's level, and its usual day."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from crowdveil.clusters.scan.baselines import Expectation
from crowdveil.model.arrays import Floats, Ints, Mask
from crowdveil.model.period import DAY, Period

_BLOCKS = 6
_SATURDAY = 5
_OUTLYING = 3.0  # standard deviations
_MEAN_DEVIATION = 0.8  # of a standard normal


@dataclass(frozen=True, eq=False)
class OtherSteps:
    """Steps in one slot are alike. Those of a fold are predicted from the steps outside it."""

    slot_of_step: Ints
    folds: list[slice]
    noise_variance: float
    likeness: str  # in words
    exposure: Floats  # the share of each step's true counts that was kept, about 1

    @classmethod
    def of(
        cls, exposure: Floats, period: Period | None, window: slice | None, noise: float
    ) -> Self:
        """For a scan over every step, or for one `window`."""
        steps = len(exposure)
        slots, cycles, likeness = _cycle(steps, period)
        edges = [0, *(np.flatnonzero(np.diff(cycles)) + 1).tolist(), steps]
        folds = [window] if window else [slice(*pair) for pair in pairwise(edges)]
        slots = np.unique(slots, return_inverse=True)[1]
        return cls(slots, folds, noise, likeness, exposure / exposure.mean())

    def predict(self, counts: Floats, present: Mask) -> Expectation:
        sums, numbers = self._by_slot(counts, present, slice(None))
        mean, error = np.empty(counts.shape), np.empty(counts.shape)
        if len(self.folds) == 1:
            mean, error = self._usual(sums, numbers, counts, present, slice(None))
            error = -error  # The steps outside a window take part in their own fit.
        for fold in self.folds:
            own_sums, own_numbers = self._by_slot(counts, present, fold)
            mean[fold], error[fold] = self._usual(
                sums - own_sums, numbers - own_numbers, counts, present, fold
            )
        return Expectation(mean, np.maximum(error, -0.5))

    def fit(self, counts: Floats, present: Mask) -> Floats:
        every = slice(None)
        return self._usual(*self._by_slot(counts, present, every), counts, present, every)[0]

    def _by_slot(self, counts: Floats, present: Mask, steps: slice) -> tuple[Floats, Floats]:
        sums, numbers = np.zeros((2, self.slot_of_step.max() + 1, counts.shape[1]))
        for step in range(len(counts))[steps]:
            sums[self.slot_of_step[step]] += counts[step] * present[step]
            numbers[self.slot_of_step[step]] += self.exposure[step] * present[step]
        return sums, numbers

    def _usual(
        self, sums: Floats, numbers: Floats, counts: Floats, present: Mask, steps: slice
    ) -> tuple[Floats, Floats]:
        """Level × the whole area's rhythm, plus what is not noise of the cell's own."""
        known = np.maximum(numbers.sum(axis=0), 1)
        level = sums.sum(axis=0) / known
        # A cell that has been empty so far is not sure to stay so.
        level += np.maximum(0.5 / known - np.maximum(level, 0), 0)
        variance = np.maximum(level, 0.5 / known) + self.noise_variance
        # Levels that noise could explain would only blur the rhythm.
        trust = np.maximum(level - 2 * np.sqrt(self.noise_variance / known), 0) / variance
        if len(sums) == 1:
            exposed = present * self.exposure[:, None]
            rhythm = _wary_rhythm(counts * present, exposed, level, variance, trust)
            mean = np.outer((rhythm * self.exposure)[steps], level)
            return mean, np.ones_like(mean) / known
        usual = np.outer(_rhythm(sums, numbers, level, variance, trust), level)
        gaps, slots = sums - numbers * usual, np.maximum((numbers > 0).sum(axis=0), 2)
        scatter = (gaps**2 / np.maximum(numbers, 1)).sum(axis=0) / variance
        # Chance gives a scatter of slots − 1, give or take the root of twice that.
        beyond = np.maximum(scatter - (slots - 1) - np.sqrt(2 * (slots - 1)), 0) / known
        pull = beyond / (1 + beyond * numbers)
        error = pull + (1 - pull * numbers) / known
        wanted = self.slot_of_step[steps]
        return (usual + pull * gaps)[wanted] * self.exposure[steps, None], error[wanted]


def _rhythm(
    sums: Floats, numbers: Floats, level: Floats, variance: Floats, trust: Floats
) -> Floats:
    """Each row's size against the levels, shrunk toward 1 as far as chance could explain it."""
    due = numbers @ (trust * level)
    if not (told := due > 0).any():
        return np.ones(len(sums))
    due = np.where(told, due, 1)
    gaps = np.where(told, sums @ trust / due - 1, 0)
    errors = np.where(told, numbers @ (trust**2 * variance) / due**2, 1)
    real = max(float(np.mean((gaps**2 - errors)[told])), 0)
    return np.asarray(np.maximum(1 + gaps * real / (real + errors), 0.01))


def _wary_rhythm(
    counts: Floats, numbers: Floats, level: Floats, variance: Floats, trust: Floats
) -> Floats:
    """For steps that are being tested. Outlying cells are left out, or a cluster would hide."""
    rhythm = _rhythm(counts, numbers, level, variance, trust)
    for _ in range(3):
        z = (counts - numbers * np.outer(rhythm, level)) / np.sqrt(variance + 1)
        usual = z < _OUTLYING * max(1, np.abs(z).mean() / _MEAN_DEVIATION)
        rhythm = _rhythm(counts * usual, numbers * usual, level, variance, trust)
    return rhythm


def _cycle(steps: int, period: Period | None) -> tuple[Ints, Ints, str]:
    """Each step's slot and fold, by the longest cycle that the period repeats enough."""
    if period is not None and period.step_seconds <= DAY:
        days, weekday, clock = period.day_of_step, period.weekday_of_step, period.slot_of_step
        span, weekend = (period.end - period.start) / DAY, weekday >= _SATURDAY
        if span >= 20.9:
            return clock * 7 + weekday, days // 7, "the same time in other weeks"
        if span >= 1.9 and period.step_seconds < DAY:
            if min(len(set(days[kind])) for kind in (weekend, ~weekend)) >= 2:
                return clock * 2 + weekend, days, "the same time on other weekdays or weekend days"
            return clock, days, "the same time on other days"
    return np.zeros(steps, np.int64), np.arange(steps) * _BLOCKS // steps, "the other steps"
