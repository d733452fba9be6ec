"""SQL for where a row is: by two coordinates, by a point in one column, or by a place's id."""

import duckdb
import numpy as np
import pyarrow as pa

from crowdveil.model.errors import InputError
from crowdveil.model.grid import Places
from crowdveil.read.formats.geometry import point_sql, register_points
from crowdveil.read.formats.relation import Source
from crowdveil.read.options import ReadOptions
from crowdveil.read.projection import projected_sql, register_projection
from crowdveil.read.values import Value, coordinate_sql, id_text, person_sql, quoted

_ALIEN = "Some points state a coordinate system of their own. Give it as --crs EPSG:CODE."
_NOWHERE = {"lat": 90, "lon": 0, "cell": -1}  # So that no stay takes in a place that is not listed.


class Positions:
    """Each end of a row gets `lat`, `lon` and `unlisted`, which holds an id that the list lacks.

    By id it gets `place_cell` too. All depend on that row and on the public list alone.
    """

    def __init__(
        self, database: duckdb.DuckDBPyConnection, sources: list[Source], options: ReadOptions
    ) -> None:
        systems = {source.crs for source in sources}
        self._projections = {crs: register_projection(database, crs) for crs in systems if crs}
        in_one = {source.crs for source in sources if source.lat.sql == source.lon.sql}
        self._points = {crs: register_points(database, crs) for crs in in_one}
        self._by_id = bool(options.place)
        if options.places:
            _register_places(database, options.places)
        elif options.place:
            raise InputError(
                "The rows give places by id, so the area needs a public list of them: a table of "
                "their positions as --lookup, or a file of zones as --grid."
            )

    def written(self, source: Source | None, end: str) -> dict[str, str]:
        """The columns for `worked_out`. A row without this end has no position there."""
        if self._by_id:
            return {f"{end}place": id_text(source.lat) if source else "NULL::VARCHAR"}
        if source is None:
            return dict.fromkeys([f"{end}lat", f"{end}lon"], "NULL::DOUBLE")
        if source.lat.sql == source.lon.sql:
            return {f"{end}point": point_sql(source.lat, self._points[source.crs])}
        y, x = (coordinate_sql(each, bool(source.crs)) for each in (source.lat, source.lon))
        return {f"{end}lat": y, f"{end}lon": x}

    def worked_out(self, rows: str, source: Source | None, end: str) -> str:
        lat, lon, point = (end + name for name in ("lat", "lon", "point"))
        if self._by_id:
            return _looked_up(rows, end)
        if source and source.lat.sql == source.lon.sql:
            x = f"if({point}.alien, error({quoted(_ALIEN)}), {point}.x)"
            rows = f"SELECT * EXCLUDE ({point}), {point}.y AS {lat}, {x} AS {lon} FROM ({rows})"
        if source and source.crs:
            rows = projected_sql(rows, self._projections[source.crs], end)
        else:  # Some count from 0 to 360. A CASE would slow a scan of Parquet by a tenth.
            wrapped = f"{lon} - 360 * ({lon} > 180 AND {lon} <= 360)::DOUBLE"
            rows = f"SELECT * REPLACE ({wrapped} AS {lon}) FROM ({rows})"
        return f"SELECT *, NULL::VARCHAR AS {end}unlisted FROM ({rows})"


def _looked_up(rows: str, end: str) -> str:
    place, number = f"{end}place", f"{end}number"
    spelled = person_sql(Value(place, "VARCHAR", trimmed=True))
    rows = f"SELECT * REPLACE ({spelled} AS {place}) FROM ({rows})"
    rows = f"SELECT *, 1 + enum_code(TRY_CAST({place} AS listed))::BIGINT AS {number} FROM ({rows})"
    lat, lon, cell = (
        f"coalesce(getvariable('place_{name}')[{number}], if({place} IS NULL, NULL, {nowhere}))"
        for name, nowhere in _NOWHERE.items()
    )
    return f"""SELECT * EXCLUDE ({place}, {number}), {lat} AS {end}lat, {lon} AS {end}lon,
        if({number} IS NULL, {place}, NULL) AS {end}unlisted,
        coalesce({cell}, -1) AS {end}place_cell FROM ({rows})"""


def _register_places(database: duckdb.DuckDBPyConnection, places: Places) -> None:
    """An ENUM finds an id without a join, for which DuckDB might hold all the rows in memory."""
    table = places.table
    if "cell" not in table.column_names:
        table = table.append_column("cell", pa.array(np.full(len(table), -1)))
    database.register("places", table)
    try:
        database.execute(
            f"""CREATE TABLE spelled_places AS FROM (
                SELECT *, {person_sql(Value("id", "VARCHAR"))} AS tidy FROM places
            ) WHERE tidy IS NOT NULL"""
        )
    except duckdb.InvalidInputException as error:
        raise InputError("Some ids of places have lost digits. Export them as text.") from error
    twice = "SELECT list(id) FROM spelled_places GROUP BY tidy HAVING count(*) > 1 LIMIT 1"
    for (ids,) in database.execute(twice).fetchall():
        raise InputError(f"The places {sorted(ids)} have one id, spelled in two ways. Keep one.")
    database.execute("CREATE TYPE listed AS ENUM (SELECT tidy FROM spelled_places)")
    for name in _NOWHERE:
        ordered = f"SELECT list({name} ORDER BY tidy::listed) FROM spelled_places"
        database.execute(f"SET VARIABLE place_{name} = ({ordered})")
