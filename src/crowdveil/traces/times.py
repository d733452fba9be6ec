"""SQL that turns a column, whatever its type, into Unix microseconds.

Each expression reads one row alone and gives NULL where it cannot. A time without an offset is
taken in the connection's time zone, unless its column is known to be UTC.
"""

from collections.abc import Sequence
from typing import Literal

import duckdb

from crowdveil.domain.errors import InputError
from crowdveil.traces.values import Value, quoted

DateOrder = Literal["day", "month", "year"]  # which comes first

# The years 1900 to 2199, as for a period.
EARLIEST, LATEST = -2_208_988_800 * 10**6, 7_258_118_400 * 10**6

# A time such as 03/04/2024 stops the query with this, until the order of its parts is settled.
ORDER_UNSETTLED = "the order of day and month is not settled"

_ISO = (
    r"\d{4}[-/]\d\d?[-/]\d\d?"
    r"([ T]\d\d?:\d\d(:\d\d(\.\d+)?)?(Z|[-+](0\d|1[0-4])(:?[0-5]\d)?)?)?"
)
# A spreadsheet's 1.21E+09 has lost its digits, so an exponent needs nine decimals before it.
_UNIX = r"-?\d{1,19}([.,]\d+)?|\d\.\d{9,}[eE]\+?\d\d?"
YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b,?"
SHORT_YEAR = r"^\d\d?[-/.]\d\d?[-/.]\d\d\b"
_REORDERED = {"day": r"\3-\2-\1", "month": r"\3-\1-\2", "year": r"\1-\2-\3"}
_CLOCKS = (" %I:%M:%S %p", " %I:%M %p", " %H:%M:%S", " %H:%M")
_SPELLED_OUT = [
    f"{date}{clock}"
    for date in (
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d %b %Y",
        "%d-%b-%Y",
        "%b %d, %Y",
        "%d %B %Y",
        "%B %d, %Y",
    )
    for clock in _CLOCKS
] + ["%Y%m%dT%H%M%S"]


def check_time_format(database: duckdb.DuckDBPyConnection, time_format: str | None) -> None:
    if "%Z" in (time_format or ""):
        raise InputError(
            "--time-format cannot hold %Z, because names such as BST stand for several zones. "
            "Put the letters themselves in the format, and the zone in --tz."
        )
    if time_format is not None:
        try:
            database.execute(f"SELECT try_strptime('', {quoted(time_format)})")
        except duckdb.Error as error:
            raise InputError(
                f"--time-format {time_format!r} is not a strptime format, such as '%d/%m/%Y %H:%M'."
            ) from error


def joined_time(date: Value, clock: Value) -> Value:
    """A date and a time of day as one text. A `clock` that holds a whole time stands alone."""
    if clock.type.startswith("TIMESTAMP"):
        return clock
    day = f"regexp_replace({date.text}, '[ T]00:00(:00)?([-+]\\d\\d(:\\d\\d)?)?$', '')"
    hour = f"regexp_extract({clock.text}, '^(\\d\\d?)(\\.0+)?$', 1)"  # pandas may write 10.0
    return Value(
        f"""CASE
            WHEN {date.sql} IS NULL THEN {clock.text}
            WHEN {hour} != '' THEN {day} || ' ' || {hour} || ':00'
            WHEN regexp_matches({clock.text}, '^(\\d\\d?:|\\d{{1,6}}([.,]\\d+)?$)')
                THEN {day} || ' ' || {clock.text}
            ELSE {clock.text} END""",
        "VARCHAR",
        trimmed=True,
        utc=date.utc or clock.utc,
    )


