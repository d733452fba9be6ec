"""Expected counts from the other steps of a series.

A cell's level times the whole area's rhythm is precise but biased, and a scan adds bias up over
cells and steps. The mean of the like steps has no bias, and more noise. So the baseline is the
second wherever the first could be wrong by more than noise: in busy cells, and wherever the like
steps show it to be too low.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from crowdveil.clusters.scan.graph import Graph
from crowdveil.model.arrays import Floats, Ints, Mask
from crowdveil.model.period import DAY, Period

_BLOCKS = 6
_SATURDAY = 5
_OUTLYING = 3.0  # standard deviations
_MEDIAN_SIZE = 0.6745  # of a standard normal
_NOISIER = 1.5
_SHOWN = 1.5  # standard deviations, from which on the like steps begin to be believed
_OWN_RHYTHM = 0.5  # how far a cell may stray from the area's rhythm, as a share of its level


@dataclass(frozen=True, eq=False)
class Calendar:
    """Steps in one slot are alike. Those of a fold are predicted from the steps outside it."""

    slots: Ints
    folds: Ints
    days: Ints
    weekend: Mask
    lone: Mask  # No other day is of its kind.
    likeness: str  # in words

    @classmethod
    def of(cls, steps: int, period: Period | None, window: slice | None) -> Self:
        """By the longest cycle that the period repeats enough. A `window` is a fold of its own."""
        days, weekend, lone = np.arange(steps), np.zeros(steps, np.bool_), np.zeros(steps, np.bool_)
        slots, folds, likeness = days * 0, days * _BLOCKS // steps, "the other steps"
        if period and period.step_seconds <= DAY:
            day, weekday, clock = period.day_of_step, period.weekday_of_step, period.slot_of_step
            span, weekend = (period.end - period.start) / DAY, weekday >= _SATURDAY
            for kind in (weekend, ~weekend):
                lone[kind] = span >= 1.9 and len(set(day[kind])) == 1
            if span >= 20.9:
                days, slots, folds = day, clock * 7 + weekday, day // 7
                likeness = "the same time in other weeks"
            elif span >= 1.9:
                # A cluster of daily steps may last for days, and must not predict itself.
                apart = weekend | (period.step_seconds < DAY)
                days, slots, folds = day, clock * 2 + weekend, np.where(apart, day + _BLOCKS, folds)
                # The rest of a lone day says more about it than other days do.
                folds = np.where(
                    lone, -1 - day * _BLOCKS - clock * _BLOCKS // period.slots_per_day, folds
                )
                likeness = "the same time on other weekdays or weekend days"
        if window:
            folds[window] = folds.max() + 1
        return cls(slots, folds, days, weekend, lone, likeness)


class Outside:
    """For each step, the sum over the steps that share its label and lie outside its fold."""

    def __init__(self, labels: Ints, folds: Ints) -> None:
        pairs, self._pair = np.unique(np.column_stack([labels, folds]), axis=0, return_inverse=True)
        self._label = np.unique(pairs[:, 0], return_inverse=True)[1]
        self._by_pair, self._by_label = _summing(self._pair), _summing(self._label)

    def __call__(self, values: Floats) -> Floats:
        own = self._by_pair @ values
        return np.asarray(((self._by_label @ own)[self._label] - own)[self._pair])


class OtherSteps:
    """Its weights are learnt from the real map, and replicates go through the same ones."""

    def __init__(
        self, counts: Floats, calendar: Calendar, graph: Graph, exposure: Floats, noise: Floats
    ) -> None:
        """By step: `exposure` is the share of true counts that was kept, `noise` a variance."""
        present, counts = ~np.isnan(counts), np.nan_to_num(counts)
        self._present = present
        self.calendar, self._like = calendar, Outside(calendar.slots, calendar.folds)
        self.others = Outside(calendar.slots * 0, calendar.folds)
        self.known = np.maximum(self.others(present * 1.0), 1)
        noise, share = noise[:, None], present * exposure[:, None] / exposure.mean()
        level = np.maximum(_ratio(counts.sum(axis=0), share.sum(axis=0)), 0.5 / len(counts))
        # Levels that noise could explain would only blur the rhythm.
        trust = np.maximum(level - 2 * np.sqrt(noise.mean() / len(counts)), 0) / (level + noise)
        share *= _area_factors(counts, share * level, noise, trust, calendar.slots)[0]
        # Two days that predict each other must each go half the way.
        way = 1 / (1 + _ratio(steps := np.ones((len(counts), 1)), self._like(steps)))
        for groups, rounds in ((calendar.days, 3), (np.arange(len(counts)), 1)):
            common = 1.0
            for _ in range(rounds):
                self._weigh(counts, share, level, noise, graph)
                usual = self.predict(counts, present)
                is_calm = counts - usual < (_OUTLYING + 1) * np.sqrt(np.abs(usual) + noise + 1)
                usual = self.predict(counts, is_calm)
                factors, common = _area_factors(counts, usual, noise, trust, groups, common)
                share *= factors**way
        self._weigh(counts, share, level, noise, graph)

    def predict(self, counts: Floats, present: Mask) -> Floats:
        if (hidden := self._present & ~present).any():
            counts = np.where(hidden, self.predict(counts, self._present), counts)
        from_like = self._like(counts) * self._of_like
        return np.asarray(from_like + self.others(counts) * self._of_others)

    def _weigh(
        self, counts: Floats, share: Floats, level: Floats, noise: Floats, graph: Graph
    ) -> None:
        of_like, of_others = (_ratio(share, among(share)) for among in (self._like, self.others))
        self.smooth = share * level
        variance = self.smooth + noise * (share > 0)
        doubt = self._like(variance) * of_like**2
        general = self.others(counts) * of_others
        gaps = (self._like(counts) * of_like - general) * (of_like > 0)
        self.unbiased = general + gaps, _ratio(doubt, variance)  # with its `error`
        stray = (_OWN_RHYTHM * np.maximum(self.smooth, level)) ** 2
        # Like steps that are noisier than the step itself cannot show the bias that it would.
        pull, spread = np.where(doubt > _NOISIER * variance, 1, stray / (stray + doubt)), doubt
        for overlap in (1, 1, 2):  # a cell, its ring, and rings of rings, which count cells twice
            for reach in (0, 1, 3):
                z = _ratio(
                    nearby_steps(gaps, reach), np.sqrt(overlap * nearby_steps(spread, reach))
                )
                pull = np.maximum(pull, np.minimum(z - _SHOWN, 1))
            gaps, spread = gaps @ graph.rings, spread @ graph.rings
        pull *= of_like > 0
        self._of_like, self._of_others = pull * of_like, (1 - pull) * of_others
        self.error = _ratio(pull**2 * doubt, variance)  # as a share of a count's variance


def nearby_steps(values: Floats, reach: int) -> Floats:
    """Each step's sum with those up to `reach` before and after it."""
    sums = np.cumsum(np.pad(values, ((reach + 1, reach), (0, 0))), axis=0)
    return np.asarray(sums[2 * reach + 1 :] - sums[: len(values)])


