"""What tells a reader where a map is: the coast, the towns and the publisher's base map."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from crowdveil.model.arrays import Floats
from crowdveil.model.box import UNITS_PER_DEGREE, Box
from crowdveil.pages.basemap import Bounds
from crowdveil.pages.coast import land_in
from crowdveil.pages.gazetteer import Town, named_after, towns_in
from crowdveil.pages.look import Look

_LEAST_MARGIN, _MOST_TOWNS = 0.05, 3000


@dataclass(frozen=True)
class Surroundings:
    """A simulated city is not where its coordinates are, so it is not `real`, and has none."""

    area: Bounds
    real: bool

    @classmethod
    def of(cls, box: Box, real: bool) -> Self:
        edges = (box.west, box.south, box.west + box.width, box.south + box.height)
        west, south, east, north = (edge / UNITS_PER_DEGREE for edge in edges)
        return cls((west, south, east, north), real)

    @property
    def middle(self) -> tuple[float, float]:
        west, south, east, north = self.area
        return (south + north) / 2, (west + east) / 2

    @cached_property
    def bounds(self) -> Bounds:
        """Enough to fill a wide or a tall window round the area."""
        (west, south, east, north), (lat, lon) = self.area, self.middle
        squeeze = max(math.cos(math.radians(lat)), 0.1)
        reach = 1.5 * max(north - south, (east - west) * squeeze) + _LEAST_MARGIN
        wide = min(reach / squeeze, 180)
        return lon - wide, max(lat - reach, -85), lon + wide, min(lat + reach, 85)

    @property
    def towns(self) -> list[Town]:
        return towns_in(self.bounds) if self.real else []

    @property
    def name(self) -> str | None:
        """Of the largest town in the area."""
        west, south, east, north = self.area
        inside = (t for t in self.towns if south <= t.lat <= north and west <= t.lon <= east)
        return next((town.name for town in inside), None)

    def unwrapped(self, lon: Floats) -> Floats:
        turned: Floats = lon + 360 * np.rint((self.middle[1] - lon) / 360)
        return turned

    def named(self, lat: Floats, lon: Floats, reach: float) -> list[str]:
        towns = self.towns or [Town(*self.middle, "the centre")]
        return named_after(towns, lat, self.unwrapped(lon), reach) if len(lat) else []

    def facts(self, look: Look) -> dict[str, Any]:
        own = look.drawing
        return {
            "area": self.area,
            "name": self.name,
            "bounds": self.bounds,
            "land": land_in(self.bounds) if self.real else None,
            "areas": own.areas if own else [],
            "lines": own.lines if own else [],
            "names": (own.names if own else []) + [town[:3] for town in self.towns[:_MOST_TOWNS]],
        }
