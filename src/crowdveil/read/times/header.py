"""What a header says of the time: which columns hold its parts, and in which zone."""

import re
from collections.abc import Sequence

from crowdveil.model.errors import InputError
from crowdveil.read.usual_names import MOVEBANK, matching, plain

_UTC = r"(?<![a-z])utc|utc(?![a-z])|utc(time|date)|(?<!m)gmt"
# Feeds that write UTC without saying so, by a column of theirs and their time's: AIS and Movebank.
_UTC_FEEDS = (("mmsi", ".+"), (MOVEBANK, "timestamp"))
_MERIDIEM = "ampm|meridiem|meridian"
_ZONES = "(utc|gmt|tz|(time)?zone)offset(hours|minutes|mins?|seconds|h|s)?|(timezone|tz)(name|id)?"
_OFFSET = r"(?:utc|gmt)[\s_]*([-+\u2212]|minus|plus)?[\s_]*(0?[1-9]\d?(?:[:.]?\d\d?)?)(?!\d)"
_BRITISH = r"gmt[\W_]*bst"


def with_other_parts(
    time: int, names: Sequence[str], time_format: str | None, source: str
) -> tuple[tuple[int, ...], bool]:
    """The date, the time of day and AM or PM, as far as they have columns of their own.

    Also whether AM or PM is only checked: beside a whole time it may just be derived from it, and
    beside one in UTC it may be local.
    """
    zone = "".join(re.findall("(?:utc|local)$", plain(names[time])))
    usual = (f"{zone}date|date{zone}",) if zone else ()
    found = (matching(pattern, names) for pattern in (*usual, "(gps|utc|local)?date", "day"))
    dates: list[int] = next(filter(None, found), [])
    if dates and matching("day", names) and named_as_utc([names[dates[0]]]) and zone != "utc":
        dates = []  # With a day beside it, a date in UTC may only label a whole local time.
    clocks = matching("hour|clock|timeofday", names) if time in dates else [time]
    parts = (*dates, *clocks) if len(dates) == len(clocks) == 1 else (time,)
    whole = len(parts) == 1 or parts[1] in matching(".*(timestamp|datetime).*", names)
    # Beside a whole time, or a clock and a day of the week, the minutes are derived from the time.
    derived = whole or set(matching("day", names)) - set(dates)
    if not derived and (rest := matching("min(ute)?s?", names)):
        raise InputError(
            f"{source} keeps part of the time in {names[rest[0]]!r}, which cannot be read. "
            "Join the parts into one column, or leave it out with --columns time=DATE+TIME."
        )
    halves = matching(_MERIDIEM, names)[:1]
    if not halves:
        return parts, False
    doubtful = whole or named_as_utc([names[part] for part in parts], names)
    return (*parts, *halves), doubtful if time_format is None else "%p" not in time_format


def roles(time: Sequence[int], names: Sequence[str]) -> tuple[int | None, int, int | None]:
    """The date, the clock and the ending among a time's columns."""
    if len(time) == 3:
        return time[0], time[1], time[2]
    if len(time) == 2 and time[1] in matching(f"{_MERIDIEM}|{_ZONES}", names):
        return None, time[0], time[1]
    return time[0] if len(time) == 2 else None, time[-1], None


def named_as_utc(parts: Sequence[str], header: Sequence[str] = ()) -> bool:
    """The clock's name is asked first, then the date's, and then the whole header."""
    for name in reversed(parts):
        words = re.sub("(?<=[a-z])(?=[A-Z])|(?=[A-Z][a-z])", " ", name).casefold()
        if re.search(f"local(?!i[sz])|{_OFFSET}|{_BRITISH}", words):
            return False
        if re.search(_UTC, words):
            return True
    time = " ".join(map(plain, parts))
    return any(re.fullmatch(own, time) and matching(mark, header) for mark, own in _UTC_FEEDS)


def own_zone(time: Sequence[int], names: Sequence[str]) -> int | str | None:
    """The zone or offset that the time's name gives, or the column that gives one for each row."""
    for name in (names[part].casefold() for part in time):
        if offset := re.search(_OFFSET, name):
            return ("-" if offset[1] in ("-", "\u2212", "minus") else "+") + offset[2]
        if re.search(_BRITISH, name):
            return "Europe/London"
    found = matching(_ZONES, names)
    if set(found) & set(time) or named_as_utc([names[part] for part in time], names):
        return None
    # An offset is exact also in the hour that comes twice.
    return min(found, key=lambda column: "offset" not in plain(names[column]), default=None)