def _area_factors(
    counts: Floats, usual: Floats, noise: Floats, trust: Floats, groups: Ints, least: float = 1.0
) -> tuple[Floats, float]:
    """How much busier than usual the whole area is in each group of steps, beyond chance.

    A rise counts only as far as the groups commonly differ, and outlying cells are left out, or a
    cluster would hide. How far they do, in standard deviations and at `least`, is returned too.
    """
    groups = np.unique(groups, return_inverse=True)[1]

    def total(values: Floats) -> Floats:
        return np.asarray(np.bincount(groups, (values * trust).sum(axis=1)), np.float64)

    deviation, factors = np.sqrt(np.abs(usual) + noise + 1), np.ones((len(counts), 1))
    due, errors, common = total(usual), np.sqrt(total(deviation**2 * trust)), least
    for _ in range(3 * bool((due > 0).any())):
        gaps = np.abs(counts - factors * usual) / deviation
        spread = np.median(gaps[:, trust[0] > 0], axis=1, keepdims=True) / _MEDIAN_SIZE
        excess = (
            total(np.where(gaps > _OUTLYING * np.maximum(spread, 1), factors * usual, counts)) - due
        )
        z = _ratio(excess, errors)
        common = max(float(np.median(np.abs(z[due > 0]))) / _MEDIAN_SIZE, least)
        real = np.where(z < -_OUTLYING, 1, 1 - 1 / common**2)
        factors = np.maximum(1 + real * _ratio(excess, due), 0.01)[groups, None]
    return factors, common


def _ratio(above: Floats, below: Floats) -> Floats:
    """0 where there is nothing below, to within rounding."""
    return np.asarray(above / np.where(below > 1e-9, below, np.inf))


def _summing(labels: Ints) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
