"""SQL that puts a fix in its step and its cell."""

import duckdb
import numpy as np
import pyarrow as pa
from duckdb.func import PythonUDFType

from crowdveil.domain.arrays import Ints
from crowdveil.domain.box import FULL_TURN, UNITS_PER_DEGREE, Box
from crowdveil.domain.grid import Grid, IrregularGrid, SquareGrid
from crowdveil.domain.period import Period


def step_sql(period: Period) -> str:
    """The step of `micros`, which must lie in the period.

    Steps come in runs of equal length, broken by clock changes and midnights. A binary search
    finds the run, and a division the step within it.
    """
    edges = period.edges * 10**6
    lengths = np.diff(edges)

    def search(runs: Ints) -> str:
        if len(runs) == 1:
            return f"{runs[0]} + (micros - ({edges[runs[0]]})) // {lengths[runs[0]]}"
        early, late = np.array_split(runs, 2)
        return f"CASE WHEN micros < {edges[late[0]]} THEN {search(early)} ELSE {search(late)} END"

    return search(np.flatnonzero(np.diff(lengths, prepend=0)))


def offsets_sql(box: Box) -> str:
    """The columns `north` and `east`: whole units of 1e-7° from the box's south-west corner."""
    north = f"TRY_CAST(lat * {UNITS_PER_DEGREE} AS INTEGER)::BIGINT - ({box.south})"
    east = f"TRY_CAST(lon * {UNITS_PER_DEGREE} AS INTEGER)::BIGINT - ({box.west})"
    if box.west > box.east or box.west == -FULL_TURN // 2:  # 180° east is 180° west.
        east = f"({east} + {FULL_TURN}) % {FULL_TURN}"
    return f"{north} AS north, {east} AS east"


def inside_sql(box: Box) -> str:
    return f"north >= 0 AND north < {box.height} AND east >= 0 AND east < {box.width}"


def swapped_sql(box: Box) -> str:
    """Whether a fix would be in the box with its latitude and longitude exchanged."""
    west, south, east, north = box.degrees
    return f"lon BETWEEN {south} AND {north} AND lat BETWEEN {west} AND {east}"


def cell_sql(database: duckdb.DuckDBPyConnection, grid: Grid, wanted: str) -> str:
    """The cell of a fix, or −1 if it is outside the area or not `wanted`."""
    if isinstance(grid, SquareGrid):
        cell = f"north // {grid.cell_height} * {grid.columns} + east // {grid.cell_width}"
    else:
        assert isinstance(grid, IrregularGrid)

        def locate(lat: pa.ChunkedArray, lon: pa.ChunkedArray) -> pa.Array:
            return pa.array(grid.locate(lat.to_numpy(), lon.to_numpy()))

        double, integer = duckdb.sqltype("DOUBLE"), duckdb.sqltype("BIGINT")
        # Claiming side effects stops the optimiser from running it twice on a row.
        database.create_function(
            "locate", locate, [double, double], integer, type=PythonUDFType.ARROW, side_effects=True
        )
        cell = "locate(lat, lon)"
    return f"CASE WHEN {wanted} AND {inside_sql(grid.box)} THEN {cell} ELSE -1 END"
