"""What every estimator gives."""

from typing import Protocol, runtime_checkable

import numpy as np

from crowdveil.model.arrays import Floats, Mask


class Estimate(Protocol):
    @property
    def mean(self) -> Floats:
        """The uncapped counts by step and cell, never negative."""

    @property
    def variance(self) -> Floats:
        """Of each count's error."""

    @property
    def detected(self) -> bool:
        """Whether the measurements show that anyone was there at all."""

    def sum_variance(self, steps: Mask, cells: Mask) -> float:
        """Of the error of a sum. Errors are correlated, so it is not the sum of `variance`."""


@runtime_checkable
class BoundsSums(Protocol):
    """An estimate whose measurements bound any sum without the help of a model."""

    def sum_bounds(self, steps: Mask, cells: Mask) -> tuple[float, float]:
        """A 90% interval that holds whatever the truth is."""


def too_little_data(estimate: Estimate) -> bool:
    """The expected error is larger than the counts themselves."""
    signal = np.vdot(estimate.mean, estimate.mean)
    return not estimate.detected or bool(estimate.variance.sum() > signal)
