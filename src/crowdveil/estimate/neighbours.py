"""Which cells lie near which, for any kind of grid."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from crowdveil.estimate.chunks import chunks
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.grid import Grid

_NEAR, _AROUND = 8, 24
_MOST_WITHOUT_A_TREE = 1500  # Comparing all pairs is then quicker than importing one.


@dataclass(frozen=True)
class Neighbours:
    """Row c weighs the cells about c, and never c itself, whose noise it must not share."""

    near: sparse.csr_array  # the first ring, the closest most; rows sum to 1
    around: sparse.csr_array  # the second ring, evenly

    @classmethod
    def of(cls, grid: Grid) -> Self:
        lat, lon = np.radians(grid.centres())
        points = np.column_stack(
            [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
        )
        near, around = [], []
        for own, distances, cells in _nearest(points, min(_AROUND + 1, grid.size)):
            others = cells != np.arange(own.start, own.stop)[:, None]
            closeness = others / np.maximum(distances, 1e-9) ** 2  # Zones may share a centre.
            first, second = np.s_[:, : _NEAR + 1], np.s_[:, _NEAR + 1 :]
            near.append(_rows(cells[first], closeness[first], grid.size))
            around.append(_rows(cells[second], others[second], grid.size))
        return cls(sparse.vstack(near, "csr"), sparse.vstack(around, "csr"))


def raster(grid: Grid) -> Ints:
    """The cells laid out in rows and columns as on the map, with −1 in the gaps.

    Squares keep their own. Other cells are placed by the ranks of their coordinates, so a
    rectangle of the raster is a district however uneven the zones are.
    """
    lat, lon = grid.centres()
    lon = (lon - lon[0] + 180) % 360
    (lats, row), (lons, column) = (np.unique(each, return_inverse=True) for each in (lat, lon))
    if len(lats) * len(lons) > 2 * grid.size:
        aspect = np.clip(lat.std() / (lon.std() * np.cos(np.radians(lat.mean()))), 0.1, 10)
        row = (row / len(lats) * np.sqrt(2 * grid.size * aspect)).astype(np.int64)
        column = (column / len(lons) * np.sqrt(2 * grid.size / aspect)).astype(np.int64)
    # A cell whose place is taken moves east.
    order, apart = np.lexsort((lon, row)), row * 3 * grid.size
    places = np.maximum.accumulate((apart + column)[order] - np.arange(grid.size))
    column[order] = places + np.arange(grid.size) - apart[order]
    cells = np.full((row.max() + 1, column.max() + 1), -1)
    cells[row, column] = np.arange(grid.size)
    return cells


def _nearest(points: Floats, count: int) -> Iterator[tuple[slice, Floats, Ints]]:
    """Some of the points at a time, the distances to their nearest, and which those are."""
    if len(points) <= _MOST_WITHOUT_A_TREE:
        distances = np.sqrt(sum(np.subtract.outer(axis, axis) ** 2 for axis in points.T))
        cells = np.argsort(distances, axis=1)[:, :count]
        yield slice(0, len(points)), np.take_along_axis(distances, cells, axis=1), cells
        return
    from scipy import spatial

    tree = spatial.cKDTree(points)
    for some in chunks(len(points), count):
        distances, cells = tree.query(points[some], count)
        yield some, distances, cells


def _rows(cells: Ints, weights: Floats, size: int) -> sparse.csr_array:
    rows, width = cells.shape
    shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    starts = np.arange(rows + 1, dtype=np.int32) * width
    entries = shares.ravel().astype(np.float32), cells.ravel().astype(np.int32), starts
    matrix = sparse.csr_array(entries, shape=(rows, size))
    matrix.eliminate_zeros()
    return matrix
