"""The columns of a file or a data frame, each with its meaning."""

import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.errors import InputError
from crowdveil.model.small_tables import table_rows

# In order of preference; compared in lower case, by letters alone.
NAMES = {
    "cell": (
        "cell", "cellid", "id", "zoneid", "locationid", "geoid", "fips", "zip", "zipcode", "zone",
        "location", "region", "area", "tract", "county", "index", "name",
    ),
    "count": ("noisy", "noisycount", "count", "counts", "cases", "observed", "events"),
    "time": ("time", "date", "datetime", "timestamp", "step", "day", "week", "month", "year"),
    "expected": ("expected", "expectedcount", "expectedcases", "baseline"),
    "population": ("population", "pop"),
    "variance": ("variance",),
    "lat": ("lat", "latitude"),
    "lon": ("lon", "lng", "long", "longitude"),
    "x": ("x", "easting"),
    "y": ("y", "northing"),
}  # fmt: skip
_TOTAL = "(grand )?totals?:?"
_TITLE_LINES = 20
_MISSING = ["", "na", "n/a", "nan", "null"]
_THOUSANDS = r"^-?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?$"


@dataclass(frozen=True)
class Rows:
    """`fields` says which column holds what. A file without a header starts with none."""

    origin: str
    table: pa.Table
    fields: Mapping[str, int]
    has_header: bool

    def laid_out(self, *fields: str) -> Self:
        """Gives the columns of a file without a header their meanings, in order."""
        if self.table.num_columns < len(fields):
            raise InputError(
                f"{self.origin} needs a header that names its columns, or {len(fields)} values a "
                f"line: {', '.join(fields)}. It begins {self._row(0)}."
            )
        return replace(self, fields={field: at for at, field in enumerate(fields)})

    def column(self, field: str) -> pa.Array:
        if field not in self.fields:
            raise InputError(
                f"{self.origin} has no column for the {field}. Name one {NAMES[field][0]!r}"
                f"{f', or give --columns {field}=NAME' * (field in ('cell', 'count'))}. Its "
                f"columns are: {', '.join(self.table.column_names)}."
            )
        return self.table.column(self.fields[field]).combine_chunks()

    def texts(self, field: str) -> pa.Array:
        try:
            return pc.utf8_trim_whitespace(self.column(field).cast(pa.string())).fill_null("")
        except pa.ArrowException as error:
            raise InputError(f"The {field} of {self.origin} must be text or numbers.") from error

    def distinct(self, field: str) -> tuple[list[str], np.ndarray]:
        """The different values in order of appearance, and each row's place among them."""
        texts = self.texts(field)
        self.refuse(pc.equal(texts, ""), f"has no {field}", "Fill it in, or remove the row.")
        coded = texts.dictionary_encode()
        return coded.dictionary.to_pylist(), coded.indices.to_numpy().astype(np.int64)

    def covariates(self) -> list[str]:
        """For each row of a file without a header, its values after those that have a meaning."""
        rest = [] if self.has_header else self.table.columns[max(self.fields.values()) + 1 :]
        if not rest:
            return [""] * self.table.num_rows
        return list(pc.binary_join_element_wise(*rest, " ").to_pylist())

    def numbers(self, field: str) -> Floats:
        """NaN where one is missing."""
        if pa.types.is_floating((column := self.column(field)).type):
            return np.asarray(column.to_numpy(zero_copy_only=False), np.float64)
        texts = pc.utf8_lower(pc.utf8_normalize(self.texts(field), "NFKC"))
        texts = pc.if_else(pc.is_in(texts, pa.array(_MISSING)), None, texts)
        texts = pc.replace_substring(texts, "−", "-")
        texts = pc.replace_substring_regex(texts, r"[ '\x{2019}]([0-9]{3})\b", r"\1")
        # A mark is the decimal one if it comes last, unless it could stand between thousands.
        marked = texts.filter(pc.match_substring_regex(texts, "[.,]"))
        decimals = marked.filter(pc.invert(pc.match_substring_regex(marked, _THOUSANDS)))
        commas = pc.any(pc.match_substring(marked, ",")).as_py()
        if not len(decimals) and (commas or field == "population"):
            cause = f"has a {field} that can be read in two ways"
            remedy = "Leave out marks between thousands, or add a fourth decimal."
            self.refuse(pc.is_in(texts, marked), cause, remedy)
        if commas:
            in_commas = pc.all(pc.match_substring_regex(decimals, r"^[^,]*,[0-9]*$")).as_py()
            grouping = r"\.([0-9]{3})\b" if in_commas else r",([0-9]{3})\b"
            texts = pc.replace_substring_regex(texts, grouping, r"\1")
            texts = pc.replace_substring(texts, ",", ".") if in_commas else texts
        self.refuse(
            pc.invert(pc.match_substring_regex(texts, _NUMBER)).fill_null(False),
            f"has no plain number for the {field}",
            "Write numbers like 1234.5, with a decimal point and no other marks.",
        )
        return np.asarray(texts.cast(pa.float64()).to_numpy(zero_copy_only=False))

    def refuse(self, wrong: Any, cause: str, remedy: str) -> None:
        for row in np.flatnonzero(np.asarray(wrong))[:1]:
            raise InputError(f"The row {self._row(row)} of {self.origin} {cause}. {remedy}")

    def refuse_repeats(self, keys: Ints, what: str, remedy: str) -> None:
        repeated = np.ones(len(keys), np.bool_)
        repeated[np.unique(keys, return_index=True)[1]] = False
        self.refuse(repeated, f"repeats {what}", remedy)

    def _row(self, row: int) -> str:
        return repr(" ".join(str(column[row].as_py()) for column in self.table.columns)[:100])


