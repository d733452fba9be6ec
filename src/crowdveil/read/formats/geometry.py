"""Points that are kept in one column, as GeoParquet and GeoPandas keep them."""

import json
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from duckdb.func import FunctionNullHandling, PythonUDFType

from crowdveil.model.arrays import Shapes
from crowdveil.model.errors import InputError


@dataclass(frozen=True)
class GeometryColumn:
    name: str
    crs: str | None  # None if the file says that it is unknown


def geometry_column(metadata: pq.FileMetaData, path: Path) -> GeometryColumn | None:
    """The one that a GeoParquet file calls primary."""
    if b"geo" not in (metadata.metadata or {}):
        return None
    try:
        about = json.loads(metadata.metadata[b"geo"])
        crs = about["columns"][about["primary_column"]].get("crs", "OGC:CRS84")
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"The GeoParquet metadata of {path} is damaged. Save it again.") from error
    return GeometryColumn(
        about["primary_column"], json.dumps(crs) if isinstance(crs, dict) else crs
    )


def coordinates(shapes: Shapes) -> list[pa.Array]:
    """x and y, which are null for anything but a point."""
    points = shapes.copy()
    points[shapely.is_empty(points)] = None
    return [pa.array(get(points), from_pandas=True) for get in (shapely.get_x, shapely.get_y)]


def point_sql(database: duckdb.DuckDBPyConnection, column: str, kind: str, name: str) -> str:
    """A struct of x and y. `name` is free for a new SQL function."""
    if kind.startswith("STRUCT") and not kind.endswith("[]"):
        return column

    def decode(wkb: pa.ChunkedArray) -> pa.Array:
        shapes = shapely.from_wkb(wkb.to_numpy(), on_invalid="ignore")
        return pa.StructArray.from_arrays(coordinates(shapes), ["x", "y"])

    double = duckdb.sqltype("DOUBLE")
    database.create_function(
        name,
        decode,
        [duckdb.sqltype("BLOB")],
        duckdb.struct_type({"x": double, "y": double}),
        type=PythonUDFType.ARROW,
        null_handling=FunctionNullHandling.SPECIAL,
        side_effects=True,  # or the optimiser would run it once for x and once for y
    )
    if kind.startswith("GEOMETRY"):
        return f"{name}(ST_AsWKB({column}))"
    return f"{name}({column if kind == 'BLOB' else 'NULL'})"
