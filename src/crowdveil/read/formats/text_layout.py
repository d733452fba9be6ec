"""Works out the layout of a delimited text file from its first lines.

Only a header, the user's --columns, or a well-known layout decides. Rows never vote.
"""

import csv
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import DELIMITERS, bare_name, head, reading
from crowdveil.read.columns import (
    TIME_PARTS,
    ColumnMap,
    as_trip,
    distinct,
    match_columns,
    placed,
    with_condition,
)
from crowdveil.read.formats.header_line import HeaderLine
from crowdveil.read.options import FIELDS, NOT_COLUMNS, ONE_PERSON, ReadOptions
from crowdveil.read.usual_names import is_position

_NUMBER = r"[-+]?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?"
# Well-known layouts without a header: Cabspotting, and SNAP's Gowalla and Brightkite check-ins.
_KNOWN_LAYOUTS = {
    rf"{_NUMBER} {_NUMBER} [01] [0-9]{{9,10}}": {
        "person": "@file", "time": "4", "lat": "1", "lon": "2",
    },
    rf"[^\t]+\t[0-9-]{{10}}T[0-9:]{{8}}Z\t{_NUMBER}\t{_NUMBER}\t\w+": {
        "person": "1", "time": "2", "lat": "3", "lon": "4",
    },
}  # fmt: skip
_T_DRIVE = r"([^,]+),[0-9-]{10} [0-9:]{8},-?([0-9]+(?:\.[0-9]+)?),-?([0-9]+(?:\.[0-9]+)?)"


@dataclass(frozen=True)
class TextLayout:
    delimiter: str
    lines_to_skip: int
    width: int
    columns: ColumnMap
    title: "TextLayout | None" = None  # a line above the header that could be one too

    def fits(self, line: str) -> bool:
        return _has_place(split_row(line, self.delimiter), self.columns)

    def __str__(self) -> str:
        header = f"header on line {self.lines_to_skip}" if self.lines_to_skip else "no header"
        return f"text split by {DELIMITERS[self.delimiter]}, {header}, {self.columns}"


def find_layout(path: Path, options: ReadOptions) -> TextLayout | None:
    """None for a file with nothing in it."""
    with reading(path, options.encoding):
        lines = head(path, options.encoding)
        if not any(line.strip('\t;|, "\r') for line in lines):
            return None
        # Positions need no header, and looking for one would let a row of data pass for it.
        header = None if by_position(options) else _with_header(lines, options, path)
        return header or _without_header(lines, options, path)


def split_row(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter), [])


def fitting_delimiters(lines: list[str], columns: ColumnMap) -> dict[str, int]:
    """Those that give some line numbers for lat and lon, each with that line's width."""
    widths = {}
    for delimiter in DELIMITERS:
        rows = (split_row(line, delimiter) for line in reversed(lines) if delimiter in line)
        if fitting := next((row for row in rows if _has_place(row, columns)), None):
            widths[delimiter] = len(fitting)
    return widths


def _with_header(lines: list[str], options: ReadOptions, path: Path) -> TextLayout | None:
    """The header is the first line that names all that is needed; titles above it are skipped."""

    def layout(line: HeaderLine) -> TextLayout:
        names = [name.strip(' "\xa0') for name in line.names]
        columns = match_columns(names, options, str(path))
        return TextLayout(line.delimiter, line.number, len(names), columns)

    def usable(line: HeaderLine) -> TextLayout | None:
        with suppress(InputError):
            return layout(line)
        return None

    best: HeaderLine | None = None
    settled = title = None
    for number, text in enumerate(lines, 1):
        splits = [(delimiter, split_row(text, delimiter)) for delimiter in DELIMITERS]
        if any(_looks_like_data(*split) for split in splits) or (settled and settled.fits(text)):
            break  # What a row of data holds must never pass for a header.
        line = max(
            (HeaderLine(number, *split, options.chosen) for split in splits), key=HeaderLine.rank
        )
        if len(line.named) < 2:
            continue
        if best is None or not best.complete:
            if best is None or line.rank() > best.rank() or line.is_sure:
                best = line
        elif line.is_sure and not best.is_sure:
            best, title = line, settled
        elif settled and len(best.named) < 3 and line.complete:
            # Two names are little to go by. Either line could be the header, or someone's row.
            rival = usable(line)
            if rival and rival.columns.used != settled.columns.used:
                raise InputError(
                    f"Line {best.number} or line {number} of {path} could be the header. Remove "
                    "the other, or give all four --columns by position."
                )
        if best.is_sure and len(best.named) >= 3:
            break
        settled = usable(best) if best.complete else None
    return replace(layout(best), title=title) if best else None


