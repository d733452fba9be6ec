"""A grid over the whole Earth, whose lines depend on nobody's positions."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from crowdveil.model.arrays import Floats, Ints

_RADIUS = 6_371_008.8  # metres


@dataclass(frozen=True)
class Lattice:
    """A cell is row × columns + column, from the South Pole and the antimeridian."""

    rows: int
    columns: int

    @classmethod
    def of(cls, size: float, latitude: float) -> Self:
        """Cells are about `size` metres square at the whole degree nearest to `latitude`."""
        around = 2 * math.pi * _RADIUS / size
        parallel = math.cos(math.radians(min(abs(round(latitude)), 85)))
        return cls(max(round(around / 2), 1), max(round(around * parallel), 1))

    @property
    def size(self) -> float:
        return math.pi * _RADIUS / self.rows

    def locate(self, points: Floats) -> Ints:
        """Points are (…, latitude and longitude)."""
        row = np.minimum((points[..., 0] + 90) / 180 * self.rows, self.rows - 1).astype(np.int64)
        column = np.floor((points[..., 1] + 180) / 360 * self.columns).astype(np.int64)
        return row * self.columns + column % self.columns

    def centres(self, cells: Ints) -> Floats:
        row, column = np.divmod(cells, self.columns)
        lat, lon = (row + 0.5) * 180 / self.rows - 90, (column + 0.5) * 360 / self.columns - 180
        return np.stack([lat, lon], axis=-1).round(7)

    def shifted(self, cells: Ints, north: Ints, east: Ints) -> Ints:
        row, column = np.divmod(cells, self.columns)
        return (
            np.clip(row + north, 0, self.rows - 1) * self.columns + (column + east) % self.columns
        )


def metres(first: Floats, second: Floats) -> Floats:
    """Great-circle distances between points, with broadcasting."""
    (lat_a, lon_a), (lat_b, lon_b) = (np.moveaxis(np.radians(p), -1, 0) for p in (first, second))
    across = np.cos(lat_a) * np.cos(lat_b) * np.sin((lon_a - lon_b) / 2) ** 2
    haversine = np.minimum(np.sin((lat_a - lat_b) / 2) ** 2 + across, 1)
    distances: Floats = 2 * _RADIUS * np.arcsin(np.sqrt(haversine))
    return distances


def moved(point: Floats, distance: float, bearing: float) -> Floats:
    """`bearing` is in degrees."""
    from pyproj import Geod

    lon, lat, _ = Geod(a=_RADIUS, f=0).fwd(point[1], point[0], bearing, distance)
    return np.array([lat, lon])
