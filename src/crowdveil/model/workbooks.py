"""The cells of an Excel or OpenDocument workbook."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import open_bytes


@contextmanager
def workbook(path: Path) -> Iterator[Any]:
    """None for a file with nothing in it."""
    with open_bytes(path) as stream:
        content = stream.read()
    try:
        yield CalamineWorkbook.from_filelike(io.BytesIO(content)) if content else None
    except CalamineError as error:
        raise InputError(
            f"{path} is not a whole workbook, or has a password ({error}). Save it again, or if "
            "it is text, rename it to .csv."
        ) from error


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
