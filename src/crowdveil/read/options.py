"""How the user asks for traces to be read."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self, TypeAlias, TypedDict

from crowdveil.model.coordinate_systems import checked_crs
from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import checked_encoding
from crowdveil.model.grid import Grid, Places
from crowdveil.model.lookups import PlaceGrid
from crowdveil.model.period import time_zone
from crowdveil.read.conditions import parse_condition, sealed
from crowdveil.read.usual_names import fields_named, is_position, noun_of, plain

FIELDS = ("person", "time", "lat", "lon")
# The ways to name where a row is. A point or a place's id stands for both coordinates.
_WHERE = ({"lat", "lon"}, {"point"}, {"place"}, {"origin", "destination", "end"})

# What a unit's id may be, other than a column.
FROM_PATH = ("@file", "@folder")
ROW = "@row"
ONE_PERSON = "@one"
NOT_COLUMNS = (*FROM_PATH, ROW, ONE_PERSON)


class ArrowTable(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Traces: TypeAlias = str | os.PathLike[str] | ArrowTable | Sequence["Traces"]
Columns: TypeAlias = str | Mapping[str, str | int]


class Reading(TypedDict, total=False):
    """The arguments that every function which reads traces takes.

    Attributes:
        columns: Such as `"person=uid,time=2"`, by name or position from 1, where the names are not
            usual ones. The person may be `@file` or `@folder`, and `time=date+hour` joins two.
            `trip` names the ids of trips, and `point` a column of WKT or WKB. `place`, or `origin`,
            `destination` and the time `end`, are for ids of the zones or of the lookup.
        time_format: A strptime format, where times are neither ISO nor Unix.
        times_in: The IANA zone of times that are written without an offset. By default `tz`, or
            UTC where the layout or the column's name says so.
        encoding: Of text files. UTF-8 if left out.
        crs: Of coordinates that are not degrees, such as `"EPSG:32618"`.
        where: Keeps the rows that meet a condition on their own columns, such as `"speed < 200"`.
            It is never published, so give it again to append or to audit.
        table: The table of a database, or the layer of a GIS file, if it has several.
        sql: A query that gives the rows of a database. The guarantee is then about its result.
    """

    columns: Columns | None
    time_format: str | None
    times_in: str | None
    encoding: str | None
    crs: str | int | None
    where: str | None
    table: str | None
    sql: str | None


@dataclass(frozen=True)
class ReadOptions:
    columns: Mapping[str, str]
    time_format: str | None = None
    encoding: str = "utf-8"
    crs: str | None = None  # of the coordinates, where the file does not say
    times_in: str | None = None
    where: str | None = field(default=None, repr=False)
    table: str | None = None
    sql: str | None = field(default=None, repr=False)
    label: str | None = None  # one more column to read, as text
    one_person: bool = False  # rows need no id, because they are all one person's
    counts_rows: bool = False  # a row that is a trip is one fix, at its start
    journeys: bool = False  # such a row keeps its other end, and `trip` may join fixes into one
    by_day: bool = False  # such a row is of the day of its start, and has no fix on another
    trips: bool = False  # the unit is a trip, and stands in for the person everywhere
    places: Places | None = None  # what the ids of places stand for: see `on`
    sure_of_person: bool = False  # its column is recognised only if no other could be an id

    def __post_init__(self) -> None:
        if self.table is not None and self.sql is not None:
            raise InputError("--table and --sql each say which rows to read. Leave out one.")
        if self.trips and "person" in self.columns and "trip" not in self.columns:
            raise InputError(
                "--unit trip protects trips and not people, so it has no use for --columns "
                "person=. Leave out one of them, or name the trips' ids with --columns trip=NAME."
            )

    @cached_property
    def chosen(self) -> dict[str, str]:
        """The columns of the four fields, as far as they need not be recognised."""
        chosen = {key: column for key, column in self.columns.items() if key in FIELDS}
        if both := self.columns.get("point") or self.place:
            chosen |= {"lat": both, "lon": both}
        return chosen | ({"person": self.columns.get("trip", ROW)} if self.trips else {})

    @property
    def place(self) -> str | None:
        """The column of places' ids, which for a trip is that of its origin."""
        return self.columns.get("place") or self.columns.get("origin")

    def on(self, grid: Grid | None) -> Self:
        """With the grid's list of places, if the rows give ids."""
        if isinstance(grid, PlaceGrid) and not self.place:
            raise InputError(
                "Each place of --lookup is a cell, so name the column of their ids: --columns "
                "place=NAME, or origin=NAME,destination=NAME. Rows with coordinates need --grid."
            )
        return replace(self, places=grid.places()) if grid and self.place else self

    @property
    def traveller(self) -> str | None:
        """The person's column, where trips are numbered anew for each person."""
        return self.columns.get("person") if self.trips else None

    @property
    def trip(self) -> str | None:
        """The column that joins a person's fixes into trips, where that is not the unit."""
        return self.columns.get("trip") if self.journeys and not self.trips else None

    @property
    def request(self) -> dict[str, object]:
        """For a ledger's digest, by which every later version must know a stored request again."""
        secret = {name: getattr(self, name) for name in ("where", "table", "sql")}
        return self._public | {name: text for name, text in secret.items() if text is not None}

    @property
    def recorded(self) -> dict[str, object]:
        """For the manifest. A query and a table's name may change from night to night."""

        def holds_ids(name: str) -> bool:
            """A name and a position may be the same column, so those count too."""
            given = [self.columns.get("person", ""), *filter(None, [self.columns.get("trip")])]
            usual = "person" in fields_named([name], {}) or noun_of(name) != "unit"
            return usual or any(
                plain(own) == plain(name) or is_position(own) != is_position(name) for own in given
            )

        marks = {"where": self.where and sealed(self.where, holds_ids), "sql": self.sql and "given"}
        return self._public | {name: mark for name, mark in marks.items() if mark}

    @property
    def _public(self) -> dict[str, object]:
        names = ("columns", "time_format", "encoding", "crs", "times_in")
        return {name: getattr(self, name) for name in names}

    @property
    def tested(self) -> list[str]:
        """The columns that `where` names."""
        return parse_condition(self.where).names if self.where else []

    @classmethod
    def parse(
        cls,
        columns: Columns | None = None,
        time_format: str | None = None,
        encoding: str | None = None,
        crs: str | int | None = None,
        times_in: str | None = None,
        where: str | None = None,
        table: str | None = None,
        sql: str | None = None,
    ) -> Self:
        if where is not None:
            parse_condition(where)
        system = None if crs is None else checked_crs(crs, "--crs")
        time_zone(times_in, "--times-in")
        encoding = checked_encoding("utf-8" if encoding is None else encoding)
        return cls(
            _columns(columns or {}), time_format, encoding, system, times_in, where, table, sql
        )


def _columns(columns: Columns) -> dict[str, str]:
    if isinstance(columns, str):
        pairs = [item.partition("=")[::2] for item in columns.split(",")]
    else:
        pairs = [(key, str(column)) for key, column in columns.items()]
    chosen = {key.strip().lower(): column.strip() for key, column in pairs}
    where = chosen.keys() - {"person", "trip", "time"}
    whole = not where & _WHERE[-1] or where >= {"origin", "destination"}
    once = all(chosen.values()) and len(chosen) == len(pairs)
    if not (whole and once and any(where <= way for way in _WHERE)):
        raise InputError(
            f"--columns {columns!r} is not understood. Give any of person, trip, time, lat and lon "
            "once each, by name or by position from 1: --columns person=user,time=2,lat=y,lon=x. "
            "In place of lat and lon give point, or place, or origin with destination and perhaps "
            "end."
        )
    return chosen
