"""Hands each file and table to the reader of its format."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import duckdb

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import (
    DATABASES,
    JSON,
    LAYERS,
    SHEETS,
    is_parquet,
    kind,
    open_bytes,
    reading,
)
from crowdveil.read.archives import unpacked
from crowdveil.read.buckets import S3, fetched
from crowdveil.read.files import find_files
from crowdveil.read.formats.databases import POSTGRESQL, database_parts, kind_of_database
from crowdveil.read.formats.delimited import delimited_parts, geolife_parts
from crowdveil.read.formats.frames import table_sources
from crowdveil.read.formats.gpx import gpx_parts
from crowdveil.read.formats.json_files import begins_as_json, json_parts
from crowdveil.read.formats.layers import layer_parts
from crowdveil.read.formats.parquet import parquet_sources
from crowdveil.read.formats.relation import Attached
from crowdveil.read.formats.sheets import sheet_parts
from crowdveil.read.formats.text_rows import TextPart, text_sources
from crowdveil.read.formats.timelines import is_timeline, timeline_parts
from crowdveil.read.inputs import Inputs
from crowdveil.read.options import ReadOptions, Traces

NOTHING_GIVEN = "The traces are empty. Give at least one file or table with rows in it."

_Fits = Callable[[Path, str], object]  # of a file and its encoding
_Reader = Callable[[Path, ReadOptions], Sequence[TextPart]]
# The first that fits reads the file.
_READERS: list[tuple[_Fits, _Reader]] = [
    (lambda file, _: not file.stat().st_size, lambda *_: []),
    (lambda file, _: kind(file) in LAYERS, layer_parts),
    (lambda file, _: kind(file) in DATABASES or kind_of_database(file), database_parts),
    (lambda file, _: kind(file) in SHEETS, sheet_parts),
    (lambda file, _: kind(file) == ".gpx", gpx_parts),
    (lambda file, _: kind(file) == ".plt", geolife_parts),
    (is_timeline, timeline_parts),
    (lambda file, encoding: kind(file) in JSON or begins_as_json(file, encoding), json_parts),
    (lambda *_: True, delimited_parts),
]


def attach(
    database: duckdb.DuckDBPyConnection, traces: Traces, options: ReadOptions, scratch: Path
) -> Attached:
    """Archives are unpacked under `scratch`, which must last as long as the sources."""
    if not items(traces):
        raise InputError(NOTHING_GIVEN)
    files, urls = trace_files(traces), list(dict.fromkeys(filter(is_url, items(traces))))
    servers = list(filter(POSTGRESQL.match, urls))
    for url in (url for url in urls if url not in servers):
        if not S3.match(url):
            raise InputError(
                f"{url.partition(':')[0]}:// is a kind of URL that only --engine spark may read, "
                "unlike s3:// and postgresql://. Or download the traces, and give their path."
            )
        files += fetched(url, scratch)
    attached = attach_files(database, [*dict.fromkeys(files), *servers], options, scratch)
    tables = [item for item in items(traces) if not isinstance(item, str | os.PathLike)]
    for number, table in enumerate(tables, 1):
        table_sources(attached, f"table {number}", table)
    attached.inputs.review()
    return attached


def attach_files(
    database: duckdb.DuckDBPyConnection,
    named: Sequence[Path | str],
    options: ReadOptions,
    scratch: Path,
    parquet_rows: range | None = None,
) -> Attached:
    """What is named by text is the URL of a database."""
    attached, person = Attached(database, Inputs(options), scratch), options.chosen.get("person")
    paths = (path for path in named if isinstance(path, Path))
    files = [file for path in paths for file in unpacked(path, scratch, person)]
    urls = (url for url in named if isinstance(url, str))
    parts: list[TextPart] = [part for url in urls for part in database_parts(url, options)]
    for file in files:
        with attached.noting_failure():
            parts += [] if is_parquet(file) else _text_parts(file, options)
    text_sources(attached, parts)
    parquet_sources(attached, list(filter(is_parquet, files)), parquet_rows)
    return attached


def is_url(item: object) -> bool:
    return isinstance(item, str) and bool(re.match(r"\w[\w+]+://", item))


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
        reader = next(reader for fits, reader in _READERS if fits(file, options.encoding))
        return reader(file, options)
