"""The typical day of each cell, or its typical week when steps are days."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from crowdveil.estimate.chunks import chunks, weighted_sum, zeros
from crowdveil.estimate.evidence import Evidence, sum_by
from crowdveil.estimate.levels import Levels, estimate_levels
from crowdveil.estimate.neighbours import Neighbours
from crowdveil.estimate.wiener import Band, Shrinker
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.period import DAY, Period

_PRIOR_CELLS = 30  # the smooth prior counts for as much as this many clearly seen cells
_MOST_SLOTS = 96
_SHAPE_TRAITS = 3
_FALL = 2.5  # the n-th harmonic of the day has n to this power less variance than the first


@dataclass(frozen=True)
class Cycle:
    slot_of_step: Ints
    weights: Floats  # of each step: quieter ones count for more. They average 1.
    phase: Floats  # of each slot, from 0 to 1
    usual: float  # the variance of a busy cell's slots, over its level squared

    @classmethod
    def of(cls, period: Period, variance: Floats) -> Self:
        if period.step_seconds < DAY:
            # Very short steps share slots, which keeps the matrices small.
            joined = -(-period.slots_per_day // _MOST_SLOTS)
            slots, length, usual = period.slot_of_step // joined, period.slots_per_day / joined, 0.2
        elif period.step_seconds == DAY:
            slots, length, usual = period.weekday_of_step, 7, 0.04
        else:
            slots, length, usual = np.zeros(period.steps, np.int64), 1, 0.0
        seen, slot_of_step = np.unique(slots, return_inverse=True)
        return cls(slot_of_step, 1 / variance / np.mean(1 / variance), seen / length, usual)

    @cached_property
    def steps_in_slot(self) -> Floats:
        return np.bincount(self.slot_of_step, self.weights).astype(np.float64)

    @cached_property
    def shares(self) -> Floats:
        """Of each step in its slot's mean."""
        return self.weights / self.steps_in_slot[self.slot_of_step]

    def means(self, series: Floats) -> Floats:
        return sum_by(self.slot_of_step, series, self.shares)

    def variance_of_means(self, variance: Floats | float) -> Floats:
        return np.bincount(self.slot_of_step, self.shares**2 * variance).astype(np.float64)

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
    counts: Floats  # (slots, cells)
    traits: Floats  # the level, then the strongest patterns of the day: (traits, cells), in people
    patterns: Floats  # (slots, patterns)
    variance: Floats  # (patterns, cells) of the amount of each


@dataclass(frozen=True)
class _SlotMeans:
    """The counts and the habits, merged by inverse variance."""

    values: Floats  # (slots, cells)
    noise: Floats  # (cells,) variance of a single count
    steps_in_slot: Floats
    spread: Floats  # (bands, slots) how far each slot's mean moves with a band's
    saved: Floats  # (bands, cells) the variance, in that direction, that the habits remove

    def covariance(self, cell: int) -> Floats:
        plain = np.diag(self.noise[cell] / self.steps_in_slot)
        covariance: Floats = plain - self.spread.T * self.saved[:, cell] @ self.spread
        return covariance

    def variance(self, weights: Floats, cells: Ints | slice = slice(None)) -> Floats:
        """Of weighted sums of the slots: (sums, slots) gives (sums, cells)."""
        plain = np.multiply.outer(weights**2 @ (1 / self.steps_in_slot), self.noise[cells])
        variance: Floats = plain - (weights @ self.spread.T) ** 2 @ self.saved[:, cells]
        return variance


def estimate_typical(evidence: Evidence, cycle: Cycle, neighbours: Neighbours) -> Typical:
    means = _merge(evidence, cycle)
    share = cycle.steps_in_slot / len(cycle.slot_of_step)
    totals = cycle.means(evidence.totals)
    # Steps without totals have the sum of their counts instead, which says nothing new.
    vague = 4 * evidence.variance * len(means.noise)
    measured = np.isfinite(evidence.totals_variance)
    totals_noise = cycle.variance_of_means(
        np.where(measured, evidence.totals_variance, vague if measured.any() else 1e100)
    )
    levels = estimate_levels(
        weighted_sum(share, means.values),
        means.variance(share),
        evidence.tail / len(cycle.slot_of_step),
        float(share @ totals),
        float(share**2 @ totals_noise),
        neighbours,
    )
    shrinker = Shrinker(levels, neighbours)
    analysis, patterns, usual = _learn_patterns(means, cycle, shrinker)
    chance = analysis**2 @ cycle.variance_of_means(1.0)
    loadings, variance = (zeros(len(analysis), len(means.noise)) for _ in range(2))
    for index, weights in enumerate(analysis):
        band = Band(
            weighted_sum(weights[None], means.values),
            means.variance(weights),
            usual[index],
            chance[index],
            weights[None] @ totals,
            weights**2 @ totals_noise,
        )
        loadings[index], variance[index] = shrinker.shrink(band, levels.mean[None])
    counts = means.values  # Their memory is free now.
    for cells in chunks(len(levels.mean), len(counts)):
        counts[:, cells] = levels.mean[cells] + patterns @ loadings[:, cells]
    sizes = np.sqrt(np.mean(patterns**2, axis=0))[:_SHAPE_TRAITS, None]
    traits = np.vstack([levels.mean, sizes * loadings[:_SHAPE_TRAITS]])
    return Typical(levels, counts, traits, patterns, variance)


