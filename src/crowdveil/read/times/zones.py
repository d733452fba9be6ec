"""SQL that turns the time on a zone's clocks into an instant, by the rules of `time_zone`."""

import re
from bisect import bisect_left
from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pyarrow as pa
from duckdb.func import FunctionNullHandling, PythonUDFType

from crowdveil.model.period import time_zone, zone_names

# The years 1900 to 2199, as for a period, in Unix microseconds.
EARLIEST, LATEST = -2_208_988_800 * 10**6, 7_258_118_400 * 10**6

_EPOCH = datetime.fromisoformat("1970-01-01")
_DAY = 86_400
# Letters that stand for one offset wherever they are used. CET, EET and WET are zones' names too.
_LETTERS = {
    -10: "HST", -9: "AKST", -8: "AKDT", -7: "PDT MST", -6: "MDT", -5: "EST", -4: "EDT",
    0: "Z UT UTC GMT", 1: "WEST MEZ WAT", 2: "CEST MESZ SAST CAT", 3: "EEST EAT", 8: "HKT SGT AWST",
    9: "JST KST", 9.5: "ACST", 10: "AEST", 10.5: "ACDT", 11: "AEDT", 12: "NZST", 13: "NZDT",
}  # fmt: skip
_HOURS = {letters: hours for hours, several in _LETTERS.items() for letters in several.split()}
CLEAR_LETTERS = [*_HOURS, "CET", "EET", "WET"]
_OFFSET = r"(?:UTC|GMT)? ?([-+]?)(\d\d?)(?::?(00|30|45)(?::00)?|(\.(?:0+|50*|75)))?"


def instant_sql(clock: str, zone: ZoneInfo) -> str:
    """Both in microseconds from 1970. A time that comes twice is the later one."""
    return f"{clock} - ({_offset_sql(clock, *_changes(zone))})"


def clock_sql(instant: str, zone: ZoneInfo) -> str:
    """The other way round."""
    turns, offsets = _changes(zone)
    instants = [turn - offset for turn, offset in zip(turns, offsets[1:], strict=True)]
    return f"{instant} + ({_offset_sql(instant, instants, offsets)})"


def _offset_sql(time: str, turns: list[int], offsets: list[int]) -> str:
    def search(first: int, last: int) -> str:
        if first == last:
            return str(offsets[first] * 10**6)
        middle = (first + last) // 2
        return f"""CASE WHEN {time} < {turns[middle] * 10**6}
            THEN {search(first, middle)} ELSE {search(middle + 1, last)} END"""

    return search(0, len(turns))


def register_own_zones(database: duckdb.DuckDBPyConnection) -> None:
    """`in_zone(clock, zone)` is `instant_sql` for rows that each have a zone or an offset."""

    def in_zone(clocks: pa.ChunkedArray, zones: pa.ChunkedArray) -> pa.Array:
        clock, coded = clocks.to_numpy(), zones.combine_chunks().dictionary_encode()
        instants, known = clock.copy(), np.zeros(len(clock), bool)
        for code, text in enumerate(coded.dictionary.to_pylist()):
            if rules := _rules(text):
                own = coded.indices.to_numpy() == code
                stretch = np.searchsorted(rules[0], clock[own] // 10**6, side="right")
                instants[own] -= np.take(rules[1], stretch) * 10**6
                known |= own
        return pa.array(instants, mask=~known)

    integer = duckdb.sqltype("BIGINT")
    database.create_function(
        "in_zone",
        in_zone,
        [integer, duckdb.sqltype("VARCHAR")],
        integer,
        type=PythonUDFType.ARROW,
        null_handling=FunctionNullHandling.SPECIAL,
    )


def _rules(text: str) -> tuple[list[int], list[int]] | None:
    """None for letters such as CST, and for minutes, which browsers count the other way round."""
    if text in _HOURS:
        return [], [round(_HOURS[text] * 3600)]
    text = text.replace("\u2212", "-")
    if (parts := re.fullmatch(_OFFSET, text)) and int(parts[2]) <= 14:
        sign, hours, minutes, fraction = parts.groups("0")
        if len(text.lstrip("-+")) != 3 or not text.lstrip("-+").isdecimal():  # -300 is minutes.
            seconds = round(float(hours) * 3600 + float(fraction) * 3600 + int(minutes) * 60)
            return [], [-seconds if sign == "-" else seconds]
    if (parts := re.fullmatch(r"([-+]?[1-9]\d{3,4})(\.0)?", text)) and not int(parts[1]) % 900:
        return [], [int(parts[1])]
    named = text in zone_names() and ("/" in text or text in CLEAR_LETTERS)
    return _changes(time_zone(text)) if named else None


@cache
def _changes(zone: ZoneInfo) -> tuple[list[int], list[int]]:
    """The clock times at which the offset changes, and the offsets around them, in seconds.

    A zone does not list them, so it is asked about each day. None changes twice in one.
    """

    def offset(clock: int) -> int:
        moment = _EPOCH + timedelta(seconds=clock)
        return (zone.utcoffset(moment) or timedelta()) // timedelta(seconds=1)

    if zone.utcoffset(None) is not None:  # It never changes.
        return [], [offset(0)]
    days = np.arange(EARLIEST // 10**6, LATEST // 10**6, _DAY)
    daily = np.array([*map(zone.utcoffset, days.astype("datetime64[s]").tolist())], object)
    turns, offsets = [], [offset(int(days[0]))]
    for day in days[:-1][daily[1:] != daily[:-1]].tolist():
        before, after = offsets[-1], offset(day + _DAY)
        turn = day + bisect_left(range(day, day + _DAY), True, key=lambda at: offset(at) == after)
        turns.append(turn - max(before - after, 0))
        offsets.append(after)
    return turns, offsets
