"""SQL that turns a column, whatever its type, into Unix microseconds.

Each expression reads one row alone and gives NULL where it cannot. A time on a local clock is
marked as such, for `zoned_sql` to put right: that is too long to repeat for each way of writing it.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal
from zoneinfo import ZoneInfo

import duckdb

from crowdveil.model.errors import InputError
from crowdveil.read.options import ReadOptions
from crowdveil.read.times.joining import TimeParts
from crowdveil.read.times.zoned_text import zoned_text_sql
from crowdveil.read.times.zones import instant_sql
from crowdveil.read.values import quoted

DateOrder = Literal["day", "month", "year"]  # which comes first

ZONED = ("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ_NS")
JOINED = '"joined time"'  # the column that must hold `TimeParts.joined`, whose SQL is long
_LOCAL = 1 << 60  # added to a time on a local clock, which puts it far beyond any other

# A time such as 03/04/2024 stops the query with this, until the order of its parts is settled.
ORDER_UNSETTLED = "the order of day and month is not settled"

_ISO = (
    r"\d{4}[-/]\d\d?[-/]\d\d?"
    r"([ T]\d\d?:\d\d(:\d\d(\.\d+)?)?(Z|[-+](0\d|1[0-4])(:?[0-5]\d)?)?)?"
)
_SHAPE = "2___-__-_____:__:__"
# A spreadsheet's 1.21E+09 has lost its digits, so an exponent needs nine decimals before it.
_UNIX = r"-?\d{1,19}([.,]\d+)?|\d\.\d{9,}[eE]\+?\d\d?"
_PLAIN_DATE = (
    r"(\d\d?/\d\d?/|\d\d?\.\d\d?\.|\d\d?-\d\d?-)(\d{4}|\d\d)"
    r"( ([01]?\d|2[0-3]):\d\d(:\d\d)?| (0?[1-9]|1[0-2]):\d\d(:\d\d)? [AP]M)?"
)
YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b,?"
SHORT_YEAR = r"^\d\d?[-/.]\d\d?[-/.]\d\d\b"
_REORDERED = {"day": r"\3-\2-\1", "month": r"\3-\1-\2", "year": r"\1-\2-\3"}
_MERIDIEM = {
    r"(:\d\d)\.\d+ ?([AP])\.? ?M\.?$|(\d) ?([AP])\.? ?M\.?$": r"\1\3 \2\4M",
    r"( 0?0:[\d:]+) AM$|( (1[3-9]|2\d):[\d:]+) PM$": r"\1\2",  # which say it twice
    r" 0?0:([\d:]+) PM$": r" 12:\1",
}
_TO_ISO = {
    r" ?(UTC|GMT|Z)$": "Z",
    r"(:\d\d(\.\d+)?) ([-+]\d)": r"\1\3",
    r"(:\d\d),(\d)": r"\1.\2",
    r"^(\d{4})\.(\d\d?)\.": r"\1-\2-",
    r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)": r"\1-\2-\3T\4:\5:\6",
}
_SAYS_ITS_ZONE = r"%z|(%[A-Za-z]|[^A-Za-z%])(Z|UTC|GMT|[-+]00:?00)(?![A-Za-z]| ?[-+][0:]*[1-9])"
_CLOCKS = (" %I:%M:%S %p", " %I:%M %p", " %H:%M:%S", " %H:%M", " %I %p", "")
_SPELLED_OUT = [
    f"{date}{clock}"
    for date in (
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%d %b %Y",
        "%d-%b-%Y",
        "%b %d, %Y",
        "%d %B %Y",
        "%B %d, %Y",
    )
    for clock in _CLOCKS
]


def check_time_format(database: duckdb.DuckDBPyConnection, time_format: str | None) -> None:
    if "%Z" in (time_format or ""):
        raise InputError(
            "--time-format cannot hold %Z, because names such as BST stand for several zones. "
            "Put the letters themselves in the format, and the zone in --times-in."
        )
    if time_format is not None:
        try:
            database.execute(f"SELECT try_strptime('', {quoted(time_format)})")
        except duckdb.Error as error:
            raise InputError(
                f"--time-format {time_format!r} is not a strptime format, such as '%d/%m/%Y %H:%M'."
            ) from error


def time_sql(parts: TimeParts, options: ReadOptions, orders: Sequence[DateOrder], utc: bool) -> str:
    """A date such as 03/04/24 is read if all the `orders` agree on it.

    `utc` says that times without an offset are in UTC.
    """
    read = _read(parts, options, orders, utc)
    for test, message in parts.refusals.items():
        read = f"CASE WHEN {test} THEN error({quoted(message)}) ELSE {read} END"
    return read


def zoned_sql(time: str, zone: ZoneInfo, own_zones: str | None) -> str:
    """The instant of a column that `time_sql` made.

    Its local times are in `zone`, or in that of the column `own_zones`, if it has one there.
    """
    clock = f"({time} - {_LOCAL})"
    own = f"WHEN {own_zones} != '' THEN in_zone({clock}, {own_zones})" if own_zones else ""
    return f"""CASE WHEN coalesce({time} < {_LOCAL // 2}, true) THEN {time} {own}
        ELSE {instant_sql(clock, zone)} END"""


def _read(parts: TimeParts, options: ReadOptions, orders: Sequence[DateOrder], utc: bool) -> str:
    def loosely(text: str) -> str:
        zoned = zoned_text_sql(text, 0 if utc else _LOCAL, bool(options.times_in))
        return f"coalesce({_loosely_iso(text, utc)}, {zoned})"

    value, time_format = parts.joined, options.time_format
    value = value if value is parts.clock else replace(value, sql=JOINED)
    if value.type.startswith(("TIMESTAMP", "DATE")):
        typed = f"{value.sql}::TIMESTAMPTZ" if value.type == "TIMESTAMPTZ_NS" else value.sql
        safe = utc and value.type in ("TIMESTAMP", ZONED[0])  # from overflow, and TRY is slow
        return _micros(typed, utc) if safe else f"TRY({_micros(typed, utc)})"
    if time_format is not None:
        texts = [parts.as_written(time_format)] if parts.date or parts.ending else []
        instant = utc or bool(re.search(_SAYS_ITS_ZONE, time_format))
        readings = [
            _micros(f"try_strptime({text}, {quoted(time_format)})", instant)
            for text in (*texts, value.text)
        ]
        if value.iso_when:
            # Such a time needs no AM or PM, and beside one in UTC it may be local.
            own = parts.dated.text if parts.clock.utc else value.text
            readings.insert(0, f"CASE WHEN {value.iso_when} THEN {_loosely_iso(own, utc)} END")
        return f"coalesce({', '.join(readings)})"
    if value.is_number:
        return _from_number(value.sql, value.is_integer, utc)
    text = value.text
    plain, loose = (f"error({quoted(ORDER_UNSETTLED)})",) * 2
    if orders:
        plain = _agreed([_plain_date(text, order, utc) for order in orders])
        loose = _agreed([loosely(_reordered(text, order)) for order in orders])
    number = f"CAST(replace({text}, ',', '.') AS DOUBLE)"
    return f"""coalesce({_commonest(text, utc)}, CASE
        WHEN regexp_full_match({text}, '{_ISO}') THEN {_iso(text, utc)}
        WHEN regexp_full_match({text}, '{_PLAIN_DATE}') THEN {plain}
        WHEN regexp_full_match({text}, '{_UNIX}')
            THEN {_once(number, lambda each: _from_number(each, False, utc))}
        WHEN regexp_matches({text}, '{YEAR_LAST}') THEN {loose}
        ELSE {loosely(text)} END)"""


def _commonest(text: str, utc: bool) -> str:
    """Forms that are known by their length, since a pattern costs more than reading them."""
    whole = f"{text} >= '10' AND NOT contains({text}, '.') AND NOT contains({text}, '-')"
    iso = f"TRY_CAST({text} AS TIMESTAMP)"
    return f"""CASE strlen({text})
        WHEN 10 THEN CASE WHEN {whole} THEN TRY_CAST({text} AS UINTEGER)::BIGINT * 1000000 END
        WHEN 19 THEN CASE WHEN {text} LIKE '{_SHAPE}' THEN {_micros(iso, utc)} END
        WHEN 20 THEN CASE WHEN {text} LIKE '{_SHAPE}Z' THEN epoch_us({iso}) END
        WHEN 13 THEN CASE WHEN {whole} AND NOT contains(lower({text}), 'e')
            THEN TRY_CAST({text} AS BIGINT) * 1000 END END"""


def _plain_date(text: str, order: DateOrder, utc: bool) -> str:
    """Many times quicker than `_loosely_iso`, for text that `_PLAIN_DATE` matches."""
    short = f"regexp_matches({text}, '{SHORT_YEAR}')"
    whole = "NULL" if order == "year" else _year_first(text, order)
    iso = f"if({short}, {_reordered(text, order)}, {whole})"
    clock = f"try_strptime({iso}, ['%Y-%m-%d %I:%M:%S %p', '%Y-%m-%d %I:%M %p'])"
    return _micros(f"if(suffix({text}, 'M'), {clock}, TRY_CAST({iso} AS TIMESTAMP))", utc)


def _agreed(readings: Sequence[str]) -> str:
    first, *others = readings
    for other in others:
        first = f"CASE WHEN {first} = {other} THEN {other} END"
    return first


def _once(value: str, use: Callable[[str], str], name: str = "each_value") -> str:
    """Within a CASE, DuckDB works a value out anew wherever it stands."""
    return f"list_transform([{value}], lambda {name}: {use(name)})[1]"


def _year_first(text: str, order: DateOrder) -> str:
    return f"regexp_replace({text}, '{YEAR_LAST}', '{_REORDERED[order]}')"


def _reordered(text: str, order: DateOrder) -> str:
    """Year first. As for strptime, a year of two digits is from 1969 to 2068."""
    text = _year_first(text, order)
    return (
        rf"regexp_replace(regexp_replace({text}, '^(69|[7-9]\d)-', '19\1-'), '^(\d\d)-', '20\1-')"
    )


def _from_number(number: str, integer: bool, utc: bool) -> str:
    """Unix seconds to nanoseconds, by size. The ranges do not overlap between 1973 and 5138.

    202405121430 is a date and a time. As milliseconds, such numbers would all lie in 1976.
    """
    if integer:
        number = f"TRY_CAST({number} AS BIGINT)"
    nanoseconds = f"{number} // 1000" if integer else f"{number} / 1000"
    minutes, seconds = (
        _micros(f"try_strptime({number}::BIGINT::VARCHAR, '%Y%m%d%H%M{more}')", utc)
        for more in ("", "%S")
    )
    return f"""TRY_CAST(CASE
        WHEN {number} < -10000000000 THEN NULL
        WHEN {number} < 100000000000 THEN {number} * 1000000
        WHEN {number} BETWEEN 190000000000 AND 220000000000 THEN {minutes}
        WHEN {number} BETWEEN 19000000000000 AND 22000000000000 THEN {seconds}
        WHEN {number} < 100000000000000 THEN {number} * 1000
        WHEN {number} < 100000000000000000 THEN {number}
        WHEN {number} <= {2**63 - 1} THEN {nanoseconds} END AS BIGINT)"""


def _loosely_iso(text: str, utc: bool) -> str:
    """ISO with the liberties that people take, AM and PM, and months by name."""
    tidy = _replaced(f"regexp_replace(upper({text}), '[\\s\u00a0\u202f]+', ' ', 'g')", _MERIDIEM)
    formats = ", ".join(map(quoted, _SPELLED_OUT))
    short = ", ".join(quoted(f"%d-%b-%y{clock}") for clock in _CLOCKS)

    def read(tidy: str, iso: str) -> str:
        # %Y would also take the 24 of 01/03/24, so a year of four digits must be there.
        return f"""CASE
            WHEN regexp_full_match({iso}, '{_ISO}') THEN {_iso(iso, utc)}
            WHEN regexp_matches({tidy}, '\\d{{4}}')
                THEN {_micros(f"try_strptime({tidy}, [{formats}])", utc)}
            WHEN regexp_matches({tidy}, '^\\d\\d?-[A-Z]{{3}}-')
                THEN {_micros(f"try_strptime({tidy}, [{short}])", utc)}
            END"""

    return _once(tidy, lambda own: _once(_replaced(own, _TO_ISO), partial(read, own), "as_iso"))


def _replaced(text: str, changes: Mapping[str, str]) -> str:
    for pattern, replacement in changes.items():
        text = f"regexp_replace({text}, '{pattern}', '{replacement}')"
    return text


def _iso(text: str, utc: bool) -> str:
    # A cast to TIMESTAMP is much quicker, but it would drop an offset without a word.
    plain = f"epoch_us(TRY_CAST({text} AS TIMESTAMP))"
    plain += "" if utc else f" + if(suffix({text}, 'Z'), 0, {_LOCAL})"
    return f"""CASE WHEN regexp_matches({text}, ':.*[-+]')
        THEN epoch_us(TRY_CAST({text} AS TIMESTAMPTZ)) ELSE {plain} END"""


def _micros(timestamp: str, utc: bool) -> str:
    return f"epoch_us({timestamp})" + ("" if utc else f" + {_LOCAL}")
