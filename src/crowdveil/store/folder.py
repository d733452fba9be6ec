"""Writes and reads a release folder. See docs/reference/release-folder.md."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import shapely

from crowdveil.model.area import square_grid
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.box import Box
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid, Places
from crowdveil.model.lookups import PlaceGrid
from crowdveil.model.manifest import FORMAT_VERSION, AreaRecord, Manifest
from crowdveil.model.output import check_new_folder, staged, write_texts
from crowdveil.model.period import Period, time_zone, unix_seconds
from crowdveil.model.publication import Estimates, Publication
from crowdveil.model.zones import ZoneGrid
from crowdveil.store.flows import MARGINS, flow_rows, margin_rows, read_flows
from crowdveil.store.tables import ESTIMATES, numbered, published_rows, seconds_of, write_table
from crowdveil.store.upgrade import upgraded

MAX_CSV_ROWS = 1_000_000
_BATCH = 1_000_000
_DAMAGE = (
    OSError, ValueError, LookupError, TypeError, ArithmeticError, RecursionError,
    pa.ArrowException, shapely.errors.ShapelyError,
)  # fmt: skip
_MEASUREMENTS = pa.schema(
    [
        ("name", pa.dictionary(pa.int32(), pa.string())),
        ("index", pa.int64()),
        ("noisy", pa.int64()),
        ("parameter", pa.float64()),
    ]
)
_PLACES = "places.parquet"
_MODEL = "model/"


def is_release(path: Path) -> bool:
    return (path / "manifest.json").is_file()


def write_folder(publication: Publication, page: Mapping[str, str], folder: Path) -> None:
    check_new_folder(folder)
    stored = publication.older or publication  # A copy of an older release keeps its format.
    with staged(folder) as draft:
        draft.mkdir()
        for name, rows, batches in tables_of(publication):
            for ending in ["parquet", *["csv"] * (rows <= MAX_CSV_ROWS)]:
                write_table(batches(), draft / f"{name}.{ending}")
        if not stored.manifest.confidential:
            write_table(_measurement_rows(stored), draft / "measurements.parquet")
        write_grid(publication.grid, draft)
        manifest = stored.manifest.model_dump_json(
            indent=2, exclude_unset=stored is not publication
        )
        (draft / "manifest.json").write_text(manifest + "\n", encoding="utf-8")
        write_texts(draft, page)


def tables_of(made: Publication) -> list[tuple[str, int, Callable[[], Iterator[pa.RecordBatch]]]]:
    """The name of each, its number of rows, and what gives them."""
    size, by = made.grid.size * made.period.steps, made.manifest.definitions.by
    if made.flows is None:
        return [("counts", size * (len(by) or 1), partial(published_rows, made))]
    pairs = partial(flow_rows, made.flows, made.grid, made.period, by)
    return [("flows", len(made.flows.step), pairs), ("margins", size, partial(margin_rows, made))]


def read_folder(folder: Path) -> Publication:
    if not is_release(folder):
        raise InputError(f"{folder} is not a release: it has no manifest.json.")
    with damage_in_words(folder):
        fields = json.loads((folder / "manifest.json").read_bytes())
        if "kind" in fields:
            raise InputError(
                f"{folder} holds {fields['kind']} maps, not counts. Give a folder made by "
                "crowdveil release."
            )
        if fields["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} was made by a later crowdveil. Upgrade to open it.")
        return _read(folder, Manifest.model_validate(fields))


@contextmanager
def damage_in_words(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{folder} is incomplete or damaged: {cause}") from error


def _read(folder: Path, manifest: Manifest) -> Publication:
    """Rows are found by their keys, since a table may have been sorted and saved again."""
    area, zone = manifest.area, time_zone(manifest.area.tz)
    grid = read_grid(folder, area)
    has_flows, by = manifest.unlisted_high is not None, manifest.definitions.by
    file, columns = ("margins", MARGINS) if has_flows else ("counts", ESTIMATES)
    starts, arrays = _read_counts(
        folder / f"{file}.parquet", grid, columns, () if has_flows else by
    )
    edges = [unix_seconds(moment, zone, "The time") for moment in (area.start, area.end)]
    if (grid.size, len(starts), starts[0]) != (area.cells, area.steps, edges[0]):
        raise ValueError(f"{file}.parquet does not have the cells and steps of the manifest")
    period = Period(np.append(starts, edges[1]), area.every, zone)
    first, *others = values = [Estimates(*each[:3]) for each in zip(*arrays, strict=True)]
    made = Publication(manifest, grid, period, {}, {}, first)
    if has_flows:
        flows = read_flows(folder / "flows.parquet", grid, period, by)
        made = replace(made, flows=flows, incoming=Estimates(*(each[0] for each in arrays[3:])))
    elif others:
        made = replace(made, estimates=Estimates.together(values), by_value=values)
    if manifest.confidential:
        return made
    rows = pq.read_table(folder / "measurements.parquet").unify_dictionaries()
    names = pc.dictionary_encode(rows["name"].combine_chunks())
    numbers = {name: number for number, name in enumerate(names.dictionary.to_pylist())}
    by_name = np.argsort(codes := names.indices.to_numpy(), kind="stable")
    ends = np.r_[0, np.cumsum(np.bincount(codes, minlength=len(numbers)))]

    def column(name: str, field: str) -> np.ndarray:
        own = by_name[slice(*ends[numbers[name] :][:2])] if name in numbers else by_name[:0]
        values = rows[field].take(own)
        if values.null_count:
            raise ValueError(f"measurements.parquet lacks values of {name}")
        found: np.ndarray = values.to_numpy()[_order(rows["index"].take(own).to_numpy(), len(own))]
        return found

    measurements = {
        name: record.measurement(name, column(name, "noisy").astype(np.int64))
        for name, record in manifest.noise.items()
    }
    model: dict[str, Floats] = {
        name.removeprefix(_MODEL): column(name, "parameter")
        for name in numbers
        if name.startswith(_MODEL)
    }
    made = upgraded(replace(made, measurements=measurements, model=model))
    _check_parts(made)
    return made


def _read_counts(
    path: Path, grid: Grid, columns: Sequence[str], by: Sequence[str]
) -> tuple[Ints, list[Floats]]:
    """The starts of the steps, and each column by value, step and cell.

    The steps are those that were published, even if the zone's rules have changed since.
    """
    rows = pq.read_table(path, columns=["cell", "time", *columns, *["by"] * bool(by)])
    seconds = seconds_of(rows["time"])
    starts = np.sort(seconds.unique().to_numpy())
    shape = len(by) or 1, len(starts), grid.size
    keys = np.searchsorted(starts, seconds) * grid.size + numbered(rows["cell"], grid.ids())
    if by:
        keys += numbered(rows["by"], pa.array(by)) * np.int64(len(starts) * grid.size)
    order = _order(keys, math.prod(shape))
    arrays = [rows[name].to_numpy()[order].reshape(shape) for name in columns]
    if not all(np.isfinite(each).all() and each.min() >= 0 for each in arrays):
        raise ValueError(f"{path.name} has a count that is missing or negative")
    return starts, arrays


def _order(keys: Ints, size: int) -> Ints:
    """Where each of the keys from 0 to `size` is."""
    if len(keys) != size or (np.bincount(keys, minlength=size) != 1).any():
        raise ValueError("a table has rows that are missing or are there twice")
    order = np.empty(size, np.int64)
    order[keys] = np.arange(size)
    return order


def _check_parts(made: Publication) -> None:
    manifest, steps = made.manifest, made.period.steps
    if made.period.edges[-1] <= made.period.edges[-2] or (
        manifest.parts and sum(part.steps for part in manifest.parts) != steps
    ):
        raise ValueError("the manifest's steps are not those of the counts")
    if manifest.mechanism == "dp":
        for part in made.parts:
            shape = part.period.steps, made.grid.size
            fits = made.flows or part.measurements["counts"].noisy.shape == shape
            if not (part.terms.privacy and fits):
                raise ValueError("the manifest does not fit the measurements")
    elif not (made.model and manifest.leakage and manifest.prior):
        raise ValueError(f"it has no model for the mechanism {manifest.mechanism}")


def write_grid(grid: Grid, folder: Path) -> None:
    with (folder / "cells.geojson").open("w", encoding="utf-8") as file:
        file.writelines(_geojson(grid))
    if grid.lookup:
        pq.write_table(grid.lookup.table, folder / _PLACES)


def read_grid(folder: Path, area: AreaRecord) -> Grid:
    box, own = Box.parse(area.bbox), area.grid == PlaceGrid.label
    lookup = None
    if own or (folder / _PLACES).exists():
        lookup = Places(pq.read_table(folder / _PLACES, columns=["id", "lat", "lon", "name"]))
    grid = PlaceGrid(lookup, box) if own and lookup else _read_cells(folder, area, box)
    grid.lookup = lookup
    return grid


def _read_cells(folder: Path, area: AreaRecord, box: Box) -> Grid:
    if squares := square_grid(area.grid, box):
        return squares
    features = json.loads((folder / "cells.geojson").read_bytes())["features"]
    properties = [feature["properties"] for feature in features]
    ids = [cell["cell"] for cell in properties]
    if area.grid.startswith("h3:"):
        from crowdveil.model.hexagons import HexagonGrid

        return HexagonGrid.of_cells(box, int(area.grid.removeprefix("h3:")), ids)
    names = [cell["name"] for cell in properties] if "name" in properties[0] else None
    shapes = shapely.from_geojson([json.dumps(feature["geometry"]) for feature in features])
    return ZoneGrid(ids, names, shapes, box)


def _measurement_rows(publication: Publication) -> Iterator[pa.RecordBatch]:
    arrays: list[tuple[str, str, np.ndarray]]
    arrays = [(name, "noisy", part.noisy) for name, part in publication.measurements.items()]
    arrays += [(_MODEL + name, "parameter", part) for name, part in publication.model.items()]
    for name, field, array in arrays:
        for first in range(0, array.size, _BATCH):
            values = array.ravel()[first : first + _BATCH]
            columns = {
                "name": pa.DictionaryArray.from_arrays(np.zeros(len(values), np.int32), [name]),
                "index": np.arange(first, first + len(values)),
                "noisy": pa.nulls(len(values), pa.int64()),
                "parameter": pa.nulls(len(values), pa.float64()),
                field: values,
            }
            yield pa.record_batch(columns, schema=_MEASUREMENTS)


def _geojson(grid: Grid) -> Iterator[str]:
    """In pieces, since a fine grid has millions of cells."""
    ids, names = grid.ids().to_pylist(), grid.names()
    yield '{"type":"FeatureCollection","features":['
    for first in range(0, grid.size, 100_000):
        cells = np.arange(first, min(first + 100_000, grid.size))
        outlines = shapely.to_geojson(shapely.orient_polygons(grid.features(cells)))
        for cell, outline in zip(cells.tolist(), outlines, strict=True):
            properties = json.dumps({"cell": ids[cell]} | ({"name": names[cell]} if names else {}))
            comma = "," if cell else ""
            yield f'{comma}\n{{"type":"Feature","properties":{properties},"geometry":{outline}}}'
    yield "\n]}\n"
