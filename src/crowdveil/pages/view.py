"""The cells and frames that a page draws: all of a release, or as much as opens quickly."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from crowdveil.estimate.chunks import chunks
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.period import Period
from crowdveil.model.publication import Publication
from crowdveil.pages.wording import counted, moment_in_words, step_in_words

MOST_CELLS = 20_000
_MOST_VALUES = 1_200_000
_MOST_FRAMES = 2400


@dataclass(frozen=True, eq=False)
class View:
    """A frame is one step, or `stride` of them in a large release."""

    period: Period
    busiest: Ints  # the cells that are shown, in that order
    stride: int

    @classmethod
    def of(cls, made: Publication, layers: int) -> Self:
        busy = sum(each.count.sum(axis=0) for each in (made.estimates, made.incoming) if each)
        cells = np.argsort(-busy, kind="stable")[: min(MOST_CELLS, _MOST_VALUES // layers)]
        frames = min(_MOST_FRAMES, _MOST_VALUES // layers // len(cells))
        return cls(made.period, cells, _whole_days(-(-made.period.steps // frames), made.period))

    def halved(self) -> Self:
        if len(self.starts) == 1:
            return replace(self, busiest=self.busiest[: -(-len(self.busiest) // 2)])
        return replace(self, stride=_whole_days(2 * self.stride, self.period))

    @cached_property
    def cells(self) -> Ints:
        return np.sort(self.busiest)

    @cached_property
    def starts(self) -> Ints:
        return np.arange(0, self.period.steps, self.stride)

    @property
    def lengths(self) -> Ints:
        return np.diff(self.starts, append=self.period.steps)

    @property
    def frame_of_step(self) -> Ints:
        return np.arange(self.period.steps) // self.stride

    def summed(self, values: Floats) -> Floats:
        """From steps and all cells to frames and the cells shown."""
        pieces = (values[:, self.cells[some]] for some in chunks(len(self.cells), len(values)))
        return np.hstack([np.add.reduceat(each, self.starts, dtype=float) for each in pieces])

    def caption(self, frame: int) -> str:
        said = moment_in_words(self.period, int(self.starts[frame]), self.stride)
        joined = self.stride > 1 and self.stride < self.period.slots_per_day
        return said + f" ({step_in_words(self.period.every, self.stride)})" * joined

    def facts(self) -> dict[str, Any]:
        moments = (self.period.local(int(second)) for second in self.period.edges[self.starts])
        return {
            "times": [moment.isoformat(timespec="minutes") for moment in moments],
            "captions": [self.caption(frame) for frame in range(len(self.starts))],
            "lengths": self.lengths.tolist(),
        }

    def left_out(self, cells: int) -> list[str]:
        """To follow "this page shows"."""
        fewer = f"only the busiest {counted(len(self.cells), 'place')}"
        longer = f"{step_in_words(self.period.every, self.stride)} at a time"
        return [fewer] * (len(self.cells) < cells) + [longer] * (self.stride > 1)


def _whole_days(stride: int, period: Period) -> int:
    """The next stride that is a whole part of a day, or whole days."""
    day = period.slots_per_day
    parts = (each for each in range(stride, day) if day % each == 0)
    return min(next(parts, -(-stride // day) * day), period.steps)
