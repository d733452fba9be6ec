"""The estimator for DP releases: the typical day, departures from it, and changes."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from crowdveil.estimate.changes import CLEAR, doubt_for, find_changes, restore_strays
from crowdveil.estimate.chunks import chunks, zeros
from crowdveil.estimate.cycle import Cycle
from crowdveil.estimate.dropped import Dropped
from crowdveil.estimate.evidence import Evidence
from crowdveil.estimate.intervals import Z_90, nonnegative
from crowdveil.estimate.levels import Levels
from crowdveil.estimate.neighbours import Neighbours, raster
from crowdveil.estimate.remainder import Contrast, Remainder
from crowdveil.estimate.scan import under_laplace
from crowdveil.estimate.smooth import Smooth
from crowdveil.estimate.sums import SumTerms, plain_sum, sum_terms
from crowdveil.model.arrays import Floats, Ints, Mask
from crowdveil.model.grid import Grid
from crowdveil.model.period import Period
from crowdveil.model.publication import MeasuredPart

# The chance that noise alone passes for people, without and with the check that anyone is there.
_SEEING_THINGS = 1e-3, 1e-2
_CHANCE = 0.9  # the least variance of a count, as a share of Poisson's
_DAILY_DOUBT = 1.5  # more, in log odds, against a change that comes back every day


class CountsEstimate:
    def __init__(self, parts: Sequence[MeasuredPart], grid: Grid, period: Period) -> None:
        self._evidence = evidence = Evidence.of(parts)
        places = raster(grid)
        usual, smooth, doubt, shows = _smooth(evidence, grid, period, places)
        daily_variance = _add_daily_changes(usual, smooth, places, doubt + _DAILY_DOUBT)
        del usual
        remainder = Remainder(evidence, smooth, places)
        changes = find_changes(remainder, period.day_of_step, doubt)
        levels, slots = smooth.typical.levels, smooth.cycle.slot_of_step
        clear = any(change.log_odds > 2 * CLEAR for change in changes)
        self.detected = clear or shows

        span = period.slots_per_day if period.slots_per_day > 1 else 7
        self.mean, self.variance = smooth.counts, remainder.variance
        for cells in chunks(grid.size, period.steps):
            variance = smooth.variance(cells)
            mean = smooth.calmed(cells, variance.mean(axis=0)) + remainder.people[:, cells]
            variance += daily_variance[slots, cells]
            restore_strays(evidence, cells, mean, variance)
            mean = nonnegative(mean, span)
            # The filter averages over busy and quiet days, but chance grows with each count.
            variance = np.maximum(
                variance, _CHANCE * mean / (1 + mean / evidence.variance[:, None])
            )
            if not self.detected:  # Any level that the noise could hide is then possible.
                variance += levels.noise[cells]
            self.mean[:, cells] = mean
            variance += mean**2 * (evidence.scale_error**2 + evidence.bias**2)[:, None]
            variance += mean * evidence.clumping[:, None]
            self.variance[:, cells] += variance
        self._dropped = Dropped(self.mean, self.variance, remainder, changes)

    def sum_variance(self, steps: Mask, cells: Mask) -> float:
        return plain_sum(self._evidence, self._dropped, self.mean, steps, cells)[1]

    def sum_bounds(self, steps: Mask, cells: Mask) -> tuple[float, float]:
        plain, variance = plain_sum(self._evidence, self._dropped, self.mean, steps, cells)
        return plain - Z_90 * variance**0.5, max(plain, 0) + Z_90 * variance**0.5

    def sum_terms(self, starts: Ints, cells: Ints) -> SumTerms:
        return sum_terms(self._evidence, self._dropped, self.mean, starts, cells)


def _smooth(
    evidence: Evidence, grid: Grid, period: Period, places: Ints
) -> tuple[Evidence, Smooth, float, bool]:
    """Smoothing takes in part of a change and echoes it on other days, so changes come out first.

    Returns the evidence without them, its smoothing, the doubt that a change must overcome, and
    whether any level shows in the whole evidence.
    """
    cycle, neighbours = Cycle.of(period, evidence.variance), Neighbours.of(grid)
    smooth = Smooth.of(evidence, period, cycle, neighbours)
    levels = smooth.typical.levels
    error = (levels.variance + levels.mean + 0.025 * levels.mean**2).sum()  # of a step, roughly
    doubt = doubt_for(float(np.minimum(error / evidence.variance, grid.size).sum()))
    shows = _shows(levels, evidence)
    if len(cycle.phase) == period.steps:
        return evidence, smooth, doubt, shows
    contrast = Contrast(evidence, smooth, places)
    changes = find_changes(contrast, period.day_of_step, doubt, Remainder(evidence, smooth, places))
    if all(change.chance < 0.3 for change in changes):
        return evidence, smooth, doubt, shows
    usual = evidence.without(contrast.people)
    del contrast, smooth  # A large release has no room for two.
    return usual, Smooth.of(usual, period, cycle, neighbours), doubt, shows


def _add_daily_changes(usual: Evidence, smooth: Smooth, places: Ints, doubt: float) -> Floats:
    """What is too faint to find on one day may show in the mean of all, such as a daily market.

    Returns the variance by slot and cell of what was added to the smooth counts.
    """
    slots, count = smooth.cycle.slot_of_step, len(smooth.cycle.phase)
    if len(slots) < 2 * count:
        return zeros(count, usual.shape[1])
    daily = Remainder(usual.folded(slots, smooth.cycle.shares), smooth.folded(), places)
    if find_changes(daily, np.zeros(count, np.int64), doubt):
        for steps in chunks(*usual.shape):
            smooth.counts[steps] += daily.people[slots[steps]]
    return daily.variance


def _shows(levels: Levels, evidence: Evidence) -> bool:
    """The city's total or one cell's level stands clear of the noise."""
    steps, cells = evidence.shape
    checked = any("units" in part.measurements for part in evidence.parts)
    chances = np.array([1, 1 / cells]) * _SEEING_THINGS[checked] / 2
    gains = np.maximum(levels.clarity, 0) ** 2 / 2
    if evidence.heavy_tails:
        draws = steps * np.array([1 if np.isfinite(evidence.totals_variance).any() else cells, 1])
        gains = under_laplace(gains, 1 if evidence.habits else draws)
    return bool((gains > special.ndtri(chances) ** 2 / 2).any())
