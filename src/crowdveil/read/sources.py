"""Hands each file and table to the reader of its format."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import JSON, SHEETS, is_parquet, kind, open_bytes, reading
from crowdveil.read.archives import unpacked
from crowdveil.read.files import find_files
from crowdveil.read.formats.delimited import delimited_parts, geolife_parts
from crowdveil.read.formats.frames import table_sources
from crowdveil.read.formats.gpx import gpx_parts
from crowdveil.read.formats.json_files import begins_as_json, json_parts
from crowdveil.read.formats.parquet import parquet_sources
from crowdveil.read.formats.relation import Attached
from crowdveil.read.formats.sheets import sheet_parts
from crowdveil.read.formats.text_rows import TextPart, text_sources
from crowdveil.read.inputs import Inputs
from crowdveil.read.options import ReadOptions, Traces

NOTHING_GIVEN = "The traces are empty. Give at least one file or table with rows in it."


def attach(
    database: duckdb.DuckDBPyConnection, traces: Traces, options: ReadOptions, scratch: Path
) -> Attached:
    """Archives are unpacked under `scratch`, which must last as long as the sources."""
    if not items(traces):
        raise InputError(NOTHING_GIVEN)
    if url := next(filter(is_url, items(traces)), None):
        raise InputError(f"{url} is a URL, which only --engine spark reads. Or download it first.")
    attached = attach_files(database, trace_files(traces), options, scratch)
    tables = [item for item in items(traces) if not isinstance(item, str | os.PathLike)]
    for number, table in enumerate(tables, 1):
        table_sources(attached, f"table {number}", table)
    attached.inputs.review()
    return attached


def attach_files(
    database: duckdb.DuckDBPyConnection,
    named: Sequence[Path],
    options: ReadOptions,
    scratch: Path,
    parquet_rows: range | None = None,
) -> Attached:
    attached = Attached(database, Inputs(options), scratch)
    files = [
        file for path in named for file in unpacked(path, scratch, options.chosen.get("person"))
    ]
    parts: list[TextPart] = []
    for file in files:
        with attached.noting_failure():
            parts += [] if is_parquet(file) else _text_parts(file, options)
    text_sources(attached, parts)
    parquet_sources(attached, list(filter(is_parquet, files)), parquet_rows)
    return attached


def is_url(item: object) -> bool:
    return isinstance(item, str) and bool(re.match(r"\w\w+://", item))


def trace_files(traces: Traces) -> list[Path]:
    """Each file once, however often it is named."""
    patterns = (item for item in items(traces) if isinstance(item, str | os.PathLike))
    files = (file for pattern in patterns if not is_url(pattern) for file in find_files(pattern))
    return list({file.resolve(): file for file in files}.values())


def items(traces: Traces) -> list[Any]:
    return list(traces) if isinstance(traces, list | tuple) else [traces]


def _text_parts(file: Path, options: ReadOptions) -> Sequence[TextPart]:
    with reading(file, options.encoding):
        with open_bytes(file) as stream:
            if stream.read(5) == b"PAR1\x15":
                raise InputError(f"{file} is Parquet. Its name must end in .parquet.")
        if kind(file) in SHEETS:
            return sheet_parts(file, options)
        if kind(file) == ".gpx":
            return gpx_parts(file, options)
        if kind(file) == ".plt":
            return geolife_parts(file, options)
        if kind(file) in JSON or begins_as_json(file, options.encoding):
            return json_parts(file, options)
        return delimited_parts(file, options)
