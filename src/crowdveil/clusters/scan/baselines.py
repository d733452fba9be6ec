"""Where expected counts come from. Arrays are shaped (steps, cells)."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from crowdveil.model.arrays import Floats, Mask


@dataclass(frozen=True, eq=False)
class Expectation:
    mean: Floats  # An estimate from noisy counts may be negative.
    error: Floats | float = 0.0  # its variance, as a share of a count's


class Baseline(Protocol):
    def predict(self, counts: Floats, present: Mask) -> Expectation:
        """What each count is compared with."""

    def fit(self, counts: Floats, present: Mask) -> Floats:
        """The means of a map without clusters, from which replicates are drawn."""


@dataclass(frozen=True, eq=False)
class Given:
    mean: Floats

    def predict(self, counts: Floats, present: Mask) -> Expectation:
        return Expectation(self.mean)

    def fit(self, counts: Floats, present: Mask) -> Floats:
        return self.mean


@dataclass(frozen=True, eq=False)
class Proportional:
    """Each step's total, shared out by population."""

    population: Floats

    def predict(self, counts: Floats, present: Mask) -> Expectation:
        return Expectation(self.fit(counts, present))

    def fit(self, counts: Floats, present: Mask) -> Floats:
        people = (self.population * present).sum(axis=1, keepdims=True)
        total = (counts * present).sum(axis=1, keepdims=True)
        return np.asarray(self.population * total / np.where(people > 0, people, 1))
