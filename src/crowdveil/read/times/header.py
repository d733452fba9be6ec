"""What a header says of the time: which columns hold its parts, and in which zone."""

import re
from collections.abc import Iterator, Sequence

from crowdveil.model.errors import InputError
from crowdveil.read.usual_names import matching, plain

_UTC = (
    r"(?<![a-z])utc|utc(?![a-z])|utc(time|date)|(^|[^a-z]|time|date|stamp)gmt(time|date|(?![a-z]))"
)
# Feeds that write UTC without saying so, by a column of theirs and their time's: AIS and Movebank.
_UTC_FEEDS = (("mmsi", ".+"), ("(individual|tag)localidentifier", "timestamp"))
_MERIDIEM = "ampm|meridiem|meridian"
_ZONES = "(utc|gmt|tz|timezone)offset|timezone|tz"
_OFFSET = r"(utc|gmt)(\s*[-+\u2212]|[\W_]*(minus|plus)[\W_]*)[0:]*[1-9]|gmt[\W_]*(0?[1-9]|bst)"


def with_other_parts(
    time: int, names: Sequence[str], time_format: str | None, source: str
) -> tuple[tuple[int, ...], bool]:
    """The date, the time of day and AM or PM, as far as they have columns of their own.

    Also whether AM or PM is only checked: beside a whole time it may just be derived from it.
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
    if not halves or (whole and named_as_utc([names[time]]) and "%I" not in (time_format or "")):
        return parts, False
    return (*parts, *halves), whole if time_format is None else "%p" not in time_format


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
        if re.search(f"local(?!i[sz])|{_OFFSET}", words):
            return False
        if re.search(_UTC, words):
            return True
    time = " ".join(map(plain, parts))
    return any(re.fullmatch(own, time) and matching(mark, header) for mark, own in _UTC_FEEDS)


def doubts_about_zone(names: Sequence[str], time: Sequence[int], guessed: bool) -> Iterator[str]:
    """Where a header hints at a zone, and does not say whether the times are in it."""
    of_their_own = matching(_ZONES, names)
    for column, name in enumerate(names):
        hints = re.search(f"{_OFFSET}|(?<!m)gmt", name.casefold()) and not named_as_utc([name])
        if hints if column in time else column in of_their_own:
            yield (
                f"The zone in {name!r} is not read. If the times have no offset, give their zone "
                "as --tz, or join a column of offsets with --columns time=TIME+OFFSET."
            )
    parts = [names[part] for part in roles(time, names)[:2] if names and part is not None]
    if named_as_utc(parts) and not named_as_utc(parts[1:] or parts):
        yield (
            f"Times without an offset are read as UTC, as {parts[0]!r} says. If {parts[1]!r} holds "
            "local dates and times, name it alone with --columns time=NAME."
        )
    if named_as_utc(parts) and (halves := set(matching(_MERIDIEM, names)) - set(time)):
        yield (
            f"{names[min(halves)]!r} is not read, since beside times in UTC it may be local. If "
            "they are on a 12-hour clock, join it with --columns time=TIME+AMPM."
        )
    if named_as_utc(parts) and guessed and time[-1] in matching(_MERIDIEM, names):
        yield (
            f"{names[time[-1]]!r} is taken to be in UTC, like the times. If it is local, leave it "
            "out by naming the time's other columns in --columns time=."
        )
