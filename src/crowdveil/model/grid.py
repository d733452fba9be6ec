"""What every kind of grid offers, and the square one."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import shapely

from crowdveil.model.arrays import Floats, Ints, Shapes
from crowdveil.model.box import FULL_TURN, UNITS_PER_DEGREE, Box
from crowdveil.model.coordinate_systems import cut_at_antimeridian
from crowdveil.model.errors import InputError

MAX_CELLS = 5_000_000
_WGS84_RADIUS = 6_378_137.0
_WGS84_ECCENTRICITY_SQUARED = 0.00669437999014


@dataclass(frozen=True)
class Places:
    """A public list of the ids that rows may give, with the columns `id`, `lat`, `lon` and `name`.

    It has `cell` as well, where that does not follow from the position.
    """

    table: pa.Table

    @property
    def points(self) -> tuple[Floats, Floats]:
        return self.table["lat"].to_numpy(), self.table["lon"].to_numpy()

    @property
    def content(self) -> list[object]:
        """What decides any count."""
        return [self.table[name].to_pylist() for name in ("id", "lat", "lon")]

    def in_cells(self, cells: Ints) -> "Places":
        return Places(self.table.append_column("cell", pa.array(cells)))


class Grid(ABC):
    """Cells numbered from 0. Only fixes inside `box` can belong to one."""

    label: str
    box: Box
    size: int
    lookup: Places | None = None

    @abstractmethod
    def ids(self) -> pa.Array:
        """What the published files call each cell."""

    @abstractmethod
    def centres(self) -> tuple[Floats, Floats]:
        """Latitudes and longitudes."""

    @abstractmethod
    def shapes(self, cells: Ints) -> Shapes:
        """The outlines of some cells, in longitude and latitude."""

    @abstractmethod
    def locate(self, lat: Floats, lon: Floats) -> Ints:
        """The cell of each point inside the box, or -1. Each point is placed on its own."""

    def names(self) -> list[str] | None:
        """Names for people to read, where cells have them."""
        return None

    def places(self) -> Places | None:
        """What an id in a row stands for."""
        return self.lookup

    def features(self, cells: Ints) -> Shapes:
        """For a GIS, to which a longitude beyond 180° is off the map."""
        return cut_at_antimeridian(self.shapes(cells))


class IrregularGrid(Grid):
    """A grid whose cells cannot be found by arithmetic alone."""


def metres_per_degree(latitude: float) -> tuple[float, float]:
    """Northward and eastward, on the WGS 84 ellipsoid."""
    angle = math.radians(latitude)
    flattening = 1 - _WGS84_ECCENTRICITY_SQUARED * math.sin(angle) ** 2
    northward = _WGS84_RADIUS * (1 - _WGS84_ECCENTRICITY_SQUARED) / flattening**1.5
    eastward = _WGS84_RADIUS * math.cos(angle) / math.sqrt(flattening)
    return math.radians(northward), math.radians(eastward)


def wrap_longitude(lon: Floats) -> Floats:
    return np.where(lon > 180, lon - 360, lon)


def refuse_too_many_cells(cells: float, label: str) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"--grid {label} makes about {cells:,.0f} cells, and the limits are {MAX_CELLS:,} "
            "cells and 200 million cell-steps. Use larger cells or a smaller --bbox."
        )


class SquareGrid(Grid):
    """Rows and columns from the south-west corner; the last ones may overhang the box."""

    def __init__(self, label: str, box: Box, cell_height: int, cell_width: int) -> None:
        if min(cell_height, cell_width) < 1:
            raise InputError(f"--grid {label} is too fine: cells must be 1e-7 degrees or more.")
        self.label, self.box = label, box
        self.cell_height, self.cell_width = cell_height, cell_width
        self.rows = -(-box.height // cell_height)
        self.columns = -(-box.width // cell_width)
        self.size = self.rows * self.columns
        refuse_too_many_cells(self.size, label)

    @classmethod
    def of_size(cls, label: str, box: Box, amount: float, unit: str) -> Self:
        if unit == "deg":
            height = width = amount
        else:
            metres = amount * (1000 if unit == "km" else 1)
            northward, eastward = metres_per_degree(box.middle_latitude)
            height, width = metres / northward, metres / eastward
        if max(height, width) > 360:
            raise InputError(f"--grid {label} is larger than the Earth. Use smaller cells.")
        return cls(label, box, round(height * UNITS_PER_DEGREE), round(width * UNITS_PER_DEGREE))

    def ids(self) -> pa.Array:
        return pa.array(np.arange(self.size, dtype=np.int64))

    def centres(self) -> tuple[Floats, Floats]:
        south, west = self._corners(np.arange(self.size))
        lat = np.minimum((south + self.cell_height / 2) / UNITS_PER_DEGREE, 90)
        return lat, wrap_longitude((west + self.cell_width / 2) / UNITS_PER_DEGREE)

    def shapes(self, cells: Ints) -> Shapes:
        south, west = self._corners(cells)
        west = np.where(west >= 180 * UNITS_PER_DEGREE, west - 360 * UNITS_PER_DEGREE, west)
        north = np.minimum(south + self.cell_height, 90 * UNITS_PER_DEGREE)
        edges = (west, south, west + self.cell_width, north)
        return np.asarray(shapely.box(*(edge / UNITS_PER_DEGREE for edge in edges)))

    def locate(self, lat: Floats, lon: Floats) -> Ints:
        north = np.rint(lat * UNITS_PER_DEGREE).astype(np.int64) - self.box.south
        east = (np.rint(lon * UNITS_PER_DEGREE).astype(np.int64) - self.box.west) % FULL_TURN
        row, column = north // self.cell_height, east // self.cell_width
        inside = (row >= 0) & (row < self.rows) & (column < self.columns)
        return np.where(inside, row * self.columns + column, -1)

    def _corners(self, cells: Ints) -> tuple[Ints, Ints]:
        row, column = np.divmod(cells, self.columns)
        return self.box.south + row * self.cell_height, self.box.west + column * self.cell_width
