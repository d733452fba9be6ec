"""A workbook with a sheet for each table, after one that says what they are."""

import math
from pathlib import Path
from typing import Any

import pyarrow as pa
import xlsxwriter

from crowdveil.exports.atlas import Atlas, moments

_OPTIONS = {
    "constant_memory": True,
    "default_date_format": "yyyy-mm-dd hh:mm",
    "remove_timezone": True,
    "strings_to_urls": False,
}


def write_workbook(atlas: Atlas, file: Path) -> None:
    with file.open("wb") as sink, xlsxwriter.Workbook(sink, _OPTIONS) as book:
        bold, wrapped = book.add_format({"bold": True}), book.add_format({"text_wrap": True})
        about = _sheet(book, "About")
        about.set_column(0, 0, 20, bold)
        about.set_column(1, 1, 100, wrapped)
        for number, fact in enumerate({"Title": atlas.title, **atlas.facts}.items()):
            about.write_row(number, 0, fact)
        for layer in atlas.layers:
            sheet, number = _sheet(book, layer.name), 0
            for batch in layer.batches():
                columns = _columns(batch)
                if not number:
                    sheet.write_row(0, 0, columns, bold)
                    sheet.set_column(0, len(columns) - 1, 17)
                    sheet.freeze_panes(1, 0)
                    sheet.autofilter(0, 0, layer.rows, len(columns) - 1)
                for row in zip(*columns.values(), strict=True):
                    sheet.write_row(number := number + 1, 0, row)


def _sheet(book: Any, name: str) -> Any:
    sheet = book.add_worksheet(name)
    # A zone called =cmd() or {=cmd()} stays text.
    sheet.add_write_handler(str, lambda on, *arguments: on.write_string(*arguments))
    return sheet


def _columns(batch: pa.RecordBatch) -> dict[str, list[Any]]:
    """A sheet's times have no zone, so the offset tells apart an hour that came twice."""
    times = {name: (distinct, of_row) for name, distinct, of_row in moments(batch)}
    columns: dict[str, list[Any]] = {}
    for name in batch.schema.names:
        if name in times:
            distinct, of_row = times[name]
            offsets = [each.isoformat()[19:] for each in distinct]
            columns[name] = [distinct[at] for at in of_row]
            columns[f"{name}_utc_offset"] = [offsets[at] for at in of_row]
        else:
            columns[name] = [None if each == math.inf else each for each in batch[name].to_pylist()]
    return columns
