"""The noisy measurements of a DP release, scaled up to stand for the uncapped counts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.manifest import Terms
from crowdveil.model.measurement import Measurement
from crowdveil.model.period import Period
from crowdveil.model.pooling import Pooling

_LEAST_VARIANCE = 1e-6  # keeps precisions finite when ε is huge
# Those who lose steps to a cap keep to other places than the rest. A cell is then off by about
# this share of what was dropped.
_UNEVEN_LOSS = 0.25


@dataclass(frozen=True)
class Reading:
    values: Floats
    variance: float
    bias: float = 0.0  # likely error as a share of a value, from what a cap dropped


@dataclass(frozen=True)
class Evidence:
    counts: Reading  # (steps, cells)
    totals: Reading | None  # (steps,)
    habits: Reading | None  # (bands, cells), summed over the period
    band_of_step: Ints
    scale_factor: float
    scale_error: float
    heavy_tails: bool
    habit_share: float = 1.0  # of the steps. For the rest, `habits` only repeats the counts.

    @classmethod
    def of(cls, measurements: Mapping[str, Measurement], terms: Terms, period: Period) -> Self:
        totals, habits, share = None, None, 1.0
        # Where appended parts differ, it is the last one's steps that are being estimated.
        factors = terms.scale_factors(period.steps)
        factor, error = terms.scale_factor, terms.scale_error
        if terms.parts:
            factor = max(float(np.sqrt(np.mean(factors**2))), float(factors[-1]))
            error = terms.parts[-1].scale_error
        bands = np.zeros(period.steps, np.int64)
        counts = _scaled(measurements["counts"], factors[:, None], factor)
        counts = replace(counts, bias=_UNEVEN_LOSS * (1 - 1 / factor))
        if "totals" in measurements:
            totals = _scaled(measurements["totals"], factors, factor)
            luck = (factor - 1) * max(float(totals.values.mean()), 0)
            totals = replace(totals, variance=totals.variance + luck)
        if cap := terms.caps.habits:
            assert terms.privacy
            labels = Pooling.of(period, terms.privacy.unit, cap.band_seconds).band_of_step
            bias = float(np.hypot(1 - 1 / cap.scale_factor, cap.scale_error))
            scale = terms.scale_factor * cap.scale_factor / cap.weight
            pools = _scaled(measurements["habits"], scale, scale)
            if pools.values.shape[1] == labels.max() + 1:  # Appending can add parts of the day.
                bands, sums = labels, pools.values.sum(axis=0)
                if terms.parts:
                    lacking = [not part.has_habits for part in terms.parts]
                    unsummed = np.repeat(lacking, [part.steps for part in terms.parts])
                    sums += sum_by(bands, counts.values * unsummed[:, None])
                    share = 1 - float(unsummed.mean())
                habits = Reading(sums, pools.variance * len(pools.values), bias * share)
        laplace = measurements["counts"].noise.distribution == "discrete_laplace"
        return cls(counts, totals, habits, bands, factor, error, laplace, share)

    def count_noise(self, level: Floats) -> Floats:
        """The variance of one scaled count: the noise, and the luck of which steps were kept."""
        return self.counts.variance + (self.scale_factor - 1) * np.maximum(level, 0)

    def without(self, people: Floats) -> Self:
        """What would have been measured had these people, by step and cell, not been there."""

        def less(reading: Reading, amount: Floats) -> Reading:
            return replace(reading, values=reading.values - amount)

        return replace(
            self,
            counts=less(self.counts, people),
            totals=self.totals and less(self.totals, people.sum(axis=1)),
            habits=self.habits and less(self.habits, sum_by(self.band_of_step, people)),
        )


def sum_by(labels: Ints, rows: Floats) -> Floats:
    """Adds up the rows that share a label."""
    adder = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    sums: Floats = adder @ rows
    return sums


def _scaled(measurement: Measurement, factors: Floats | float, typical: float) -> Reading:
    variance = max(measurement.noise.variance * typical**2, _LEAST_VARIANCE)
    return Reading(np.multiply(measurement.noisy, factors, dtype=np.float64), variance)
