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
from crowdveil.read.database import connect, interruptible
from crowdveil.read.formats.relation import NO_ROWS, Attached, Source
from crowdveil.read.options import ROW, ReadOptions, Traces
from crowdveil.read.positions import Positions
from crowdveil.read.sources import attach
from crowdveil.read.times.date_order import ORDERS, Clue, clues_sql, describe_orders, settle
from crowdveil.read.times.parsing import (
    JOINED,
    ORDER_UNSETTLED,
    ZONED,
    DateOrder,
    check_time_format,
    time_sql,
    zoned_sql,
)
from crowdveil.read.times.zones import EARLIEST, LATEST, clock_sql, register_own_zones
from crowdveil.read.values import Value, id_text, person_sql, quoted

MISSHAPEN = "too few or too many values"
BAD_TIME = "unreadable time"
# Read as Unix seconds, a spreadsheet's numbers for the days from 1954 to 2119 fall on one day.
DAY_NUMBER = f"micros BETWEEN {20_000 * 10**6} AND {80_000 * 10**6}"
DAY_NUMBERS = "a spreadsheet's day number for a time"
NO_FIX = "position 0, 0 (no fix)"
UNLISTED = "at a place that is not in the list"  # The last fault. It is outside any area.
_TRIMMED = Value('"trimmed id"', "VARCHAR", trimmed=True)

# Why a row cannot be used. The first that applies is counted, and none looks at another row.
FAULTS = {
    "no person id": "person IS NULL",
    BAD_TIME: f"micros IS NULL OR micros < {EARLIEST} OR micros >= {LATEST}",
    "unreadable latitude or longitude": "lat IS NULL OR lon IS NULL",
    "latitude or longitude out of range or NaN": "abs(lat) > 90 OR abs(lon) > 180",
    NO_FIX: "lat = 0 AND lon = 0",
    UNLISTED: "unlisted IS NOT NULL",
}