def _looks_like_data(delimiter: str, values: list[str]) -> bool:
    # A title may well hold whole numbers between spaces, but hardly any with decimals.
    decimal = r"[-+]?[0-9]+[.,][0-9]+([eE][-+]?[0-9]+)?"
    number = decimal if delimiter in " ," else _NUMBER
    return is_row_of_data(sum(bool(re.fullmatch(number, each.strip())) for each in values), values)


def is_row_of_data(numbers: int, values: list[str]) -> bool:
    """A title may hold two numbers, such as a year and a week. A fix has digits in its time too."""
    return numbers >= 2 and sum(bool(re.search(r"\d", value)) for value in values) >= 3


def _without_header(lines: list[str], options: ReadOptions, path: Path) -> TextLayout:
    chosen = options.columns
    known = [
        positions
        for pattern, positions in _KNOWN_LAYOUTS.items()
        if any(re.fullmatch(pattern, line.strip()) for line in lines)
    ]
    usual = known[0] if len(known) == 1 else {}
    if not known and _is_t_drive(lines, path):
        usual = {"person": "1", "time": "2", "lon": "3", "lat": "4"}
    if usual.get("person") == "@file" and not path.name.startswith("new_"):
        # Only Cabspotting's own file names are sure to be people's. Others may be days.
        usual = {field: column for field, column in usual.items() if field != "person"}
    columns = by_position(options, usual)
    first = next(line for line in lines if line.strip())
    if columns is None:
        raise InputError(
            f"{path} has no header that names the person, time, lat and lon columns"
            f"{f' as {dict(chosen)}' if chosen else ''}. It begins {first[:120]!r}. Give all four "
            "by name or by position from 1, such as --columns person=1,time=2,lat=3,lon=4 "
            "(person=@file if each file holds one person, or --unit trip if there is no person)."
        )
    widths = fitting_delimiters(lines, columns)
    if len(widths) != 1:
        cause = "mixes delimiters" if widths else f"has no numbers for lat and lon at {columns}"
        raise InputError(
            f"{path} {cause}. It begins {first[:120]!r}. Correct --columns, or add a header."
        )
    ((delimiter, width),) = widths.items()
    return TextLayout(delimiter, 0, width, columns)


def _is_t_drive(lines: list[str], path: Path) -> bool:
    """Other files have the same shape with lat before lon, so the shape alone is not enough.

    Either the file is named after its taxi, or no longitude could be a latitude.
    """
    rows = [row.groups() for line in lines if (row := re.fullmatch(_T_DRIVE, line.strip()))]
    if any(float(lat) > 90 >= float(lon) for _, lon, lat in rows):
        return False
    lons = [float(lon) for _, lon, lat in rows if 0 < float(lon) <= 180 and float(lat) <= 90]
    return any(taxi == bare_name(path) for taxi, _, _ in rows) or min(lons, default=0) > 90


def by_position(options: ReadOptions, usual: Mapping[str, str] | None = None) -> ColumnMap | None:
    chosen = {"person": ONE_PERSON} if options.one_person else {}
    chosen |= {**(usual or {}), **options.chosen}
    if set(chosen) != set(FIELDS):
        return None
    time = chosen["time"].split("+", TIME_PARTS - 1)
    ids = [chosen["person"], options.traveller, options.trip]
    destination = options.columns.get("destination")
    end = options.columns.get("end", chosen["time"]).split("+", TIME_PARTS - 1)
    texts = [*time, *end, chosen["lat"], chosen["lon"], *filter(None, [options.label, destination])]
    texts += [text for text in ids if text and text not in NOT_COLUMNS] + options.tested
    if not all(is_position(text) and int(text) > 0 for text in texts):
        return None
    at = {text: int(text) - 1 for text in texts}
    person, traveller = at.get(chosen["person"], chosen["person"]), options.traveller
    columns = ColumnMap(
        person, tuple(map(at.__getitem__, time)), at[chosen["lat"]], at[chosen["lon"]]
    )
    label, whose = at.get(options.label or ""), traveller and at.get(traveller, traveller)
    trip = options.trip and at.get(options.trip, options.trip)
    start = replace(columns, label=label, traveller=whose, trip=trip, crs=options.crs)
    start = placed(start, options)
    if destination:
        ended, place = tuple(map(at.__getitem__, end)), at[destination]
        start = as_trip(start, replace(start, time=ended, lat=place, lon=place), options)
    return with_condition(distinct(start), options, "")


def _has_place(values: list[str], columns: ColumnMap) -> bool:
    tests = dict.fromkeys((columns.lat, columns.lon), rf"\s*{_NUMBER}\s*")
    if columns.lat == columns.lon:  # An id may be any text, so the time has to tell.
        tests = {columns.time[0]: r"[^\t;|,]*\d[^\t;|,]*"}
    return len(values) > max(columns.used) and all(
        re.fullmatch(pattern, values[column]) for column, pattern in tests.items()
    )
