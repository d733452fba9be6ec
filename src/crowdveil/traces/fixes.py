"""All the sources as one table of fixes: person, micros, lat and lon."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import duckdb

from crowdveil.domain.errors import InputError
from crowdveil.domain.progress import working
from crowdveil.traces.database import connect
from crowdveil.traces.options import ReadOptions, Traces
from crowdveil.traces.projection import projected_sql, register_projection
from crowdveil.traces.sources import Source, attach
from crowdveil.traces.times import ORDER_UNSETTLED, DateOrder, time_sql
from crowdveil.traces.values import MISSING_IDS, Value, coordinate_sql, person_sql, quoted

MISSHAPEN = "too few or too many values"
BAD_TIME = "unreadable time"
UNSETTLED = "day and month in an unknown order"
# The years 1900 to 2199, as for a period.
_EARLIEST, _LATEST = -2_208_988_800 * 10**6, 7_258_118_400 * 10**6

# Why a row cannot be used. The first that applies is counted, and none looks at another row.
FAULTS = {
    "no person id": "person IS NULL",
    BAD_TIME: f"micros IS NULL OR micros < {_EARLIEST} OR micros >= {_LATEST}",
    "unreadable latitude or longitude": "lat IS NULL OR lon IS NULL",
    "latitude or longitude out of range or NaN": "abs(lat) > 90 OR abs(lon) > 180",
    "position 0, 0 (no fix)": "lat = 0 AND lon = 0",
}


class Fixes:
    """Nothing is read until a query runs, and each query reads the sources anew."""

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        traces: Traces,
        options: ReadOptions,
        zone: ZoneInfo,
    ) -> None:
        self.database, self.zone = database, zone
        self._time_format = options.time_format
        self._order: DateOrder | None = None
        self._sources = attach(database, traces, options)
        self._labelled = options.label is not None
        self._texts = [source.text for source in self._sources if source.text]
        systems = {source.columns[0].crs for source in self._sources}
        self._projections = {crs: register_projection(database, crs) for crs in systems if crs}
        if "%Z" in (options.time_format or ""):
            raise InputError(
                "--time-format cannot hold %Z, because names such as BST stand for several zones. "
                "Put the letters themselves in the format, and the zone in --tz."
            )
        if options.time_format is not None:
            try:
                database.execute(f"SELECT try_strptime('', {quoted(options.time_format)})")
            except duckdb.Error as error:
                raise InputError(
                    f"--time-format {options.time_format!r} is not a strptime format, such as "
                    "'%d/%m/%Y %H:%M'."
                ) from error

    @property
    def layouts(self) -> list[str]:
        order = [f"dates with the {self._order} first"] if self._order else []
        return [layout for source in self._sources for layout in source.layouts] + order

    @property
    def simulated(self) -> bool:
        return all(columns.simulated for source in self._sources for columns in source.columns)

    @property
    def misshapen(self) -> int:
        """Rows that the latest query never saw, because they could not be split into values."""
        return sum(text.misshapen for text in self._texts)

    @cached_property
    def hashed(self) -> bool:
        """Whether `person` holds a hash of the id, which takes far less memory to group by.

        It does only where that changes nothing: no id needs tidying, and no two share a hash.
        Text files are too slow to read twice for that check.
        """
        if self._texts or any(source.person.type != "VARCHAR" for source in self._sources):
            return False
        ids = (f"SELECT {source.person.sql} FROM {source.relation}" for source in self._sources)
        ((harmless,),) = self.run(
            "Finding the people",
            f"""SELECT count(*) = count(DISTINCT hash(id))
                AND bool_and(id = {person_sql(Value("id", "VARCHAR"))})
            FROM (
                SELECT unnest([NULL, {", ".join(map(quoted, MISSING_IDS))}]) AS id
                UNION {" UNION ".join(ids)}
            )""",
        )
        return bool(harmless)

    def sql(self) -> str:
        """A query for `run`. Rows with nothing in them are not rows.

        It also has `raw_time`, for messages, and `label` if one was asked for.
        """
        self._define_view()
        return "SELECT * FROM cleaned_fixes"

    def run(self, task: str, sql: str) -> list[tuple[Any, ...]]:
        """Runs a statement that reads the sources, again if their dates had to be settled."""
        try:
            with working(task, self._fraction_done):
                return self.database.execute(sql).fetchall()
        except duckdb.Error as error:
            for text in self._texts:
                if text.error:
                    raise text.error from None
            if isinstance(error, duckdb.OutOfMemoryException):
                raise
            if self._order or ORDER_UNSETTLED not in str(error):
                cause = str(error).splitlines()[0]
                raise InputError(f"The traces cannot be read: {cause}") from error
        self.settle_date_order()
        self._define_view()
        return self.run(task, sql)

    def _define_view(self) -> None:
        rows = self._rows({"micros": self._order})
        self.database.execute(f"CREATE OR REPLACE VIEW cleaned_fixes AS {rows}")

    def _rows(self, times: dict[str, DateOrder | None]) -> str:
        rows = " UNION ALL ".join(self._rows_of(source, times) for source in self._sources)
        if self._all_integers:
            return rows
        missing = [*map(quoted, MISSING_IDS)]
        if self.hashed:
            missing = [f"hash({text})" for text in [*missing, "NULL"]]
        person = f"CASE WHEN person NOT IN ({', '.join(missing)}) THEN person END"
        return f"SELECT * REPLACE ({person} AS person) FROM ({rows})"

    def _rows_of(self, source: Source, times: dict[str, DateOrder | None]) -> str:
        crs, utc = source.columns[0].crs, self.zone.key == "UTC"
        values = {
            "person": self._person(source.person),
            **{
                name: time_sql(source.time, self._time_format, order, utc)
                for name, order in times.items()
            },
            "lat": coordinate_sql(source.lat, projected=bool(crs)),
            "lon": coordinate_sql(source.lon, projected=bool(crs)),
            "raw_time": source.time.text,
        }
        if self._labelled and source.label:
            values["label"] = f"nullif(nfc_normalize({source.label.text}), '')"
        selected = ", ".join(f"{sql} AS {name}" for name, sql in values.items())
        rows = f"SELECT {selected} FROM {source.relation}"
        if source.text:
            rows += f" WHERE {source.time.sql} != '' OR {source.lat.sql} != ''"
        return projected_sql(rows, self._projections[crs]) if crs else rows

    def settle_date_order(self) -> None:
        """Takes day-first or month-first only if it is the sole order that fits every row.

        So one person's rows can bring about a refusal, but never another reading of the others.
        """
        # Only rows that would otherwise be counted have a say.
        other_faults = (test for fault, test in FAULTS.items() if fault != BAD_TIME)
        readings = self._rows({"day_first": "day", "month_first": "month"})
        day, month = (
            f"coalesce({order}_first BETWEEN {_EARLIEST} AND {_LATEST - 1}, false)"
            for order in ("day", "month")
        )
        ((needs_day, needs_month, either),) = self.run(
            "Reading the dates",
            f"""SELECT
                min(raw_time) FILTER ({day} AND NOT {month}),
                min(raw_time) FILTER ({month} AND NOT {day}),
                min(raw_time) FILTER ({day} AND {month} AND day_first != month_first)
            FROM ({readings}) WHERE NOT ({" OR ".join(other_faults)})""",
        )
        remedy = "Say which with --time-format, such as '%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M:%S'."
        if needs_day and needs_month:
            raise InputError(
                f"The dates mix day-first ({needs_day!r}) and month-first ({needs_month!r}). "
                f"Only one can be right. {remedy}"
            )
        if either and not (needs_day or needs_month):
            raise InputError(f"The time {either!r} could be day-first or month-first. {remedy}")
        self._order = "month" if needs_month else "day"

    def _person(self, person: Value) -> str:
        if self._all_integers:  # Distinct integers are distinct as text, and need no hash.
            return person.sql
        return f"hash({person.sql})" if self.hashed else person_sql(person)

    @property
    def _all_integers(self) -> bool:
        return all(source.person.is_integer for source in self._sources)

    def _fraction_done(self) -> float | None:
        if self._texts:
            parts = sum(len(text.parts) for text in self._texts)
            return sum(text.parts_read for text in self._texts) / parts if parts > 1 else None
        percent = self.database.query_progress()
        return percent / 100 if percent > 0 else None


@contextmanager
def open_fixes(traces: Traces, options: ReadOptions, zone: ZoneInfo) -> Iterator[Fixes]:
    with connect(zone) as database:
        yield Fixes(database, traces, options, zone)


def fault_sql(faults: dict[str, str], otherwise: str) -> str:
    """−1 for the first fault, −2 for the second and so on, or `otherwise` for a sound row."""
    cases = (f"WHEN {test} THEN {-number}" for number, test in enumerate(faults.values(), 1))
    return f"CASE {' '.join(cases)} ELSE {otherwise} END"


def tally(faults: dict[str, str], rows_by_code: dict[int, int], misshapen: int) -> dict[str, int]:
    """Rows by the name of their fault, from the codes of `fault_sql`."""
    counted = {fault: rows_by_code.get(-number, 0) for number, fault in enumerate(faults, 1)}
    return {fault: rows for fault, rows in {MISSHAPEN: misshapen, **counted}.items() if rows}
