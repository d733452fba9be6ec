"""The steps of a map: those of a period, or whole numbers such as years."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self, cast
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from crowdveil.clusters.maps.fields import Rows
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.errors import InputError
from crowdveil.model.period import DAY, HOUR, MAX_STEPS, Moment, Period
from crowdveil.model.selection import select_steps

_YEAR_FIRST = r"([0-9]{4})[-/.*]([0-9]{1,2})(?:[-/.*]([0-9]{1,2}))?(?:[ T]+(.+))?"
_YEAR_LAST = r"([0-9]{1,2})[-/.*](?:([0-9]{1,2})[-/.*])?([0-9]{4})(?:[ T]+(.+))?"
_YEAR = 365.2425 * DAY
_WHOLE = r"-?[0-9]{1,7}"


@dataclass(frozen=True)
class Timeline:
    period: Period | None = None
    numbers: range | None = None
    only: list[float] | None = None  # the `years` of a single step that has a time

    @classmethod
    def of(cls, rows: Rows) -> tuple[Self, Ints]:
        """The even steps that hold every row's time, and each row's step."""
        if "time" not in rows.fields:
            return cls(), np.zeros(rows.table.num_rows, np.int64)
        texts, which = rows.distinct("time")
        if all(re.fullmatch(_WHOLE, text) for text in texts):
            values = np.array(list(map(int, texts)))
            every, steps = _even_steps(values, rows)
            numbers = range(values.min(), values.max() + 1, every)
            only = cls(only=[values[0], values[0] + 1])
            return cls(numbers=numbers) if len(texts) > 1 else only, steps[which]
        if pa.types.is_timestamp((column := rows.column("time")).type):
            moments = column.take(np.unique(which, return_index=True)[1]).to_pylist()
        else:
            moments = _moments(texts, rows)
        if len(moments) == 1:
            return cls(only=[_year_of(moments[0])] * 2), which
        period, steps = _period(moments, rows)
        return cls(period), steps[which]

    @property
    def steps(self) -> int:
        return self.period.steps if self.period else len(self.numbers or [0])

    @property
    def years(self) -> list[float] | None:
        """The steps' edges in years, or in their own numbers."""
        if self.period:
            return list(1970 + self.period.edges / _YEAR)
        numbers = self.numbers
        return [*numbers, numbers[-1] + numbers.step] if numbers else self.only

    def edge(self, step: int) -> datetime | int | None:
        if self.period:
            return self.period.local(int(self.period.edges[step]))
        return self.numbers.start + step * self.numbers.step if self.numbers else None

    def window(
        self, at: Moment | int | None, start: Moment | int | None, end: Moment | int | None
    ) -> slice | None:
        """The steps that a user names, if any."""
        if at is None and start is None and end is None:
            return None
        if at is not None and (start is not None or end is not None):
            raise InputError("Give --at, or --start and --end, but not both.")
        first = self.edge(0) if start is None else start
        last = self.edge(self.steps) if end is None else end
        if self.period:
            times = (str(first), str(last)) if at is None else str(at)
            chosen = np.flatnonzero(select_steps(self.period, times))
            return slice(int(chosen[0]), int(chosen[-1]) + 1)
        if not self.numbers:
            raise InputError("These counts have one step. Leave out --at, --start and --end.")
        edges = [str(self.edge(step)) for step in range(self.steps + 1)]
        if str(at) in edges[:-1]:
            return slice(edges.index(str(at)), edges.index(str(at)) + 1)
        if at is None and str(first) in edges and str(last) in edges[edges.index(str(first)) + 1 :]:
            return slice(edges.index(str(first)), edges.index(str(last)))
        raise InputError(
            f"The steps are numbered from {edges[0]} to {edges[-2]}, every {self.numbers.step}. "
            "Give --at one of them, or a --start and a later --end, which is not included."
        )


def is_date(text: str) -> bool:
    """Two numbers with a point between them are rather a decimal."""
    is_decimal = re.fullmatch(r"[0-9]*\.[0-9]*", text)
    return not is_decimal and bool(re.match(r"[0-9]+[-/.*][0-9]", text))


def census_years(rows: Rows) -> Floats:
    """Each row's. As in SaTScan, a year or a month stands for its middle."""
    texts, which = rows.distinct("time")
    years = {text: int(text) + 0.5 for text in texts if re.fullmatch(_WHOLE, text)}
    dates = [text for text in texts if text not in years]
    for text, moment in zip(dates, _moments(dates, rows), strict=True):
        is_month = len(re.findall("[0-9]+", text)) == 2
        years[text] = _year_of(moment + timedelta(days=14 * is_month))
    return np.asarray(np.array([years[text] for text in texts])[which])


