"""Which columns hold the person, the time and the place."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path

from crowdveil.model.coordinate_systems import checked_crs, crs_name
from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import bare_name
from crowdveil.read.conditions import Condition, parse_condition
from crowdveil.read.files import own_folder
from crowdveil.read.options import FROM_PATH, NOT_COLUMNS, ONE_PERSON, ROW, ReadOptions
from crowdveil.read.times.header import named_as_utc, own_zone, roles, with_other_parts
from crowdveil.read.usual_names import (
    MOVEBANK,
    POINT,
    TRIP_ENDS,
    TRIP_ID,
    USUAL_NAMES,
    is_position,
    matching,
    plain,
    possible_ids,
)

SIMULATED_COLUMN = "simulated_by"
TIME_PARTS = 3  # a date, a time of day, and AM or PM or an offset

_NO_PERSON = (
    ", or person=@file if each file holds one person. An `id` may only number the rows, and one "
    "person makes many trips, so neither is taken unasked. If no column is the person, --unit trip "
    "protects single trips instead"
)

_OTHER_WAYS = {
    "person": _NO_PERSON,
    "lat": ". For ids of zones or of a --lookup, give place=NAME or origin=NAME,destination=NAME",
}

GEOMETRY = ("geometry.x", "geometry.y")  # the columns that a column of points stands for


class MissingColumn(InputError):
    """A field is not there, as opposed to being there twice."""


@dataclass(frozen=True)
class ColumnMap:
    """Positions from 0. A person may also come from the path, and a time from several.

    Where `lat` and `lon` are one column, it holds points or, `by_id`, the ids of places.
    """

    person: int | str
    time: tuple[int, ...]
    lat: int
    lon: int
    names: tuple[str, ...] = ()
    label: int | None = None
    traveller: int | str | None = None  # whose trip it is, where `person` numbers their trips
    crs: str | None = None  # None for longitude and latitude
    is_track: bool = False  # Its format names the fields, and its times are UTC.
    arrival: "ColumnMap | None" = None  # the second fix of a row that is a trip
    ending_is_check: bool = False  # The time's last column is not read, but must agree with it.
    date_gave_zone: bool = False  # Only the name of the date's column says UTC.
    zone: int | str | None = None  # of its times: a column, or the one that the header names
    trip: int | str | None = None  # joins a person's fixes into trips
    is_whole: bool = False  # A row and its `arrival` are read as one.
    by_id: bool = False
    condition: Condition | None = None  # which a row must meet to be read at all
    tested: tuple[int, ...] = ()  # its columns
    kept: str = ""  # in words

    @property
    def ends(self) -> "list[ColumnMap]":
        return [self, self.arrival] if self.arrival else [self]

    @property
    def fixes(self) -> "list[ColumnMap]":
        """The rows that each row becomes."""
        return [self] if self.is_whole else self.ends

    @cached_property
    def used(self) -> list[int]:
        return list(dict.fromkeys([*self.fields, *self.tested]))

    @property
    def fields(self) -> list[int]:
        times = dict.fromkeys(end.time for end in self.ends)  # A trip may have only one.
        places = (dict.fromkeys((end.lat, end.lon)) for end in self.ends)
        fixes = chain(*chain(*zip_longest(times, places, fillvalue=())))
        columns = (self.person, self.traveller, *fixes, self.label, self.zone, self.trip)
        return [column for column in columns if isinstance(column, int)]

    @property
    def simulated(self) -> bool:
        return SIMULATED_COLUMN in self.names

    @property
    def time_roles(self) -> tuple[int | None, int, int | None]:
        return roles(self.time, self.names)

    @property
    def time_is_utc(self) -> bool:
        """Whether the format or the header says so of the times that have no offset."""
        parts = [self.names[i] for i in self.time_roles[:2] if self.names and i is not None]
        return self.is_track or named_as_utc(parts, self.names)

    def protects(self, options: ReadOptions) -> str:
        """The unit's column as the user gave it, or else as the header spells it."""
        given = options.chosen.get("person", ROW)
        if isinstance(self.person, str):
            own = self.person
        elif is_position(given) or not self.names:
            own = f"column {given if is_position(given) else self.person + 1}"
        else:
            own = self.names[self.person] if given == ROW else given
        return f"{options.traveller}+{own}" if options.traveller else own

    def __str__(self) -> str:
        def show(column: int | str) -> str:
            if isinstance(column, str):
                return column
            return self.names[column] if self.names else str(column + 1)

        def place(end: ColumnMap) -> str:
            if end.lat == end.lon:
                return f"{'place' if end.by_id else 'point'}={show(end.lat)}"
            return f"lat={show(end.lat)},lon={show(end.lon)}"

        read = slice(-1 if self.ending_is_check else None)
        fixes = " and ".join(
            f"time={'+'.join(map(show, end.time[read]))},{place(end)}" for end in self.ends
        )
        person = "" if self.person == ONE_PERSON else f"person={show(self.person)},"
        person += "" if self.trip is None else f"trip={show(self.trip)},"
        fixes += "" if self.zone is None else f", times in the zone {show(self.zone)}"
        return person + fixes + (f" in {crs_name(self.crs)}" if self.crs else "") + self.kept


