"""Counts as rows, and rows as CSV or Parquet files."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray

from crowdveil.model.arrays import Ints
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.period import Period, time_zone
from crowdveil.model.publication import DECIMALS, Publication

BATCH_ROWS = 1_000_000
ESTIMATES = ("count", "low", "high")


def count_rows(
    grid: Grid, period: Period, columns: Mapping[str, NDArray[Any]], *, zeros: bool = True
) -> Iterator[pa.RecordBatch]:
    """One row for each step and cell, in that order. `columns` are (steps, cells) arrays."""
    ids, (lat, lon) = grid.ids(), np.round(grid.centres(), 8)
    times = times_of(period)
    flat = {name: values.ravel() for name, values in columns.items()}
    size = period.steps * grid.size
    for first in range(0, size, BATCH_ROWS):
        rows = np.arange(first, min(first + BATCH_ROWS, size))
        rows = rows if zeros else rows[flat["count"][rows] > 0]
        step, cell = np.divmod(rows, grid.size)
        place = {
            "cell": ids.take(cell),
            "time": times.take(step),
            "lat": lat[cell],
            "lon": lon[cell],
        }
        yield pa.record_batch(
            place | {name: _widened(name, each[rows]) for name, each in flat.items()}
        )


def labelled(
    by: Sequence[str], batches: Callable[[int | None], Iterable[pa.RecordBatch]]
) -> Iterator[pa.RecordBatch]:
    """The rows of each value of a breakdown in turn, with the column `by`, or those of no value."""
    if not by:
        yield from batches(None)
    for value, name in enumerate(by):
        for batch in batches(value):
            at = batch.schema.get_field_index("count")
            yield batch.add_column(at, "by", pa.repeat(name, len(batch)))


def published_rows(made: Publication) -> Iterator[pa.RecordBatch]:
    by = made.manifest.definitions.by
    return labelled(by, lambda value: count_rows(made.grid, made.period, made.columns(value)))


def times_of(period: Period) -> pa.Array:
    return pa.array(period.edges[:-1] * 10**6, pa.timestamp("us", period.zone.key))


def seconds_of(times: pa.ChunkedArray) -> pa.ChunkedArray:
    return times.cast(pa.timestamp("s", "UTC")).cast(pa.int64())


def numbered(column: pa.ChunkedArray, keys: pa.Array) -> Ints:
    found = pc.index_in(column.cast(keys.type), keys)
    if found.null_count:
        raise ValueError("a table does not have the cells, steps and values of the manifest")
    numbers: Ints = found.to_numpy()
    return numbers


def _widened(name: str, values: NDArray[Any]) -> NDArray[Any]:
    """A large release holds its numbers in 32 bits, but every table has the same types."""
    if values.itemsize == 8:
        return values
    wide = values.astype(np.int64 if values.dtype.kind == "i" else np.float64)
    return wide if name == "noisy" else wide.round(DECIMALS)


def check_table_name(path: Path) -> None:
    if not path.name.lower().endswith((".csv", ".csv.gz", ".parquet")):
        raise InputError(f"The output {path} must end in .csv, .csv.gz or .parquet.")


def write_table(batches: Iterable[pa.RecordBatch], path: Path) -> None:
    """As Parquet or CSV, by the ending. There must be at least one batch."""
    as_csv = path.suffix.lower() != ".parquet"
    rows = map(_for_spreadsheets, batches) if as_csv else iter(batches)
    first = next(rows)
    writer_type = pyarrow.csv.CSVWriter if as_csv else pq.ParquetWriter
    with pa.output_stream(str(path)) as sink, writer_type(sink, first.schema) as writer:
        writer.write_batch(first)
        for batch in rows:
            writer.write_batch(batch)


def _as_text(times: pa.Array) -> pa.Array:
    """Not by Arrow, which has time zone rules of its own. A table has few distinct times."""
    zone = time_zone(times.type.tz)
    seconds = times.cast(pa.timestamp("s", times.type.tz)).cast(pa.int64()).dictionary_encode()
    distinct = (datetime.fromtimestamp(each, zone) for each in seconds.dictionary.to_pylist())
    return pa.array([each.isoformat() for each in distinct], pa.string()).take(seconds.indices)


def _for_spreadsheets(batch: pa.RecordBatch) -> pa.RecordBatch:
    def text(column: pa.Array) -> pa.Array:
        if pa.types.is_timestamp(column.type):
            return _as_text(column)
        if pa.types.is_string(column.type):
            # A spreadsheet would run a zone called =cmd() as a formula; the apostrophe stops it.
            return pc.replace_substring_regex(column, r"^(\s*[-=+@]|[\t\r])", r"'\1")
        return column

    return pa.record_batch([text(column) for column in batch.columns], batch.schema.names)
