"""Neighbouring traces that differ as much as one unit can make them, and runs on them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from crowdveil.model.arrays import Floats
from crowdveil.model.box import UNITS_PER_DEGREE
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid, wrap_longitude
from crowdveil.model.period import Period
from crowdveil.model.progress import tracked
from crowdveil.model.publication import Measured
from crowdveil.model.unit import Unit

_MOST_NUMBERS = 50_000_000


def canary_traces(
    grid: Grid, period: Period, unit: Unit, max_steps: int | None
) -> tuple[pa.Table, pa.Table]:
    """With and without a canary, who stays alone in the first cell for all of one unit's steps,
    or for `max_steps` of them. A bystander in the last cell keeps the traces from being empty."""
    spans = unit.span_of_step(period)
    steps = np.flatnonzero(spans == np.bincount(spans).argmax())[:max_steps]
    lat, lon = _inner_points(grid)
    who = np.r_[1, np.zeros(len(steps), np.int64)]
    table = pa.table(
        {
            "person": np.array(["canary", "bystander"])[who],
            "time": pa.array(period.edges[np.r_[0, steps]], pa.timestamp("s", "UTC")),
            "lat": lat[who],
            "lon": lon[who],
        }
    )
    if grid.label == "places":
        table = table.append_column("place", grid.ids().take(who * (grid.size - 1)))
    return table, table.slice(0, 1)


def _inner_points(grid: Grid) -> tuple[Floats, Floats]:
    """In the first cell and the last. A centre may lie outside its zone, or outside the box."""
    box = grid.box
    west, south, east, north = (
        np.array([box.west, box.south, box.west + box.width, box.south + box.height])
        / UNITS_PER_DEGREE
    )
    area = shapely.union_all(
        [shapely.box(west - turn, south, east - turn, north) for turn in (0, 360)]
    )
    inside = shapely.intersection(grid.shapes(np.array([0, grid.size - 1])), area)
    lon, lat = shapely.get_coordinates(shapely.point_on_surface(inside)).T
    return lat, wrap_longitude(lon)


def collect_outputs(mechanism: Callable[[Any], object], inputs: Sequence[Any], runs: int) -> Floats:
    """Shaped (inputs, runs, values).

    Whether a part of the output is there, and its shape, can give an input away too. So each
    shape of each part has its own columns, with one more that says whether it appeared.
    A part that never changes, such as a public model, needs that one alone.
    """
    seen: list[dict[object, Floats]] = []
    first: dict[object, Floats] = {}
    widths: dict[object, int] = {}  # of the parts that vary
    for _ in tracked("Running the mechanism", range(runs)):
        for given in inputs:
            seen.append(dict(_parts(mechanism(given), ())))
            for key, values in seen[-1].items():
                if np.array_equal(first.setdefault(key, values), values, equal_nan=True):
                    seen[-1][key] = first[key]
                else:
                    widths[key] = values.size
        each_run = sum(widths.get(key, 1) for key in first)
        once = sum(values.size for values in first.values())
        if each_run * len(inputs) * runs + once > _MOST_NUMBERS:
            raise InputError(
                f"The mechanism returns {once:,} numbers, and all its runs "
                f"together may return {_MOST_NUMBERS:,}. Use a smaller area: a few cells and "
                "steps make the strongest test."
            )
    columns = [np.zeros((len(seen), 1))]
    for key in first:
        if key in widths:
            values = np.array([parts.get(key, np.full(widths[key], np.nan)) for parts in seen])
            columns += [np.nan_to_num(values, posinf=0, neginf=0).clip(-1e100, 1e100)]
            columns += [np.isnan(values), np.isposinf(values), np.isneginf(values)]
        columns += [np.array([[key in parts] for parts in seen])]
    table = np.hstack([column[:, (column != column[0]).any(axis=0)] for column in columns])
    table = table if table.size else columns[0]
    return table.astype(np.float64).reshape(runs, len(inputs), -1).swapaxes(0, 1)


def _parts(output: object, path: tuple[object, ...]) -> Iterator[tuple[object, Floats]]:
    if isinstance(output, Measured):
        # In units of their noise, so that runs which chose different caps stay comparable.
        noisy = {name: part.noisy / part.noise.scale for name, part in output.measurements.items()}
        output = {
            "noisy": noisy,
            "scales": {name: part.noise.scale for name, part in output.measurements.items()},
            "model": output.model,
            "terms": dict(_numbers(output.terms.model_dump(), ())),
        }
    if isinstance(output, Mapping):
        for name, part in output.items():
            yield from _parts(part, (*path, name))
        return
    try:
        values = np.array(output, np.float64)
    except (TypeError, ValueError):
        raise InputError(
            "The mechanism must return a number, an array of numbers, None, a dict of these, or "
            f"a Release. It returned a {type(output).__name__}."
        ) from None
    yield (path, values.shape), values.ravel()


def _numbers(record: object, path: tuple[object, ...]) -> Iterator[tuple[object, float]]:
    if isinstance(record, int | float):
        yield path, record
    elif isinstance(record, dict | list | tuple):
        for name, part in record.items() if isinstance(record, dict) else enumerate(record):
            yield from _numbers(part, (*path, name))
