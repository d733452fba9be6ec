"""Reads a delimited text file whose layout is known."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import head, open_bytes
from crowdveil.read.columns import ColumnMap, fixed_columns
from crowdveil.read.formats.text_layout import (
    TextLayout,
    find_layout,
    fitting_delimiters,
    split_row,
)
from crowdveil.read.formats.text_rows import Block, raw_bytes
from crowdveil.read.options import ReadOptions
from crowdveil.read.usual_names import plain

_GEOLIFE_PREAMBLE = 6
_GEOLIFE_NAMES = ("lat", "lon", "zero", "altitude", "day number", "date", "time")
_BLOCK_BYTES = 1 << 21
_MOST_UNEVEN = 1_000_000  # in a row: Arrow hands back nothing until a row fits, so they pile up


def delimited_parts(path: Path, options: ReadOptions) -> list["Delimited"]:
    layout = find_layout(path, options)
    return [Delimited(path, layout, options.encoding)] if layout else []


def geolife_parts(path: Path, options: ReadOptions) -> list["Delimited"]:
    """Geolife's .plt: six lines of preamble, then rows in GMT."""
    if not any(lines := head(path, options.encoding)):
        return []
    if any(re.search(r"\d{4}-\d\d-\d\d,\d", line) for line in lines[:_GEOLIFE_PREAMBLE]):
        raise InputError(
            f"{path} lacks the six lines that begin a Geolife file. Rename it to .csv, and give "
            "--columns person=@folder,time=6+7,lat=1,lon=2."
        )
    columns = fixed_columns(_GEOLIFE_NAMES, "@folder", options, path)
    layout = TextLayout(",", _GEOLIFE_PREAMBLE, len(_GEOLIFE_NAMES), columns)
    return [Delimited(path, layout, options.encoding)]


@dataclass(frozen=True)
class Delimited:
    path: Path
    layout: TextLayout
    encoding: str

    @property
    def columns(self) -> ColumnMap:
        return self.layout.columns

    def __str__(self) -> str:
        return f"Geolife, {self.columns}" if self._is_geolife else str(self.layout)

    @property
    def _is_geolife(self) -> bool:
        return self.columns.is_track

    def blocks(self) -> Iterator[Block]:
        path, layout = self.path, self.layout
        uneven: list[str] = []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            uneven.append(row.text)
            return "skip" if len(uneven) <= _MOST_UNEVEN else "error"

        names = [str(column) for column in range(layout.width)]
        with open_bytes(path) as stream, _refusing_if_overrun(uneven, path, layout):
            try:
                reader = pyarrow.csv.open_csv(
                    stream,
                    pyarrow.csv.ReadOptions(
                        column_names=names,
                        skip_rows=layout.lines_to_skip,
                        encoding=self.encoding,
                        block_size=_BLOCK_BYTES,
                        use_threads=False,
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=layout.delimiter,
                        newlines_in_values=True,
                        invalid_row_handler=set_aside,
                    ),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                )
            except pa.ArrowInvalid as error:
                if "Could not skip initial" in str(error) or "Empty CSV" in str(error):
                    return  # A header and nothing after it.
                raise
            for batch in reader:
                _refuse_swallowed_rows(batch, path, layout)
                for row in _rows_of_words(batch, layout.columns):
                    self._refuse_another_header(row)
                values = {column: _unquoted(batch[column]) for column in layout.columns.used}
                yield Block(values, iso=self._is_geolife)
                if uneven:
                    yield self._recovered(uneven)
        if uneven:
            yield self._recovered(uneven)

    def _recovered(self, lines: list[str]) -> Block:
        """Takes lines of another width out of `lines`, and keeps those that are still clear.

        Without a header the width came from one row, so it must not decide another row's fate.
        With one, extra values mean a stray delimiter, which may have shifted the columns.
        """
        path, layout = self.path, self.layout
        used, rows, misshapen = layout.columns.used, [], 0
        while lines:
            line = lines.pop()
            if "\n" in line.strip() or "\r" in line.strip():
                raise _stray_quote(path, line)
            values = split_row(line, layout.delimiter)
            self._refuse_another_header(values)
            if layout.title and layout.title.fits(line) and not layout.fits(line):
                raise InputError(
                    f"Line {layout.title.lines_to_skip} and line {layout.lines_to_skip} of {path} "
                    f"are both headers, and rows such as {line[:80]!r} follow the first. Remove "
                    "the second."
                )
            shifted = layout.lines_to_skip and "".join(values[layout.width :]).strip()
            if len(values) > max(used) and not shifted:
                rows.append(values)
            elif not layout.lines_to_skip and fitting_delimiters([line], layout.columns):
                # Or the first rows, which may all be one person's, would choose for everyone.
                raise InputError(f"{path} mixes delimiters, as in {line[:80]!r}. Use one kind.")
            elif "".join(values).strip():
                misshapen += 1
        block = Block.of_rows(rows, layout.columns, misshapen, self._is_geolife)
        return replace(block, values={key: _unquoted(each) for key, each in block.values.items()})

    def _refuse_another_header(self, row: list[str]) -> None:
        """Exports are often joined end to end, and their columns need not be in one order."""
        columns = self.columns
        if columns.names and not self._is_geolife and not re.search(r"\d[.,]\d", "|".join(row)):
            first, found = [*map(plain, columns.names)], [*map(plain, row)]
            named = {first[used] for used in columns.used}
            if named <= set(found) and any(found.index(n) != first.index(n) for n in named):
                raise InputError(
                    f"{self.path} has a second header with the columns in another order. Split "
                    "it there into two files."
                )


