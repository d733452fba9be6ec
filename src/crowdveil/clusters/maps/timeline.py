"""The steps of a map: those of a period, or whole numbers such as years."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self, cast
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from crowdveil.clusters.maps.rows import Rows
from crowdveil.model.arrays import Ints
from crowdveil.model.errors import InputError
from crowdveil.model.period import DAY, HOUR, MAX_STEPS, Moment, Period
from crowdveil.model.selection import select_steps

_DATE = r"([0-9]{4})[-/.]([0-9]{1,2})(?:[-/.]([0-9]{1,2}))?"
_WHOLE = r"-?[0-9]{1,7}"


@dataclass(frozen=True)
class Timeline:
    period: Period | None = None
    numbers: range | None = None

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
            return cls(numbers=numbers if len(texts) > 1 else None), steps[which]
        if pa.types.is_timestamp((column := rows.column("time")).type):
            moments = column.take(np.unique(which, return_index=True)[1]).to_pylist()
        else:
            moments = [_moment(text, rows) for text in texts]
        if len(moments) == 1:
            return cls(), which
        period, steps = _period(moments, rows)
        return cls(period), steps[which]

    @property
    def steps(self) -> int:
        return self.period.steps if self.period else len(self.numbers or [0])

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


def _moment(text: str, rows: Rows) -> datetime:
    try:
        if date := re.fullmatch(_DATE, text):  # SaTScan's dates have slashes and no padding.
            text = f"{date[1]}-{date[2]:0>2}-{date[3] or '1':0>2}"
        moment = datetime.fromisoformat(text)
        if not 1900 <= moment.year < 2200:
            raise ValueError
    except ValueError:
        raise InputError(
            f"{rows.origin} has the time {text!r}. Write times with the year first, such as "
            "2024-05-19, 2024/5/19 or 2024-05-19T06:00, or number the steps."
        ) from None
    return moment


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