def time_sql(value: Value, time_format: str | None, orders: Sequence[DateOrder], utc: bool) -> str:
    """A date such as 03/04/24 is read if all the `orders` agree on it.

    `utc` says that the connection's zone is UTC.
    """
    utc = utc or value.utc
    if value.type.startswith(("TIMESTAMP", "DATE")):
        return f"TRY({_micros(value.sql, utc and not value.type.startswith('TIMESTAMPTZ'))})"
    if time_format is not None:
        given = _micros(f"try_strptime({value.text}, {quoted(time_format)})", utc)
        if value.iso_when is None:
            return given
        return f"CASE WHEN {value.iso_when} THEN {_loosely_iso(value.text, utc)} ELSE {given} END"
    if value.is_number:
        return _unix(value.sql, value.is_integer)
    text = value.text
    year_last = f"error({quoted(ORDER_UNSETTLED)})"
    if orders:
        year_last, *others = (_loosely_iso(_reordered(text, order), utc) for order in orders)
        for other in others:
            year_last = f"CASE WHEN {year_last} = {other} THEN {other} END"
    # The two commonest forms come first, since each test costs a pass over the text.
    return f"""CASE
        WHEN regexp_full_match({text}, '\\d{{10}}') THEN CAST({text} AS BIGINT) * 1000000
        WHEN regexp_full_match({text}, '{_ISO}') THEN {_iso(text, utc)}
        WHEN regexp_full_match({text}, '{_UNIX}')
            THEN {_unix(f"CAST(replace({text}, ',', '.') AS DOUBLE)", integer=False)}
        WHEN regexp_matches({text}, '{YEAR_LAST}') THEN {year_last}
        ELSE {_loosely_iso(text, utc)} END"""


def _reordered(text: str, order: DateOrder) -> str:
    """Year first. As for strptime, a year of two digits is from 1969 to 2068."""
    text = f"regexp_replace({text}, '{YEAR_LAST}', '{_REORDERED[order]}')"
    return (
        rf"regexp_replace(regexp_replace({text}, '^(69|[7-9]\d)-', '19\1-'), '^(\d\d)-', '20\1-')"
    )


def _unix(number: str, integer: bool) -> str:
    """Seconds to nanoseconds, by size. The ranges do not overlap between 1973 and 5138."""
    if integer:
        number = f"TRY_CAST({number} AS BIGINT)"
    nanoseconds = f"{number} // 1000" if integer else f"{number} / 1000"
    return f"""TRY_CAST(CASE
        WHEN {number} < -10000000000 THEN NULL
        WHEN {number} < 100000000000 THEN {number} * 1000000
        WHEN {number} < 100000000000000 THEN {number} * 1000
        WHEN {number} < 100000000000000000 THEN {number}
        ELSE {nanoseconds} END AS BIGINT)"""


def _loosely_iso(text: str, utc: bool) -> str:
    """ISO with the liberties that people take, AM and PM, and months by name."""
    tidy = f"regexp_replace(upper({text}), '[\\s\u00a0\u202f]+', ' ', 'g')"
    iso = tidy
    for pattern, replacement in (
        (r" ?(UTC|GMT|Z)$", "Z"),
        (r"(:\d\d(\.\d+)?) ([-+]\d)", r"\1\3"),
        (r"(:\d\d),(\d)", r"\1.\2"),
        (r"^(\d{4})\.(\d\d?)\.", r"\1-\2-"),
    ):
        iso = f"regexp_replace({iso}, '{pattern}', '{replacement}')"
    formats = ", ".join(map(quoted, _SPELLED_OUT))
    short = ", ".join(quoted(f"%d-%b-%y{clock}") for clock in _CLOCKS)
    # %Y would also take the 24 of 01/03/24, so a year of four digits must be there.
    return f"""CASE
        WHEN regexp_full_match({iso}, '{_ISO}') THEN {_iso(iso, utc)}
        WHEN regexp_matches({text}, '\\d{{4}}')
            THEN {_micros(f"try_strptime({tidy}, [{formats}])", utc)}
        WHEN regexp_matches({text}, '^\\d\\d?-[A-Za-z]{{3}}-')
            THEN {_micros(f"try_strptime({tidy}, [{short}])", utc)}
        END"""


def _iso(text: str, utc: bool) -> str:
    zoned = f"epoch_us(TRY_CAST({text} AS TIMESTAMPTZ))"
    if not utc:
        return zoned
    # A cast to TIMESTAMP is much quicker, but it would drop an offset without a word.
    return f"""CASE WHEN regexp_matches({text}, ':.*[-+]') THEN {zoned}
        ELSE epoch_us(TRY_CAST({text} AS TIMESTAMP)) END"""


def _micros(timestamp: str, utc: bool) -> str:
    return f"epoch_us({timestamp if utc else f'TRY_CAST({timestamp} AS TIMESTAMPTZ)'})"
