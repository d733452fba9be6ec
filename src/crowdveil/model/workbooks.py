"""The cells of an Excel or OpenDocument workbook."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import open_bytes

_MOST_EMPTY_CELLS = 20_000_000  # A sheet is held as a whole rectangle, at 32 bytes a cell.
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_ODS_TAG = re.compile(rb"<table:(?:covered-)?table(-row|-cell|)([ /][^>]*)?>")


@contextmanager
def workbook(path: Path) -> Iterator[Any]:
    """None for a file with nothing in it."""
    with open_bytes(path) as stream:
        content = stream.read()
    _refuse_far_cells(content, path)
    try:
        yield CalamineWorkbook.from_filelike(io.BytesIO(content)) if content else None
    except CalamineError as error:
        raise InputError(
            f"{path} is not a whole workbook, or has a password ({error}). Save it again, or if "
            "it is text, rename it to .csv."
        ) from error


def _refuse_far_cells(content: bytes, path: Path) -> None:
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        for name in filter(re.compile(r"xl/.*sheets/[^/]*xml|content\.xml").match, book.namelist()):
            with book.open(name) as sheet:
                blocks = _whole_tags(iter(partial(sheet.read, 1 << 20), b""))
                rows, columns, filled = (_ods if name == "content.xml" else _xlsx)(blocks)
            if rows * columns > _MOST_EMPTY_CELLS + 4 * filled:
                raise InputError(
                    f"A sheet of {path} has a stray value far from the others: it reaches row "
                    f"{rows:,} and column {columns:,}. Delete that cell, or save the table as CSV."
                )


def _whole_tags(blocks: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        whole, mark, rest = (rest[-1000:] + block).rpartition(b">")
        yield whole + mark


def _xlsx(blocks: Iterator[bytes]) -> tuple[int, int, int]:
    """The last row and column that have a value, and the number of values."""
    rows = columns = filled = 0
    for cells in filter(None, map(_FILLED_CELL.findall, blocks)):
        letters, numbers = map(set, zip(*cells, strict=True))
        widths = (sum((c - 64) * 26**at for at, c in enumerate(each[::-1])) for each in letters)
        rows, columns = max(rows, *map(int, numbers)), max(columns, *widths)
        filled += len(cells)
    return rows, columns, filled


def _ods(blocks: Iterator[bytes]) -> tuple[int, int, int]:
    """The same, over all the sheets together."""
    rows = columns = filled = row = column = 0
    for kind, attributes in (tag for block in blocks for tag in _ODS_TAG.findall(block)):
        times = int(found[1]) if (found := re.search(rb'-repeated="(\d+)', attributes)) else 1
        if kind != b"-cell":
            row, column = (row + times) * bool(kind), 0
            continue
        column += times
        if b"value-type" in attributes:
            rows, columns, filled = max(rows, row), max(columns, column), filled + 1
    return rows, columns, filled


def sheet_rows(book: Any, name: str) -> Iterator[list[Any]]:
    """From column A, so that positions are those that the user sees."""
    sheet = book.get_sheet_by_name(name)
    if sheet.start is None:
        return
    # Only the first of merged cells holds their value, as where an id stands beside all its rows.
    last_rows = {(top, left): end for (top, left), (end, _) in sheet.merged_cell_ranges or ()}
    margin, carried = [""] * sheet.start[1], {}
    for number, cells in enumerate(sheet.iter_rows()):
        row = margin + cells[-sheet.width :]
        for column in range(len(row)) if last_rows else ():
            if (number, column) in last_rows:
                carried[column] = last_rows[number, column], row[column]
            elif column in carried and number <= carried[column][0]:
                row[column] = carried[column][1]
        yield row


def sheet_texts(path: Path) -> list[list[str]]:
    """The first sheet that has anything in it. Whole numbers are written without decimals."""
    with workbook(path) as book:
        sheets = (list(sheet_rows(book, name)) for name in (book.sheet_names if book else []))
        rows: list[list[Any]] = next(filter(None, sheets), [])
    return [[str(c).removesuffix(".0" * isinstance(c, float)) for c in row] for row in rows]
