"""Writes and reads a release folder. See docs/reference/release-folder.md."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from crowdveil.model.area import square_grid
from crowdveil.model.arrays import Floats
from crowdveil.model.box import Box
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import FORMAT_VERSION, AreaRecord, Manifest
from crowdveil.model.output import check_new_folder, staged
from crowdveil.model.period import Period, time_zone, unix_seconds
from crowdveil.model.publication import Estimates, Publication
from crowdveil.model.zones import ZoneGrid
from crowdveil.store.tables import count_rows, write_table

MAX_CSV_ROWS = 1_000_000
_BATCH = 1_000_000
_MEASUREMENTS = pa.schema(
    [
        ("name", pa.dictionary(pa.int32(), pa.string())),
        ("index", pa.int64()),
        ("noisy", pa.int64()),
        ("parameter", pa.float64()),
    ]
)
_MODEL = "model/"


def is_release(path: Path) -> bool:
    return (path / "manifest.json").is_file()


def write_folder(publication: Publication, page: str, folder: Path) -> None:
    check_new_folder(folder)
    grid, period = publication.grid, publication.period
    with staged(folder) as draft:
        draft.mkdir()
        write_table(count_rows(grid, period, publication.columns), draft / "counts.parquet")
        if grid.size * period.steps <= MAX_CSV_ROWS:
            write_table(count_rows(grid, period, publication.columns), draft / "counts.csv")
        write_table(_measurement_rows(publication), draft / "measurements.parquet")
        with (draft / "cells.geojson").open("w", encoding="utf-8") as file:
            file.writelines(_geojson(grid))
        manifest = publication.manifest.model_dump_json(indent=2)
        (draft / "manifest.json").write_text(manifest + "\n", encoding="utf-8")
        (draft / "report.html").write_text(page, encoding="utf-8")


def read_folder(folder: Path) -> Publication:
    if not is_release(folder):
        raise InputError(f"{folder} is not a release: it has no manifest.json.")
    try:
        fields = json.loads((folder / "manifest.json").read_bytes())
        if "kind" in fields:
            raise InputError(
                f"{folder} holds {fields['kind']} maps, not counts. Give a folder made by "
                "crowdveil release."
            )
        if fields["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} was made by a later crowdveil. Upgrade to open it.")
        return _read(folder, Manifest.model_validate(fields))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, shapely.errors.ShapelyError) as error:
        raise InputError(f"The release {folder} is incomplete or damaged: {error}") from error


def _read(folder: Path, manifest: Manifest) -> Publication:
    area = manifest.area
    counts = pq.read_table(folder / "counts.parquet", columns=["time", "count", "low", "high"])
    micros, *estimates = (
        column.to_numpy().reshape(area.steps, area.cells) for column in counts.columns
    )
    zone = time_zone(area.tz)
    # The steps are those that were published, even if the zone's rules have changed since.
    starts = micros[:, 0].astype("datetime64[s]").astype(np.int64)
    period = Period(np.append(starts, unix_seconds(area.end, zone, "end")), area.every, zone)
    rows = pq.read_table(folder / "measurements.parquet")
    names = rows["name"].combine_chunks()

    def column(name: str, field: str) -> np.ndarray:
        chosen = names.indices.to_numpy() == names.dictionary.index(name).as_py()
        values: np.ndarray = rows[field].filter(chosen).to_numpy()
        return values

    measurements = {
        name: record.measurement(name, column(name, "noisy"))
        for name, record in manifest.noise.items()
    }
    model: dict[str, Floats] = {
        name.removeprefix(_MODEL): column(name, "parameter")
        for name in names.dictionary.to_pylist()
        if name.startswith(_MODEL)
    }
    grid = _read_grid(folder, area)
    return Publication(manifest, grid, period, measurements, model, Estimates(*estimates))


def _read_grid(folder: Path, area: AreaRecord) -> Grid:
    box = Box.parse(area.bbox)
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
        outlines = shapely.to_geojson(shapely.orient_polygons(grid.shapes(cells)))
        for cell, outline in zip(cells.tolist(), outlines, strict=True):
            properties = json.dumps({"cell": ids[cell]} | ({"name": names[cell]} if names else {}))
            comma = "," if cell else ""
            yield f'{comma}\n{{"type":"Feature","properties":{properties},"geometry":{outline}}}'
    yield "\n]}\n"
