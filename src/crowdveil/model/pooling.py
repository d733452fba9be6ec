"""How steps are pooled for the measurements that describe habits, not moments."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crowdveil.model.arrays import Ints
from crowdveil.model.axis import Axis
from crowdveil.model.period import HOUR, Period
from crowdveil.model.unit import Unit

# A pool of d days costs a person present on all of them d times more than d separate days.
_MOST_DAYS_POOLED = 7
BAND_SECONDS = 3 * HOUR


@dataclass(frozen=True, eq=False)
class Pooling:
    """Three labels for each step. Every span lies inside one pool."""

    span_of_step: Ints  # a person's steps in one span are one unit
    pool_of_step: Ints  # up to a week of spans, measured together
    band_of_step: Ints  # the part of the day

    @classmethod
    def of(cls, period: Period, unit: Unit, band_seconds: int = BAND_SECONDS) -> Self:
        spans = unit.span_of_step(period)
        count = int(spans[-1]) + 1
        pools = -(-count // _MOST_DAYS_POOLED)
        clock = period.slot_of_step * period.step_seconds
        _, bands = np.unique(clock // band_seconds, return_inverse=True)
        return cls(spans, spans * pools // count, bands)

    @property
    def pool(self) -> Axis:
        return Axis.by_step("pool", self.pool_of_step)

    @property
    def band(self) -> Axis:
        return Axis.by_step("band", self.band_of_step)

    @property
    def spans(self) -> int:
        return int(self.span_of_step[-1]) + 1

    @property
    def pools(self) -> int:
        return int(self.pool_of_step[-1]) + 1

    @property
    def bands(self) -> int:
        return int(self.band_of_step.max()) + 1

    @property
    def most_steps_in_band(self) -> int:
        """Within one span."""
        return int(np.bincount(self.span_of_step * self.bands + self.band_of_step).max())

    @property
    def spans_per_pool(self) -> list[int]:
        _, first_steps = np.unique(self.span_of_step, return_index=True)
        return [int(spans) for spans in np.bincount(self.pool_of_step[first_steps])]
