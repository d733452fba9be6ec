"""Which columns hold the person, the time and the place."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from crowdveil.domain.errors import InputError
from crowdveil.traces.files import bare_name
from crowdveil.traces.options import ReadOptions
from crowdveil.traces.projection import crs_name

FROM_PATH = ("@file", "@folder")
ONE_PERSON = "@one"
SIMULATED_COLUMN = "simulated_by"

_PEOPLE = (
    "person|people|user|subscriber|customer|individual|participant|subject|rider|driver|agent"
    "|member|account|employee|passenger|patient|client"
    "|device|vehicle|vessel|ship|taxi|cab|car|bus|bike|truck"
)
_PLACES = "gps|location|position|decimal|coords?|coordinates?|geo"
# For each field, patterns from the surest to the least sure. The wrong person column voids the
# guarantee, so none is preferred over another, except that a bare `id` often numbers the rows.
# Trip ids never count: one person makes many trips.
_USUAL_NAMES = {
    "person": (
        rf"({_PEOPLE})(id|key|no|number|hash)?|u(ser)?name|uid|mmsi|imsi|msisdn|maid|idfa|caid"
        r"|individuallocalidentifier",
        "id",
    ),
    "time": (
        r"(base|gps|event|checkin|utc|local|unix|epoch)?(timestamp|datetime|time)(utc|local|ms|s)?",
        "ts|epoch|unix|recordedat|trackedat|t",
        "date|day",
    ),
    "lat": (rf"({_PLACES})?(lat|latitude)(deg|dd)?", "geometryy", rf"({_PLACES}|utm)?(y|northing)"),
    "lon": (
        rf"({_PLACES})?(lon|lng|long|longitude)(deg|dd)?",
        "geometryx",
        rf"({_PLACES}|utm)?(x|easting)",
    ),
}


@dataclass(frozen=True)
class ColumnMap:
    """Positions from 0. A person may also come from the path, and a time from two columns."""

    person: int | str
    time: tuple[int, ...]
    lat: int
    lon: int
    names: tuple[str, ...] = ()
    label: int | None = None
    crs: str | None = None  # None for longitude and latitude
    utc_by_format: bool = False

    @property
    def used(self) -> list[int]:
        person = [self.person] if isinstance(self.person, int) else []
        label = [] if self.label is None else [self.label]
        return [*person, *self.time, self.lat, self.lon, *label]

    @property
    def simulated(self) -> bool:
        return SIMULATED_COLUMN in self.names

    @property
    def time_is_utc(self) -> bool:
        words = " ".join(_plain(self.names[part]) for part in self.time) if self.names else ""
        return self.utc_by_format or ("utc" in words and "local" not in words)

    @property
    def person_name(self) -> str:
        if isinstance(self.person, int) and self.names:
            return _plain(self.names[self.person])
        return self.person if isinstance(self.person, str) else f"column {self.person + 1}"

    def person_from(self, path: Path) -> str:
        if self.person == ONE_PERSON:
            return ONE_PERSON
        return bare_name(path) if self.person == "@file" else path.absolute().parent.name

    def __str__(self) -> str:
        def show(column: int | str) -> str:
            if isinstance(column, str):
                return column
            return self.names[column] if self.names else str(column + 1)

        time = "+".join(map(show, self.time))
        person = "" if self.person == ONE_PERSON else f"person={show(self.person)},"
        system = f" in {crs_name(self.crs)}" if self.crs else ""
        return f"{person}time={time},lat={show(self.lat)},lon={show(self.lon)}{system}"


def match_columns(names: Sequence[str], options: ReadOptions, source: str) -> ColumnMap:
    """Takes the user's choices, and recognises the rest by their usual names."""
    chosen = options.columns

    def find(field: str) -> int:
        if field in chosen:
            return _named(chosen[field], names, source)
        usual = _USUAL_NAMES[field]
        if options.crs and field in ("lat", "lon"):  # Beside x and y, lat and lon are degrees.
            usual = usual[::-1]
        return _recognised(field, usual, names, source)

    person: int | str
    if chosen.get("person") in FROM_PATH:
        person = chosen["person"]
    elif options.one_person and "person" not in chosen:
        person = next(iter(_matching(_USUAL_NAMES["person"][0], names)), ONE_PERSON)
    else:
        person = find("person")
    if "time" not in chosen:
        time = _with_clock(find("time"), names)
        if len(time) == 2 and (rest := _matching("min(ute)?s?|ampm", names)):
            raise InputError(
                f"{source} keeps part of the time in {names[rest[0]]!r}, which cannot be read. "
                "Join the parts into one column, or leave it out with --columns time=DATE+TIME."
            )
    elif chosen["time"].count("+") == 1 and chosen["time"] not in names:
        time = tuple(_named(part.strip(), names, source) for part in chosen["time"].split("+"))
    else:
        time = (find("time"),)
    label = None if options.label is None else _named(options.label, names, source, "the split")
    place = find("lat"), find("lon")
    return distinct(ColumnMap(person, time, *place, tuple(names), label, options.crs))


