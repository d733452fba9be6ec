"""Makes Parquet and GeoParquet files visible to DuckDB."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from crowdveil.model.errors import InputError
from crowdveil.read.columns import (
    GEOMETRY,
    ColumnMap,
    MissingColumn,
    id_from_path,
    match_columns,
    with_own_crs,
)
from crowdveil.read.files import partitions
from crowdveil.read.formats.geometry import GeometryColumn, geometry_column
from crowdveil.read.formats.relation import Attached, typed_sources
from crowdveil.read.inputs import Input
from crowdveil.read.options import FROM_PATH
from crowdveil.read.values import Value, quoted

_MICROSECONDS = {"s": "1e6", "ms": "1e3", "us": "1", "ns": "1e-3"}


@dataclass(frozen=True)
class _Shape:
    fields: tuple[tuple[str, str, str], ...]
    partition_keys: tuple[str, ...]
    geometry: GeometryColumn | None
    durations: tuple[tuple[str, str], ...]  # names and units; Parquet itself calls them integers


def parquet_sources(attached: Attached, files: Sequence[Path], rows: range | None) -> None:
    """`rows` takes only those of each file, so that several machines can share it."""
    # Files are grouped by their columns, so that one file never changes how another is read.
    groups: dict[_Shape, dict[Path, int]] = {}
    for file in files:
        with attached.noting_failure():
            if (metadata := read_metadata(file)) is not None:
                fields = tuple(
                    (field.path, field.physical_type, str(field.logical_type))
                    for field in metadata.schema
                )
                geometry = geometry_column(metadata, file)
                shape = _Shape(fields, tuple(partitions(file)), geometry, _durations(metadata))
                groups.setdefault(shape, {})[file] = metadata.num_rows
    for number, (shape, sizes) in enumerate(groups.items()):
        failures = len(attached.inputs.unread)
        with attached.noting_failure():
            columns = _group(attached, number, shape, list(sizes), rows)
            attached.inputs.read += (
                Input(attached.name(file.absolute()), f"Parquet, {columns}", columns, False, size)
                for file, size in sizes.items()
            )
        attached.inputs.unread += attached.inputs.unread[failures:] * (len(sizes) - 1)


def read_metadata(file: Path) -> pq.FileMetaData | None:
    """None for a file with nothing in it."""
    try:
        metadata = pq.read_metadata(file) if file.stat().st_size else None
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{file} is not a whole Parquet file: {error}") from error
    return metadata if metadata and metadata.num_columns else None


def _group(
    attached: Attached, number: int, shape: _Shape, files: list[Path], rows: range | None
) -> ColumnMap:
    database, options = attached.database, attached.inputs.options
    paths = [str(file.absolute()) for file in files]
    patterns = ", ".join(quoted(glob.escape(path)) for path in paths)
    # A file's least and greatest values leave out NaN, and DuckDB would skip the tests for it.
    scan = f"""read_parquet(
        [{patterns}], filename = 'file path', hive_partitioning = false, can_have_nan = true
    )"""
    try:
        described = database.execute(f"DESCRIBE FROM {scan}").fetchall()
    except duckdb.Error as error:
        raise InputError(f"{files[0]} cannot be read: {str(error).splitlines()[0]}") from error
    if rows is not None:
        scan = f"""(FROM {scan}
            WHERE file_row_number >= {rows.start} AND file_row_number < {rows.stop})"""
    types = {name: kind for name, kind, *_ in described if name != "file path"}
    # Folders such as user=ann add columns, but never replace one that the files have.
    added = [key for key in shape.partition_keys if key.casefold() not in map(str.casefold, types)]
    values = {
        # Spark's INT96 timestamps are UTC without saying so.
        name: Value(_column(name), kind, instant=(name, "INT96", "None") in shape.fields)
        for name, kind in (types | dict.fromkeys(added, "VARCHAR")).items()
    }
    geometry = shape.geometry if shape.geometry and shape.geometry.name in types else None
    if geometry:
        values |= dict.fromkeys(GEOMETRY, values[geometry.name])
    try:
        columns = match_columns(list(values), options, str(files[0]))
    except MissingColumn:  # Members come second, so that they never rival a column.
        for name, kind in types.items():
            if kind.startswith("STRUCT"):
                values |= _members(name, values.pop(name), database.sqltype(kind))
        columns = match_columns(list(values), options, str(files[0]))
    for name, unit in shape.durations if len(columns.time) > 1 else ():  # a time of day
        micros = f"({_column(name)} * {_MICROSECONDS[unit]})::BIGINT"
        values[name] = Value(f"to_microseconds({micros})", "INTERVAL")
    used = {columns.names[column] for column in columns.used}
    if geometry and geometry.crs:
        columns = with_own_crs(columns, geometry.crs, files[0], geometry.name)
    if {columns.person, columns.traveller, columns.trip}.intersection(FROM_PATH) or used & set(
        added
    ):
        by_file = {key: [partitions(file)[key] for file in files] for key in added}
        by_file |= {kind: [id_from_path(kind, file) for file in files] for kind in FROM_PATH}
        database.register(f"paths_{number}", pa.table({"file path": paths, **by_file}))
        scan += f' JOIN paths_{number} USING ("file path")'
    origin = f"""replace("file path", {quoted(str(attached.scratch))}, '')"""
    attached.sources += typed_sources(scan, dict(enumerate(values.values())), columns, origin)
    return columns


def _durations(metadata: pq.FileMetaData) -> tuple[tuple[str, str], ...]:
    fields = metadata.schema.to_arrow_schema()
    return tuple((each.name, each.type.unit) for each in fields if pa.types.is_duration(each.type))


def _members(name: str, column: Value, kind: Any) -> dict[str, Value]:
    """Those of a struct, named as in JSON: `location.lat`."""
    found: dict[str, Value] = {}
    for member, own in kind.children if kind.id == "struct" else ():
        value = Value(f"{column.sql}.{_column(member)}", str(own))
        found |= _members(f"{name}.{member}", value, own) or {f"{name}.{member}": value}
    return found


def _column(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
