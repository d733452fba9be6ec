"""A table of counts, or SaTScan's and FleXScan's files, joined to its places and baseline."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from crowdveil.clusters.maps import adjacency
from crowdveil.clusters.maps.count_map import CountMap, places_of_grid
from crowdveil.clusters.maps.places import Places, Points
from crowdveil.clusters.maps.rows import Rows, read_rows
from crowdveil.clusters.maps.timeline import Timeline
from crowdveil.clusters.scan.graph import Graph
from crowdveil.clusters.scan.options import added_noise, refuse_too_large
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableOptions:
    epsilon: float | None
    sigma: float | None
    grid: Grid | None
    neighbours: Any
    coordinates: Any
    planar: bool
    columns: str | Mapping[str, str] | None
    encoding: str


@dataclass(frozen=True)
class Sizes:
    """An expected count or a population for each id."""

    field: str
    origin: str
    values: dict[str, float]

    def check_ids(self, ids: list[str]) -> None:
        if self.values.keys().isdisjoint(ids):
            raise _mismatch(self.origin, next(iter(self.values)), "the counts", ids)

    def of_cells(self, places: Places) -> Floats:
        self.check_ids(places.texts)
        if spare := len(self.values.keys() - set(places.texts)):
            _log.warning("%d cells of %s are not on the map, and are left out.", spare, self.origin)
        return np.array([self.values.get(cell, np.nan) for cell in places.texts])


def read_sizes(source: Any, field: str, encoding: str) -> Sizes:
    """SaTScan's population files have a year, then the number, then any covariates."""
    rows = read_rows(source, encoding)
    is_satscan = not rows.fields and rows.table.num_columns > 2 and field == "population"
    if not rows.fields:
        rows = rows.laid_out(*(("cell", "time", field) if is_satscan else ("cell", field)))
    ids, which = rows.distinct("cell")
    values, censuses = rows.numbers(field), np.ones(len(ids))
    if is_satscan:
        years = np.unique(np.column_stack([which, rows.distinct("time")[1]]), axis=0)
        censuses = np.bincount(years[:, 0]).astype(np.float64)
        if len(ids) < len(which):
            _log.warning("%s is summed over covariates and averaged over years.", rows.origin)
    else:
        rows.refuse(_repeats(which), "repeats a cell", "Give each cell one row.")
    return Sizes(
        field, rows.origin, dict(zip(ids, np.bincount(which, values) / censuses, strict=True))
    )


def read_map(source: Any, options: TableOptions, sizes: Sizes | None) -> CountMap:
    rows = read_rows(source, options.encoding, options.columns)
    if {"low", "high", "count", "cell"} <= set(rows.table.column_names):
        raise InputError(
            f"{rows.origin} comes from a release, and does not state its noise. Give the "
            "release's folder instead."
        )
    is_case_file = not rows.fields
    rows = _case_file(rows, sizes) if is_case_file else rows
    values = rows.numbers("count")
    noise = added_noise(values, options.epsilon, options.sigma)
    if not noise.scale and "noisy" in rows.table.column_names[rows.fields["count"]].lower():
        raise InputError(
            f"The counts of {rows.origin} are called noisy. Give their --epsilon or --sigma: "
            "taken as exact, they would raise false alarms."
        )
    places = _places(rows, options, sizes)
    timeline, step = Timeline.of(rows)
    refuse_too_large(timeline.steps, places.graph.size)
    shape = (timeline.steps, places.graph.size)
    index = step * shape[1] + _cell_numbers(rows, places)
    if options.neighbours is not None:
        graph = adjacency.of_list(options.neighbours, places.texts, options.encoding)
        places = replace(places, graph=graph, neighbours_from="as listed")
    if noise.scale or not is_case_file:  # SaTScan's files may give each case a line.
        remedy = "Give each one row. If the rows differ in time, give --columns time=NAME."
        rows.refuse(_repeats(index), "repeats a cell and step", remedy)
    listed = np.bincount(index, minlength=shape[0] * shape[1]).reshape(shape) > 0

    def spread(column: Floats) -> Floats:
        return np.where(listed, np.bincount(index, column, listed.size).reshape(shape), np.nan)

    fields = ("expected", "population", "variance")
    own = {field: spread(rows.numbers(field)) for field in fields if field in rows.fields}
    counts = spread(values)
    # Exact counts are often saved without their zeros. A noisy count is hardly ever zero.
    if not (noise.scale or own):
        sized = [sizes is None or cell in sizes.values for cell in places.texts]
        counts[~listed & sized] = 0
    if missing := int(np.isnan(counts).sum()):
        _log.warning("%d counts are missing. No cluster will include them.", missing)
    noises, factors = [noise] * timeline.steps, np.ones(timeline.steps)
    return CountMap(counts, places, timeline, noises, factors, "table", False, **own)


