"""Streams a layer of points from a GeoPackage, a shapefile or FlatGeobuf, as text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import shapely

from crowdveil.model.errors import InputError
from crowdveil.model.gis_files import declared_crs
from crowdveil.read.columns import GEOMETRY, ColumnMap, match_columns, with_own_crs
from crowdveil.read.formats.databases import one_table
from crowdveil.read.formats.geometry import coordinates
from crowdveil.read.formats.text_rows import Block
from crowdveil.read.options import ReadOptions

# GDAL repeats a faulty query, which may name people.
_ECHO = re.compile(r"In ExecuteSQL\(\): .*\): | Occurred around.*", re.DOTALL)


def layer_parts(path: Path, options: ReadOptions) -> list["Layer"]:
    import pyogrio  # GDAL is slow to load.

    rows: dict[str, Any] = {"sql": options.sql}
    with _explained(path):
        if options.sql is None:
            listed = pyogrio.list_layers(path.absolute()).tolist()
            points = [[name] for name, kind in listed if re.search("Point|Unknown", kind or "")]
            layers = [[name] for name, _ in listed] if options.table or not points else points
            rows = {"layer": one_table(layers, options.table, path)[0]}
        rows["encoding"] = None if options.encoding == "utf-8" else options.encoding
        with _opened(path, rows) as (meta, reader):
            geometry, names = meta["geometry_name"] or "wkb_geometry", reader.schema.names
    own = [name for name in names if name != geometry]
    columns = match_columns([*own, *GEOMETRY] if geometry in names else own, options, str(path))
    if crs := declared_crs(meta["crs"]):
        columns = with_own_crs(columns, crs, path)
    return [Layer(path, columns, rows, geometry)]


@dataclass(frozen=True)
class Layer:
    path: Path
    columns: ColumnMap
    rows: dict[str, Any]  # which of them, in pyogrio's words
    geometry: str
    has_tables = True

    def __str__(self) -> str:
        return f"GIS layer, {self.columns}"

    def blocks(self) -> Iterator[Block]:
        used = {at: self.columns.names[at] for at in self.columns.used}
        with _explained(self.path), _opened(self.path, self.rows) as (_, reader):
            for batch in reader:
                values = dict(zip(batch.schema.names, batch.columns, strict=True))
                if wkb := values.get(self.geometry):
                    shapes = shapely.from_wkb(wkb.to_pylist(), on_invalid="ignore")
                    values |= zip(GEOMETRY, coordinates(shapes), strict=True)
                yield Block({at: values[name].cast(pa.string()) for at, name in used.items()})


def _opened(path: Path, rows: dict[str, Any]) -> Any:
    """Times stay text, or GDAL would give all the rows one zone."""
    from pyogrio.raw import open_arrow

    return open_arrow(path.absolute(), use_pyarrow=True, datetime_as_string=True, **rows)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (RuntimeError, ValueError, pa.ArrowException) as error:
        cause = _ECHO.sub("", str(error))
        raise InputError(f"{path} cannot be read as a layer of points: {cause}") from None
