"""The whole of a breakdown, from the estimates of its values."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from crowdveil.estimate.intervals import Z_90
from crowdveil.estimate.protocol import BoundsSums, Estimate
from crowdveil.model.arrays import Floats, Mask


class Together:
    """Each value has its own noise, but they may all share the error of the scale factor."""

    def __init__(self, values: Sequence[Estimate], scale_error: float) -> None:
        self._values, self._scale_error = values, scale_error
        self.detected = any(each.detected for each in values)

    @cached_property
    def mean(self) -> Floats:
        return sum((each.mean for each in self._values[1:]), self._values[0].mean)

    @cached_property
    def variance(self) -> Floats:
        apart = sum(each.variance - (self._scale_error * each.mean) ** 2 for each in self._values)
        variance: Floats = np.maximum(apart, 0) + (self._scale_error * self.mean) ** 2
        return variance

    def sum_variance(self, steps: Mask, cells: Mask) -> float:
        return self._sum(steps, cells)[1]

    def sum_bounds(self, steps: Mask, cells: Mask) -> tuple[float, float]:
        plain, variance = self._sum(steps, cells)
        return plain - Z_90 * variance**0.5, max(plain, 0) + Z_90 * variance**0.5

    def _sum(self, steps: Mask, cells: Mask) -> tuple[float, float]:
        sums, variance = [], 0.0
        for each in self._values:
            assert isinstance(each, BoundsSums)
            own = each.sum_variance(steps, cells)
            sums.append(each.sum_bounds(steps, cells)[0] + Z_90 * own**0.5)
            variance += own
        errors = self._scale_error * np.maximum(sums, 0)
        return sum(sums), variance + float(errors.sum() ** 2 - errors @ errors)
