"""H3 cells that cover a box."""

from typing import Self

import numpy as np
import pyarrow as pa
import shapely
from h3ronpy import ContainmentMode, cells_to_string, grid_disk, vector
from numpy.typing import NDArray

from crowdveil.model.arrays import Floats, Ints, Shapes
from crowdveil.model.box import UNITS_PER_DEGREE, Box
from crowdveil.model.errors import InputError
from crowdveil.model.grid import IrregularGrid, metres_per_degree, refuse_too_many_cells

_COARSEST_CELL_SQUARE_METRES = 4.357e12
_COARSEST_EDGE_DEGREES = 11.5
_POLAR_RINGS = 8  # So near a pole, a hexagon's edges are far from straight in degrees.


class HexagonGrid(IrregularGrid):
    """Every hexagon that touches the box, in the order of their H3 indexes."""

    def __init__(self, box: Box, resolution: int, indexes: NDArray[np.uint64]) -> None:
        self.label, self.box, self.size = f"h3:{resolution}", box, len(indexes)
        self._resolution, self._indexes = resolution, indexes

    @classmethod
    def of_cells(cls, box: Box, resolution: int, ids: list[str]) -> Self:
        return cls(box, resolution, np.array([int(cell, 16) for cell in ids], np.uint64))

    @classmethod
    def covering(cls, box: Box, resolution: int) -> Self:
        if resolution > 15:
            raise InputError(f"--grid h3:{resolution} does not exist: H3 runs from 0 to 15.")
        northward, eastward = metres_per_degree(box.middle_latitude)
        square_metres = box.height * northward * box.width * eastward / UNITS_PER_DEGREE**2
        refuse_too_many_cells(
            square_metres / _COARSEST_CELL_SQUARE_METRES * 7**resolution, f"h3:{resolution}"
        )
        covers = (
            vector.geometry_to_cells(strip, resolution, ContainmentMode.Covers)
            for strip in _strips(box)
        )
        indexes = np.unique(np.concatenate([np.asarray(cover) for cover in covers]))
        poles = vector.coordinates_to_cells(np.array([90.0, -90.0]), np.zeros(2), resolution)
        near = np.unique(np.asarray(grid_disk(poles, _POLAR_RINGS, flatten=True)))
        outlines = cls(box, resolution, near).features(np.arange(len(near)))
        missed = shapely.area(shapely.intersection(outlines, shapely.union_all(_strips(box)))) > 0
        return cls(box, resolution, np.union1d(indexes, near[missed]))

    def ids(self) -> pa.Array:
        return pa.array(cells_to_string(self._indexes)).cast(pa.string())

    def centres(self) -> tuple[Floats, Floats]:
        points = pa.record_batch(vector.cells_to_coordinates(self._indexes))
        return points["lat"].to_numpy(), points["lng"].to_numpy()

    def shapes(self, cells: Ints) -> Shapes:
        outlines = pa.array(vector.cells_to_wkb_polygons(self._indexes[cells]))
        shapes: Shapes = shapely.from_wkb(outlines.to_numpy(zero_copy_only=False))
        west, south, east, north = shapely.bounds(shapes).T
        reach = _POLAR_RINGS * _COARSEST_EDGE_DEGREES / 7 ** (self._resolution / 2)
        polar = np.maximum(north, -south) > 90 - reach
        shapes[polar] = [_along_great_circles(shape) for shape in shapes[polar]]
        # A hexagon on the antimeridian would otherwise be drawn the long way round the world.
        torn = (east - west > 180) & ~polar
        shapes[torn] = shapely.transform(shapes[torn], lambda xy: xy + (xy < [0, -90]) * 360)
        return shapes

    def locate(self, lat: Floats, lon: Floats) -> Ints:
        found = np.asarray(vector.coordinates_to_cells(lat, lon, self._resolution))
        cells = np.minimum(np.searchsorted(self._indexes, found), self.size - 1)
        return np.where(self._indexes[cells] == found, cells, -1)


def _along_great_circles(hexagon: shapely.Polygon) -> shapely.Polygon:
    """Its longitudes run on without a jump. One round a pole is closed along the map's edge."""
    lon, lat = np.radians(shapely.get_coordinates(hexagon).T)
    corners = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)
    along = np.linspace(0, len(lon) - 1, 16 * len(lon) - 15)
    x, y, z = (np.interp(along, np.arange(len(lon)), axis) for axis in corners)
    lon, lat = np.degrees([np.unwrap(np.arctan2(y, x)), np.arctan2(z, np.hypot(x, y))])
    ring = list(zip(lon, lat, strict=True))
    if abs(lon[-1] - lon[0]) > 180:
        ring += [(end, np.copysign(90, lat[0])) for end in lon[[-1, 0]]]
    return shapely.Polygon(ring)


def _strips(box: Box) -> list[shapely.Polygon]:
    """The box in pieces that H3 cannot mistake for ones going the other way round the world."""
    west, south, east, north = box.degrees
    spans = [(west, east)] if west < east else [(west, 180.0), (-180.0, east)]
    return [
        shapely.box(left, south, min(left + 90, stop), north)
        for start, stop in spans
        for left in np.arange(start, stop, 90)
    ]
