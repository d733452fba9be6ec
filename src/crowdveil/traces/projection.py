"""Coordinates in other systems than longitude and latitude on WGS 84."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pyarrow as pa
from duckdb.func import FunctionNullHandling, PythonUDFType

from crowdveil.domain.errors import InputError

_DEGREES = "OGC:CRS84"


def checked_crs(crs: object, source: str) -> str | None:
    """As text that PROJ reads, or None if it is longitude and latitude on WGS 84."""
    import pyproj  # Slow to load, and most traces do not need it.

    try:
        system = pyproj.CRS.from_user_input(crs)
        pyproj.Transformer.from_crs(system, _DEGREES)
    except pyproj.exceptions.ProjError:
        system = None
    if system is None or not (system.is_projected or system.is_geographic):
        raise InputError(
            f"{source} {str(crs)[:80]!r} is not a coordinate system of maps that PROJ knows. Give "
            "its code, such as EPSG:32618."
        )
    return None if system.equals(_DEGREES, ignore_axis_order=True) else system.to_wkt()


def crs_name(crs: str) -> str:
    return crs.split('"')[1]  # WKT begins with the name.


def register_projection(database: duckdb.DuckDBPyConnection, crs: str) -> str:
    """The name of a new SQL function from x and y to degrees. Each point is moved on its own."""
    import pyproj

    transformer = pyproj.Transformer.from_crs(crs, _DEGREES, always_xy=True)
    # pyproj keeps state for each thread. Python frees it after every call from one of DuckDB's
    # threads, and the next call crashes, so a thread of Python's own does the work.
    worker = ThreadPoolExecutor(1)

    def project(x: pa.ChunkedArray, y: pa.ChunkedArray) -> pa.Array:
        east, north = x.to_numpy(), y.to_numpy()
        no_fix = (east == 0) & (north == 0)  # which must stay 0, 0 to be dropped as such
        degrees = np.where(no_fix, 0, worker.submit(transformer.transform, east, north).result())
        unreadable = x.is_null().to_numpy() | y.is_null().to_numpy()
        return pa.StructArray.from_arrays(list(degrees), ["x", "y"], mask=pa.array(unreadable))

    name, double = f"project_{hashlib.sha256(crs.encode()).hexdigest()}", duckdb.sqltype("DOUBLE")
    database.create_function(
        name,
        project,
        [double, double],
        duckdb.struct_type({"x": double, "y": double}),
        type=PythonUDFType.ARROW,
        null_handling=FunctionNullHandling.SPECIAL,
        side_effects=True,  # or the optimiser would run it once for x and once for y
    )
    return name


def projected_sql(rows: str, function: str) -> str:
    """`rows`, whose lon and lat hold x and y, with degrees in their place."""
    return f"""SELECT * EXCLUDE (point) REPLACE (point.y AS lat, point.x AS lon)
        FROM (SELECT *, {function}(lon, lat) AS point FROM ({rows}))"""