def id_from_path(kind: str, path: Path) -> str:
    return {"@file": bare_name(path), "@folder": own_folder(path).name}.get(kind, kind)


def match_columns(names: Sequence[str], options: ReadOptions, source: str) -> ColumnMap:
    """Takes the user's choices, and recognises the rest by their usual names."""
    return with_condition(_matched(names, options, source), options, source)


def with_condition(columns: ColumnMap, options: ReadOptions, source: str) -> ColumnMap:
    names = columns.names
    tests = {"meet --where": options.where}
    if matching(MOVEBANK, names):
        tests["Movebank has not rejected"] = _not_rejected(names)
    if not (given := {words: test for words, test in tests.items() if test}):
        return columns
    condition = parse_condition(" AND ".join(f"({test}\n)" for test in given.values()))
    at = (_named(n, names, source, "--where") if names else int(n) - 1 for n in condition.names)
    kept = f", rows that {' and '.join(given)}"
    return replace(columns, condition=condition, tested=tuple(at), kept=kept)


def _not_rejected(names: Sequence[str]) -> str:
    """`visible` sums up the other marks, where it was exported."""

    def marks(pattern: str, test: str) -> list[str]:
        return [f'"{plain(names[at])}" IS {test}' for at in matching(pattern, names)]

    sound = " AND ".join(marks("(algorithm|import|manually)markedoutlier", "NOT TRUE"))
    overruled = " OR ".join([sound, *marks("manuallymarkedvalid", "TRUE")]) if sound else ""
    return next(iter(marks("visible", "NOT FALSE")), overruled)


def _matched(names: Sequence[str], options: ReadOptions, source: str) -> ColumnMap:
    chosen = options.chosen

    def find(field: str) -> int:
        if field in chosen:
            return _named(chosen[field], names, source)
        usual = USUAL_NAMES[field]
        if options.crs and field in ("lat", "lon"):  # Beside x and y, lat and lon are degrees.
            usual = usual[::-1]
        if field in ("lat", "lon"):
            usual = (*usual, POINT)
        elif "origin" in options.columns:
            usual = (*TRIP_ENDS[0]["time"], *usual)
        return _recognised(field, usual, names, source)

    person = _unit(names, options, source)
    traveller, trip = (
        given if given is None or given in FROM_PATH else _named(given, names, source)
        for given in (options.traveller, options.trip)
    )
    label = None if options.label is None else _named(options.label, names, source, "the split")
    shared = tuple(names), label, traveller, options.crs
    if not chosen.keys() - {"person"} and (ends := _trip_ends(names)):
        start, arrival = (ColumnMap(person, (end[0],), end[1], end[2], *shared) for end in ends)
        return distinct(as_trip(_with_zone(start, options), _with_zone(arrival, options), options))
    checked = False
    if "time" in chosen:
        time = _joined(chosen["time"], names, source)
    else:
        time, checked = with_other_parts(find("time"), names, options.time_format, source)
    found = ColumnMap(person, time, find("lat"), find("lon"), *shared)
    found = placed(replace(found, ending_is_check=checked, trip=trip), options)
    start, destination = _with_zone(found, options), options.columns.get("destination")
    if destination is None:
        return distinct(start)
    usual_end = matching(TRIP_ENDS[1]["time"][0], names)[:1] * ("time" not in chosen)
    end = _joined(options.columns["end"], names, source) if "end" in options.columns else usual_end
    place = _named(destination, names, source)
    arrival = _with_zone(replace(found, time=tuple(end) or time, lat=place, lon=place), options)
    return distinct(as_trip(start, arrival, options))


def placed(columns: ColumnMap, options: ReadOptions) -> ColumnMap:
    """Marks a column of ids. Two coordinates in one column must be a point."""
    if options.place:
        return replace(columns, by_id=True, crs=None)
    points = {columns.lat, columns.lon} & set(matching(POINT, columns.names))
    by_halves = options.columns.keys() & {"lat", "lon"}
    if columns.lat == columns.lon and by_halves and not points:
        raise InputError("One column cannot serve twice, as lat and lon. Give --columns point=.")
    return columns


