"""What a header says of the time: which columns hold its parts, and in which zone."""

import re
from collections.abc import Iterator, Sequence

from crowdveil.domain.errors import InputError
from crowdveil.traces.usual_names import matching, plain

_UTC = r"(?<![a-z])(utc|gmt)|(utc|gmt)(?![a-z])"
_MERIDIEM = "ampm|meridiem|meridian"
_ZONES = "(utc|gmt|tz|timezone)offset|timezone|tz"
_OFFSET = r"(utc|gmt)\s*[-+\u2212][0:]*[1-9]"


def with_other_parts(
    time: int, names: Sequence[str], time_format: str | None, source: str
) -> tuple[int, ...]:
    """The date, the time of day and AM or PM, as far as they have columns of their own."""
    zone = "".join(re.findall("(?:utc|local)$", plain(names[time])))
    dates = matching(f"(gps|utc|local)?date|date{zone}", names) or matching("day", names)
    clocks = matching("hour|clock|timeofday", names) if time in dates else [time]
    parts = (*dates, *clocks) if len(dates) == len(clocks) == 1 else (time,)
    if len(parts) == 2 and (rest := matching("min(ute)?s?", names)):
        raise InputError(
            f"{source} keeps part of the time in {names[rest[0]]!r}, which cannot be read. "
            "Join the parts into one column, or leave it out with --columns time=DATE+TIME."
        )
    if time_format is None or "%p" in time_format:
        parts += tuple(matching(_MERIDIEM, names)[:1])
    return parts


def roles(time: Sequence[int], names: Sequence[str]) -> tuple[int | None, int, int | None]:
    """The date, the clock and the ending among a time's columns."""
    if len(time) == 3:
        return time[0], time[1], time[2]
    if len(time) == 2 and time[1] in matching(f"{_MERIDIEM}|{_ZONES}", names):
        return None, time[0], time[1]
    return time[0] if len(time) == 2 else None, time[-1], None


def named_as_utc(parts: Sequence[str]) -> bool:
    """A date's name speaks only for a time of day, since a timestamp has a date of its own."""
    for name in reversed(parts):
        words = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()
        if "local" in words or re.search(_OFFSET, words):
            return False
        if re.search(_UTC, words):
            return True
        if re.search("timestamp|datetime", plain(name)):
            return False
    return False


def unread_offsets(names: Sequence[str], time: Sequence[int]) -> Iterator[str]:
    """Columns that hint at a zone. Whether the times are in it, or are to be moved, is unknown."""
    of_their_own = matching(_ZONES, names)
    for column, name in enumerate(names):
        if re.search(_OFFSET, name.casefold()) if column in time else column in of_their_own:
            yield name
