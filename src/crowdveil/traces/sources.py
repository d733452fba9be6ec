"""Makes files and tables visible to DuckDB, each with its columns found."""

import glob
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from crowdveil.domain.errors import InputError
from crowdveil.traces.columns import ONE_PERSON, ColumnMap, match_columns
from crowdveil.traces.delimited import delimited_parts
from crowdveil.traces.files import bare_name, find_files, is_parquet, kind, partitions, reading
from crowdveil.traces.gpx import gpx_parts
from crowdveil.traces.options import ReadOptions, Traces
from crowdveil.traces.text_rows import TEXT_FIELDS, TextPart, TextRows
from crowdveil.traces.times import joined_time
from crowdveil.traces.values import Value, quoted

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """Rows that share their column types."""

    relation: str
    person: Value
    time: Value
    lat: Value
    lon: Value
    label: Value | None
    layouts: list[str]  # how they were understood, in words
    columns: list[ColumnMap]
    text: TextRows | None = None


def attach(
    database: duckdb.DuckDBPyConnection, traces: Traces, options: ReadOptions
) -> list[Source]:
    files = trace_files(traces)
    sources = [
        *_text(database, [file for file in files if not is_parquet(file)], options),
        *_parquet(database, [file for file in files if is_parquet(file)], options),
    ]
    tables = [item for item in _items(traces) if not isinstance(item, str | os.PathLike)]
    for number, table in enumerate(tables):
        sources.append(_table(database, f"table_{number}", table, options))
    if not sources:
        raise InputError("The traces are empty. Give at least one file or table with rows in it.")
    _warn_of_doubtful_people(sources, files)
    return sources


def trace_files(traces: Traces) -> list[Path]:
    """Each file once, however often it is named."""
    patterns = (item for item in _items(traces) if isinstance(item, str | os.PathLike))
    files = (file for pattern in patterns for file in find_files(pattern))
    return list({file.resolve(): file for file in files}.values())


def _warn_of_doubtful_people(sources: list[Source], files: list[Path]) -> None:
    names = {columns.person_name for source in sources for columns in source.columns}
    if len(names) > 1:
        _log.warning(
            "People are identified by %s in different inputs. The guarantee covers one id, so "
            "each person must have the same id in all of them.",
            " and ".join(map(repr, sorted(names))),
        )
    if "@file" in names and len(set(map(bare_name, files))) < len(files):
        _log.warning("Files with the same name in different folders count as one person.")


def _items(traces: Traces) -> list[Any]:
    return list(traces) if isinstance(traces, list | tuple) else [traces]


def _text(
    database: duckdb.DuckDBPyConnection, files: Sequence[Path], options: ReadOptions
) -> Iterator[Source]:
    groups: dict[tuple[bool, str | None], list[TextPart]] = {}
    named_utc = set()
    for part in (part for file in files for part in _text_parts(file, options)):
        groups.setdefault((part.columns.time_is_utc, part.columns.crs), []).append(part)
        if not part.columns.utc_by_format:
            named_utc.add(part.columns.time_is_utc)
    if len(named_utc) > 1:
        raise InputError(
            "Only some of the files name their time column as UTC. Give them all the same header."
        )
    for number, ((utc, _), parts) in enumerate(groups.items()):
        rows = TextRows(parts, options.encoding)
        database.register(f"text_{number}", rows)
        person, date, time, lat, lon, label = (
            Value(f'"{name}"', "VARCHAR", trimmed=True) for name in TEXT_FIELDS
        )
        if any(len(part.columns.time) == 2 for part in parts):
            time = joined_time(date, time)
        time = replace(time, utc=utc, iso_when="iso")
        maps = list({part.columns: None for part in parts})
        described = sorted(set(map(str, parts)))
        yield Source(f"text_{number}", person, time, lat, lon, label, described, maps, rows)


def _text_parts(file: Path, options: ReadOptions) -> Sequence[TextPart]:
    with reading(file, options.encoding):
        return gpx_parts(file, options) if kind(file) == ".gpx" else delimited_parts(file, options)


