"""Streams delimited text files to DuckDB, a block at a time and with every value as text."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from crowdveil.domain.errors import InputError
from crowdveil.traces.files import open_bytes
from crowdveil.traces.text_layout import TextLayout, fitting_delimiters, reading, split_row

_SCHEMA = pa.schema([(name, pa.string()) for name in ("person", "date", "time", "lat", "lon")])
_BLOCK_BYTES = 1 << 21
_MOST_UNEVEN = 1_000_000  # in a row: Arrow hands back nothing until a row fits, so they pile up


class TextRows:
    """An Arrow stream that starts afresh each time DuckDB scans it."""

    def __init__(self, layouts: Mapping[Path, TextLayout], encoding: str) -> None:
        self._layouts, self._encoding = layouts, encoding
        self.misshapen = 0  # rows of the latest scan with too few or too many values
        self.files_read = 0
        self.error: InputError | None = None  # DuckDB would hand it back as mere text

    @property
    def fraction_done(self) -> float | None:
        return self.files_read / len(self._layouts) if len(self._layouts) > 1 else None

    def __arrow_c_schema__(self) -> object:
        return _SCHEMA.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(_SCHEMA, self._batches()).__arrow_c_stream__()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        self.misshapen = self.files_read = 0
        try:
            for path, layout in self._layouts.items():
                with reading(path, self._encoding):
                    for values in self._blocks(path, layout):
                        yield _fields(values, path, layout)
                self.files_read += 1
        except InputError as error:
            self.error = error
            raise

    def _blocks(self, path: Path, layout: TextLayout) -> Iterator[dict[int, pa.Array]]:
        """The used columns by position, for one block of rows after another."""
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
                        encoding=self._encoding,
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
                yield {column: batch[column] for column in layout.columns.used}
                if uneven:
                    yield self._recovered(uneven, path, layout)
        if uneven:
            yield self._recovered(uneven, path, layout)

    def _recovered(self, lines: list[str], path: Path, layout: TextLayout) -> dict[int, pa.Array]:
        """Takes lines of another width out of `lines`, and keeps those that are still clear.

        Without a header the width came from one row, so it must not decide another row's fate.
        With one, extra values mean a stray delimiter, which may have shifted the columns.
        """
        used, rows = layout.columns.used, []
        while lines:
            line = lines.pop()
            if "\n" in line.strip() or "\r" in line.strip():
                raise _stray_quote(path, line)
            values = split_row(line, layout.delimiter)
            shifted = layout.lines_to_skip and "".join(values[layout.width :]).strip()
            if len(values) > max(used) and not shifted:
                rows.append(values)
            elif not layout.lines_to_skip and fitting_delimiters([line], layout.columns):
                # Or the first rows, which may all be one person's, would choose for everyone.
                raise InputError(f"{path} mixes delimiters, as in {line[:80]!r}. Use one kind.")
            elif "".join(values).strip():
                self.misshapen += 1
        return {column: pa.array([row[column] for row in rows], pa.string()) for column in used}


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


def _fields(values: dict[int, pa.Array], path: Path, layout: TextLayout) -> pa.RecordBatch:
    columns = layout.columns
    rows = len(values[columns.lat])
    if isinstance(columns.person, int):
        person = values[columns.person]
    else:
        person = pa.repeat(columns.person_from(path), rows)
    date = values[columns.time[0]] if len(columns.time) == 2 else pa.nulls(rows, pa.string())
    fields = [person, date, values[columns.time[-1]], values[columns.lat], values[columns.lon]]
    return pa.record_batch(list(map(pc.utf8_trim_whitespace, fields)), schema=_SCHEMA)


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
