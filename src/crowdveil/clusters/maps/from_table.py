"""A table of counts, or SaTScan's and FleXScan's files, joined to its places and baseline."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from crowdveil.clusters.maps import adjacency
from crowdveil.clusters.maps.count_map import CountMap, places_of_grid
from crowdveil.clusters.maps.fields import Rows, mismatch, read_rows
from crowdveil.clusters.maps.places import Places, Points
from crowdveil.clusters.maps.sizes import Sizes
from crowdveil.clusters.maps.timeline import Timeline, is_date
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


def read_map(source: Any, options: TableOptions, sizes: Sizes | None) -> CountMap:
    rows = read_rows(source, options.encoding, options.columns)
    if {"low", "high", "count", "cell"} <= set(rows.table.column_names):
        raise InputError(
            f"{rows.origin} comes from a release, and does not state its noise. Give the "
            "release's folder instead."
        )
    rows = rows if rows.fields else _case_file(rows, sizes)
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
    if noise.scale or rows.has_header:  # SaTScan's files may give each case a line.
        remedy = "Give each one row. If the rows differ in time, give --columns time=NAME."
        rows.refuse_repeats(index, "a cell and step", remedy)
    listed = np.bincount(index, minlength=shape[0] * shape[1]).reshape(shape) > 0

    def spread(column: Floats) -> Floats:
        return np.where(listed, np.bincount(index, column, listed.size).reshape(shape), np.nan)

    fields = ("expected", "population", "variance")
    own = {field: spread(rows.numbers(field)) for field in fields if field in rows.fields}
    counts = spread(values)
    # Exact counts are often saved without their zeros. A noisy count is hardly ever zero.
    if not (noise.scale or own):
        counts[~listed & (sizes is None or np.isin(places.texts, sizes.ids))] = 0
    if missing := int(np.isnan(counts).sum()):
        _log.warning("%d counts are missing. No cluster will include them.", missing)
    noises, factors = [noise] * timeline.steps, np.ones(timeline.steps)
    kinds, kind = np.unique(rows.covariates(), return_inverse=True)
    strata = dict(zip(kinds.tolist(), np.bincount(kind, np.nan_to_num(values)), strict=True))
    return CountMap(
        counts,
        places,
        timeline,
        noises,
        factors,
        "table",
        False,
        **own,
        manifest=None,
        strata=strata,
    )


def _case_file(rows: Rows, sizes: Sizes | None) -> Rows:
    """After id and cases, SaTScan may have a time and covariates, and FleXScan has a baseline."""
    plain, columns = rows.laid_out("cell", "count"), rows.table.num_columns
    if columns == 2:
        return plain
    dated = rows.laid_out("cell", "count", "time")
    thirds, repeats = dated.distinct("time")[0], len(plain.distinct("cell")[0]) < len(rows.table)
    if any(map(is_date, thirds)):
        return dated
    if any(text[:1].isalpha() for text in thirds):
        return plain
    years = all(text.isdecimal() and 1753 <= int(text) < 2200 for text in thirds)
    if sizes is not None and sizes.years is not None:
        # SaTScan's two files have the same covariates, and count time in the same way.
        covariates = len(sizes.rows.covariates()[0].split())
        is_alike = years == (sizes.years.max() >= 1753)
        return dated if is_alike and columns != 2 + covariates else plain
    if len(thirds) == 1 or (repeats and (years or sizes is None)):
        return dated
    if sizes is not None or columns > 3:
        raise InputError(
            f"The third column of {rows.origin} could be a covariate, a time or a baseline. Say "
            "which: --columns cell=1,count=2 alone, or with time=3 or population=3."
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
        ids = list(dict.fromkeys([*ids, *sizes.ids]))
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
        raise mismatch(rows.origin, cell, other, places.texts)
    return np.asarray(np.array([number_of[cell] for cell in ids])[which])
