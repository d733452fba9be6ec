"""Flows by step and pair, with intervals, from the noisy vectors of one run."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from crowdveil.estimate.flow_readings import Readings, Sums
from crowdveil.estimate.flow_steps import by_step
from crowdveil.estimate.gravity import pairs_of
from crowdveil.estimate.intervals import Z_90, count_interval
from crowdveil.estimate.neighbours import Neighbours
from crowdveil.estimate.shrinking import Values
from crowdveil.model.arrays import Ints
from crowdveil.model.flow_views import Ruler
from crowdveil.model.flows import FlowTable
from crowdveil.model.grid import Grid
from crowdveil.model.publication import MeasuredPart

_LEAST_LISTED, _MOST_ROWS = 0.05, 8_000_000
_GOLDEN = (5**0.5 - 1) / 2
_DETECTED = 3.5  # deviations of the total


class FlowsEstimate:
    """Nothing is estimated until it is asked for, and `sums` needs no estimate."""

    def __init__(self, part: MeasuredPart, grid: Grid) -> None:
        vectors = part.terms.caps.vectors or {}
        self._period, self._grid = part.period, grid
        self._ruler = Ruler.of(grid, vectors["period"].band_ends)
        self._kinds = Readings.of(part, "period", self._ruler)
        self._steps = Readings.of(part, "steps", self._ruler)[0] if "steps" in vectors else None

    @property
    def table(self) -> FlowTable:
        return self._listed[0]

    @property
    def unlisted_high(self) -> float:
        """The upper end of the interval of any pair and step that the table leaves out."""
        return self._listed[1]

    @property
    def detected(self) -> bool:
        """Whether the measurements show that anyone travelled at all."""
        return any(kind.total > _DETECTED * kind.total_sd for kind in self._kinds)

    @property
    def too_little_data(self) -> bool:
        """Even over the whole period, the expected error is larger than the flows themselves."""
        mean, variance = self._pairs
        return not self.detected or bool(variance.sum() > np.vdot(mean, mean))

    def sums(self, of_step: Ints, of_origin: Ints, of_destination: Ints) -> Sums:
        """Of the groups that these labels make, from the measurements alone. No model of the
        flows enters the 90% interval, which is the value ± 1.645 × √(variance + bias²)."""
        kinds = (
            kind.sums(np.zeros(1, np.int64), of_origin, of_destination) for kind in self._kinds
        )
        sums = np.sum(list(kinds), axis=0) * (of_step.max() >= 0)
        if self._steps is not None:
            own = np.array(self._steps.sums(of_step, of_origin, of_destination))
            whole = np.bincount(of_step + 1, minlength=own.shape[1] + 1)[1:] == len(of_step)
            surer = sums[1] + sums[2] ** 2 < own[1] + own[2] ** 2
            sums = np.where(whole[:, None, None] & surer, sums, own)
        return sums[0], sums[1], sums[2]

    @cached_property
    def _rings(self) -> Neighbours:
        return Neighbours.of(self._grid)

    @cached_property
    def _pairs(self) -> tuple[Values, Values]:
        """Over the whole period."""
        means, variances = [], []
        for kind in self._kinds:
            seen = {name: replace(each, values=each.values[0]) for name, each in kind.seen.items()}
            total = float(max(kind.total, kind.total_sd / 10))
            mean, variance = pairs_of(seen, total, kind.lost, self._ruler.bands, self._rings)
            means.append(mean)
            variances.append(variance + kind.unevenness(mean))
        return sum(means[1:], means[0]), sum(variances[1:], variances[0])

    @cached_property
    def _listed(self) -> tuple[FlowTable, float]:
        """Counts too small to list are carried from step to step, until they come to one that can
        be. Each pair starts with a different part of that, so the table's sums lose nothing."""
        pairs, variance = self._pairs
        if not self.detected:
            reach = sum(Z_90 * kind.seen["pairs"].sd for kind in self._kinds)
            keys, counts = np.zeros(0, np.int64), np.zeros(0)
            return FlowTable(keys, keys, keys, counts, counts, counts), math.ceil(
                pairs.max() + reach
            )
        steps, least = iter([(pairs, variance)]), _LEAST_LISTED
        if self._steps is not None:
            steps = by_step(pairs, variance, self._steps, self._period, self._rings)
        while np.minimum(pairs / least, self._period.steps).sum() > _MOST_ROWS:
            least *= 2
        carried = (np.arange(pairs.size) * _GOLDEN % 1 * least).astype(np.float32)
        tables = []
        for step, (mean, variance) in enumerate(steps):
            small = (mean := mean.ravel()) < least
            carried += mean * small
            due = np.flatnonzero(carried >= least)
            carried[due], small[due] = carried[due] - least, False
            listed = np.flatnonzero(~small)
            mean, variance = mean[listed].astype(float), variance.ravel()[listed].astype(float)
            count = np.maximum(mean, least).round(3)
            low, high = count_interval(mean.round(3), variance)
            at, (origin, to) = np.full(len(listed), step), np.divmod(listed, len(pairs))
            tables.append(FlowTable(at, origin, to, count, low, np.maximum(high, count.clip(1))))
        # By Markov's inequality, a count is above twenty times its mean once in twenty at most.
        return FlowTable.joined(tables), round(20 * least)
