"""Neighbours from a grid, from points, or from a list."""

from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from scipy import spatial

from crowdveil.clusters.maps.fields import is_path, lines_of
from crowdveil.clusters.scan.graph import Graph, lattice
from crowdveil.model.arrays import Floats
from crowdveil.model.box import UNITS_PER_DEGREE
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid, SquareGrid
from crowdveil.model.lookups import PlaceGrid

_GAP = 1e-3  # of a typical cell's width: outlines from files seldom meet exactly
_TITLE_LINES = 5


def of_grid(grid: Grid) -> Graph:
    """Cells adjoin if they share a stretch of border. A corner is not enough."""
    if isinstance(grid, SquareGrid):
        wraps = grid.columns * grid.cell_width >= 360 * UNITS_PER_DEGREE
        return lattice(grid.rows, grid.columns, wraps=wraps)
    if isinstance(grid, PlaceGrid):
        lat, lon = grid.centres()
        east = (lon - grid.box.degrees[0] + 1e-6) % 360 * np.cos(np.radians(lat.mean()))
        return of_points(np.column_stack([east, lat]))
    shapes = grid.shapes(np.arange(grid.size))
    west, _, east, _ = grid.box.degrees
    if west > east:
        shapes = shapely.transform(shapes, lambda xy: xy + (xy < [0, -90]) * 360)
    gap = _GAP * float(np.sqrt(np.median(shapely.area(shapes))))
    wider = shapely.buffer(shapes, gap, quad_segs=1)
    pairs = shapely.STRtree(shapes).query(wider, "intersects").T
    if grid.label == "zones":  # Hexagons never meet at a corner alone.
        pairs = pairs[pairs[:, 0] < pairs[:, 1]]
        shared = shapely.intersection(wider[pairs[:, 0]], shapes[pairs[:, 1]])
        pairs = pairs[shapely.length(shared) > 20 * gap]
    return Graph.of_pairs(grid.size, pairs.astype(np.int64))


def of_points(points: Floats) -> Graph:
    """Gabriel's graph: two points adjoin if no other is in or on the circle between them.

    It is connected, has no long edges round the rim, and gives a grid its usual neighbours.
    """
    spots, first, spot_of = np.unique(points, axis=0, return_index=True, return_inverse=True)
    spots = spots - spots.mean(axis=0)
    if len(spots) > 3:
        triangles = spatial.Delaunay(spots, qhull_options="QJ").simplices
        pairs = np.concatenate([triangles[:, :2], triangles[:, 1:], triangles[:, ::2]])
    else:
        pairs = np.column_stack(np.triu_indices(len(spots), 1))
    one, other = spots[pairs[:, 0]], spots[pairs[:, 1]]
    radii = np.linalg.norm(one - other, axis=1) / 2
    within = spatial.KDTree(spots).query_ball_point(
        (one + other) / 2, radii * (1 + 1e-3), return_length=True
    )
    twins = np.column_stack([np.arange(len(points)), first[spot_of.ravel()]])
    return Graph.of_pairs(len(points), np.concatenate([first[pairs[within <= 2]], twins]))


def of_list(source: Any, ids: list[str], encoding: str) -> Graph:
    """Each line is a cell and its neighbours, as in FleXScan's files. A pair is such a line."""
    number_of = {cell: number for number, cell in enumerate(ids)}
    origin = str(source) if is_path(source) else "The list of neighbours"
    lines = lines_of(source, encoding) if is_path(source) else _lines(source)
    lines = [
        [cell for value in line for cell in ([value] if value in number_of else value.split())]
        for line in lines
    ]
    titles = next((at for at, line in enumerate(lines) if number_of.keys() & line), 0)
    if 0 < titles <= _TITLE_LINES and not any(value.isdecimal() for value in lines[titles - 1]):
        # Under a header, a third column holds a weight or a length, unless it is numbered.
        header, lines = lines[titles - 1], lines[titles:]
        if len(header) > 2 and not header[2][-1:].isdecimal():
            lines = [line[:2] for line in lines]
    if not lines:
        raise InputError(f"{origin} is empty. Give each cell's id, then those of its neighbours.")
    for cell in (cell for line in lines for cell in line if cell not in number_of):
        raise InputError(
            f"{origin} names the cell {cell!r}, which the counts do not have. Their ids are like "
            f"{', '.join(map(repr, ids[:3]))}. Use the same ids in both, or choose the column of "
            "ids with --columns cell=NAME. A cell with no count needs a row with the count empty."
        )
    pairs = [(number_of[line[0]], number_of[cell]) for line in lines for cell in line[1:]]
    return Graph.of_pairs(len(ids), np.array(pairs, np.int64).reshape(-1, 2))


def _lines(source: Any) -> list[list[str]]:
    try:
        if hasattr(source, "columns"):
            ends = (column.cast(pa.string()).to_pylist() for column in pa.table(source).columns[:2])
            source = zip(*ends, strict=True)
        elif hasattr(source, "items"):
            source = ([cell, *others] for cell, others in source.items())
        return [[str(cell) for cell in line] for line in source]
    except (TypeError, pa.ArrowException) as error:
        raise InputError("neighbours must be a file, a table, pairs of ids, or a dict.") from error
