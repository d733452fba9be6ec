"""SQL that turns the time on a zone's clocks into an instant, by the rules of `time_zone`."""

from bisect import bisect_left
from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np

# The years 1900 to 2199, as for a period, in Unix microseconds.
EARLIEST, LATEST = -2_208_988_800 * 10**6, 7_258_118_400 * 10**6

_EPOCH = datetime.fromisoformat("1970-01-01")
_DAY = 86_400


def instant_sql(clock: str, zone: ZoneInfo) -> str:
    """Both in microseconds from 1970. A time that comes twice is the later one."""
    turns, offsets = _changes(zone)

    def search(first: int, last: int) -> str:
        if first == last:
            return str(offsets[first] * 10**6)
        middle = (first + last) // 2
        return f"""CASE WHEN {clock} < {turns[middle] * 10**6}
            THEN {search(first, middle)} ELSE {search(middle + 1, last)} END"""

    return f"{clock} - ({search(0, len(turns))})"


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
