"""Streams files to DuckDB, a block at a time and with every value as text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import pyarrow as pa
import pyarrow.compute as pc

from crowdveil.model.errors import InputError
from crowdveil.read.columns import ColumnMap, id_from_path
from crowdveil.read.files import reading
from crowdveil.read.options import ROW

TEXT_FIELDS = ("person", "date", "time", "ending", "lat", "lon", "label", "traveller")
BLOCK_ROWS = 50_000
_FLAGS = dict.fromkeys(("iso", "arrival"), pa.bool_())
_SCHEMA = pa.schema(dict.fromkeys(TEXT_FIELDS, pa.string()) | _FLAGS)


@dataclass(frozen=True)
class Block:
    values: dict[int, pa.Array]  # the used columns, by position
    misshapen: int = 0  # rows left out, because they could not be split into values
    iso: bool = False  # the format fixes how times are written, so --time-format does not apply

    @classmethod
    def of_rows(
        cls,
        rows: Sequence[Sequence[str | None]],
        columns: ColumnMap,
        misshapen: int = 0,
        iso: bool = False,
    ) -> Self:
        values = {used: pa.array([row[used] for row in rows], pa.string()) for used in columns.used}
        return cls(values, misshapen, iso)


class TextPart(Protocol):
    """A file, or a sheet of one. As a string, it says how it was understood."""

    @property
    def path(self) -> Path: ...

    @property
    def columns(self) -> ColumnMap: ...

    def blocks(self) -> Iterator[Block]: ...


class TextRows:
    """An Arrow stream that starts afresh each time DuckDB scans it."""

    def __init__(self, parts: Sequence[TextPart], encoding: str) -> None:
        self.parts, self._encoding = parts, encoding
        self.misshapen = 0  # rows of the latest scan with too few or too many values
        self.parts_read = 0
        self.error: InputError | None = None  # DuckDB would hand it back as mere text

    def __arrow_c_schema__(self) -> object:
        return _SCHEMA.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(_SCHEMA, self._batches()).__arrow_c_stream__()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        self.misshapen = self.parts_read = 0
        try:
            for part in self.parts:
                with reading(part.path, self._encoding):
                    for block in part.blocks():
                        self.misshapen += block.misshapen
                        yield from _fields(block, part.columns, part.path)
                self.parts_read += 1
        except InputError as error:
            self.error = error
            raise


def _fields(block: Block, columns: ColumnMap, path: Path) -> Iterator[pa.RecordBatch]:
    values = {column: pc.utf8_trim_whitespace(each) for column, each in block.values.items()}
    rows = len(values[columns.lat])

    def field(column: int | str | None) -> pa.Array:
        if column is None:
            return pa.nulls(rows, pa.string())
        if column == ROW:
            return pc.binary_join_element_wise(*values.values(), "|", null_handling="replace")
        return (
            values[column]
            if isinstance(column, int)
            else pa.repeat(id_from_path(column, path), rows)
        )

    for end in columns.ends:
        texts = map(
            field, (end.person, *end.time_roles, end.lat, end.lon, end.label, end.traveller)
        )
        flags = (pa.repeat(flag, rows) for flag in (block.iso, end is not columns))
        yield pa.record_batch([*texts, *flags], schema=_SCHEMA)
