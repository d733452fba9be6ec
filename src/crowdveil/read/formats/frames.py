"""Makes pandas, GeoPandas, Polars and Arrow tables visible to DuckDB."""

from typing import Any

import pyarrow as pa

from crowdveil.model.errors import InputError
from crowdveil.read.columns import GEOMETRY, ColumnMap, match_columns, with_own_crs
from crowdveil.read.formats.geometry import coordinates
from crowdveil.read.formats.relation import Attached, typed_sources
from crowdveil.read.inputs import Input
from crowdveil.read.options import FROM_PATH, ReadOptions
from crowdveil.read.values import Value, quoted


def table_sources(attached: Attached, name: str, table: Any) -> None:
    options = attached.inputs.options
    if is_spark_frame(table):
        raise InputError("Only `aggregate` and `release` take a Spark DataFrame. Use toArrow().")
    if hasattr(table, "collect_schema"):  # Polars, lazy or not.
        too_wide = [name for name, kind in table.collect_schema().items() if "Int128" in str(kind)]
        table = table.lazy().cast(dict.fromkeys(too_wide, str)).collect()  # Arrow has no such type.
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        columns, arrays = _from_pandas(table, options)
    elif hasattr(table, "__arrow_c_stream__") or hasattr(table, "__arrow_c_array__"):
        table = pa.table(table)
        columns = table_columns(table.column_names, options)
        arrays = [table[index] for index in columns.used]
    else:
        raise InputError(
            f"Traces must be paths, or pandas, Polars or Arrow tables, not {type(table).__name__}."
        )
    array_sources(attached, name, columns, arrays)


def array_sources(
    attached: Attached, name: str, columns: ColumnMap, arrays: list[pa.Array]
) -> None:
    """`arrays` are the used columns, in that order."""
    fields = {index: f"column_{index}" for index in columns.used}
    attached.database.register(name, pa.table(arrays, list(fields.values())))
    types = (kind for _, kind, *_ in attached.database.execute(f'DESCRIBE "{name}"').fetchall())
    values = dict(zip(fields, map(Value, fields.values(), types), strict=True))
    attached.sources += typed_sources(f'"{name}"', values, columns, quoted(name))
    attached.inputs.read.append(Input(name, f"table, {columns}", columns, False, len(arrays[0])))


def is_spark_frame(item: object) -> bool:
    return hasattr(type(item), "mapInArrow")


def table_columns(names: list[str], options: ReadOptions) -> ColumnMap:
    columns = match_columns(names, options, "The table")
    for kind in {columns.person, columns.traveller, columns.trip}.intersection(FROM_PATH):
        raise InputError(f"A table has no {kind}. Name its person column instead.")
    return columns


def _from_pandas(frame: Any, options: ReadOptions) -> tuple[ColumnMap, list[pa.Array]]:
    indexed = [level for level in frame.index.names if level and level not in frame.columns]
    frame = frame.reset_index(indexed) if indexed else frame
    names = list(map(str, frame.columns))
    has_points = "geometry" in map(str, frame.dtypes) and hasattr(frame, "set_geometry")
    columns = table_columns([*names, *GEOMETRY] if has_points else names, options)
    point = coordinates(frame.geometry.to_numpy()) if max(columns.used) >= len(names) else []
    if point and frame.crs:
        columns = with_own_crs(columns, frame.crs, "the table")
    return columns, [
        _array(frame.iloc[:, index]) if index < len(names) else point[index - len(names)]
        for index in columns.used
    ]


def _array(series: Any) -> pa.Array:
    # Columns of Python objects become text: inferring a type would let one row decide for all.
    if series.dtype != object:
        return pa.array(series)
    texts = [value.hex() if isinstance(value, bytes) else str(value) for value in series]
    return pa.array(texts, pa.string(), mask=series.isna().to_numpy())