def _year_of(moment: datetime) -> float:
    return 1970 + moment.replace(tzinfo=UTC).timestamp() / _YEAR


def _moments(texts: list[str], rows: Rows) -> list[datetime]:
    """SaTScan's files put the month before the day. In others, only one order may fit."""
    readings = [[_moment(text, day_first) for text in texts] for day_first in (False, True)]
    fitting = [moments for moments in readings if all(moments)]
    if not fitting:
        text = texts[min(readings, key=lambda moments: moments.count(None)).index(None)]
        raise InputError(
            f"{rows.origin} has the time {text!r}. Write times like 2024-05-19, 05/19/2024 or "
            "2024-05-19T06:00, from 1753 to 2199, or number the steps."
        )
    if rows.has_header and fitting[0] != fitting[-1]:
        text = next(text for text, one, other in zip(texts, *fitting, strict=True) if one != other)
        raise InputError(
            f"The time {text!r} of {rows.origin} could have the day or the month first. Write "
            "times with the year first."
        )
    return cast(list[datetime], fitting[0])


def _moment(text: str, day_first: bool) -> datetime | None:
    for form in ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y") * text[-5:-4].isspace():
        with suppress(ValueError):
            text = time.strftime("%Y-%m-%d", time.strptime(text.replace(",", ""), form))
    if date := re.fullmatch(_YEAR_LAST, text):
        month, day = (date[2], date[1]) if day_first and date[2] else (date[1], date[2] or "1")
        text = f"{date[3]}-{month}-{day} {date[4] or ''}".strip()
    if date := re.fullmatch(_YEAR_FIRST, text):
        clock = re.sub(r"^(?=[0-9]:)", "0", date[4] or "00:00")
        text = f"{date[1]}-{date[2]:0>2}-{date[3] or '1':0>2}T{clock}"
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment if 1753 <= moment.year < 2200 else None


def _period(moments: list[datetime], rows: Rows) -> tuple[Period, Ints]:
    if len({moment.tzinfo is None for moment in moments}) > 1:
        raise InputError(f"Only some times of {rows.origin} have an offset. Give all or none one.")
    moments = [moment.replace(tzinfo=moment.tzinfo or UTC) for moment in moments]
    seconds = np.array([int(moment.timestamp()) for moment in moments])
    clocks = np.array([int(moment.replace(tzinfo=UTC).timestamp()) for moment in moments])
    first = moments[seconds.argmin()]
    zone = cast(ZoneInfo, first.tzinfo)  # A fixed offset serves as well.
    if not (clocks % DAY).any() and all(moment.day == 1 for moment in moments):
        months = np.array([12 * moment.year + moment.month - 1 for moment in moments])
        every, steps = _even_steps(months, rows)
        starts = (divmod(months.min() + every * step, 12) for step in range(steps.max() + 2))
        edges = [first.replace(year=year, month=month + 1) for year, month in starts]
        return Period(_seconds(edges), f"{30 * every}d", zone), steps
    if np.gcd.reduce(np.diff(clocks)) > np.gcd.reduce(np.diff(seconds)):
        # The steps follow the clocks' changes.
        every, steps = _even_steps(clocks, rows)
        edges = [first + timedelta(seconds=every * step) for step in range(steps.max() + 2)]
        edge_seconds = _seconds(edges)
    else:
        every, steps = _even_steps(seconds, rows)
        edge_seconds = seconds.min() + every * np.arange(steps.max() + 2)
    if every % 60:
        raise _uneven(rows)
    size, unit = next(pair for pair in ((DAY, "d"), (HOUR, "h"), (60, "m")) if not every % pair[0])
    return Period(edge_seconds, f"{every // size}{unit}", zone), steps


def _even_steps(values: Ints, rows: Rows) -> tuple[int, Ints]:
    every = int(np.gcd.reduce(values - values.min())) or 1
    steps = (values - values.min()) // every
    if steps.max() >= min(MAX_STEPS, 20 * len(values)):
        raise _uneven(rows)
    return every, steps


def _uneven(rows: Rows) -> InputError:
    return InputError(
        f"The times of {rows.origin} are not the starts of even steps, or nearly all steps are "
        "empty. Look for a stray time, or sum the counts by hour, day or month."
    )


def _seconds(moments: list[datetime]) -> Ints:
    return np.array([int(moment.timestamp()) for moment in moments])