def _parquet(
    database: duckdb.DuckDBPyConnection, files: Sequence[Path], options: ReadOptions
) -> Iterator[Source]:
    # Files are grouped by their columns, so that one file never changes how another is read.
    groups: dict[tuple[tuple[tuple[str, str, str], ...], tuple[str, ...]], list[Path]] = {}
    for file in files:
        try:
            schema = pq.read_metadata(file).schema
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{file} is not a whole Parquet file: {error}") from error
        fields = tuple(
            (field.path, field.physical_type, str(field.logical_type)) for field in schema
        )
        groups.setdefault((fields, tuple(partitions(file))), []).append(file)
    for number, ((fields, keys), group) in enumerate(groups.items()):
        paths = [str(file.absolute()) for file in group]
        patterns = ", ".join(quoted(glob.escape(path)) for path in paths)
        scan = f"read_parquet([{patterns}], filename = 'file path', hive_partitioning = false)"
        described = database.execute(f"DESCRIBE FROM {scan}").fetchall()
        types = {name: kind for name, kind, *_ in described if name != "file path"}
        # Folders such as user=ann add columns, but never replace one that the files have.
        added = [key for key in keys if key.casefold() not in map(str.casefold, types)]
        columns = match_columns([*types, *added], options, str(group[0]))
        values = [
            # Spark's INT96 timestamps are UTC without saying so.
            Value('"' + name.replace('"', '""') + '"', kind, utc=(name, "INT96", "None") in fields)
            for name, kind in (types | dict.fromkeys(added, "VARCHAR")).items()
        ]
        if isinstance(columns.person, str) or max(columns.used) >= len(types):
            by_file = {key: [partitions(file)[key] for file in group] for key in added}
            owners = [columns.person_from(file) for file in group]
            database.register(
                f"paths_{number}", pa.table({"file path": paths, "file owner": owners, **by_file})
            )
            scan += f' JOIN paths_{number} USING ("file path")'
        yield _typed(scan, dict(enumerate(values)), columns, "Parquet")


def _table(
    database: duckdb.DuckDBPyConnection, name: str, table: Any, options: ReadOptions
) -> Source:
    if hasattr(table, "collect_schema"):  # Polars, lazy or not.
        table = table.lazy().collect()
    is_pandas = hasattr(table, "iloc") and hasattr(table, "columns")
    if is_pandas:
        indexed = [level for level in table.index.names if level and level not in table.columns]
        table = table.reset_index(indexed) if indexed else table
    elif hasattr(table, "__arrow_c_stream__") or hasattr(table, "__arrow_c_array__"):
        table = pa.table(table)
    else:
        raise InputError(
            f"Traces must be paths, or pandas, Polars or Arrow tables, not {type(table).__name__}."
        )
    names = [str(column) for column in (table.columns if is_pandas else table.column_names)]
    columns = match_columns(names, options, "The table")
    if isinstance(columns.person, str) and columns.person != ONE_PERSON:
        raise InputError(f"A table has no {columns.person}. Name its person column instead.")
    used = {
        f"column_{index}": _from_pandas(table.iloc[:, index]) if is_pandas else table[index]
        for index in columns.used
    }
    database.register(name, pa.table(used))
    types = (kind for _, kind, *_ in database.execute(f"DESCRIBE {name}").fetchall())
    values = dict(zip(columns.used, map(Value, used, types), strict=True))
    return _typed(name, values, columns, "table")


def _from_pandas(series: Any) -> pa.Array:
    # Columns of Python objects become text: inferring a type would let one row decide for all.
    if series.dtype != object:
        return pa.array(series)
    texts = [value.hex() if isinstance(value, bytes) else str(value) for value in series]
    return pa.array(texts, pa.string(), mask=series.isna().to_numpy())


def _typed(relation: str, values: dict[int, Value], columns: ColumnMap, kind: str) -> Source:
    from_path = Value(
        quoted(ONE_PERSON) if columns.person == ONE_PERSON else '"file owner"', "VARCHAR"
    )
    times = [values[column] for column in columns.time]
    times = [replace(time, utc=time.utc or columns.time_is_utc) for time in times]
    return Source(
        relation,
        person=values[columns.person] if isinstance(columns.person, int) else from_path,
        time=joined_time(*times) if len(times) == 2 else times[0],
        lat=values[columns.lat],
        lon=values[columns.lon],
        label=None if columns.label is None else values[columns.label],
        layouts=[f"{kind}, {columns}"],
        columns=[columns],
    )
