"""A breakdown: each value's own measurements, and the whole from their estimates."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from crowdveil.estimate.factors import measured_factor
from crowdveil.estimate.intervals import Z_90
from crowdveil.estimate.protocol import BoundsSums, Estimate
from crowdveil.model.arrays import Floats, Mask
from crowdveil.model.publication import MeasuredPart

# Most values lose to the cap at about the common rate, but one may be that of the taxis.
_DOUBTS = {0.25: 0.7, 1.5: 0.3}


def apart(part: MeasuredPart) -> list[MeasuredPart]:
    """Each value with its own scale factor, where what it dropped was measured."""
    values = [part.of_value(value) for value in range(part.measurements["counts"].noisy.shape[-1])]
    return [_rescaled(own) if "dropped" in own.measurements else own for own in values]


def _rescaled(own: MeasuredPart) -> MeasuredPart:
    factor, error = measured_factor(own.terms.scale_factor, _DOUBTS, own.measurements)
    return replace(own, terms=own.terms.only_terms(scale_factor=factor, scale_error=error))


class Together:
    """Each value has its own noise, but they may all share the error of the scale factor."""

    def __init__(self, values: Sequence[Estimate], scale_error: float) -> None:
        self.by_value, self.scale_error = values, scale_error
        self.detected = any(each.detected for each in values)

    @cached_property
    def mean(self) -> Floats:
        return sum((each.mean for each in self.by_value[1:]), self.by_value[0].mean)

    @cached_property
    def variance(self) -> Floats:
        apart = sum(each.variance - (self.scale_error * each.mean) ** 2 for each in self.by_value)
        variance: Floats = np.maximum(apart, 0) + (self.scale_error * self.mean) ** 2
        return variance

    def sum_variance(self, steps: Mask, cells: Mask) -> float:
        return self._sum(steps, cells)[1]

    def sum_bounds(self, steps: Mask, cells: Mask) -> tuple[float, float]:
        plain, variance = self._sum(steps, cells)
        return plain - Z_90 * variance**0.5, max(plain, 0) + Z_90 * variance**0.5

    def _sum(self, steps: Mask, cells: Mask) -> tuple[float, float]:
        sums, variance = [], 0.0
        for each in self.by_value:
            assert isinstance(each, BoundsSums)
            own = each.sum_variance(steps, cells)
            sums.append(each.sum_bounds(steps, cells)[0] + Z_90 * own**0.5)
            variance += own
        errors = self.scale_error * np.maximum(sums, 0)
        return sum(sums), variance + float(errors.sum() ** 2 - errors @ errors)
