"""The public lists of keys that sums run over."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from crowdveil.model.arrays import Ints


@dataclass(frozen=True)
class Axis:
    """Keys numbered from 0. Every one of them gets noise, and none comes from the data."""

    name: str
    size: int
    of_step: Ints | None = field(default=None, compare=False)  # if the step gives the key

    @classmethod
    def by_step(cls, name: str, of_step: Ints) -> Self:
        return cls(name, int(of_step.max()) + 1, of_step)

    @classmethod
    def steps(cls, count: int) -> Self:
        return cls.by_step("step", np.arange(count))