def _merge(evidence: Evidence, cycle: Cycle) -> _SlotMeans:
    values, steps = evidence.sum_by(cycle.slot_of_step, cycle.shares), len(cycle.weights)
    # Of a step whose weight is 1.
    variance = float(evidence.variance[0] * cycle.weights[0])
    # Noise alone must not pass for a level here, or it would change the weights.
    level = weighted_sum(cycle.steps_in_slot / steps, values)
    level = np.maximum(level - 2 * np.sqrt(variance / steps), 0)
    noise = variance + np.mean(evidence.luck * cycle.weights**2) * level
    saved: dict[tuple[float, ...], Floats] = {}  # Parts of the same shape share their entries.
    for habits in evidence.habits:
        bands, slots = habits.band_of_step, cycle.slot_of_step[habits.steps]
        shared = np.zeros((len(habits.values), len(values)))
        np.add.at(shared, (bands, slots), 1)
        spread = shared / cycle.steps_in_slot
        in_band = shared.sum(axis=1, keepdims=True) / cycle.weights[habits.steps][0]
        # The bias is the same in every part, so it does not average out.
        doubt = habits.variance + len(evidence.habits) * (habits.uneven * habits.values) ** 2
        doubt += (habits.removed / 3) ** 2 + in_band * (2 * noise - variance)
        gap = habits.values - evidence.sum_by(bands, first=habits.steps.start)
        # A habit far from its counts is one of people who stay put, whom it weighs down.
        # That may show only in all its bands together.
        short = np.minimum(gap.sum(axis=0), 0) ** 2 - 14 * doubt.sum(axis=0)
        gain = noise / np.maximum(doubt + np.maximum(short, 0), gap**2 - 8 * doubt)
        moved = gain * gap
        for cells in chunks(len(noise), len(values)):
            values[:, cells] += spread.T @ moved[:, cells]
        for direction, amount in zip(map(tuple, spread), gain * noise, strict=True):
            saved[direction] = saved.get(direction, 0) + amount
    spread = np.reshape(list(saved), (-1, len(values)))
    amounts = np.reshape(list(saved.values()), (-1, len(noise)))
    return _SlotMeans(values, noise, cycle.steps_in_slot, spread, amounts)


def _learn_patterns(
    means: _SlotMeans, cycle: Cycle, shrinker: Shrinker
) -> tuple[Floats, Floats, Floats]:
    """Shapes of the day in which both the cells' differences and the noise are uncorrelated.

    Returns the weights that extract each pattern, the patterns, and their usual variances. The
    covariance of the shapes starts smooth, and moves to the busy cells' as far as they show it.
    """
    slots = len(cycle.phase)
    contrasts = np.linalg.svd(np.ones((1, slots)))[2][1:]  # Sums that ignore the level.
    if slots == 1:
        return contrasts, contrasts.T, np.zeros(0)
    cells = shrinker.busiest
    swing, level = shrinker.swing[cells], shrinker.level[cells]
    noise = contrasts @ means.covariance(cells[min(10, len(cells) - 1)]) @ contrasts.T
    smooth = covariance = contrasts @ cycle.smooth_covariance() @ contrasts.T
    for _ in range(4):
        usual, turn = _eigh(covariance, noise)
        usual = np.maximum(usual, 1e-12 * usual.max())
        analysis = turn.T @ contrasts
        blur = means.variance(analysis, cells)
        blur = (blur + np.outer(analysis**2 @ cycle.variance_of_means(1.0), level)) / swing
        shapes = analysis @ means.values[:, cells] / np.sqrt(swing)
        # One step of Fisher scoring on the covariance, with the prior as extra cells.
        weights = 1 / (usual[:, None] + blur)
        seen = (weights * shapes) @ (weights * shapes).T - np.diag((weights**2 * blur).sum(axis=1))
        prior = turn.T @ smooth @ turn
        trust = _PRIOR_CELLS / np.outer(usual, usual)
        learned = (seen + trust * prior) / (weights @ weights.T + trust)
        sizes, axes = _eigh(learned, prior)
        back = noise @ turn @ prior @ axes
        covariance = back * np.maximum(sizes, 0.01) @ back.T
    usual, turn = (part[..., ::-1] for part in _eigh(covariance, noise))
    patterns = contrasts.T @ noise @ turn
    patterns -= cycle.steps_in_slot @ patterns / len(cycle.slot_of_step)
    return turn.T @ contrasts, patterns, np.maximum(usual, 1e-12 * usual.max())


def _eigh(matrix: Floats, metric: Floats) -> tuple[Floats, Floats]:
    """The generalised eigenproblem, without the time that importing `scipy.linalg` takes."""
    whiten = np.linalg.inv(np.linalg.cholesky(metric))
    values, vectors = np.linalg.eigh(whiten @ matrix @ whiten.T)
    return values, whiten.T @ vectors
