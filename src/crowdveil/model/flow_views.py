"""The sums of trips that are measured, and how they lie end to end in one vector."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy  # Its slow parts load when they are used, and a release of counts uses none.

from crowdveil.model.arrays import Ints
from crowdveil.model.axis import Axis
from crowdveil.model.grid import Grid
from crowdveil.model.period import Period

# Units that lose weight keep to other pairs than the rest. That adds to the variance of a count:
# its square, times the share of the trips that is lost, times this.
UNLIKE = 0.02
_EARTH_METRES = 6_371_000
_BAND_RATIO, _MOST_BANDS = 1.3, 24


@dataclass(frozen=True, eq=False)
class Ruler:
    """Bands of distance between cells' centres, in integers so that every engine agrees."""

    points: Ints  # in metres from the middle of the Earth
    ends: Sequence[int]  # squared. The first band ends at 0, and the last is open.

    @classmethod
    def of(cls, grid: Grid, ends: Sequence[int] | None = None) -> Self:
        lat, lon = np.radians(grid.centres())
        sphere = np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
        points = np.rint(_EARTH_METRES * sphere).astype(np.int64)
        if ends is None:
            across = max(float(np.linalg.norm(np.ptp(points, axis=0))), 2)
            nearest = np.median(scipy.spatial.cKDTree(points).query(points, [2])[0])
            first = min(max(1.1 * nearest, 1), across)
            count = min(int(math.log(across / first, _BAND_RATIO)), _MOST_BANDS)
            ends = [0, *(round(end**2) for end in np.geomspace(first, across, count, False))]
        return cls(points, ends)

    @property
    def axis(self) -> Axis:
        return Axis("distance", len(self.ends) + 1)

    @property
    def coordinates(self) -> dict[str, Ints]:
        return dict(zip("xyz", self.points.T, strict=True))

    @cached_property
    def bands(self) -> np.ndarray:
        """By origin and destination."""
        squares = (((self.points - point) ** 2).sum(axis=1) for point in self.points)
        return np.array([np.searchsorted(self.ends, row).astype(np.uint8) for row in squares])


@dataclass(frozen=True)
class View:
    """Trips by some axes, each counted so many `times`, which sets the view's share of noise."""

    axes: tuple[Axis, ...]
    times: int

    @property
    def size(self) -> int:
        return math.prod(axis.size for axis in self.axes)


@dataclass(frozen=True, eq=False)
class Views:
    """A vector for each slice of time: its pairs, and the other sums for each of its moments."""

    slices: Axis
    moments: Axis  # numbered within each slice
    named: dict[str, View]

    @classmethod
    def of(
        cls, times: Mapping[str, int], ruler: Ruler, slice_of_step: Ints, moment_of_step: Ints
    ) -> Self:
        first = moment_of_step[np.searchsorted(slice_of_step, slice_of_step)]
        moments = Axis.by_step("moment", moment_of_step - first)
        origin, destination = (Axis(end, len(ruler.points)) for end in ("origin", "destination"))
        axes = {
            "pairs": (origin, destination),
            "origins": (moments, origin),
            "destinations": (moments, destination),
            "distances": (ruler.axis,),
            "totals": (moments,),
        }
        named = {name: View(axes[name], times[name]) for name in axes if name in times}
        return cls(Axis.by_step("slice", slice_of_step), moments, named)

    def norm_of_trip(self, power: int) -> int:
        return sum(int(view.times**power) for view in self.named.values())

    def split(self, noisy: np.ndarray) -> dict[str, np.ndarray]:
        """Each view's values, by slice and then by its axes, from those of one part."""
        ends = np.cumsum([view.size for view in self.named.values()])
        pieces = np.split(noisy.reshape(self.slices.size, -1), ends[:-1], axis=1)
        return {
            name: piece.reshape(-1, *(axis.size for axis in view.axes))
            for (name, view), piece in zip(self.named.items(), pieces, strict=True)
        }


def slices_of(period: Period, days: int) -> Ints:
    """Each step's slice: those that start in a run of so many days, or each alone for 0."""
    labels = period.day_of_step // days if days else np.arange(period.steps)
    return np.unique(labels, return_inverse=True)[1]
