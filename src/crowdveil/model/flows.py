"""Trips between cells, of which only the pairs that matter are listed."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from crowdveil.model.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class FlowTable:
    """One entry for each step, origin and destination that is listed, with a 90% interval."""

    step: Ints
    origin: Ints
    destination: Ints
    count: Floats
    low: Floats
    high: Floats
    by: Ints | None = None  # the value of a breakdown, which the estimator leaves out

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        columns = ([getattr(table, field.name) for table in tables] for field in fields(cls))
        return cls(*(np.concatenate(each) for each in columns if each[0] is not None))
