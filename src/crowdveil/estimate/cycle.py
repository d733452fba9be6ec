"""The typical day of each cell, or its typical week when steps are days."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from crowdveil.estimate.evidence import Evidence, sum_by
from crowdveil.estimate.levels import Levels, estimate_levels
from crowdveil.estimate.neighbours import Neighbours
from crowdveil.estimate.wiener import Band, Shrinker
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.period import DAY, Period

_PRIOR_CELLS = 30  # the smooth prior counts for as much as this many clearly seen cells
_MOST_SLOTS = 96
_FALL = 2.5  # the n-th harmonic of the day has n to this power less variance than the first


@dataclass(frozen=True)
class Cycle:
    slot_of_step: Ints
    phase: Floats  # of each slot, from 0 to 1
    usual: float  # the variance of a busy cell's slots, over its level squared

    @classmethod
    def of(cls, period: Period) -> Self:
        if period.step_seconds < DAY:
            # Very short steps share slots, which keeps the matrices small.
            joined = -(-period.slots_per_day // _MOST_SLOTS)
            slots, length, usual = period.slot_of_step // joined, period.slots_per_day / joined, 0.2
        elif period.step_seconds == DAY:
            slots, length, usual = period.weekday_of_step, 7, 0.04
        else:
            slots, length, usual = np.zeros(period.steps, np.int64), 1, 0.0
        seen, slot_of_step = np.unique(slots, return_inverse=True)
        return cls(slot_of_step, seen / length, usual)

    @property
    def steps_in_slot(self) -> Ints:
        return np.bincount(self.slot_of_step)

    def means(self, series: Floats) -> Floats:
        means: Floats = (sum_by(self.slot_of_step, series).T / self.steps_in_slot).T
        return means

    def smooth_covariance(self) -> Floats:
        harmonics = np.arange(1, len(self.phase) + 1)
        power = harmonics**-_FALL
        angles = 2 * np.pi * (self.phase[:, None] - self.phase)[..., None] * harmonics
        covariance: Floats = self.usual * (
            np.cos(angles) @ power / power.sum() + 0.003 * np.eye(len(angles))
        )
        return covariance


@dataclass(frozen=True)
class Typical:
    levels: Levels
    patterns: Floats  # (slots, patterns)
    loadings: Floats  # (patterns, cells), the strongest pattern first
    own_variance: Floats
    shared_error: Floats  # (patterns, 1, cells)

    @property
    def counts(self) -> Floats:
        """(slots, cells)"""
        return self.levels.mean + self.patterns @ self.loadings


@dataclass(frozen=True)
class _SlotMeans:
    """The counts and the habits, merged by inverse variance."""

    values: Floats  # (slots, cells)
    noise: Floats  # (cells,) variance of a single count
    steps_in_slot: Ints
    spread: Floats  # (bands, slots) the share of each slot's steps that lie in the band
    saved: Floats  # (bands, cells) variance of a band's mean that the habits remove

    def covariance(self, cell: int) -> Floats:
        plain = np.diag(self.noise[cell] / self.steps_in_slot)
        covariance: Floats = plain - self.spread.T * self.saved[:, cell] @ self.spread
        return covariance

    def variance(self, weights: Floats) -> Floats:
        """Of weighted sums of the slots: (sums, slots) gives (sums, cells)."""
        plain = np.multiply.outer(weights**2 @ (1 / self.steps_in_slot), self.noise)
        variance: Floats = plain - (weights @ self.spread.T) ** 2 @ self.saved
        return variance


def estimate_typical(evidence: Evidence, cycle: Cycle, neighbours: Neighbours) -> Typical:
    means = _merge(evidence, cycle)
    steps = len(cycle.slot_of_step)
    share = cycle.steps_in_slot / steps
    totals = evidence.totals
    levels = estimate_levels(
        share @ means.values,
        means.variance(share),
        totals.values.mean() if totals else 0.0,
        totals.variance / steps if totals else 1e100,
        neighbours,
    )
    shrinker = Shrinker(levels, neighbours)
    analysis, patterns, usual = _learn_patterns(means, cycle, shrinker)
    chance = analysis**2 @ (1 / cycle.steps_in_slot)
    totals_noise = chance * (totals.variance if totals else np.inf)
    loadings, noise = analysis @ means.values, means.variance(analysis)
    own, shared = np.zeros_like(noise), np.zeros_like(noise)[:, None]
    for index, weights in enumerate(analysis):
        band = Band(
            loadings[index : index + 1],
            noise[index],
            usual[index],
            chance[index],
            weights[None] @ cycle.means(totals.values) if totals else None,
            totals_noise[index],
        )
        loadings[index], own[index], shared[index] = shrinker.shrink(band, levels.mean[None])
    return Typical(levels, patterns, loadings, own, shared)


def _merge(evidence: Evidence, cycle: Cycle) -> _SlotMeans:
    values = cycle.means(evidence.counts.values)
    level = cycle.steps_in_slot @ values / len(cycle.slot_of_step)
    # Noise alone must not pass for a level here, or it would change the weights.
    noise = evidence.count_noise(
        level - 2 * np.sqrt(evidence.counts.variance / len(cycle.slot_of_step))
    )
    shared = np.zeros((evidence.band_of_step.max() + 1, len(values)))
    np.add.at(shared, (evidence.band_of_step, cycle.slot_of_step), 1)
    steps = shared.sum(axis=1, keepdims=True)
    in_band, spread = shared / steps, shared / cycle.steps_in_slot
    saved = np.zeros((len(steps), values.shape[1]))
    if habits := evidence.habits:
        from_habits = habits.values / steps
        counts_variance = evidence.habit_share * noise / steps
        habits_variance = habits.variance / steps**2 + (habits.bias * from_habits) ** 2
        luck_of_the_cap = (noise - evidence.counts.variance) / steps
        habits_variance += evidence.habit_share * luck_of_the_cap
        weight = counts_variance / (counts_variance + habits_variance)
        values = values + spread.T @ (weight * (from_habits - in_band @ values))
        saved = weight * counts_variance
    return _SlotMeans(values, noise, cycle.steps_in_slot, spread, saved)


def _learn_patterns(
    means: _SlotMeans, cycle: Cycle, shrinker: Shrinker
) -> tuple[Floats, Floats, Floats]:
    """Shapes of the day in which both the cells' differences and the noise are uncorrelated.

    Returns the weights that extract each pattern, the patterns, and their usual variances. The
    covariance of the shapes starts smooth, and moves to the busy cells' as far as they show it.
    """
    slots = len(cycle.phase)
    contrasts = linalg.null_space(np.ones((1, slots))).T  # Sums that ignore the level.
    if slots == 1:
        return contrasts, contrasts.T, np.zeros(0)
    cells = shrinker.busiest
    swing, level = shrinker.swing[cells], shrinker.level[cells]
    noise = contrasts @ means.covariance(cells[min(10, len(cells) - 1)]) @ contrasts.T
    smooth = covariance = contrasts @ cycle.smooth_covariance() @ contrasts.T
    for _ in range(4):
        usual, turn = linalg.eigh(covariance, noise)
        usual = np.maximum(usual, 1e-12 * usual.max())
        analysis = turn.T @ contrasts
        blur = means.variance(analysis)[:, cells]
        blur = (blur + np.outer(analysis**2 @ (1 / cycle.steps_in_slot), level)) / swing
        shapes = analysis @ means.values[:, cells] / np.sqrt(swing)
        # One step of Fisher scoring on the covariance, with the prior as extra cells.
        weights = 1 / (usual[:, None] + blur)
        seen = (weights * shapes) @ (weights * shapes).T - np.diag((weights**2 * blur).sum(axis=1))
        prior = turn.T @ smooth @ turn
        trust = _PRIOR_CELLS / np.outer(usual, usual)
        learned = (seen + trust * prior) / (weights @ weights.T + trust)
        sizes, axes = linalg.eigh(learned, prior)
        back = noise @ turn @ prior @ axes
        covariance = back * np.maximum(sizes, 0.01) @ back.T
    usual, turn = (part[..., ::-1] for part in linalg.eigh(covariance, noise))
    patterns = contrasts.T @ noise @ turn
    patterns -= cycle.steps_in_slot @ patterns / len(cycle.slot_of_step)
    return turn.T @ contrasts, patterns, np.maximum(usual, 1e-12 * usual.max())
