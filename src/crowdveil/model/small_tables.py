"""A table that fits in memory and holds no traces, such as counts or places, as rows of text."""

import csv
import io
from pathlib import Path

import pyarrow.parquet as pq

from crowdveil.model.file_kinds import (
    DELIMITERS,
    SHEETS,
    checked_encoding,
    head,
    is_parquet,
    kind,
    open_bytes,
    reading,
)
from crowdveil.model.workbooks import sheet_texts


def table_rows(path: Path, encoding: str = "utf-8") -> list[list[str]]:
    """The rows that have any values, trimmed. Titles and a header are rows like any other.

    Of a workbook, it is the first sheet that has some.
    """
    with reading(path, encoding):
        if is_parquet(path):
            table = pq.read_table(path)
            columns = (["" if v is None else str(v) for v in each.to_pylist()] for each in table)
            rows = [table.column_names, *map(list, zip(*columns, strict=True))]
        else:
            rows = sheet_texts(path) if kind(path) in SHEETS else _split(path, encoding)
    rows = [[value.strip() for value in row] for row in rows]
    for row in rows:
        while row and not row[-1]:
            row.pop()
    return [row for row in rows if row]


def _split(path: Path, encoding: str) -> list[list[str]]:
    """By the first delimiter that half the lines have, or else by any run of blanks."""
    lines = [line for line in head(path, checked_encoding(encoding)) if line.strip()]
    marks = (mark for mark in DELIMITERS if 2 * sum(mark in line for line in lines) >= len(lines))
    mark = next(marks, " ")
    with io.TextIOWrapper(open_bytes(path), encoding) as file:
        text = file.read().removeprefix("\ufeff")
    source = io.StringIO(text.replace("\t", " ") if mark == " " else text)
    return list(csv.reader(source, delimiter=mark, skipinitialspace=True, strict=True))
