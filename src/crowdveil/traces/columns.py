"""Which columns hold the person, the time and the place."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from crowdveil.domain.errors import InputError
from crowdveil.traces.files import bare_name

FROM_PATH = ("@file", "@folder")
SIMULATED_COLUMN = "simulated_by"

_PEOPLE = (
    "person|people|user|subscriber|customer|individual|participant|subject|rider|driver|agent"
    "|member|account|employee|passenger|patient|client"
    "|device|vehicle|vessel|ship|taxi|cab|car|bus|bike|truck"
)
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
    "lat": (r"(gps|location|position|decimal)?(lat|latitude)(deg|dd)?", "y"),
    "lon": (r"(gps|location|position|decimal)?(lon|lng|long|longitude)(deg|dd)?", "x"),
}


@dataclass(frozen=True)
class ColumnMap:
    """Positions from 0. A person may also come from the path, and a time from two columns."""

    person: int | str
    time: tuple[int, ...]
    lat: int
    lon: int
    names: tuple[str, ...] = ()

    @property
    def used(self) -> list[int]:
        person = [self.person] if isinstance(self.person, int) else []
        return [*person, *self.time, self.lat, self.lon]

    @property
    def simulated(self) -> bool:
        return SIMULATED_COLUMN in self.names

    @property
    def time_is_utc(self) -> bool:
        words = " ".join(_plain(self.names[part]) for part in self.time) if self.names else ""
        return "utc" in words and "local" not in words

    @property
    def person_name(self) -> str:
        if isinstance(self.person, int) and self.names:
            return _plain(self.names[self.person])
        return self.person if isinstance(self.person, str) else f"column {self.person + 1}"

    def person_from(self, path: Path) -> str:
        return bare_name(path) if self.person == "@file" else path.absolute().parent.name

    def __str__(self) -> str:
        def show(column: int | str) -> str:
            if isinstance(column, str):
                return column
            return self.names[column] if self.names else str(column + 1)

        time = "+".join(map(show, self.time))
        return f"person={show(self.person)},time={time},lat={show(self.lat)},lon={show(self.lon)}"


def match_columns(names: Sequence[str], chosen: Mapping[str, str], source: str) -> ColumnMap:
    """Takes the user's choices, and recognises the rest by their usual names."""

    def find(field: str) -> int:
        if field in chosen:
            return _named(chosen[field], names, source)
        return _recognised(field, names, source)

    person = chosen["person"] if chosen.get("person") in FROM_PATH else find("person")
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
    return distinct(ColumnMap(person, time, find("lat"), find("lon"), tuple(names)))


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


def _named(column: str, names: Sequence[str], source: str) -> int:
    found = [index for index, name in enumerate(names) if name == column]
    if not found and is_position(column) and 1 <= int(column) <= len(names):
        return int(column) - 1
    found = found or _matching(re.escape(_plain(column)), names)
    if len(found) != 1:
        raise InputError(
            f"{source} has {'several columns' if found else 'no column'} {column!r}. Give "
            f"--columns a name or a position from 1, out of: {_listing(names)}."
        )
    return found[0]


def _recognised(field: str, names: Sequence[str], source: str) -> int:
    found = next(filter(None, (_matching(usual, names) for usual in _USUAL_NAMES[field])), [])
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
