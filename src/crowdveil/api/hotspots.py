"""`hotspots` for releases and tables, and `find_hotspots` for arrays."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from numpy.typing import ArrayLike

from crowdveil.clusters.maps.from_arrays import search_array
from crowdveil.clusters.maps.from_table import TableOptions
from crowdveil.clusters.maps.loading import load_map
from crowdveil.clusters.maps.study import Study
from crowdveil.clusters.results import Hotspot, Hotspots, hotspot_of
from crowdveil.clusters.scan.options import Options, check_number
from crowdveil.model.area import make_grid
from crowdveil.model.box import Box
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_new_folder
from crowdveil.model.period import Moment
from crowdveil.model.zones import ZoneOptions
from crowdveil.pages.look import Look, Looks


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
    zone_name: str | None = None,
    zone_crs: str | int | None = None,
    columns: str | Mapping[str, str] | None = None,
    encoding: str = "utf-8",
    **looks: Unpack[Looks],
) -> Hotspots:
    """Finds connected clusters of raised counts, with p-values. It spends no budget.

    With no time given, every run of a few steps is tried, and the p-values allow for that.

    Args:
        counts: A release, a table of cells and counts, or SaTScan's or FleXScan's case file.
        output: A new folder for the tables, the GeoJSON and the page.
        at: Test one step, or all the steps of one date as a whole.
        start: Test the window from here as a whole.
        end: The window's end, not included.
        max_duration: Try every run of up to so many steps (6), inside the window if there is one.
        expected: Per cell and step: a number, a file or table of cells and numbers, or `even`.
        population: A file or table of cells and populations, which the counts follow.
        model: How true counts vary: `poisson`, `overdispersed` or `gaussian`.
        dispersion: α in the variance m + αm². `overdispersed` estimates it if it is left out.
        effect: A cluster multiplies the means (`ratio`), adds to them (`extra`), or `either`.
        method: `bayes`, `profile`, `pscluster`, `eventtree` or `edgelasso`.
        max_size: The most cells in a cluster.
        max_clusters: The most clusters to list.
        penalty: The log-likelihood that each cell must repay; 0 for a plain scan statistic.
        replicates: Simulated maps for the p-values, or 0 for none.
        seed: Makes the search repeatable.
        epsilon: A table's counts have Laplace noise of scale 1/ε. A release states its own.
        sigma: A table's counts have Gaussian noise of this scale.
        neighbours: Pairs of ids, as a file, table, list or dict; or FleXScan's matrix file.
        coordinates: A file or table of ids, latitudes and longitudes, such as SaTScan's.
        planar: A coordinate file without a header holds x and y.
        grid: A table's cells: a file of zones, or a size with `bbox`.
        bbox: West, south, east and north, in degrees.
        zone_id: The field that identifies a zone.
        zone_name: The field that names it on the page.
        zone_crs: The coordinate system of zones whose file does not say.
        columns: Such as `cell=zip,count=n`, by name or by position from 1.
        encoding: Of text files.

    Example:
        >>> import crowdveil
        >>> wards = {"cell": list("abcde"), "count": [5, 4, 30, 33, 6]}
        >>> in_a_row = {"b": ["a", "c"], "d": ["c", "e"]}
        >>> found = crowdveil.hotspots(wards, expected=5, neighbours=in_a_row, replicates=99)
        >>> found.clusters[0].cells, found.clusters[0].p_value
        (['c', 'd'], 0.01)
    """
    options = Options(
        method, max_size, penalty, replicates, seed, max_clusters, model, dispersion, effect
    )
    look = Look.taken_from(looks)
    if max_duration is not None:
        check_number("max_duration", max_duration, 1, 1000, whole=True)
    if output is not None:
        check_new_folder(Path(output), spends=False)
    if grid is None and any(option is not None for option in (bbox, zone_id, zone_name, zone_crs)):
        raise InputError("--bbox, --zone-id, --zone-name and --zone-crs go with --grid.")
    box, zones = None if bbox is None else Box.parse(bbox), ZoneOptions.of(locals())
    cells = None if grid is None else make_grid(os.fspath(grid), box, zones)
    table = TableOptions(epsilon, sigma, cells, neighbours, coordinates, planar, columns, encoding)
    count_map = load_map(counts, table, expected, population)
    window = count_map.timeline.window(at, start, end)
    result = Hotspots(Study.of(count_map, options, window, max_duration), look)
    if output is not None:
        result.save(output)
    return result


def find_hotspots(
    noisy: ArrayLike,
    expected: ArrayLike | None,
    *,
    epsilon: float | None,
    neighbours: ArrayLike | None = None,
    method: str = "bayes",
    max_size: int | None = None,
    penalty: float | None = None,
    replicates: int = 999,
    seed: int | None = None,
    population: ArrayLike | None = None,
    sigma: float | None = None,
    model: str | None = None,
    dispersion: float | None = None,
    variance: ArrayLike | None = None,
    effect: str | None = None,
    max_clusters: int = 5,
) -> list[Hotspot]:
    """Finds disjoint connected clusters of raised counts, best first. It spends no budget.

    The best cluster is given even if chance explains it, so look at its `p_value`.

    Args:
        noisy: Counts: 2-D, with four neighbours a cell, or 1-D with `neighbours`. NaN is missing.
        expected: A number or an array. None shares out the total, evenly or by `population`.
        epsilon: The counts have Laplace noise of scale 1/ε. None if they are exact.
        neighbours: Pairs of flat indices, from 0.
        population: An array that the expected counts are in proportion to.
        sigma: The counts have Gaussian noise of this scale instead.
        variance: Of Gaussian counts, a number or an array. Their mean if left out.
        model: How true counts vary: `poisson`, `overdispersed` or `gaussian`.
        dispersion: α in the variance m + αm². `overdispersed` estimates it if it is left out.
        effect: A cluster multiplies the means (`ratio`), adds to them (`extra`), or `either`.
        method: `bayes`, `profile`, `pscluster`, `eventtree` or `edgelasso`.
        max_size: The most cells in a cluster.
        max_clusters: The most clusters to list.
        penalty: The log-likelihood that each cell must repay; 0 for a plain scan statistic.
        replicates: Simulated maps for the p-values, or 0 for none.
        seed: Makes the search repeatable.

    Example:
        >>> import crowdveil
        >>> noisy = [[5.2, 3.9, 6.1], [4.4, 41.0, 38.7], [-0.3, 5.8, 4.9]]
        >>> best = crowdveil.find_hotspots(noisy, 5, epsilon=1, replicates=99)[0]
        >>> best.cells, best.p_value
        ([4, 5], 0.01)
    """
    options = Options(
        method, max_size, penalty, replicates, seed, max_clusters, model, dispersion, effect
    )
    found = search_array(
        noisy, options, expected=expected, population=population, variance=variance,
        neighbours=neighbours, epsilon=epsilon, sigma=sigma,
    )  # fmt: skip
    return [hotspot_of(cluster) for cluster in found.clusters]
