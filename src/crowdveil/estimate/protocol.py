"""What every estimator gives."""

from typing import Protocol

from crowdveil.domain.arrays import Floats, Mask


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
