"""Cells as a page names and draws them."""

import math
from typing import Any

import numpy as np
import shapely

from crowdveil.model.arrays import Ints
from crowdveil.model.box import UNITS_PER_DEGREE
from crowdveil.model.grid import Grid, SquareGrid, metres_per_degree
from crowdveil.pages.basemap import as_lines, simplified
from crowdveil.pages.gazetteer import distance_in_words
from crowdveil.pages.surroundings import Surroundings
from crowdveil.pages.wording import counted


def cell_facts(grid: Grid, cells: Ints, around: Surroundings) -> dict[str, Any]:
    """For `assets/shapes.js`."""
    lat, lon = (each[cells] for each in grid.centres())
    return {
        "noun": "cell" if _is_regular(grid) else "id",
        "ids": [str(each) for each in grid.ids().take(cells).to_pylist()],
        "names": cell_names(grid, cells, around),
        "lat": lat.round(5).tolist(),
        "lon": around.unwrapped(lon).round(5).tolist(),
        **shape_facts(grid, cells, around),
    }


def shape_facts(grid: Grid, cells: Ints, around: Surroundings) -> dict[str, Any]:
    if isinstance(grid, SquareGrid):  # It is drawn as a picture, which is quick at any size.
        sizes = np.array([grid.box.west, grid.box.south, grid.cell_width, grid.cell_height])
        lattice = [*(sizes / UNITS_PER_DEGREE).tolist(), grid.columns, grid.rows]
        return {"lattice": lattice, "cells": cells.tolist() if len(cells) < grid.size else None}
    if _are_points(grid):
        return {}
    shapes = shapely.normalize(grid.shapes(cells))  # A stored ring may run the other way.
    shapes = simplified(shapes, around.area) if grid.label == "zones" else shapes
    polygons, owners = shapely.get_parts(shapes, return_index=True)
    rings, polygon_of_ring = shapely.get_rings(polygons, return_index=True)
    outlines: list[list[list[int]]] = [[] for _ in cells]
    for owner, line in zip(owners[polygon_of_ring], as_lines(rings, around.middle[1]), strict=True):
        outlines[owner].append(line)
    return {"outlines": outlines}


def cell_names(grid: Grid, cells: Ints, around: Surroundings) -> list[str]:
    """A zone's or a station's own, and otherwise after what is near."""
    lat, lon = (each[cells] for each in grid.centres())
    regular = _is_regular(grid)
    near = around.named(lat, lon, 0.6 * _width(grid) if regular else 500)
    if regular:
        return near
    own, ids, names = grid.names(), grid.ids().take(cells).to_pylist(), []
    for cell, code, after in zip(cells, ids, near, strict=True):
        name = (own and own[cell]) or str(code)
        is_code = not (own and any(map(str.isalpha, own[cell]))) and any(map(str.isdigit, name))
        names.append(f"{name}, {after[0].lower()}{after[1:]}" if is_code and around.towns else name)
    return names


def cells_in_words(grid: Grid, around: Surroundings) -> str:
    """Such as "414 cells (about 1 km across) in and around San Francisco"."""
    where = f" in and around {around.name}" if around.name else ""
    if not _is_regular(grid):
        return counted(grid.size, "place" if _are_points(grid) else "zone") + where
    cells = counted(grid.size, "cell" if isinstance(grid, SquareGrid) else "hexagon")
    return f"{cells} (about {distance_in_words(_width(grid))} across){where}"


def _is_regular(grid: Grid) -> bool:
    return isinstance(grid, SquareGrid) or grid.label.startswith("h3:")


def _are_points(grid: Grid) -> bool:
    return grid.label == "places"


def _width(grid: Grid) -> float:
    """In metres, of a square as large as a cell."""
    area = np.median(shapely.area(grid.shapes(np.arange(0, grid.size, -(-grid.size // 9)))))
    return math.sqrt(area * math.prod(metres_per_degree(grid.box.middle_latitude)))
