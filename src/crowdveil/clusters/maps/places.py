"""The cells of a map: their ids, their neighbours and, if known, where they lie."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import shapely
from scipy import spatial

from crowdveil.clusters.maps.fields import Rows
from crowdveil.clusters.scan.graph import Graph
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.grid import Grid, wrap_longitude
from crowdveil.model.zones import ZoneGrid


@dataclass(frozen=True, eq=False)
class Points:
    """One for each cell: longitude and latitude, or x and y on a plane."""

    xy: Floats
    planar: bool

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """In the order in which the ids first appear."""
        planar = not {"lat", "lon"} <= rows.fields.keys()
        xy = np.column_stack([rows.numbers(axis) for axis in ("xy" if planar else ("lon", "lat"))])
        rows.refuse(~np.isfinite(xy).all(axis=1), "has no coordinates", "Fill them in.")
        if not planar:
            remedy = "Latitude comes before longitude. For x and y on a plane, give --planar."
            rows.refuse((np.abs(xy) > [180, 90]).any(axis=1), "is not on the Earth", remedy)
        which = rows.distinct("cell")[1]
        first = xy[np.unique(which, return_index=True)[1]]
        rows.refuse((xy != first[which]).any(axis=1), "moves its cell", "Give each cell one place.")
        if not planar and np.ptp(first[:, 0] % 360) < np.ptp(first[:, 0]) - 1:
            first[:, 0] %= 360  # They straddle the antimeridian.
        return cls(first, planar)

    @property
    def stretch(self) -> Floats:
        """Makes a unit east as long as a unit north."""
        return np.array([1 if self.planar else np.cos(np.radians(self.xy[:, 1].mean())), 1])

    def as_zones(self, ids: list[str]) -> Grid:
        """Each point's surroundings, to draw. A plane is laid on one degree at the equator."""
        xy = self.xy * self.stretch
        if self.planar:
            xy = (xy - xy.min(axis=0)) / (np.ptp(xy, axis=0).max() or 1)
        spots, spot_of = np.unique(xy.round(9), axis=0, return_inverse=True)
        gaps = np.full(len(spots), 0.01)
        shapes = shapely.buffer(shapely.points(spots), gaps, quad_segs=4)
        if len(spots) > 1:
            gaps = spatial.KDTree(spots).query(spots, min(4, len(spots)))[0][:, -1]
            every = shapely.multipoints(spots)
            rim = shapely.buffer(shapely.convex_hull(every), np.median(gaps) / 2)
            cells = shapely.get_parts(shapely.voronoi_polygons(every, extend_to=rim, ordered=True))
            near = shapely.buffer(shapely.points(spots), gaps, quad_segs=4)
            shapes = shapely.intersection(
                shapely.intersection(shapely.make_valid(cells), rim), near
            )
        shapes = shapely.transform(shapes, lambda flat: flat / self.stretch)
        return ZoneGrid(ids, None, shapes[spot_of.ravel()], None)


@dataclass(frozen=True, eq=False)
class Places:
    ids: pa.Array
    graph: Graph
    neighbours_from: str  # in words
    grid: Grid | None = None
    points: Points | None = None

    @cached_property
    def texts(self) -> list[str]:
        texts: list[str] = self.ids.cast(pa.string()).to_pylist()
        return texts

    def name(self, cell: int) -> str:
        return f"Cell {self.texts[cell]!r}"

    @property
    def is_on_earth(self) -> bool:
        return self.grid is not None or (self.points is not None and not self.points.planar)

    def drawable(self) -> Grid | None:
        return self.grid or (self.points.as_zones(self.texts) if self.points else None)

    def geometry(self, cells: Ints) -> shapely.Geometry | None:
        if self.grid is not None:
            return shapely.orient_polygons(
                shapely.union_all(self.grid.shapes(cells), grid_size=1e-9)
            )
        if self.points is None or self.points.planar:
            return None
        lon, lat = self.points.xy[cells].T
        return shapely.MultiPoint(np.column_stack([wrap_longitude(lon), lat]))
