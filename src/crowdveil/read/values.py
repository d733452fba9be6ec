"""Columns as SQL, and the SQL that turns one into an id or a coordinate, row by row."""

from dataclasses import dataclass

_INTEGERS = ("INT", "INTEGER")
# What databases and spreadsheets write for a missing value. A bare NA may be someone's id.
MISSING_IDS = ("", "NULL", "\\N", "#N/A", "<NA>")
_EXPONENT = r"-?\d([.,]\d+)?[eE]\+\d\d"
_SPACES = " \t\r\n\u00a0"
_GROUPED = r"\D?[1-9]\d{0,2},\d{3}"
_LOST_DIGITS = (
    "Some ids were saved as floating-point numbers and have lost digits, so different people "
    "would count as one. Export the ids as text."
)


def quoted(text: str) -> str:
    """A string literal: user's text never becomes SQL."""
    return "'" + text.replace("'", "''") + "'"


@dataclass(frozen=True)
class Value:
    sql: str
    type: str
    trimmed: bool = False
    utc: bool = False  # for times: those without an offset are UTC, not local
    instant: bool = False  # for times: they are UTC whatever --times-in says
    iso_when: str | None = None  # for times: the rows that are ISO whatever --time-format says

    @property
    def is_integer(self) -> bool:
        return self.type.endswith(_INTEGERS)

    @property
    def is_number(self) -> bool:
        return self.is_integer or self.type.startswith(("DOUBLE", "FLOAT", "DECIMAL"))

    @property
    def text(self) -> str:
        text = f"CAST({self.sql} AS VARCHAR)"
        return text if self.trimmed else f"trim({text})"


def person_sql(value: Value) -> str:
    """The id as text, spelled one way: a person under two ids would have twice the cap.

    pandas writes 7 as 7.0 when any id is missing, an accent can be one character or two, and a
    space can be a no-break one.
    """
    text = value.text if value.trimmed else f"trim({value.text}, '{_SPACES}')"
    mangled = f"contains({text}, '+') AND regexp_full_match({text}, '{_EXPONENT}')"
    if value.type in ("DOUBLE", "FLOAT"):
        text = f"CASE WHEN isfinite({value.sql}) THEN {text} END"
        exact_below = 2 ** (53 if value.type == "DOUBLE" else 24)
        mangled = f"isfinite({value.sql}) AND abs({value.sql}) >= {exact_below}"
    return f"""nfc_normalize(CASE
        WHEN {mangled} THEN error({quoted(_LOST_DIGITS)})
        WHEN contains({text}, '.0') THEN regexp_replace({text}, '^(-?\\d+)\\.0+$', '\\1')
        ELSE replace({text}, '\u00a0', ' ') END)"""


def coordinate_sql(value: Value, projected: bool) -> str:
    if value.is_number:
        return f"CAST({value.sql} AS DOUBLE)"
    # No angle reaches a thousand, so its comma can only be a decimal mark.
    mended = f"replace(replace({value.text}, ',', '.'), '\u2212', '-')"
    if projected:  # 583,960 could be either.
        mended = f"CASE WHEN NOT regexp_full_match({value.text}, '{_GROUPED}') THEN {mended} END"
    return f"coalesce(TRY_CAST({value.text} AS DOUBLE), TRY_CAST({mended} AS DOUBLE))"
