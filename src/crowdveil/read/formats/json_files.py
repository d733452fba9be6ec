"""Reads JSON, JSON Lines and GeoJSON points."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import JSON_LINES, kind, open_bytes
from crowdveil.read.columns import ColumnMap, MissingColumn, match_columns, with_own_crs
from crowdveil.read.files import NoTraces, may_hold_fixes
from crowdveil.read.formats.json_records import CRS_FIELD, Flattener, Record
from crowdveil.read.formats.text_rows import BLOCK_ROWS, Block
from crowdveil.read.options import ReadOptions
from crowdveil.read.usual_names import TRIP_ID, fields_named, matching

_MOST_CHARACTERS = 200_000_000  # of one value, which takes about twelve times that in memory
_FIX = {"time", "lat", "lon"}
_OPENING = re.compile(r'\ufeff?\s*(\[\s*\{\s*"|\x1e?\{\s*"[^"\n]*"\s*:)')
# Numbers stay as they are written, so that a long id keeps its digits.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None).decode


def begins_as_json(path: Path, encoding: str) -> bool:
    return bool(_OPENING.match(start_of(path, encoding, 1 << 10)))


def start_of(path: Path, encoding: str, characters: int = 1 << 20) -> str:
    with io.TextIOWrapper(open_bytes(path), encoding) as text:
        return text.read(characters)


def json_parts(path: Path, options: ReadOptions) -> list["Json"]:
    """The first record with all the fields gives the columns, and no later one may differ."""
    refusals: dict[tuple[str, ...], InputError] = {}
    for record in _records(path, options):
        if (names := tuple(record)) not in refusals:
            try:
                columns = match_columns(names, options, str(path))
            except InputError as error:
                _refuse_if_ambiguous(error, names, options)
                refusals[names] = error
            else:
                crs = record.get(CRS_FIELD)
                return [Json(path, with_own_crs(columns, crs, path) if crs else columns, options)]
    if not any(refusals):
        if may_hold_fixes(start_of(path, options.encoding)):
            raise InputError(f"{path} does not name its values. Save it as a list of records.")
        return []
    names = max(refusals, key=lambda names: len(fields_named(names, options.chosen)))
    if fields_named(names, options.chosen) >= _FIX or may_hold_fixes(
        start_of(path, options.encoding)
    ):
        raise refusals[names]
    raise NoTraces(str(refusals[names]))


@dataclass(frozen=True)
class Json:
    path: Path
    columns: ColumnMap
    options: ReadOptions

    def __str__(self) -> str:
        return f"JSON, {self.columns}"

    def blocks(self) -> Iterator[Block]:
        names, check = self.columns.names, cache(self._refuse_other_columns)
        records = _records(self.path, self.options)
        systems: set[str | None] = set()
        while some := list(islice(records, BLOCK_ROWS)):
            for keys in set(map(tuple, some)):
                check(keys)
            systems |= {record.get(CRS_FIELD) for record in some}
            if len(systems) > 1:
                raise InputError(f"{self.path} mixes coordinate systems. Give each its own file.")
            time, lat = names[self.columns.time_roles[1]], names[self.columns.lat]
            fixes = [record for record in some if time in record or lat in record]
            rows = [list(map(record.get, names)) for record in fixes]
            yield Block.of_rows(rows, self.columns, misshapen=len(some) - len(fixes))

    def _refuse_other_columns(self, keys: Sequence[str]) -> None:
        """Or the first record, which is one person's, would choose for everyone."""
        try:
            own = match_columns(keys, self.options, str(self.path))
        except InputError as error:
            _refuse_if_ambiguous(error, keys, self.options)
            return  # It lacks a field, and is dropped for that.
        if str(replace(own, crs=self.columns.crs)) != str(self.columns):
            raise InputError(
                f"Some records of {self.path} read as {self.columns} and others as {own}. Give "
                "them all the same keys, or name the right ones with --columns."
            )


def _refuse_if_ambiguous(error: InputError, keys: Sequence[str], options: ReadOptions) -> None:
    """Another record, with fewer keys, must not settle which of this one's is meant."""
    if not isinstance(error, MissingColumn) and fields_named(keys, options.chosen) >= _FIX:
        raise error


def _records(path: Path, options: ReadOptions) -> Iterator[Record]:
    named = cache(partial(fields_named, chosen=options.chosen))
    flattener = Flattener(
        has_place=lambda keys: named(tuple(keys)) >= {"lat", "lon"},
        is_fix=lambda keys: named(tuple(keys)) >= _FIX,
        is_passed_on=lambda key: (
            key in (options.label, options.traveller, options.trip, *options.tested)
            or "person" in named((key,))
            or bool(options.trips and matching(TRIP_ID, [key]))
        ),
    )
    try:
        for value in _values(path, options.encoding):
            yield from flattener.records(value)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply. Save it as a list of records.") from None


def _values(path: Path, encoding: str) -> Iterator[Any]:
    """One for each line, or None for a broken line, or one for the whole file."""
    with io.TextIOWrapper(open_bytes(path), encoding) as text:
        lines = iter(lambda: _within_limit(text.readline(_MOST_CHARACTERS), path), "")
        filled = filter(None, (line.lstrip("\ufeff\x1e \t\n") for line in lines))
        if (first := next(filled, None)) is None:
            return
        if (value := _line(first)) is not None:
            yield from chain([value], map(_line, filled))
            return
        second, opens_list = next(filled, ""), "[" in (first[0], first.rstrip()[-1])
        if kind(path) in JSON_LINES and not opens_list and isinstance(_line(second), dict):
            yield from map(_line, chain([first, second], filled))
            return
        whole = _within_limit(first + second + text.read(_MOST_CHARACTERS), path)
    try:
        yield _decode(whole)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path} is not whole JSON ({error.msg}, line {error.lineno}). Export it again."
        ) from None


def _line(line: str) -> Any:
    try:
        return _decode(line)
    except json.JSONDecodeError:
        return None


def _within_limit(text: str, path: Path) -> str:
    if len(text) >= _MOST_CHARACTERS:
        raise InputError(
            f"{path} is one JSON value of over {_MOST_CHARACTERS // 10**6} MB, too much to hold "
            "in memory. Save it as JSON Lines, CSV or Parquet."
        )
    return text
