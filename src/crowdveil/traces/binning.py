"""SQL that puts a fix in its step and its cell."""

import duckdb
import numpy as np
import pyarrow as pa
from duckdb.func import PythonUDFType

from crowdveil.model.arrays import Ints
from crowdveil.model.grid import Grid, IrregularGrid, SquareGrid
from crowdveil.model.period import Period
from crowdveil.read.in_box import inside_sql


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
