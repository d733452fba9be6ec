"""A bounding box, held in whole units of 1e-7 degrees so that its edges are exact."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from crowdveil.model.arrays import Floats
from crowdveil.model.errors import InputError

UNITS_PER_DEGREE = 10_000_000
FULL_TURN = 360 * UNITS_PER_DEGREE


@dataclass(frozen=True)
class Box:
    """South and west edges are inside; north and east are outside."""

    west: int
    south: int
    east: int
    north: int

    @classmethod
    def parse(cls, bbox: str | Sequence[float]) -> Self:
        try:
            west, south, east, north = map(
                float, bbox.split(",") if isinstance(bbox, str) else bbox
            )
        except (TypeError, ValueError):
            raise InputError(
                f"--bbox must be four numbers in degrees, west,south,east,north, such as "
                f"--bbox=-122.53,37.60,-122.35,37.83; got {bbox!r}."
            ) from None
        if not (abs(west) <= 180 and abs(east) <= 180 and abs(south) <= 90 and abs(north) <= 90):
            raise InputError(
                f"--bbox {bbox!r} is out of range: longitudes lie within ±180 and latitudes "
                "within ±90. The order is west,south,east,north."
            )
        box = cls(*(round(edge * UNITS_PER_DEGREE) for edge in (west, south, east, north)))
        if box.height <= 0 or box.width == 0:
            raise InputError(
                f"--bbox {bbox!r} is empty: south must be below north, and west must differ "
                "from east. The order is west,south,east,north."
            )
        return box

    @classmethod
    def around(cls, lat: Floats, lon: Floats) -> Self:
        """The narrowest that holds these points, which may be across the antimeridian."""
        lons = np.unique(lon) * UNITS_PER_DEGREE
        widest = int(np.diff(lons, prepend=lons[-1] - FULL_TURN).argmax())
        west, east = math.floor(lons[widest]), math.ceil(lons[widest - 1]) + 1
        south, north = (edge * UNITS_PER_DEGREE for edge in (lat.min(), lat.max()))
        east -= FULL_TURN * (east > FULL_TURN // 2)
        return cls(west, math.floor(south), east, min(math.ceil(north) + 1, FULL_TURN // 4))

    def holds(self, lat: Floats, lon: Floats) -> np.ndarray:
        north = np.rint(lat * UNITS_PER_DEGREE) - self.south
        east = (np.rint(lon * UNITS_PER_DEGREE) - self.west) % FULL_TURN
        return np.asarray((north >= 0) & (north < self.height) & (east < self.width))

    @property
    def width(self) -> int:
        """West beyond east means that the box crosses the antimeridian."""
        return self.east - self.west + (FULL_TURN if self.west > self.east else 0)

    @property
    def height(self) -> int:
        return self.north - self.south

    @property
    def degrees(self) -> tuple[float, float, float, float]:
        west, south, east, north = (
            edge / UNITS_PER_DEGREE for edge in (self.west, self.south, self.east, self.north)
        )
        return west, south, east, north

    @property
    def middle_latitude(self) -> float:
        return (self.south + self.north) / 2 / UNITS_PER_DEGREE
