"""The two tables of a folder of flows."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from crowdveil.model.flows import FlowTable
from crowdveil.model.grid import Grid
from crowdveil.model.period import Period
from crowdveil.model.publication import DECIMALS, Publication
from crowdveil.store.tables import BATCH_ROWS, ESTIMATES, count_rows, numbered, seconds_of, times_of

MARGINS = [f"{way}{end}" for way in ("outgoing", "incoming") for end in ("", "_low", "_high")]


def flow_rows(
    table: FlowTable, grid: Grid, period: Period, by: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    ids, times = grid.ids(), times_of(period)
    for first in range(0, max(len(table.step), 1), BATCH_ROWS):
        rows = slice(first, first + BATCH_ROWS)
        columns = {
            "origin": ids.take(table.origin[rows]),
            "destination": ids.take(table.destination[rows]),
            "time": times.take(table.step[rows]),
        }
        if table.by is not None:
            columns["by"] = pa.array(by).take(table.by[rows])
        for name in ESTIMATES:
            columns[name] = getattr(table, name)[rows].astype(np.float64).round(DECIMALS)
        yield pa.record_batch(columns)


def margin_rows(made: Publication) -> Iterator[pa.RecordBatch]:
    arrays = [getattr(way, name) for way in (made.estimates, made.incoming) for name in ESTIMATES]
    return count_rows(made.grid, made.period, dict(zip(MARGINS, arrays, strict=True)))


def read_flows(path: Path, grid: Grid, period: Period, by: Sequence[str]) -> FlowTable:
    rows = pq.read_table(path)
    values = [rows[name].to_numpy() for name in ESTIMATES]
    if not all((np.isfinite(each) & (each >= 0)).all() for each in values):
        raise ValueError(f"{path.name} has a count that is missing or negative")
    step = numbered(seconds_of(rows["time"]), pa.array(period.edges[:-1]))
    origin, destination = (numbered(rows[end], grid.ids()) for end in ("origin", "destination"))
    value = numbered(rows["by"], pa.array(by)) if by else None
    return FlowTable(step, origin, destination, values[0], values[1], values[2], value)
