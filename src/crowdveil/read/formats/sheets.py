"""Reads the sheets of an Excel or OpenDocument workbook."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import SheetTypeEnum

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import HEAD_LINES
from crowdveil.model.workbooks import sheet_rows, workbook
from crowdveil.read.columns import ColumnMap, match_columns
from crowdveil.read.files import NoTraces, may_hold_fixes
from crowdveil.read.formats.text_layout import by_position, is_row_of_data
from crowdveil.read.formats.text_rows import BLOCK_ROWS, Block
from crowdveil.read.options import ReadOptions
from crowdveil.read.times.parsing import YEAR_LAST
from crowdveil.read.usual_names import fields_named

_log = logging.getLogger(__name__)

_EXACT_BELOW = 1e15  # Excel keeps 15 digits of a number.


def sheet_parts(path: Path, options: ReadOptions) -> list["Sheet"]:
    """Every sheet that holds traces."""
    sheets, others = [], []
    with workbook(path) as book:
        for about in book.sheets_metadata if book else []:
            if about.typ != SheetTypeEnum.WorkSheet:
                continue
            head = list(islice(sheet_rows(book, about.name), HEAD_LINES))
            if sheet := _with_columns(path, about.name, head, options):
                sheets.append(sheet)
            elif any(may_hold_fixes(" ".join(map(str, row))) for row in head):
                raise InputError(
                    f"Sheet {about.name!r} of {path} may hold traces, and no header names its "
                    "time, lat and lon. Give it one or remove it, or give the columns by name or "
                    "by position from 1, such as --columns person=1,time=2,lat=3,lon=4."
                )
            elif any(map(any, head)):
                others.append(repr(about.name))
    if others and not sheets:
        raise NoTraces(f"No sheet of {path} has a header that names a time, a lat and a lon.")
    if others:
        _log.info("Not traces: the sheets %s of %s.", ", ".join(others), path)
    return sheets


@dataclass(frozen=True)
class Sheet:
    path: Path
    name: str
    rows_to_skip: int
    columns: ColumnMap

    def __str__(self) -> str:
        return f"sheet {self.name!r}, {self.columns}"

    def blocks(self) -> Iterator[Block]:
        when, width = self.columns.time[0], max(self.columns.used) + 1
        swappable = written = None
        with workbook(self.path) as book:
            rows = islice(sheet_rows(book, self.name), self.rows_to_skip, None)
            while some := [row + [""] * (width - len(row)) for row in islice(rows, BLOCK_ROWS)]:
                dated: dict[bool, list[list[str]]] = {True: [], False: []}
                for row in some:
                    cell, placed = row[when], row[self.columns.lat] != ""  # A footer is not.
                    if placed and isinstance(cell, date):
                        swappable = cell if cell.month != cell.day <= 12 else swappable
                    elif placed and re.match(YEAR_LAST, str(cell).strip()):
                        written = cell
                    dated[isinstance(cell, date)].append(list(map(_text, row[:width])))
                for iso, texts in dated.items():
                    yield Block.of_rows(texts, self.columns, iso=iso)
        if swappable and written:
            raise InputError(
                f"In {self.path}, some times are dates ({swappable}) and others are text "
                f"({written!r}). A spreadsheet does that when it swaps day and month in all that "
                "it can. Use the file that it was made from."
            )


def _with_columns(
    path: Path, name: str, head: list[list[Any]], options: ReadOptions
) -> Sheet | None:
    if columns := by_position(options):
        return Sheet(path, name, 0, columns)
    for number, row in enumerate(head):
        names = [_text(cell).strip() for cell in row]
        if is_row_of_data(sum(isinstance(cell, float) for cell in row), names):
            break  # What a row of data holds must never pass for a header.
        if fields_named(names, options.chosen) >= {"time", "lat", "lon"}:
            source = f"sheet {name!r} of {path}"
            return Sheet(path, name, number + 1, match_columns(names, options, source))
    return None


def _text(cell: object) -> str:
    if isinstance(cell, int | float) and abs(cell) >= _EXACT_BELOW:
        return f"{cell:.15e}"  # which is refused as an id
    return str(cell)
