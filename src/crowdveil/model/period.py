"""The steps of time that people are counted in."""

import re
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import cache, cached_property
from importlib.resources import files
from itertools import pairwise
from typing import Any, Self, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np

from crowdveil.model.arrays import Ints
from crowdveil.model.errors import InputError

Moment: TypeAlias = str | date | datetime

HOUR = 3600
DAY = 24 * HOUR
MAX_STEPS = 1_000_000
WHOLE = "all"  # the period as one step
_SECONDS = {"m": 60, "min": 60, "h": HOUR, "d": DAY, "w": 7 * DAY, "mo": 30 * DAY}


class _PackagedZone(ZoneInfo):
    def __reduce__(self) -> tuple[Any, ...]:  # A zone that was read from a file does not pickle.
        return time_zone, (self.key,)


def time_zone(name: str | None, option: str = "--tz") -> ZoneInfo:
    """By the rules of the `tzdata` package, the only ones that crowdveil ever computes with.

    The system, DuckDB and Arrow each have their own, and they disagree about recent changes.
    """
    if name is not None and name not in zone_names():
        raise InputError(
            f"{option} {name!r} is not a time zone. Give an IANA name such as Europe/Paris."
        )
    return _packaged(name or "UTC")


@cache
def zone_names() -> frozenset[str]:
    return frozenset(files("tzdata").joinpath("zones").read_text("ascii").split())


@cache
def _packaged(name: str) -> ZoneInfo:
    with files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as rules:
        return _PackagedZone.from_file(rules, key=name)


def days_back(moment: Moment | None) -> int | None:
    return {"today": 0, "yesterday": 1}.get(str(moment).strip().lower())


def dated(moment: Moment, zone: ZoneInfo, now: datetime) -> Moment:
    """`now` is read once for a run, so that its period cannot move at midnight."""
    back = days_back(moment)
    return moment if back is None else now.astimezone(zone).date() - timedelta(back)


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
        length = end - start if every == WHOLE else step_seconds(every)
        if (end - start) / length > MAX_STEPS:
            raise InputError(
                f"--every {every} makes {(end - start) // length:,} steps, and the limits are "
                f"{MAX_STEPS:,} steps and 200 million cell-steps. Use longer steps or a shorter "
                "period."
            )
        if every.endswith("d"):
            starts = _day_starts(start, end, zone)[:: length // DAY]
        elif every.endswith(("w", "mo")):
            starts = _calendar_starts(start, end, every, zone)
        elif length >= DAY or every == WHOLE:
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
        return int(self.edges[1]) - self.start if self.every == WHOLE else step_seconds(self.every)

    def cut_at_midnight(self) -> tuple[Self, Ints]:
        """With every step inside one local day, and for each of those the step that it is of."""
        edges = np.union1d(self.edges, self.day_starts)
        every = "1d" if self.step_seconds >= DAY else self.every
        of_step = np.searchsorted(self.edges, edges[:-1], side="right") - 1
        return replace(self, edges=edges, every=every), of_step

    def daily(self, clock: time = time(), before: int = 0, after: int = 1) -> Ints:
        """When the local clock shows this on each day, and on so many days before and after."""
        first, last = (self.local(second).date() for second in (self.start, self.end - 1))
        days = (first + timedelta(n) for n in range(-before, (last - first).days + after + 1))
        return np.array([int(datetime.combine(day, clock, self.zone).timestamp()) for day in days])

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


def checked_every(every: str) -> str:
    """In the one spelling that is stored. Letter case is ignored where it cannot mean anything."""
    if re.fullmatch(r"\d+M", every := every.strip()):
        raise InputError(
            f"--every {every} could mean months or minutes. Write mo or min in place of M."
        )
    if every.lower() != WHOLE:
        step_seconds(every.lower())
    return every.lower()


def step_seconds(every: str) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,5})(m|min|h|d|w|mo)", every)
    if match is None:
        raise InputError(
            f"--every {every!r} is not a step length. Give whole minutes, hours, days, weeks or "
            "months, such as 15m, 1h, 1d, 1w or 1mo."
        )
    return int(match[1]) * _SECONDS[match[2]]


def _calendar_starts(start: int, end: int, every: str, zone: ZoneInfo) -> Ints:
    """`start`, then every n-th Monday or first of a month, counting from its own week or month."""
    count, weekly = int(every.rstrip("wmo")), every.endswith("w")
    midnights = _day_starts(start, end, zone)
    days = (datetime.fromtimestamp(second, zone) for second in midnights.tolist())
    numbers = [(d.toordinal() - 1) // 7 if weekly else 12 * d.year + d.month for d in days]
    return midnights[np.unique(np.subtract(numbers, numbers[0]) // count, return_index=True)[1]]


def _day_starts(start: int, end: int, zone: ZoneInfo) -> Ints:
    """`start`, then every local midnight before `end`."""
    first, last = (datetime.fromtimestamp(second, zone).date() for second in (start, end))
    days = (first + timedelta(days=ahead) for ahead in range(1, (last - first).days + 1))
    midnights = (int(datetime.combine(day, time(), zone).timestamp()) for day in days)
    return np.unique([start, *(second for second in midnights if start < second < end)])