def read_rows(source: Any, encoding: str, columns: str | Mapping[str, str] | None = None) -> Rows:
    chosen = _chosen(columns)
    origin = str(source) if is_path(source) else "the table"
    if is_path(source) and not origin.lower().endswith(".parquet"):
        table, named = _text_table(lines_of(source, encoding), chosen, origin)
    else:
        table, named = _arrow_table(source, origin), True
    if not table.num_rows:
        raise InputError(f"There are no rows in {origin}.")
    fields = _fields(table.column_names if named else [""] * table.num_columns, chosen)
    for field in chosen.keys() - fields.keys():
        raise InputError(
            f"--columns {field}={chosen[field]} matches nothing in {origin}. Its columns are: "
            f"{', '.join(table.column_names)}."
        )
    if named and not fields:
        Rows(origin, table, fields, named).column("cell")
    return Rows(origin, table, fields, named)


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def lines_of(path: Any, encoding: str) -> list[list[str]]:
    rows = table_rows(Path(path), encoding)
    return [[unicodedata.normalize("NFC", value) for value in row] for row in rows]


def mismatch(
    origin: str, value: str, other: str, known: list[str], what: str = "cell"
) -> InputError:
    hint = " --columns cell=NAME and --zone-id choose where ids are read from." * (what == "cell")
    return InputError(
        f"{origin} has the {what} {value!r}, which is not in {other}, where they are like "
        f"{', '.join(map(repr, known[:3]))}. Use the same in both.{hint}"
    )


def _text_table(
    lines: list[list[str]], chosen: Mapping[str, str], origin: str
) -> tuple[pa.Table, bool]:
    by_name = {field: name for field, name in chosen.items() if not name.isdecimal()}
    # A header names two known things, or one with no number beside it. Titles may come first.
    known = [
        len(_fields(line, by_name)) * (len(line) > 1 and not re.match(_NUMBER, line[1]))
        for line in lines[:_TITLE_LINES]
    ]
    header = known.index(max(known)) if any(known) else -1
    lines = lines[max(header, 0) :]
    if header >= 0 and re.fullmatch(_TOTAL, next(filter(None, lines[-1])), re.IGNORECASE):
        lines.pop()
    # Columns may be lined up with several tabs, or in SaTScan's files with tabs and spaces.
    filled = [[value for value in line if value] for line in lines]
    for tidied in (filled, lines, [" ".join(line).split() for line in lines]):
        if len(set(map(len, tidied))) == 1 and (header < 0 or tidied is filled):
            lines = tidied
            break
    body = lines[header >= 0 :]
    names = lines[0] if header >= 0 else [str(at + 1) for at in range(len(body and body[0]))]
    for line in body:
        if len(line) > len(names) or (header < 0 and len(line) < len(names)):
            raise InputError(
                f"The row {' '.join(line)[:100]!r} of {origin} has {len(line)} values, and "
                f"{' '.join(names if header >= 0 else body[0])[:100]!r} has {len(names)}. Give "
                "every row the same columns, and write decimals with a point."
            )
    columns = [[line[at] if at < len(line) else "" for line in body] for at in range(len(names))]
    return pa.table([pa.array(column, pa.string()) for column in columns], names), header >= 0


def _arrow_table(source: Any, origin: str) -> pa.Table:
    try:
        return pq.read_table(source) if is_path(source) else pa.table(source)
    except (OSError, TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read {origin} ({error}). Give a path, or a pandas, Polars or Arrow table. "
            "For an array, use crowdveil.find_hotspots."
        ) from error


def _fields(names: list[str], chosen: Mapping[str, str]) -> dict[str, int]:
    lower = [name.strip().lower() for name in names]
    fields = {
        field: int(name) - 1 if name.isdecimal() else lower.index(name.lower())
        for field, name in chosen.items()
        if (0 < int(name) <= len(names) if name.isdecimal() else name.lower() in lower)
    }
    plain = [re.sub(r"[\s_.-]", "", name) for name in lower]
    for field in (field for field in NAMES if field not in chosen):
        places = (plain.index(name) for name in NAMES[field] if name in plain)
        if (at := next((at for at in places if at not in fields.values()), None)) is not None:
            fields[field] = at
    return fields


def _chosen(columns: str | Mapping[str, str] | None) -> dict[str, str]:
    if isinstance(columns, str):
        columns = dict(part.partition("=")[::2] for part in columns.split(",") if part.strip())
    chosen = {field.strip(): str(name).strip() for field, name in (columns or {}).items()}
    if not (chosen.keys() <= NAMES.keys() and all(chosen.values())):
        raise InputError(
            f"--columns takes FIELD=NAME or FIELD=POSITION, for the fields {', '.join(NAMES)}."
        )
    return chosen
