"""`hotspots`: clusters in a release or a table."""

import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from crowdveil.analysis.clusters.options import Options, check_number
from crowdveil.analysis.count_maps.count_map import CountMap
from crowdveil.analysis.count_maps.from_table import Sizes, TableOptions, read_map, read_sizes
from crowdveil.analysis.count_maps.rows import is_path
from crowdveil.analysis.count_maps.study import Study
from crowdveil.api.hotspot_results import Hotspots
from crowdveil.model.area import Area, make_grid, unpack
from crowdveil.model.box import Box
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_new_folder
from crowdveil.model.period import Moment
from crowdveil.model.publication import Publication
from crowdveil.model.zones import ZoneOptions
from crowdveil.store.folder import read_folder


def hotspots(
    counts: Any,
    *,
    output: str | os.PathLike[str] | None = None,
    at: Moment | int | None = None,
    start: Moment | int | None = None,
    end: Moment | int | None = None,
    max_duration: int | None = None,
    expected: Any = None,
    population: Any = None,
    model: str | None = None,
    dispersion: float | None = None,
    effect: str | None = None,
    method: str = "bayes",
    max_size: int | None = None,
    max_clusters: int = 5,
    penalty: float | None = None,
    replicates: int = 999,
    seed: int | None = None,
    epsilon: float | None = None,
    sigma: float | None = None,
    neighbours: Any = None,
    coordinates: Any = None,
    planar: bool = False,
    grid: str | os.PathLike[str] | None = None,
    bbox: Any = None,
    zone_id: str | None = None,
    zone_crs: str | int | None = None,
    columns: str | Mapping[str, str] | None = None,
    encoding: str = "utf-8",
) -> Hotspots:
    """Finds connected clusters of raised counts, with p-values. It spends no budget.

    With no time given, every run of a few steps is tried, and the p-values allow for that. The
    arguments that are not listed here are those of `find_hotspots`.

    Args:
        counts: A release or its folder; or a table of cells and counts, as a path or a pandas,
            Polars or Arrow table; or SaTScan's or FleXScan's case file.
        output: A new folder to save the result in.
        at: One step, or a date for all the steps of that day, to test as a whole.
        start: With `end`, which is outside it, a window to test as a whole.
        max_duration: Try every run of up to so many steps, inside the window if there is one.
        expected: A number, a file or table of cells and expected counts per step, or `"even"`.
        population: A file or table of cells and populations, such as SaTScan's.
        epsilon: A table's counts have Laplace noise of scale 1/ε. A release states its own.
        neighbours: A file or table of pairs of ids, FleXScan's matrix file, pairs, or a dict.
        coordinates: A file or table of cells, latitudes and longitudes, such as SaTScan's.
        planar: A coordinate file without a header holds x and y.
        grid: The cells of a table, with `bbox`, `zone_id` and `zone_crs`, as in `Area`.
        columns: Such as `"cell=zip,count=n"`, by name or by position from 1.
        encoding: Of text files.
    """
    options = Options(
        method, max_size, penalty, replicates, seed, max_clusters, model, dispersion, effect
    )
    if max_duration is not None:
        check_number("max_duration", max_duration, 1, 1000, whole=True)
    if output is not None:
        check_new_folder(Path(output), spends=False)
    if expected is not None and population is not None:
        raise InputError("Give --expected or --population, not both.")
    if grid is None and any(option is not None for option in (bbox, zone_id, zone_crs)):
        raise InputError("--bbox, --zone-id and --zone-crs go with --grid.")
    field, given = ("population", population) if expected is None else ("expected", expected)
    if isinstance(expected, str) and expected == "even":
        field, given = "population", 1.0
    level = _number(given)
    sizes = read_sizes(given, field, encoding) if given is not None and level is None else None
    if publication := _publication(counts):
        of_tables = (epsilon, sigma, neighbours, coordinates, grid, columns)
        if any(option is not None for option in of_tables):
            raise InputError(
                "A release states its own noise and cells. Leave out --epsilon, --sigma, "
                "--neighbours, --coordinates, --grid and --columns."
            )
        count_map = CountMap.of_release(publication)
    else:
        box = None if bbox is None else Box.parse(bbox)
        zones = ZoneOptions(zone_id, zone_crs)
        cells = None if grid is None else make_grid(os.fspath(grid), box, zones)
        # What `aggregate` returns knows its cells.
        if isinstance(area := getattr(counts, "_area", None), Area):
            counts, cells = counts.table, cells or unpack(area)[0]
        reading = TableOptions(
            epsilon, sigma, cells, neighbours, coordinates, planar, columns, encoding
        )
        count_map = read_map(counts, reading, sizes)
    count_map = _with_baseline(count_map, field, sizes or level)
    window = count_map.timeline.window(at, start, end)
    result = Hotspots(Study.of(count_map, options, window, max_duration))
    if output is not None:
        result.save(output)
    return result


def _publication(counts: Any) -> Publication | None:
    if is_path(counts):
        return read_folder(Path(counts)) if Path(counts).is_dir() else None
    publication = getattr(counts, "_publication", None)
    return publication if isinstance(publication, Publication) else None


def _number(given: Any) -> float | None:
    try:
        return float(given) if isinstance(given, Real | str) else None
    except ValueError:
        return None


def _with_baseline(count_map: CountMap, field: str, given: Sizes | float | None) -> CountMap:
    """One given apart from the counts replaces any in their table."""
    if given is None:
        return count_map
    values = given.of_cells(count_map.places) if isinstance(given, Sizes) else given
    sizes = values * np.ones_like(count_map.counts)
    if field == "expected":
        return replace(count_map, expected=sizes, population=None)
    return replace(count_map, expected=None, population=sizes)
