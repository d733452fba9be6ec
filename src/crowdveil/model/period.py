"""The steps of time that people are counted in."""

import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property
from itertools import pairwise
from typing import Self, TypeAlias
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from crowdveil.model.arrays import Ints
from crowdveil.model.errors import InputError

Moment: TypeAlias = str | date | datetime

HOUR = 3600
DAY = 24 * HOUR
MAX_STEPS = 1_000_000
_SECONDS = {"m": 60, "min": 60, "h": HOUR, "d": DAY}


def time_zone(name: str | None) -> ZoneInfo:
    try:
        return ZoneInfo("UTC" if name is None else name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"--tz {name!r} is not a time zone. Give an IANA name such as Europe/Paris."
        ) from None


def unix_seconds(moment: Moment, zone: ZoneInfo, option: str) -> int:
    """A date means its first instant, and a time without an offset is local to `zone`."""
    try:
        parsed = datetime.fromisoformat(str(moment).strip())
    except ValueError:
        raise InputError(
            f"{option} {moment!r} is not an ISO date or time, such as 2024-05-19 or "
            "2024-05-19T06:00."
        ) from None
    if not 1900 <= parsed.year < 2200 or parsed.microsecond:
        raise InputError(f"{option} {moment!r} must be a whole second in the years 1900 to 2199.")
    return int((parsed if parsed.tzinfo else parsed.replace(tzinfo=zone)).timestamp())


@dataclass(frozen=True, eq=False)
class Period:
    """Step i runs from `edges[i]` up to `edges[i + 1]`, in Unix seconds."""

    edges: Ints
    every: str
    zone: ZoneInfo

    @classmethod
    def between(cls, start: int, end: int, every: str, zone: ZoneInfo) -> Self:
        if end <= start:
            raise InputError("--end must come after --start. The end itself is not included.")
        length = step_seconds(every)
        if (end - start) / length > MAX_STEPS:
            raise InputError(
                f"--every {every} makes {(end - start) // length:,} steps, and the limits are "
                f"{MAX_STEPS:,} steps and 200 million cell-steps. Use longer steps or a shorter "
                "period."
            )
        if every.endswith("d"):
            starts = _day_starts(start, end, zone)[:: length // DAY]
        elif length >= DAY:
            starts = np.arange(start, end, length)
        else:
            days = pairwise([*_day_starts(start, end, zone), end])
            starts = np.concatenate([np.arange(dawn, dusk, length) for dawn, dusk in days])
        return cls(np.append(starts, end).astype(np.int64), every, zone)

    @property
    def steps(self) -> int:
        return len(self.edges) - 1

    @property
    def start(self) -> int:
        return int(self.edges[0])

    @property
    def end(self) -> int:
        return int(self.edges[-1])

    @property
    def step_seconds(self) -> int:
        """The usual length of a step; those cut short by midnight or the end differ."""
        return step_seconds(self.every)

    @cached_property
    def day_starts(self) -> Ints:
        return _day_starts(self.start, self.end, self.zone)

    @cached_property
    def day_of_step(self) -> Ints:
        """The local day that each step starts in, from 0."""
        return np.searchsorted(self.day_starts, self.edges[:-1], side="right") - 1

    @property
    def straddles_midnight(self) -> bool:
        return not np.isin(self.day_starts, self.edges).all()

    @property
    def slots_per_day(self) -> int:
        return -(-DAY // self.step_seconds)

    @cached_property
    def slot_of_step(self) -> Ints:
        """Each step's place in the day by the local clock, below `slots_per_day`."""
        clocks = (moment.hour * HOUR + moment.minute * 60 for moment in self.local_starts)
        return np.fromiter(clocks, np.int64) // self.step_seconds

    @cached_property
    def weekday_of_step(self) -> Ints:
        """Monday is 0."""
        return np.fromiter((moment.weekday() for moment in self.local_starts), np.int64)

    @cached_property
    def local_starts(self) -> list[datetime]:
        return [self.local(second) for second in self.edges[:-1].tolist()]

    def local(self, second: int) -> datetime:
        return datetime.fromtimestamp(second, self.zone)


def step_seconds(every: str) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,5})(m|min|h|d)", every)
    if match is None:
        raise InputError(
            f"--every {every!r} is not a step length. Give whole minutes, hours or days, such as "
            "15m, 1h or 1d."
        )
    return int(match[1]) * _SECONDS[match[2]]


def _day_starts(start: int, end: int, zone: ZoneInfo) -> Ints:
    """`start`, then every local midnight before `end`."""
    first, last = (datetime.fromtimestamp(second, zone).date() for second in (start, end))
    days = (first + timedelta(days=ahead) for ahead in range(1, (last - first).days + 1))
    midnights = (int(datetime.combine(day, time(), zone).timestamp()) for day in days)
    return np.unique([start, *(second for second in midnights if start < second < end)])