def as_trip(start: ColumnMap, arrival: ColumnMap, options: ReadOptions) -> ColumnMap:
    """Without a time of its own, the arrival is no fix: nobody is in two places at once."""
    alone = options.counts_rows or start.time == arrival.time
    if alone and not options.journeys:
        return start
    whole = options.journeys or options.by_day
    return replace(start, arrival=replace(arrival, trip=None), is_whole=whole)


def _joined(given: str, names: Sequence[str], source: str) -> tuple[int, ...]:
    """The columns of a time, such as `date+hour`."""
    several = 0 < given.count("+") < TIME_PARTS and given not in names
    parts = given.split("+") if several else [given]
    return tuple(_named(part.strip(), names, source) for part in parts)


def _with_zone(columns: ColumnMap, options: ReadOptions) -> ColumnMap:
    if options.times_in:
        return columns
    own = named_as_utc([columns.names[columns.time_roles[1]]], columns.names)
    zone = own_zone(columns.time, columns.names)
    return replace(columns, zone=zone, date_gave_zone=columns.time_is_utc and not own)


def _unit(names: Sequence[str], options: ReadOptions, source: str) -> int | str:
    given, usual = options.chosen.get("person"), USUAL_NAMES["person"]
    if given == ROW and matching(TRIP_ID, names):
        return _recognised("trip", [TRIP_ID], names, source)
    if given:
        return given if given in NOT_COLUMNS else _named(given, names, source)
    if options.one_person:
        return next(iter(matching(usual[0], names)), ONE_PERSON)
    person = _recognised("person", usual, names, source)
    if options.sure_of_person and len(ids := possible_ids(names)) > 1:
        raise InputError(
            f"The earlier release does not record which column was the person, and in {source} it "
            f"could be any of {_listing([names[index] for index in ids])}. Give the same one as "
            "then, with --columns person=NAME."
        )
    return person


def fixed_columns(names: Sequence[str], person: str, options: ReadOptions, path: Path) -> ColumnMap:
    """For a format that names its own fields, in degrees, and leaves the person to the path."""
    chosen = {} if options.one_person else {"trip" if options.trips else "person": person}
    chosen |= {field: column for field, column in options.columns.items() if column in FROM_PATH}
    columns = match_columns(names, replace(options, columns=chosen, crs=None), str(path))
    return replace(columns, is_track=True)


def with_own_crs(
    columns: ColumnMap, crs: object, source: Path | str, column: str = ""
) -> ColumnMap:
    """What a file says of its points goes before --crs."""
    if columns.names[columns.lat] not in (*GEOMETRY, column):
        return columns
    return replace(columns, crs=checked_crs(crs, f"In {source}, the coordinate system"))


def distinct(columns: ColumnMap) -> ColumnMap:
    if len(set(columns.fields)) < len(columns.fields):
        raise InputError(f"One column cannot serve twice, as in {columns}. Correct --columns.")
    return columns


def _named(column: str, names: Sequence[str], source: str, option: str = "--columns") -> int:
    found = [index for index, name in enumerate(names) if name == column]
    if not found and is_position(column) and 1 <= int(column) <= len(names):
        return int(column) - 1
    found = found or matching(re.escape(plain(column)), names)
    if len(found) != 1:
        raise (InputError if found else MissingColumn)(
            f"{source} has {'several columns' if found else 'no column'} {column!r}. Give "
            f"{option} a name or a position from 1, out of: {_listing(names)}."
        )
    return found[0]


def _recognised(field: str, usual: Sequence[str], names: Sequence[str], source: str) -> int:
    found = next(filter(None, (matching(pattern, names) for pattern in usual)), [])
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(
            f"In {source}, any of {_listing([names[index] for index in found])} could be the "
            f"{field} column. Say which, with --columns {field}=NAME."
        )
    raise MissingColumn(
        f"{source} has no {field} column with a usual name. Its columns are: {_listing(names)}. "
        f"Say which it is, with --columns {field}=NAME{_OTHER_WAYS.get(field, '')}."
    )


def _trip_ends(names: Sequence[str]) -> list[list[int]]:
    """Time, lat and lon at each end, if a row is a trip and has no place of its own."""
    ends = [[matching(pattern, names) for (pattern,) in end.values()] for end in TRIP_ENDS]
    if matching("|".join(USUAL_NAMES["lat"]), names) or any(len(f) != 1 for e in ends for f in e):
        return []
    return [[found for (found,) in end] for end in ends]


def _listing(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:40])
