"""Streams files to DuckDB, a block at a time and with every value as text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import reading
from crowdveil.read.columns import ColumnMap, id_from_path
from crowdveil.read.formats.relation import Attached, source_of
from crowdveil.read.inputs import Input
from crowdveil.read.options import FROM_PATH, ROW
from crowdveil.read.values import Value

BLOCK_ROWS = 50_000
_OF_A_BLOCK = {
    "iso": pa.bool_(),
    "arrival": pa.bool_(),
    "origin": pa.dictionary(pa.int8(), pa.string()),
}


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


@dataclass(frozen=True)
class Track:
    """A format that names its own fields, and writes times in ISO or as Unix numbers."""

    name: str
    path: Path
    columns: ColumnMap
    rows: Callable[[], Iterator[Sequence[str | None]]]

    def __str__(self) -> str:
        return f"{self.name}, {self.columns}"

    def blocks(self) -> Iterator[Block]:
        rows = self.rows()
        while some := list(islice(rows, BLOCK_ROWS)):
            yield Block.of_rows(some, self.columns, iso=True)


def text_sources(attached: Attached, parts: Sequence[TextPart]) -> None:
    """Parts share a stream only if the same SQL reads them, so that none changes another."""
    groups: dict[object, list[tuple[TextPart, Input]]] = {}
    for part in parts:
        own = part.columns
        present = tuple((column is None, _fields(own).index(column)) for column in _fields(own))
        shape = present, own.time_is_utc, own.date_gave_zone, own.ending_is_check, own.crs
        about = Input(attached.name(part.path), str(part), own, is_text=True)
        about.has_tables = getattr(part, "has_tables", False)
        attached.inputs.read.append(about)
        groups.setdefault((shape, own.condition), []).append((part, about))
    for number, group in enumerate(groups.values()):
        columns, name = group[0][0].columns, f"text_{number}"
        values = {
            column: Value(f"field_{at}", "VARCHAR", trimmed=True, iso_when="iso")
            for at, column in enumerate(_fields(columns))
            if column is not None
        }
        source = source_of(name, columns, values.__getitem__, "origin", "arrival")
        attached.database.register(name, _Stream(attached, group))
        filled = f"{source.time.clock.sql} != '' OR {source.lat.sql} != ''"  # Or it is no row.
        attached.sources.append(
            replace(source, relation=f"(FROM {source.relation} WHERE {filled})")
        )


def _fields(columns: ColumnMap) -> tuple[int | str | None, ...]:
    ends = columns.ends if columns.is_whole else [columns]
    fixes = (each for end in ends for each in (*end.time_roles, end.zone, end.lat, end.lon))
    return columns.person, columns.traveller, columns.trip, columns.label, *fixes, *columns.tested


class _Stream:
    """It starts afresh each time DuckDB scans it."""

    def __init__(self, attached: Attached, parts: Sequence[tuple[TextPart, Input]]) -> None:
        self._attached, self._parts = attached, parts
        fields = enumerate(_fields(parts[0][0].columns))
        texts = {f"field_{at}": pa.string() for at, column in fields if column is not None}
        self._schema = pa.schema(texts | _OF_A_BLOCK)

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        attached = self._attached
        for part, about in self._parts:
            about.rows = about.misshapen = 0
            try:
                with reading(part.path, attached.inputs.options.encoding):
                    for block in part.blocks():
                        about.misshapen += block.misshapen
                        about.rows += len(block.values[part.columns.lat])
                        yield from self._of_each_end(block, part, about.name)
            except InputError as error:
                if part.columns.person not in FROM_PATH:
                    attached.error = error
                    raise
                about.damage = InputError(attached.name(error))
            attached.parts_read += 1

    def _of_each_end(self, block: Block, part: TextPart, name: str) -> Iterator[pa.RecordBatch]:
        values = {column: _trimmed(each) for column, each in block.values.items()}
        rows = len(values[part.columns.lat])

        def field(column: int | str) -> pa.Array:
            if isinstance(column, int):
                return values[column]
            if column == ROW:
                return pc.binary_join_element_wise(*values.values(), "|", null_handling="replace")
            return pa.repeat(id_from_path(column, part.path), rows)

        origin = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), [name], safe=False)
        for end in part.columns.fixes:
            fields = _fields(replace(end, tested=part.columns.tested))
            texts = [field(column) for column in fields if column is not None]
            flags = (pa.repeat(flag, rows) for flag in (block.iso, end is not part.columns))
            yield pa.record_batch([*texts, *flags, origin], schema=self._schema)


def raw_bytes(texts: pa.Array) -> NDArray[np.uint8]:
    """Of all the values, end to end. A look at these is far quicker than any function of text."""
    return np.frombuffer(texts.buffers()[2] or b"", np.uint8)


def _trimmed(texts: pa.Array) -> pa.Array:
    data = raw_bytes(texts).view(np.int8)  # so that all but ASCII is below a space, too
    if not data.size or data.min() > ord(" "):
        return texts
    ends = np.frombuffer(texts.buffers()[1], np.int32)
    edges = min(data.take(at, mode="clip").min() for at in (ends, ends - 1))
    return texts if edges > ord(" ") else pc.utf8_trim_whitespace(texts)
