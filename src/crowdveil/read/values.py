"""Columns as SQL, and the SQL that turns one into an id or a coordinate, row by row."""

import hashlib
from dataclasses import dataclass

_INTEGERS = ("INT", "INTEGER")
_ZERO_UUID = "00000000-0000-0000-0000-000000000000"
# What databases and spreadsheets write for a missing value. A bare NA may be someone's id.
MISSING_IDS = ("", "NULL", "\\N", "#N/A", "<NA>")
# What devices report in place of an id: all zeros, all ones, the hardware address that phones show
# to apps, the id that many early Androids shared, and the digests that exporters make of no id.
_OPTED_OUT = [
    *(digit * size for digit in "0f" for size in (12, 14, 15, 16, 32, 40, 64)),
    "020000000000",
    "9774d56d682e549c",
    *(
        hashlib.new(digest, text.encode(), usedforsecurity=False).hexdigest()
        for digest in ("md5", "sha1", "sha256")
        for text in ("", _ZERO_UUID)
    ),
]
_ADDRESS = r"[0-9a-f]{12,}|[0-9a-f]{2}([-: ][0-9a-f]{2}){5,7}|[0-9a-f]{4}([-.][0-9a-f]{4}){2}"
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


def id_text(value: Value) -> str:
    return value.text if value.trimmed else f"trim({value.sql}::VARCHAR, '{_SPACES}')"


def person_sql(value: Value) -> str:
    """The id as text, spelled one way, or NULL: a person under two ids would have twice the cap.

    pandas writes 7 as 7.0 when any id is missing, an accent can be one character or two, and a
    space can be a no-break one.
    """
    text = id_text(value)
    mangled = f"contains({text}, '+') AND regexp_full_match({text}, '{_EXPONENT}')"
    if value.type in ("DOUBLE", "FLOAT"):
        text = f"CASE WHEN isfinite({value.sql}) THEN {text} END"
        exact_below = 2 ** (53 if value.type == "DOUBLE" else 24)
        mangled = f"isfinite({value.sql}) AND abs({value.sql}) >= {exact_below}"
    missing = " OR ".join(f"{text} = {quoted(each)}" for each in MISSING_IDS)
    # nfc_normalize cuts a text short at a NUL.
    spelled = f"nfc_normalize(replace(replace({text}, '\u00a0', ' '), chr(0), '\ufffd'))"
    return f"""CASE {_hexadecimal(text)}
        WHEN {mangled} THEN error({quoted(_LOST_DIGITS)})
        WHEN strlen({text}) <= 4 AND ({missing}) THEN NULL
        WHEN contains({text}, '.0') AND regexp_full_match({text}, '-?\\d+\\.0+')
            THEN split_part({text}, '.', 1)
        WHEN strlen({text}) = length({text}) THEN {text}
        ELSE {spelled} END"""


def _hexadecimal(text: str) -> str:
    """The cases of a UUID, a digest or a hardware address, whatever its case and separators.

    The first is only quicker. It goes by the shape alone: no two such long ids differ just in case.
    """
    starts = {each[:3] for each in _OPTED_OUT if len(each) >= 32}
    starts |= set(map(str.upper, starts))
    real = " AND ".join(f"NOT prefix({text}, '{start}')" for start in sorted(starts))
    size = f"strlen({text})"
    shaped = f"{size} IN (40, 64) OR ({size} = 36 AND instr({text}, '-') = 9)"
    uuid = f"TRY_CAST(if({size} = 45, {text}[10:], {text}) AS UUID)"
    no_uuids = [each for each in _OPTED_OUT if len(each) == 32]
    digits = f"lower(regexp_replace({text}, '[-:. ]', '', 'g'))"
    return f"""WHEN {size} >= 36 AND ({shaped}) AND {real} AND {size} = length({text})
            THEN lower({text})
        WHEN ({size} BETWEEN 32 AND 38 OR ({size} = 45 AND {text} ILIKE 'urn:uuid:%'))
            AND {uuid} IS NOT NULL
            THEN if(list_contains({no_uuids}::UUID[], {uuid}), NULL, {uuid}::VARCHAR)
        WHEN {size} >= 12 AND regexp_full_match({text}, '(?i){_ADDRESS}')
            THEN if(list_contains({_OPTED_OUT}, {digits}), NULL, {digits})"""


def coordinate_sql(value: Value, projected: bool) -> str:
    if value.is_number:
        return f"CAST({value.sql} AS DOUBLE)"
    # No angle reaches a thousand, so its comma can only be a decimal mark.
    mended = f"replace(replace({value.text}, ',', '.'), '\u2212', '-')"
    if projected:  # 583,960 could be either.
        mended = f"CASE WHEN NOT regexp_full_match({value.text}, '{_GROUPED}') THEN {mended} END"
    return f"coalesce(TRY_CAST({value.text} AS DOUBLE), TRY_CAST({mended} AS DOUBLE))"