def _case_file(rows: Rows, sizes: Sizes | None) -> Rows:
    """After the id and the cases, SaTScan has a time and FleXScan a baseline."""
    if rows.table.num_columns < 3:
        return rows.laid_out("cell", "count")
    dated = rows.laid_out("cell", "count", "time")
    thirds = dated.distinct("time")[0]
    is_time = len(thirds) == 1 or any("/" in text or "-" in text[4:5] for text in thirds)
    if is_time or _repeats(dated.distinct("cell")[1]).any():
        if rows.table.num_columns > 3:
            _log.warning("The covariates of %s are not adjusted for.", rows.origin)
        return dated
    if sizes is not None or rows.table.num_columns > 3:
        raise InputError(
            f"The third column of {rows.origin} could be a time or a baseline. Say which, such "
            "as --columns cell=1,count=2,time=3 or --columns cell=1,count=2,population=3."
        )
    _log.info("%s is read as FleXScan's: id, cases, and expected cases or population.", rows.origin)
    return rows.laid_out("cell", "count", "population")


def _places(rows: Rows, options: TableOptions, sizes: Sizes | None) -> Places:
    if options.grid is not None:
        if options.coordinates is not None:
            raise InputError("Give --grid or --coordinates, not both.")
        return places_of_grid(options.grid)
    located = rows
    if options.coordinates is not None:
        located = read_rows(options.coordinates, options.encoding)
        axes = ("x", "y") if options.planar else ("lat", "lon")
        located = located if located.fields else located.laid_out("cell", *axes)
    ids, fields = located.distinct("cell")[0], located.fields.keys()
    if located is not rows or {"lat", "lon"} <= fields or {"x", "y"} <= fields:
        points = Points.of(located)
        graph = adjacency.of_points(points.xy * points.stretch)
        return Places(_typed(ids, rows), graph, "points with none between them", points=points)
    if options.neighbours is None:
        raise InputError(
            f"Nothing says which cells of {rows.origin} adjoin. Give --neighbours, --coordinates, "
            "a file of zones as --grid, or lat and lon columns."
        )
    if sizes is not None:
        sizes.check_ids(ids)
        ids = list(dict.fromkeys([*ids, *sizes.values]))
    return Places(_typed(ids, rows), Graph.of_pairs(len(ids), np.empty((0, 2), np.int64)), "none")


def _typed(ids: list[str], rows: Rows) -> pa.Array:
    """Ids that came as integers go back as integers."""
    texts = pa.array(ids, pa.string())
    is_whole = pa.types.is_integer(rows.column("cell").type) and all(
        cell.isdecimal() and len(cell) < 19 and str(int(cell)) == cell for cell in ids
    )
    return texts.cast(pa.int64()) if is_whole else texts


def _cell_numbers(rows: Rows, places: Places) -> Ints:
    number_of = {cell: number for number, cell in enumerate(places.texts)}
    ids, which = rows.distinct("cell")
    for cell in (cell for cell in ids if cell not in number_of):
        other = "the grid" if places.grid else "the coordinates"
        raise _mismatch(rows.origin, cell, other, places.texts)
    return np.asarray(np.array([number_of[cell] for cell in ids])[which])


def _mismatch(origin: str, cell: str, other: str, ids: list[str]) -> InputError:
    return InputError(
        f"{origin} has the cell {cell!r}, which is not in {other}, where ids are like "
        f"{', '.join(map(repr, ids[:3]))}. Use the same ids in both. --columns cell=NAME "
        "and --zone-id choose where they are read from."
    )


def _repeats(values: Ints) -> np.ndarray:
    repeated = np.ones(len(values), np.bool_)
    repeated[np.unique(values, return_index=True)[1]] = False
    return repeated
