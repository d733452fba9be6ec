"""Where expected counts come from. Arrays are shaped (steps, cells)."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from crowdveil.clusters.scan.other_steps import OtherSteps
from crowdveil.model.arrays import Floats, Mask


@dataclass(frozen=True, eq=False)
class Given:
    mean: Floats

    def predict(self, counts: Floats, present: Mask) -> Floats:
        return self.mean


@dataclass(frozen=True, eq=False)
class Proportional:
    """Each step's total, shared out by population."""

    population: Floats

    def predict(self, counts: Floats, present: Mask) -> Floats:
        people = (self.population * present).sum(axis=1, keepdims=True)
        total = (counts * present).sum(axis=1, keepdims=True)
        return np.asarray(self.population * total / np.where(people > 0, people, 1))


# Each predicts what a count is compared with. An estimate from noisy counts may be negative.
Baseline: TypeAlias = Given | Proportional | OtherSteps
