"""What every reader gives: rows that DuckDB can scan, and the SQL for each of their fields."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb

from crowdveil.model.errors import InputError
from crowdveil.read.columns import ColumnMap
from crowdveil.read.inputs import Inputs
from crowdveil.read.options import FROM_PATH, ONE_PERSON, ROW
from crowdveil.read.times.joining import TimeParts
from crowdveil.read.values import Value, quoted


@dataclass(frozen=True)
class Source:
    """One fix from each of some rows that share their column types."""

    relation: str
    person: Value
    traveller: Value | None
    time: TimeParts
    zone: Value | None
    lat: Value
    lon: Value
    label: Value | None
    crs: str | None
    origin: str  # SQL for the name of a row's file
    is_arrival: str  # SQL: whether this is the second fix of a row that is a trip
    trip: Value | None
    arrival: "Source | None"  # the other end, where a row that is a trip is read whole

    @property
    def ends(self) -> "list[Source]":
        return [self, self.arrival] if self.arrival else [self]


@dataclass
class Attached:
    """The readers add to it."""

    database: duckdb.DuckDBPyConnection
    inputs: Inputs
    scratch: Path  # where archives are unpacked
    sources: list[Source] = field(default_factory=list)
    # Of the scan of text that is under way:
    parts_read: int = 0
    error: InputError | None = None  # DuckDB would hand it back as mere text.

    def name(self, what: object) -> str:
        """A file, or a message about it, by where the file came from."""
        return str(what).replace(str(self.scratch), "").encode(errors="replace").decode()

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """Whether one file's failure ends the run depends on the others."""
        try:
            yield
        except InputError as error:
            error.args = (self.name(error),)
            self.inputs.unread.append(error)


def source_of(
    relation: str,
    columns: ColumnMap,
    value: Callable[[int | str], Value],
    origin: str,
    is_arrival: str,
) -> Source:
    """`value` gives a column by its position, or what stands in for one."""
    if columns.condition:
        relation = columns.condition.kept_of(relation, list(map(value, columns.tested)))
    date, clock, ending = (None if part is None else value(part) for part in columns.time_roles)
    assert clock
    if clock.type.startswith("TIMESTAMP"):  # It has a date of its own.
        date = None
    clock = replace(clock, utc=clock.instant or columns.time_is_utc)
    time = TimeParts(date, clock, ending, columns.ending_is_check, columns.date_gave_zone)
    traveller, zone, label, trip = (
        None if each is None else value(each)
        for each in (columns.traveller, columns.zone, columns.label, columns.trip)
    )
    lat, lon = value(columns.lat), value(columns.lon)
    person = value(columns.person)
    end = columns.arrival if columns.is_whole else None
    arrival = source_of(relation, end, value, origin, is_arrival) if end else None
    more = columns.crs, origin, is_arrival, trip, arrival
    return Source(relation, person, traveller, time, zone, lat, lon, label, *more)


def typed_sources(
    relation: str, values: Mapping[int, Value], columns: ColumnMap, origin: str
) -> Iterator[Source]:
    """One for each fix that a row holds."""

    def value(column: int | str) -> Value:
        whole = f"concat_ws('|', {', '.join(values[used].sql for used in columns.used)})"
        if isinstance(column, int):
            return values[column]
        of_file = f'"{column}"' if column in FROM_PATH else quoted(column)
        return Value(whole if column == ROW else of_file, "VARCHAR")

    for end in columns.fixes:
        tested = replace(end, condition=columns.condition, tested=columns.tested)
        yield source_of(relation, tested, value, origin, str(end is not columns))


NO_ROWS = next(
    typed_sources(
        "(SELECT '' AS absent LIMIT 0)",
        {0: Value("absent", "VARCHAR"), 1: Value("''", "VARCHAR")},
        ColumnMap(ONE_PERSON, (0,), 0, 1, label=0),
        "''",
    )
)