def _rows_of_words(batch: pa.RecordBatch, columns: ColumnMap) -> Iterator[list[str]]:
    """Those with two different words for lat and lon. Missing values are spelled alike."""
    lat, lon = batch[columns.lat], batch[columns.lon]
    words_only = r"^\W*\pL"
    if columns.lat == columns.lon:
        lat, words_only = batch[columns.time[0]], r"^\D+$"
    if raw_bytes(lat).max(initial=0) < ord("A"):
        return iter(())
    words = pc.and_(pc.match_substring_regex(lat, words_only), pc.not_equal(lat, lon))
    return (list(row.values()) for row in batch.filter(words).to_pylist())


def _unquoted(values: pa.Array) -> pa.Array:
    """After a space, as in `1, "a"`, quotation marks stay part of the value."""
    if b'"' not in values.buffers()[2].to_pybytes():
        return values
    return pc.replace_substring_regex(values, r'^\s+"(.*)"\s*$', r"\1")


@contextmanager
def _refusing_if_overrun(uneven: list[str], path: Path, layout: TextLayout) -> Iterator[None]:
    try:
        yield
    except pa.ArrowInvalid as error:
        if len(uneven) <= _MOST_UNEVEN:
            raise
        raise InputError(
            f"Row after row of {path} does not have {layout.width} values, such as "
            f"{uneven[0][:80]!r}. Give the header as many delimiters as the rows have."
        ) from error


def _refuse_swallowed_rows(batch: pa.RecordBatch, path: Path, layout: TextLayout) -> None:
    """A stray quote in one person's row would turn other people's rows into part of a value.

    A line break is harmless only in a column that is not used, with no delimiter after it.
    """
    for position, column in enumerate(batch.columns):
        text = column.buffers()[2].to_pybytes()
        if b"\n" in text or b"\r" in text:
            after = "" if position in layout.columns.used else f".*[{layout.delimiter}]"
            doubtful = column.filter(pc.match_substring_regex(column, f"[\r\n]{after}"))
            if len(doubtful):
                raise _stray_quote(path, doubtful[0].as_py())


def _stray_quote(path: Path, text: str) -> InputError:
    return InputError(
        f"{path} has a quotation mark that is not closed on its row, near {text[:80]!r}, so the "
        "rows after it cannot be told apart. Remove the mark or the line break, or use Parquet."
    )
