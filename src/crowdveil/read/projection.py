"""Turns the fixes' coordinates into longitude and latitude, inside a query."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pyarrow as pa
from duckdb.func import FunctionNullHandling, PythonUDFType

from crowdveil.model.coordinate_systems import to_degrees


def register_projection(database: duckdb.DuckDBPyConnection, crs: str) -> str:
    """The name of a new SQL function from x and y to degrees. Each point is moved on its own."""
    # pyproj keeps state for each thread. Python frees it after every call from one of DuckDB's
    # threads, and the next call crashes, so a thread of Python's own does the work.
    worker = ThreadPoolExecutor(1)
    transformer = worker.submit(to_degrees, crs).result()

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


def projected_sql(rows: str, function: str, end: str = "") -> str:
    """`rows`, with degrees in place of the x and y that its lon and lat hold."""
    return f"""SELECT * EXCLUDE (point) REPLACE (point.y AS {end}lat, point.x AS {end}lon)
        FROM (SELECT *, {function}({end}lon, {end}lat) AS point FROM ({rows}))"""
