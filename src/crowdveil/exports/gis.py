"""GeoPackage, GeoJSON and GeoParquet, all in WGS 84 and with the guarantee in their metadata."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import shapely

from crowdveil.exports.atlas import Atlas, Layer, moments
from crowdveil.model.errors import CrowdveilError, InputError

_SLICE = 100_000  # rows, each of which carries its own outline


def write_geopackage(atlas: Atlas, file: Path) -> None:
    for layer in atlas.layers:
        options = {"DESCRIPTION": _in_words(atlas), "IDENTIFIER": layer.name}
        # GDAL before 3.7 warns of a later version.
        version = {"VERSION": "1.3"}
        _by_gdal(layer, file, "GPKG", options, metadata=_items(atlas), dataset_options=version)


def write_geojson(atlas: Atlas, file: Path) -> None:
    members = json.dumps({"crowdveil": _items(atlas) | {"Manifest": atlas.manifest}})
    options = {"DESCRIPTION": _in_words(atlas), "FOREIGN_MEMBERS_COLLECTION": members}
    _by_gdal(atlas.layers[0], file, "GeoJSON", options | {"RFC7946": "YES"})


def write_geoparquet(atlas: Atlas, file: Path) -> None:
    # With no `crs`, the format's own is longitude and latitude on WGS 84.
    column = {"encoding": "WKB", "geometry_types": []}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    rows, _ = _reader(atlas.layers[0])
    metadata = _items(atlas) | {"geo": json.dumps(geo)}
    with pq.ParquetWriter(file, rows.schema.with_metadata(metadata), compression="zstd") as writer:
        for batch in rows:
            writer.write_batch(batch)


def _by_gdal(layer: Layer, file: Path, driver: str, options: dict[str, str], **more: Any) -> None:
    rows, kind = _reader(layer)
    place = {"geometry_name": "geometry", "geometry_type": kind, "crs": "EPSG:4326"}
    try:
        pyogrio.write_arrow(rows, file, layer.name, driver, layer_options=options, **place, **more)
    except RuntimeError as error:  # such as a full disk
        raise CrowdveilError(f"The {driver} file could not be written: {error}") from error


def _reader(layer: Layer) -> tuple[pa.RecordBatchReader, str]:
    """The rows, and the one type of their geometry, by which a GIS chooses how to style them."""
    batches = _placed(layer)
    first, kind = next(batches)
    rest = (batch for batch, _ in batches)
    return pa.RecordBatchReader.from_batches(first.schema, chain([first], rest)), kind


def _placed(layer: Layer) -> Iterator[tuple[pa.RecordBatch, str]]:
    for whole in layer.batches():
        for first in range(0, max(len(whole), 1), _SLICE):
            batch = whole.slice(first, _SLICE)
            shapes = layer.shapes(batch)
            if shapely.is_missing(shapes).any():
                raise InputError(
                    "These cells have no place on the Earth, so export them as .xlsx, or search "
                    "again with --grid or --coordinates."
                )
            if len(shapes) and shapely.get_dimensions(shapes[0]) == 2:  # Some may be in pieces.
                parts, owner = shapely.get_parts(shapely.orient_polygons(shapes), return_index=True)
                shapes = shapely.multipolygons(parts, indices=owner)
            outlines = pa.array(shapely.to_wkb(shapes), pa.binary())
            kind = shapes[0].geom_type if len(shapes) else "Unknown"
            yield _in_utc(batch).append_column("geometry", outlines), kind


def _in_utc(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A GeoPackage's times are in UTC, so the local clock stands beside each as text."""
    for name, times, of_row in list(moments(batch)):
        at, zone = (
            batch.schema.get_field_index(name),
            "UTC" if all(t.tzinfo for t in times) else None,
        )
        local = pa.array([each.isoformat() for each in times], pa.string()).take(of_row)
        batch = batch.set_column(at, name, pa.array(times, pa.timestamp("ms", zone)).take(of_row))
        batch = batch.add_column(at + 1, f"local_{name}", local)
    return batch


def _items(atlas: Atlas) -> dict[str, str]:
    return {"Title": atlas.title, **atlas.facts, "Manifest": json.dumps(atlas.manifest)}


def _in_words(atlas: Atlas) -> str:
    return "\n".join([atlas.title, *(f"{name}: {fact}" for name, fact in atlas.facts.items())])