class Fixes:
    """Nothing is read until a query runs, and each query reads the sources anew."""

    def __init__(self, attached: Attached, zone: ZoneInfo, share: str = "") -> None:
        """`share` tells these rows from their copies in any other part of the same traces."""
        self.database, self.inputs, self.zone = attached.database, attached.inputs, zone
        self.protects, self.simulated = self.inputs.protects, self.inputs.simulated
        self.period: tuple[int, int] | None = None  # in micros: it helps to read two-digit years
        self.orders: tuple[DateOrder, ...] = ()
        self._attached, self._options, self._share = attached, self.inputs.options, share
        self._clock = time_zone(self._options.times_in) if self._options.times_in else zone
        self._sources = attached.sources or [NO_ROWS]
        self._texts = sum(each.is_text for each in self.inputs.read)
        self._damage_told = False
        self._respelled = 0  # ids whose hash as written is not that of their one spelling
        self._positions = Positions(self.database, self._sources, self._options)
        self._whole = self._options.journeys or any(each.arrival for each in self._sources)
        self._own_zones = any(end.zone for each in self._sources for end in each.ends)
        register_own_zones(self.database)
        check_time_format(self.database, self._options.time_format)

    @property
    def layouts(self) -> list[str]:
        return [*self.inputs.layouts, *describe_orders(self.orders)]

    @property
    def misshapen(self) -> int:
        """Rows that the latest query never saw, because they could not be split into values."""
        return self.inputs.misshapen.total()

    @property
    def known_rows(self) -> int:
        """0 if there is text, which cannot be counted without reading it."""
        fixes = (each.rows * len(each.columns.fixes) for each in self.inputs.read)
        return 0 if self._texts else sum(fixes)

    @cached_property
    def hashed(self) -> bool:
        """Whether `person` holds `hash(id)`, which takes far less memory to group by.

        It does only where no two ids share a hash, so nobody is merged. That depends on everyone's
        rows, so nothing else may: order people by the hash and then by `person`, which comes to
        the same either way. Text is too slow to read twice for that check.
        """
        texts = all(source.person.type == "VARCHAR" for source in self._sources)
        if self._texts or self._options.trips or not texts:
            return False
        ids = (f"SELECT {source.person.sql} FROM {source.relation}" for source in self._sources)
        self.run(
            "Finding the people",
            f"""CREATE TABLE respelled AS
            SELECT hash(id) AS written, {person_sql(Value("id", "VARCHAR"))} AS tidy
            FROM (SELECT NULL::VARCHAR AS id UNION {" UNION ".join(ids)})""",
        )
        ((distinct, self._respelled),) = self.database.execute(
            """SELECT count(*) = count(DISTINCT written)
                AND count(DISTINCT tidy) = count(DISTINCT hash(tidy)) FILTER (tidy IS NOT NULL),
                count(*) FILTER (written != hash(tidy))
            FROM respelled"""
        ).fetchall()
        self.database.execute(
            """CREATE OR REPLACE TABLE respelled AS
            SELECT written, if(tidy IS NULL, NULL, hash(tidy)) AS tidy
            FROM respelled WHERE written != hash(tidy) OR tidy IS NULL"""
        )
        return bool(distinct)

    def sql(self) -> str:
        """A query for `run`. Rows with nothing in them are not rows.

        It also has what `Positions` gives, `origin` and `raw_time` for messages, and `label` if one
        was asked for. For `journeys` it has `trip`, `is_trip`, `end_micros` and the end's position.
        """
        self._define_view()
        return "SELECT * FROM cleaned_fixes"

    def run(self, task: str, sql: str) -> list[tuple[Any, ...]]:
        """Runs a statement that reads the sources, again if their dates had to be settled."""
        self._attached.parts_read = 0
        try:
            with working(task, self._fraction_done), interruptible(self.database):
                rows = self.database.execute(sql).fetchall()
        except duckdb.Error as error:
            if self._attached.error:
                raise self._attached.error from None
            if isinstance(error, duckdb.OutOfMemoryException):
                raise
            if self.orders or ORDER_UNSETTLED not in str(error):
                cause = str(error).splitlines()[0].removeprefix("Invalid Input Error: ")
                raise InputError(f"The traces cannot be read: {cause}") from error
            self._settle_dates()
            self._define_view()
            return self.run(task, sql)
        self._judge_damage()
        return rows

    def _judge_damage(self) -> None:
        if not self._damage_told and (damage := self.inputs.damage):
            self._damage_told = True
            self.inputs.pass_over(damage)

    def _settle_dates(self) -> None:
        self.orders = settle(self.date_clues())

    def _define_view(self) -> None:
        rows = self._rows({"micros": self.orders})
        self.database.execute(f"CREATE OR REPLACE VIEW cleaned_fixes AS {rows}")

    def _rows(self, times: dict[str, Sequence[DateOrder]]) -> str:
        rows = " UNION ALL BY NAME ".join(self._rows_of(source, times) for source in self._sources)
        if not all(self._is_utc(end) for source in self._sources for end in source.ends):
            clock, own = self._clock, self._own_zones
            zoned = (
                f"{zoned_sql(end + name, clock, f'{end}zone' if own else None)} AS {end}{name}"
                for name in times
                for end in ["", "end_"][: 1 + self._whole]
            )
            rows = f"SELECT * REPLACE ({', '.join(zoned)}) FROM ({rows})"
        if self._whole and not self._options.journeys and "micros" in times:
            rows = self._within_days(rows)
        if self.protects == ROW:  # Identical rows are numbered, in the same way at both ends.
            copy = "row_number() OVER (PARTITION BY person, trip_end)"
            person = f"concat_ws('.', person, {quoted(self._share)}, {copy})"
            return f"SELECT * EXCLUDE (trip_end) REPLACE ({person} AS person) FROM ({rows})"
        if self.hashed and self._respelled:
            return f"""SELECT fix.* REPLACE (if(written IS NULL, person, tidy) AS person)
                FROM ({rows}) AS fix LEFT JOIN respelled ON person = written"""
        if self.hashed:
            return f"SELECT * REPLACE (nullif(person, hash(NULL::VARCHAR)) AS person) FROM ({rows})"
        return rows

    def _rows_of(self, source: Source, times: dict[str, Sequence[DateOrder]]) -> str:
        utc = self._is_utc(source)
        values = {
            "person": self._person(source),
            **{
                name: time_sql(source.time, self._options, orders, utc)
                for name, orders in times.items()
            },
            **self._positions.written(source, ""),
            "raw_time": f"trim({JOINED}::VARCHAR)",
            "origin": source.origin,
        }
        if self.protects == ROW:
            values["trip_end"] = source.is_arrival
        if self._own_zones:
            values["zone"] = source.zone.text if source.zone else "''"
        if self._options.label is not None and source.label:
            values["label"] = f"nullif(nfc_normalize({source.label.text}), '')"
        relation, arrival = source.relation, source.arrival
        if self._whole:
            relation, of_trip = self._journey(source, times)
            values |= of_trip
        selected = ", ".join(f"{sql} AS {name}" for name, sql in values.items())
        once = f"{source.time.joined.sql} AS {JOINED}, {id_text(source.person)} AS {_TRIMMED.sql}"
        rows = f"SELECT {selected} FROM (SELECT *, {once} FROM {relation})"
        rows = self._positions.worked_out(rows, source, "")
        return self._positions.worked_out(rows, arrival, "end_") if self._whole else rows

    def _within_days(self, rows: str) -> str:
        """A fix for each end of a row, but none for an arrival on another day than its start."""
        days = (f"floor(({clock_sql(end + 'micros', self.zone)}) / 864e8)" for end in ("", "end_"))
        ends = f"if(is_trip AND coalesce({' = '.join(days)}, true), [false, true], [false])"
        names = ["micros", "lat", "lon", "unlisted", *["place_cell"] * bool(self._options.place)]
        own = ", ".join(f"if(arrives, end_{name}, {name}) AS {name}" for name in names)
        return f"SELECT * REPLACE ({own}) FROM (SELECT *, unnest({ends}) AS arrives FROM ({rows}))"

    def _journey(
        self, source: Source, times: dict[str, Sequence[DateOrder]]
    ) -> tuple[str, dict[str, str]]:
        """The relation, with the times of its rows' other ends, and the further values."""
        end, relation = source.arrival, source.relation
        values = {
            "trip": person_sql(source.trip) if source.trip else "NULL::VARCHAR",
            "is_trip": str(end is not None),
            **self._positions.written(end, "end_"),
            "end_zone": end.zone.text if end and end.zone else "''",
            **{f"end_{name}": f'"{name} at the end"' if end else "NULL::BIGINT" for name in times},
        }
        if end:
            utc = self._is_utc(end)
            read = (
                f'{time_sql(end.time, self._options, orders, utc)} AS "{name} at the end"'
                for name, orders in times.items()
            )
            relation = f"""(SELECT * EXCLUDE ({JOINED}), {", ".join(read)}
                FROM (SELECT *, {end.time.joined.sql} AS {JOINED} FROM {relation}))"""
        return relation, values

    def date_clues(self) -> list[Clue]:
        """Only rows that would otherwise be counted have a say."""
        other_faults = " OR ".join(test for fault, test in FAULTS.items() if fault != BAD_TIME)
        readings = self._rows({f"{order}_first": [order] for order in ORDERS})
        sql = clues_sql(f"FROM ({readings}) WHERE NOT ({other_faults})", self.period)
        return [Clue.of(*row) for row in self.run("Reading the dates", sql)]

    def _is_utc(self, source: Source) -> bool:
        """Whether none of its times can be on another clock."""
        clock = source.time.clock
        if clock.instant or clock.type in ZONED:
            return True
        named = clock.utc and not self._options.times_in
        return not source.zone and (named or self._clock.key == "UTC")

    def _person(self, source: Source) -> str:
        person = source.person
        if self.protects == ROW:
            return f"md5_number_lower({person.sql})"
        if source.traveller:  # The length keeps 1 and 23 apart from 12 and 3.
            whose, trip = person_sql(source.traveller), person_sql(person)
            return f"length({trip}) || ':' || {trip} || coalesce({whose}, '')"
        if self._all_integers:  # Distinct integers are distinct as text, and need no hash.
            return person.sql
        if self.hashed:
            return f"hash({person.sql})"
        return person_sql(person if person.is_number else _TRIMMED)

    @property
    def _all_integers(self) -> bool:
        # Parquet rounds those of 128 bits, which is also where signed and unsigned ones meet.
        first, *others = (source.person for source in self._sources)
        fits = first.is_integer and "HUGE" not in first.type and not self._options.traveller
        return fits and all(person.type == first.type for person in others)

    def _fraction_done(self) -> float | None:
        if self._texts:
            return self._attached.parts_read / self._texts if self._texts > 1 else None
        percent = self.database.query_progress()
        return percent / 100 if percent > 0 else None


@contextmanager
def open_fixes(traces: Traces, options: ReadOptions, zone: ZoneInfo) -> Iterator[Fixes]:
    with scratch_folder() as scratch, connect() as database:
        yield Fixes(attach(database, traces, options, scratch), zone)


def fault_sql(faults: dict[str, str], otherwise: str) -> str:
    """−1 for the first fault, −2 for the second and so on, or `otherwise` for a sound row."""
    cases = (f"WHEN {test} THEN {-number}" for number, test in enumerate(faults.values(), 1))
    return f"CASE {' '.join(cases)} ELSE {otherwise} END"


def tally(faults: dict[str, str], rows_by_code: dict[int, int], misshapen: int) -> dict[str, int]:
    """Rows by the name of their fault, from the codes of `fault_sql`."""
    counted = {fault: rows_by_code.get(-number, 0) for number, fault in enumerate(faults, 1)}
    return {fault: rows for fault, rows in {MISSHAPEN: misshapen, **counted}.items() if rows}
