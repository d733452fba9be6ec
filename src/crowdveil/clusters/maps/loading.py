"""Whatever `hotspots` was given, as one map with its baseline."""

from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from crowdveil.clusters.maps.count_map import STAYING, CountMap
from crowdveil.clusters.maps.fields import is_path
from crowdveil.clusters.maps.from_table import TableOptions, read_map
from crowdveil.clusters.maps.sizes import Sizes
from crowdveil.model.area import Area, unpack
from crowdveil.model.errors import InputError
from crowdveil.model.publication import Publication
from crowdveil.store.folder import read_folder


def load_map(counts: Any, options: TableOptions, expected: Any, population: Any) -> CountMap:
    if expected is not None and population is not None:
        raise InputError("Give --expected or --population, not both.")
    field, given = ("population", population) if expected is None else ("expected", expected)
    if isinstance(expected, str) and expected == "even":
        field, given = "population", 1.0
    level = _number(given)
    sizes = (
        Sizes.read(given, field, options.encoding) if given is not None and level is None else None
    )
    if publication := _publication(counts):
        of_tables = ("epsilon", "sigma", "neighbours", "coordinates", "grid", "columns")
        if any(getattr(options, name) is not None for name in of_tables):
            raise InputError(
                "A release states its own noise and cells. Leave out --epsilon, --sigma, "
                "--neighbours, --coordinates, --grid and --columns."
            )
        count_map = CountMap.of_release(publication.of_counts("hotspots"))
    else:
        area = getattr(counts, "_area", None)
        if not isinstance(area, Area):
            count_map = read_map(counts, options, sizes)
        else:  # What `aggregate` returns knows its cells.
            options = replace(options, grid=options.grid or unpack(area)[0])
            count_map = read_map(counts._whole, options, sizes)
            count_map = replace(count_map, stays=counts._counted in STAYING)
    return _with_baseline(count_map, field, sizes or level)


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
    sizes = np.ones_like(count_map.counts)
    if isinstance(given, Sizes):
        sizes *= given.of_cells(count_map.places, count_map.timeline, count_map.strata)
    else:
        sizes *= given
    if field == "expected":
        return replace(count_map, expected=sizes, population=None)
    return replace(count_map, expected=None, population=sizes)
