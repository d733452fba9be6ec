"""SQL for a row's step and cell, or why it is not counted. None of it looks at another row."""

import uuid
from collections.abc import Sequence

import duckdb
import numpy as np
import pyarrow as pa
from duckdb.func import PythonUDFType

from crowdveil.model.arrays import Ints
from crowdveil.model.box import Box
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid, IrregularGrid, SquareGrid
from crowdveil.model.period import Period
from crowdveil.read.fixes import DAY_NUMBER, DAY_NUMBERS, FAULTS, Fixes, fault_sql
from crowdveil.read.in_box import inside_sql, offsets_sql, swapped_sql
from crowdveil.read.options import ROW
from crowdveil.read.values import quoted

OUTSIDE_PERIOD, OUTSIDE_AREA, UNLABELLED = "outside the period", "outside the area", "in no part"
UNLISTED_END = -2  # the cell of a destination that is not in the list
UNREAD_END = -2  # in place of its cell, which is −1 outside
SWAPPED = "outside the area, but inside if swapped"


def placed_sql(
    fixes: Fixes, grid: Grid, period: Period, labels: Sequence[str], by: Sequence[str]
) -> str:
    """The fixes with their `cell`, `part` and `step`, which below 0 is the code of a fault.

    A row that has none of the `labels` is a fault. The last value of `by` takes all the rest.
    """
    fixes.period = period.start * 10**6, period.end * 10**6
    part = label_sql(labels) if labels else "0"
    if by:
        part = f"coalesce({label_sql(by[:-1])}, {len(by) - 1})"
    rows, journeys = fixes.sql(), fixes.inputs.options.journeys
    if journeys and fixes.protects == ROW and not all(e.columns.arrival for e in fixes.inputs.read):
        raise InputError(
            "Each row is taken for a trip, but the rows have one place and not two. Name the "
            "column that joins fixes into trips, with --columns trip=NAME."
        )
    if journeys:  # A trip may lead out of the period, so every fix needs its cell.
        ends = f"SELECT *, {offsets_sql(grid.box, 'end_')} FROM ({rows})"
        cell = f"if(end_unlisted IS NULL, {_cell_sql(fixes, grid, 'end_')}, {UNLISTED_END})"
        known = "end_lat + end_lon IS NOT NULL AND (end_lat != 0 OR end_lon != 0)"
        cell = f"CASE WHEN {known} THEN {cell} ELSE {UNREAD_END} END"
        rows = f"SELECT * EXCLUDE (north, east), {cell} AS end_cell FROM ({ends})"
    cell = _cell_sql(fixes, grid, when="true" if journeys else in_period_sql(period))
    step = fault_sql(faults_in(grid.box, period, labels), step_sql(period.edges))
    return f"""SELECT *, ({step})::INTEGER AS step FROM (
        SELECT *, {cell} AS cell, {part} AS part
        FROM (SELECT *, {offsets_sql(grid.box)} FROM ({rows}))
    )"""


def faults_in(box: Box, period: Period, labels: Sequence[str]) -> dict[str, str]:
    """For rows that have their `cell`, and their `part` if there are labels."""
    return FAULTS | {
        DAY_NUMBERS: f"{DAY_NUMBER} AND NOT ({in_period_sql(period)})",
        OUTSIDE_PERIOD: f"NOT ({in_period_sql(period)})",
        SWAPPED: f"cell < 0 AND {swapped_sql(box)} AND NOT ({inside_sql(box)})",
        OUTSIDE_AREA: "cell < 0",
        UNLABELLED: "part IS NULL" if labels else "false",
    }


def in_period_sql(period: Period, time: str = "micros") -> str:
    return f"{time} >= {period.start * 10**6} AND {time} < {period.end * 10**6}"


def step_sql(seconds: Ints, time: str = "micros") -> str:
    """For a time between the first and the last of these edges.

    A binary search finds the run of steps of one length, and a division the step within it.
    """
    edges = seconds * 10**6
    lengths = np.diff(edges)

    def search(runs: Ints) -> str:
        if len(runs) == 1:
            return f"{runs[0]} + ({time} - ({edges[runs[0]]})) // {lengths[runs[0]]}"
        early, late = np.array_split(runs, 2)
        return f"CASE WHEN {time} < {edges[late[0]]} THEN {search(early)} ELSE {search(late)} END"

    return f"({search(np.flatnonzero(np.diff(lengths, prepend=0)))})"


def label_sql(labels: Sequence[str]) -> str:
    """Which of them `label` is, ignoring case and then a decimal's last zeros: 1.0 is 1, 01 not."""
    spellings = ("lower({})", r"regexp_replace({}, '^(-?\d+)(?:(\.\d*[1-9])|\.)0*$', '\1\2')")
    cases = [
        f"WHEN {spelling.format('label')} = {spelling.format(quoted(text))} THEN {number}"
        for spelling in spellings
        for number, text in enumerate(labels)
    ]
    return f"CASE {' '.join(cases)} END"


def _cell_sql(fixes: Fixes, grid: Grid, end: str = "", when: str = "true") -> str:
    """−1 outside, for a row that has its offsets."""
    places = fixes.inputs.options.places
    if places and "cell" in places.table.column_names:
        return f"(CASE WHEN {when} THEN {end}place_cell ELSE -1 END)::INTEGER"
    when += f" AND {end}unlisted IS NULL" * bool(places)
    if isinstance(grid, SquareGrid):
        cell = f"north // {grid.cell_height} * {grid.columns} + east // {grid.cell_width}"
    else:
        assert isinstance(grid, IrregularGrid)

        def locate(lat: pa.ChunkedArray, lon: pa.ChunkedArray) -> pa.Array:
            return pa.array(grid.locate(lat.to_numpy(), lon.to_numpy()))

        name, double = f"locate_{uuid.uuid4().hex}", duckdb.sqltype("DOUBLE")
        # Claiming side effects stops the optimiser from running it twice on a row.
        fixes.database.create_function(
            name, locate, [double, double], "bigint", type=PythonUDFType.ARROW, side_effects=True
        )
        cell = f"{name}({end}lat, {end}lon)"
    return f"(CASE WHEN {when} AND {inside_sql(grid.box)} THEN {cell} ELSE -1 END)::INTEGER"
