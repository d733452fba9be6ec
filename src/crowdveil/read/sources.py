"""Hands each file and table to the reader of its format."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb

from crowdveil.model.errors import InputError
from crowdveil.read.archives import unpacked
from crowdveil.read.columns import ColumnMap
from crowdveil.read.files import (
    JSON,
    SHEETS,
    NoTraces,
    bare_name,
    find_files,
    is_parquet,
    kind,
    open_bytes,
    own_folder,
    reading,
)
from crowdveil.read.formats.delimited import delimited_parts, geolife_parts
from crowdveil.read.formats.frames import table_sources
from crowdveil.read.formats.gpx import gpx_parts
from crowdveil.read.formats.json_files import begins_as_json, json_parts
from crowdveil.read.formats.parquet import parquet_sources
from crowdveil.read.formats.relation import Source
from crowdveil.read.formats.sheets import sheet_parts
from crowdveil.read.formats.text_rows import TEXT_FIELDS, TextPart, TextRows
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.read.times.header import doubts_about_zone
from crowdveil.read.times.joining import TimeParts
from crowdveil.read.values import Value

_log = logging.getLogger(__name__)

NOTHING_GIVEN = "The traces are empty. Give at least one file or table with rows in it."


@dataclass(frozen=True)
class Attached:
    sources: list[Source]
    files: list[Path]
    foreign: list[NoTraces]  # why some of the files were not read

    @property
    def columns(self) -> list[ColumnMap]:
        return [columns for source in self.sources for columns in source.columns]


def attach(
    database: duckdb.DuckDBPyConnection, traces: Traces, options: ReadOptions, scratch: Path
) -> list[Source]:
    """Archives are unpacked under `scratch`, which must last as long as the sources."""
    if not items(traces):
        raise InputError(NOTHING_GIVEN)
    if url := next(filter(is_url, items(traces)), None):
        raise InputError(f"{url} is a URL, which only --engine spark reads. Or download it first.")
    attached = attach_files(database, trace_files(traces), options, scratch)
    tables = [item for item in items(traces) if not isinstance(item, str | os.PathLike)]
    for number, table in enumerate(tables):
        attached.sources.extend(table_sources(database, f"table_{number}", table, options))
    review(attached.columns, attached.files, attached.foreign)
    return attached.sources


def attach_files(
    database: duckdb.DuckDBPyConnection,
    named: Sequence[Path],
    options: ReadOptions,
    scratch: Path,
    parquet_rows: range | None = None,
) -> Attached:
    files = [
        file for path in named for file in unpacked(path, scratch, options.chosen.get("person"))
    ]
    parts: list[TextPart] = []
    foreign: list[NoTraces] = []
    for file in files:
        try:
            parts += [] if is_parquet(file) else _text_parts(file, options)
        except NoTraces as error:
            foreign.append(error)
    sources = [
        *_text(database, parts, options),
        *parquet_sources(database, list(filter(is_parquet, files)), options, parquet_rows),
    ]
    return Attached(sources, files, foreign)


def is_url(item: object) -> bool:
    return isinstance(item, str) and bool(re.match(r"\w\w+://", item))


def trace_files(traces: Traces) -> list[Path]:
    """Each file once, however often it is named."""
    patterns = (item for item in items(traces) if isinstance(item, str | os.PathLike))
    files = (file for pattern in patterns if not is_url(pattern) for file in find_files(pattern))
    return list({file.resolve(): file for file in files}.values())


def items(traces: Traces) -> list[Any]:
    return list(traces) if isinstance(traces, list | tuple) else [traces]


def review(maps: Sequence[ColumnMap], files: Sequence[Path], foreign: Sequence[NoTraces]) -> None:
    """Looks for inputs that each make sense, but not side by side."""
    if foreign and not maps:
        raise foreign[0]
    for reason in foreign:
        _log.warning("Not read: %s", reason)
    if len({columns.time_is_utc for columns in maps if columns.form == "text"}) > 1:
        raise InputError(
            "Only some of the files name their time column as UTC. Give them all the same header."
        )
    doubts = (doubts_about_zone(each.names, each.time, each.time_is_guessed) for each in maps)
    for doubt in sorted(set().union(*doubts)):
        _log.warning("%s", doubt)
    if any(columns.coarse_time for columns in maps):
        _log.warning(
            "The times are 32-bit floats, which round Unix times to about two minutes, so some "
            "fixes fall in the wrong step. Export them again as integers."
        )
    names = {columns.person for columns in maps}
    if "@file" in names and len(set(map(bare_name, files))) < len(files):
        _log.warning("Files with the same name in different folders count as one person.")
    folders = set(map(own_folder, files)) if "@folder" in names else set()
    if len({folder.name for folder in folders}) < len(folders):
        _log.warning(
            "Folders with the same name count as one person. @folder is the folder that a file "
            "is directly in."
        )
    if any(columns.form == "track" and columns.person == "@file" for columns in maps):
        _log.warning(
            "Each GPX file counts as one person. If someone has several, the guarantee needs "
            "them in one folder for each person, and --columns person=@folder."
        )


def protected_by(maps: Sequence[ColumnMap], options: ReadOptions) -> str:
    """What identifies a unit. It is published, so no one input may decide even its spelling."""
    names = sorted({columns.protects(options) for columns in maps})
    if len(names) > 1:
        field = "trip" if options.trips else "person"
        raise InputError(
            f"The inputs identify a {field} in different ways: {' and '.join(map(repr, names))}. "
            f"The guarantee covers one id. If these are the same, give them one name and choose it "
            f"with --columns {field}=NAME, which ignores letter case and punctuation."
        )
    return names[0] if names else options.chosen.get("person", "person")


def _text(
    database: duckdb.DuckDBPyConnection, every_part: Sequence[TextPart], options: ReadOptions
) -> Iterator[Source]:
    groups: dict[tuple[bool, bool, str | None], list[TextPart]] = {}
    for part in every_part:
        own = part.columns
        groups.setdefault((own.time_is_utc, own.ending_is_check, own.crs), []).append(part)
    for number, ((utc, checked, _), parts) in enumerate(groups.items()):
        rows = TextRows(parts, options.encoding)
        database.register(f"text_{number}", rows)
        person, date, clock, ending, lat, lon, label, traveller = (
            Value(f'"{name}"', "VARCHAR", trimmed=True) for name in TEXT_FIELDS
        )
        maps = list({part.columns: None for part in parts})
        dated, ended = (any(each.time_roles[role] is not None for each in maps) for role in (0, 2))
        clock = replace(clock, utc=utc, iso_when="iso")
        guessed = any(each.time_is_guessed for each in maps)
        time = TimeParts(
            date if dated else None, clock, ending if ended else None, checked, guessed
        )
        described = sorted(set(map(str, parts)))
        whose = traveller if options.traveller else None
        fields = person, time, lat, lon, label
        yield Source(f"text_{number}", *fields, described, maps, rows, whose, end="arrival")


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
