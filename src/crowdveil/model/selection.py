"""The cells and steps that a user names."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import TypeAlias

import numpy as np

from crowdveil.model.arrays import Mask
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.period import Moment, Period, unix_seconds

Cells: TypeAlias = int | str | Iterable[int | str] | None
Times: TypeAlias = Moment | tuple[Moment, Moment] | Iterable[Moment] | None


def select_cells(grid: Grid, cells: Cells) -> Mask:
    if cells is None:
        return np.ones(grid.size, np.bool_)
    number_of = {str(cell): number for number, cell in enumerate(grid.ids().to_pylist())}
    chosen = np.zeros(grid.size, np.bool_)
    for cell in [cells] if isinstance(cells, str) or not isinstance(cells, Iterable) else cells:
        if str(cell) not in number_of:
            raise InputError(f"This release has no cell {cell!r}. Use values of its `cell` column.")
        chosen[number_of[str(cell)]] = True
    return chosen


def select_value(values: Sequence[str], by: str | None) -> int | None:
    """The number of a breakdown's value, or None for the whole."""
    if by is not None and str(by) not in values:
        known = f"Its values are {', '.join(values)}." if values else "It has no breakdown."
        raise InputError(f"This release has no value {by!r}. {known}")
    return None if by is None else values.index(str(by))


def select_steps(period: Period, times: Times) -> Mask:
    chosen = np.zeros(period.steps, np.bool_)
    if times is None:
        return ~chosen
    if isinstance(times, tuple) and len(times) == 2:
        start, end = (_edge(period, _seconds(period, moment), moment) for moment in times)
        if end <= start:
            raise InputError("A pair of times is a start and an end, and the end must be later.")
        chosen[start:end] = True
        return chosen
    for moment in [times] if isinstance(times, str) or not isinstance(times, Iterable) else times:
        chosen[_steps_of(period, moment)] = True
    return chosen


def _steps_of(period: Period, moment: Moment) -> slice:
    """A date is all the steps of that local day, and a time is the step that starts at it."""
    start = _seconds(period, moment)
    try:
        end = _seconds(period, date.fromisoformat(str(moment)) + timedelta(days=1))
    except ValueError:
        end = start + 1
        first = _edge(period, start, moment)
        steps = slice(first, first + 1)
    else:
        steps = slice(
            *(
                _edge(period, np.clip(second, period.start, period.end), moment)
                for second in (start, end)
            )
        )
    if end <= period.start or start >= period.end:
        raise _not_an_edge(period, moment)
    return steps


def _seconds(period: Period, moment: Moment) -> int:
    if isinstance(moment, np.datetime64) and moment.dtype != "datetime64[D]":
        moment = f"{moment}Z"  # NumPy's times have no zone, and Arrow hands them over in UTC.
    return unix_seconds(moment, period.zone, "The time")


def _edge(period: Period, second: int, moment: Moment) -> int:
    index = int(np.searchsorted(period.edges, second))
    if index > period.steps or period.edges[index] != second:
        raise _not_an_edge(period, moment)
    return index


def _not_an_edge(period: Period, moment: Moment) -> InputError:
    return InputError(
        f"{moment} does not match whole steps of this release, which runs in steps of "
        f"{period.every} from {period.local(period.start)} to {period.local(period.end)}."
    )
