"""Cells as a page's map needs them."""

from typing import Any

import numpy as np
import shapely

from crowdveil.model.arrays import Ints
from crowdveil.model.box import UNITS_PER_DEGREE
from crowdveil.model.grid import Grid


def cell_facts(grid: Grid, cells: Ints) -> dict[str, Any]:
    ids, names = grid.ids().take(cells).to_pylist(), grid.names()
    return {
        "labels": [
            _label(grid, cell_id, names[cell] if names else "")
            for cell, cell_id in zip(cells, ids, strict=True)
        ],
        "centres": np.column_stack(grid.centres())[cells].round(4).tolist(),
        "outlines": _outlines(grid, cells),
    }


def _label(grid: Grid, cell_id: object, name: str) -> str:
    if name:
        return name if name == cell_id else f"{name} ({cell_id})"
    return f"{'Zone' if grid.label == 'zones' else 'Cell'} {cell_id}"


def _outlines(grid: Grid, cells: Ints) -> list[list[list[float]]]:
    """For each cell its rings, each as longitude, latitude, longitude, …"""
    shapes = grid.shapes(cells)
    if grid.label == "zones":
        shapes = shapely.simplify(shapes, grid.box.height / UNITS_PER_DEGREE / 3000)
    polygons, owners = shapely.get_parts(shapes, return_index=True)
    rings, polygon_of_ring = shapely.get_rings(polygons, return_index=True)
    points = shapely.get_coordinates(rings)
    # Longitudes run on past 180°, so that a city on the antimeridian stays in one piece.
    middle = (grid.box.west + grid.box.width / 2) / UNITS_PER_DEGREE
    sizes = shapely.get_num_coordinates(rings)
    turns = np.rint((middle - points[np.cumsum(sizes) - 1, 0]) / 360)
    points[:, 0] += 360 * np.repeat(turns, sizes)
    outlines: list[list[list[float]]] = [[] for _ in cells]
    pieces = np.split(points.round(6), np.cumsum(sizes)[:-1])
    for owner, ring in zip(owners[polygon_of_ring], pieces, strict=True):
        outlines[owner].append(ring.ravel().tolist())
    return outlines