def fixed_columns(names: Sequence[str], person: str, options: ReadOptions, path: Path) -> ColumnMap:
    """For a format that names its own fields, in degrees, and leaves the person to the path."""
    if options.columns.get("person") in FROM_PATH:
        person = options.columns["person"]
    chosen = {} if options.one_person else {"person": person}
    return match_columns(names, replace(options, columns=chosen, crs=None), str(path))


def distinct(columns: ColumnMap) -> ColumnMap:
    if len(set(columns.used)) < len(columns.used):
        raise InputError(f"One column cannot serve twice, as in {columns}. Correct --columns.")
    return columns


def fields_named(names: Sequence[str], chosen: Mapping[str, str]) -> int:
    """How many of the four fields these words could name: the mark of a header."""
    plain = {_plain(name) for name in names}
    return sum(
        bool(_matching("|".join(patterns), names))
        or any(
            not is_position(part) and _plain(part) in plain - {""}
            for part in chosen.get(field, "").split("+")
        )
        for field, patterns in _USUAL_NAMES.items()
    )


def is_position(column: str) -> bool:
    return column.strip().isdecimal()


def _named(column: str, names: Sequence[str], source: str, option: str = "--columns") -> int:
    found = [index for index, name in enumerate(names) if name == column]
    if not found and is_position(column) and 1 <= int(column) <= len(names):
        return int(column) - 1
    found = found or _matching(re.escape(_plain(column)), names)
    if len(found) != 1:
        raise InputError(
            f"{source} has {'several columns' if found else 'no column'} {column!r}. Give "
            f"{option} a name or a position from 1, out of: {_listing(names)}."
        )
    return found[0]


def _recognised(field: str, usual: Sequence[str], names: Sequence[str], source: str) -> int:
    found = next(filter(None, (_matching(pattern, names) for pattern in usual)), [])
    if field == "person" and [_plain(names[index]) for index in found] == ["id"]:
        # Beside a `holder_id`, a bare `id` may well be the row's own.
        others = (i for i, name in enumerate(names) if re.search(r".([\W_](id|ID)|Id|ID)$", name))
        found = sorted({*found, *others})
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(
            f"In {source}, any of {_listing([names[index] for index in found])} could be the "
            f"{field} column. Say which, with --columns {field}=NAME."
        )
    by_file = ", or person=@file if each file holds one person" if field == "person" else ""
    raise InputError(
        f"{source} has no {field} column with a usual name. Its columns are: {_listing(names)}. "
        f"Say which it is, with --columns {field}=NAME{by_file}."
    )


def _with_clock(time: int, names: Sequence[str]) -> tuple[int, ...]:
    """Pairs a `date` column with a `time` or `hour` column, where there are both."""
    dates = _matching("(gps|utc|local)?date|day", names)
    clocks = _matching("hour|clock|timeofday", names) if time in dates else [time]
    return (dates[0], clocks[0]) if len(dates) == len(clocks) == 1 else (time,)


def _matching(pattern: str, names: Sequence[str]) -> list[int]:
    return [index for index, name in enumerate(names) if re.fullmatch(pattern, _plain(name))]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _listing(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:40])
