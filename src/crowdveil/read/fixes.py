"""All the sources as one table of fixes: person, micros, lat and lon."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import duckdb

from crowdveil.model.errors import InputError
from crowdveil.model.period import time_zone
from crowdveil.model.progress import working
from crowdveil.read.archives import scratch_folder
from crowdveil.read.database import connect
from crowdveil.read.formats.relation import NO_ROWS, Source
from crowdveil.read.options import ROW, ReadOptions, Traces
from crowdveil.read.projection import projected_sql, register_projection
from crowdveil.read.sources import attach, protected_by
from crowdveil.read.times.date_order import ORDERS, Clue, clues_sql, describe_orders, settle
from crowdveil.read.times.parsing import (
    ORDER_UNSETTLED,
    ZONED,
    DateOrder,
    check_time_format,
    time_sql,
    zoned_sql,
)
from crowdveil.read.times.zones import EARLIEST, LATEST
from crowdveil.read.values import MISSING_IDS, Value, coordinate_sql, person_sql, quoted

MISSHAPEN = "too few or too many values"
BAD_TIME = "unreadable time"

# Why a row cannot be used. The first that applies is counted, and none looks at another row.
FAULTS = {
    "no person id": "person IS NULL",
    BAD_TIME: f"micros IS NULL OR micros < {EARLIEST} OR micros >= {LATEST}",
    "unreadable latitude or longitude": "lat IS NULL OR lon IS NULL",
    "latitude or longitude out of range or NaN": "abs(lat) > 90 OR abs(lon) > 180",
    "position 0, 0 (no fix)": "lat = 0 AND lon = 0",
}


class Fixes:
    """Nothing is read until a query runs, and each query reads the sources anew."""

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        sources: list[Source],
        options: ReadOptions,
        zone: ZoneInfo,
        share: str = "",
    ) -> None:
        """`share` tells these rows from their copies in any other part of the same traces."""
        self.database, self.zone, self._options, self._share = database, zone, options, share
        self.protects = protected_by([each for one in sources for each in one.columns], options)
        self._clock = time_zone(options.times_in) if options.times_in else zone
        self.period: tuple[int, int] | None = None  # in micros: it helps to read two-digit years
        self.orders: tuple[DateOrder, ...] = ()
        self._sources = sources or [NO_ROWS]
        self._labelled = options.label is not None
        self._texts = [source.text for source in self._sources if source.text]
        systems = {source.crs for source in self._sources}
        self._projections = {crs: register_projection(database, crs) for crs in systems if crs}
        check_time_format(database, options.time_format)

    @property
    def layouts(self) -> list[str]:
        layouts = (layout for source in self._sources for layout in source.layouts)
        return [*dict.fromkeys(layouts), *describe_orders(self.orders)]

    @property
    def simulated(self) -> bool:
        maps = [columns for source in self._sources for columns in source.columns]
        return bool(maps) and all(columns.simulated for columns in maps)

    @property
    def misshapen(self) -> int:
        """Rows that the latest query never saw, because they could not be split into values."""
        return sum(text.misshapen for text in self._texts)

    @cached_property
    def known_rows(self) -> int:
        """0 if there is text, which cannot be counted without reading it."""
        if self._texts:
            return 0
        counts = (f"SELECT count(*) FROM {source.relation}" for source in self._sources)
        return sum(self.run("Reading the traces", sql)[0][0] for sql in counts)

    @cached_property
    def hashed(self) -> bool:
        """Whether `person` holds a hash of the id, which takes far less memory to group by.

        It does only where that changes nothing: no id needs tidying, and no two share a hash.
        Text files are too slow to read twice for that check.
        """
        texts = all(source.person.type == "VARCHAR" for source in self._sources)
        if self._texts or self._options.trips or not texts:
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
            if self.orders or ORDER_UNSETTLED not in str(error):
                cause = str(error).splitlines()[0].removeprefix("Invalid Input Error: ")
                raise InputError(f"The traces cannot be read: {cause}") from error
        self._settle_dates()
        self._define_view()
        return self.run(task, sql)

    def _settle_dates(self) -> None:
        self.orders = settle(self.date_clues())

    def _define_view(self) -> None:
        rows = self._rows({"micros": self.orders})
        self.database.execute(f"CREATE OR REPLACE VIEW cleaned_fixes AS {rows}")

    def _rows(self, times: dict[str, Sequence[DateOrder]]) -> str:
        rows = " UNION ALL ".join(self._rows_of(source, times) for source in self._sources)
        if not all(map(self._is_utc, self._sources)):
            zoned = ", ".join(f"{zoned_sql(name, self._clock)} AS {name}" for name in times)
            rows = f"SELECT * REPLACE ({zoned}) FROM ({rows})"
        if self.protects == ROW:  # Identical rows are numbered, in the same way at both ends.
            copy = "row_number() OVER (PARTITION BY person, trip_end)"
            person = f"concat_ws('.', person, {quoted(self._share)}, {copy})"
            return f"SELECT * EXCLUDE (trip_end) REPLACE ({person} AS person) FROM ({rows})"
        if self._all_integers:
            return rows
        missing = [*map(quoted, MISSING_IDS)]
        if self.hashed:
            missing = [f"hash({text})" for text in [*missing, "NULL"]]
        person = f"CASE WHEN person NOT IN ({', '.join(missing)}) THEN person END"
        return f"SELECT * REPLACE ({person} AS person) FROM ({rows})"

    def _rows_of(self, source: Source, times: dict[str, Sequence[DateOrder]]) -> str:
        crs, utc = source.crs, self._is_utc(source)
        values = {
            "person": self._person(source),
            **{
                name: time_sql(source.time, self._options.time_format, orders, utc)
                for name, orders in times.items()
            },
            "lat": coordinate_sql(source.lat, projected=bool(crs)),
            "lon": coordinate_sql(source.lon, projected=bool(crs)),
            "raw_time": source.time.joined.text,
        }
        if self.protects == ROW:
            values["trip_end"] = source.end
        if self._labelled and source.label:
            values["label"] = f"nullif(nfc_normalize({source.label.text}), '')"
        selected = ", ".join(f"{sql} AS {name}" for name, sql in values.items())
        rows = f"SELECT {selected} FROM {source.relation}"
        if source.text:
            rows += f" WHERE {source.time.joined.sql} != '' OR {source.lat.sql} != ''"
        return projected_sql(rows, self._projections[crs]) if crs else rows

    def date_clues(self) -> list[Clue]:
        """Only rows that would otherwise be counted have a say."""
        other_faults = " OR ".join(test for fault, test in FAULTS.items() if fault != BAD_TIME)
        readings = self._rows({f"{order}_first": [order] for order in ORDERS})
        sql = clues_sql(f"FROM ({readings}) WHERE NOT ({other_faults})", self.period)
        return [Clue.of(*row) for row in self.run("Reading the dates", sql)]

    def _is_utc(self, source: Source) -> bool:
        """Whether none of its times can be on another clock."""
        clock = source.time.clock
        if clock.instant or clock.type in ZONED or self._clock.key == "UTC":
            return True
        return clock.utc and not self._options.times_in

    def _person(self, source: Source) -> str:
        person = source.person
        if self.protects == ROW:
            return f"md5_number_lower({person.sql})"
        if source.traveller:  # The length keeps 1 and 23 apart from 12 and 3.
            whose, trip = person_sql(source.traveller), person_sql(person)
            missing = ", ".join(map(quoted, MISSING_IDS))
            both = f"length({trip}) || ':' || {trip} || coalesce({whose}, '')"
            return f"CASE WHEN {trip} NOT IN ({missing}) THEN {both} END"
        if self._all_integers:  # Distinct integers are distinct as text, and need no hash.
            return person.sql
        return f"hash({person.sql})" if self.hashed else person_sql(person)

    @property
    def _all_integers(self) -> bool:
        # Parquet rounds those of 128 bits, which is also where signed and unsigned ones meet.
        first, *others = (source.person for source in self._sources)
        fits = first.is_integer and "HUGE" not in first.type and not self._options.traveller
        return fits and all(person.type == first.type for person in others)

    def _fraction_done(self) -> float | None:
        if self._texts:
            parts = sum(len(text.parts) for text in self._texts)
            return sum(text.parts_read for text in self._texts) / parts if parts > 1 else None
        percent = self.database.query_progress()
        return percent / 100 if percent > 0 else None


@contextmanager
def open_fixes(traces: Traces, options: ReadOptions, zone: ZoneInfo) -> Iterator[Fixes]:
    with scratch_folder() as scratch, connect() as database:
        yield Fixes(database, attach(database, traces, options, scratch), options, zone)


def fault_sql(faults: dict[str, str], otherwise: str) -> str:
    """−1 for the first fault, −2 for the second and so on, or `otherwise` for a sound row."""
    cases = (f"WHEN {test} THEN {-number}" for number, test in enumerate(faults.values(), 1))
    return f"CASE {' '.join(cases)} ELSE {otherwise} END"


def tally(faults: dict[str, str], rows_by_code: dict[int, int], misshapen: int) -> dict[str, int]:
    """Rows by the name of their fault, from the codes of `fault_sql`."""
    counted = {fault: rows_by_code.get(-number, 0) for number, fault in enumerate(faults, 1)}
    return {fault: rows for fault, rows in {MISSHAPEN: misshapen, **counted}.items() if rows}
