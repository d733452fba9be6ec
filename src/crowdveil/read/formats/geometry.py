"""Points that are kept in one column, as GIS files and databases keep them."""

import json
import uuid
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import shapely
from duckdb.func import FunctionNullHandling, PythonUDFType

from crowdveil.model.arrays import Shapes
from crowdveil.model.coordinate_systems import DEGREES, epsg_code
from crowdveil.model.errors import InputError
from crowdveil.read.values import Value


@dataclass(frozen=True)
class GeometryColumn:
    name: str
    crs: str | None  # None if the file says that it is unknown


def geometry_column(metadata: pq.FileMetaData, path: Path) -> GeometryColumn | None:
    """The one that a GeoParquet file calls primary, or else the first of Parquet's own type."""
    own = metadata.metadata or {}
    if b"geo" not in own:
        for column in metadata.schema:
            about = json.loads(column.logical_type.to_json())
            if about["Type"] in ("Geometry", "Geography"):
                crs = about.get("crs") or DEGREES
                scheme, _, key = str(crs).partition(":")
                crs = own.get(key.encode(), b"").decode() if scheme == "projjson" else crs
                crs = f"EPSG:{key}" if scheme == "srid" else crs
                return GeometryColumn(column.name, crs if isinstance(crs, str) else json.dumps(crs))
        return None
    try:
        about = json.loads(metadata.metadata[b"geo"])
        crs = about["columns"][about["primary_column"]].get("crs", DEGREES)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"The GeoParquet metadata of {path} is damaged. Save it again.") from error
    return GeometryColumn(
        about["primary_column"], json.dumps(crs) if isinstance(crs, dict) else crs
    )


def coordinates(shapes: Shapes) -> list[pa.Array]:
    """x and y, which are null for anything but a point."""
    points = shapely.get_geometry(shapes, 0)  # A GIS often saves one point as a MultiPoint.
    points[shapely.is_empty(points) | (shapely.get_num_geometries(shapes) != 1)] = None
    return [pa.array(get(points), from_pandas=True) for get in (shapely.get_x, shapely.get_y)]


def register_points(database: duckdb.DuckDBPyConnection, crs: str | None) -> str:
    """The name of a SQL function from WKT or hexadecimal WKB to x, y and whether they are `alien`:
    in a system of their own other than `crs`."""
    name, own = f"point_{uuid.uuid4().hex}", [0, epsg_code(crs) or 0]

    def decode(column: pa.ChunkedArray) -> pa.Array:
        texts = pc.replace_substring_regex(column, r"^(\\x|0x|SRID=\d+;)", "")
        is_wkb = pc.starts_with(texts, "0").fill_null(False).to_numpy()
        written, shapes = texts.to_numpy(), np.empty(len(texts), object)
        with np.errstate(all="ignore"):
            shapes[is_wkb] = shapely.from_wkb(written[is_wkb], on_invalid="ignore")
            wkt = pc.match_substring_regex(texts, "(?i)^(MULTI)?POINT").fill_null(False).to_numpy()
            shapes[wkt] = shapely.from_wkt(written[wkt], on_invalid="ignore")
        before = pc.struct_field(pc.extract_regex(column, r"^SRID=(?P<code>\d{1,9});"), "code")
        codes = np.maximum(shapely.get_srid(shapes), before.cast("int32").fill_null(0).to_numpy())
        fields = [*coordinates(shapes), pa.array(~np.isin(codes, own))]
        return pa.StructArray.from_arrays(fields, ["x", "y", "alien"])

    database.create_function(
        name,
        decode,
        [duckdb.sqltype("VARCHAR")],
        duckdb.sqltype("STRUCT(x DOUBLE, y DOUBLE, alien BOOLEAN)"),
        type=PythonUDFType.ARROW,
        null_handling=FunctionNullHandling.SPECIAL,
        side_effects=True,  # or the optimiser would run it once for x and once for y
    )
    return name


def point_sql(column: Value, function: str) -> str:
    """A struct with x and y."""
    if column.type.startswith("STRUCT") and not column.type.endswith("[]"):  # GeoArrow's points
        return f"{{x: {column.sql}.x, y: {column.sql}.y, alien: false}}"
    if column.type.startswith("GEOMETRY"):
        return f"{function}(hex(ST_AsWKB({column.sql})))"
    return f"{function}({f'hex({column.sql})' if column.type == 'BLOB' else column.text})"
