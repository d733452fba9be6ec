"""Turns the shapes that JSON takes into flat records of text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from crowdveil.read.columns import GEOMETRY

Record = dict[str, str | None]
CRS_FIELD = "@crs"  # what an old GeoJSON file says of its coordinates


@dataclass(frozen=True)
class Flattener:
    has_place: Callable[[Sequence[str]], bool]  # whether some keys name a latitude and a longitude
    is_fix: Callable[[Sequence[str]], bool]  # and a time as well
    is_passed_on: Callable[[str], bool]  # whether a key beside a list of fixes applies to each

    def records(self, value: Any) -> Iterator[Record]:
        """Also from the layouts of pandas, in which a whole table is one object."""
        if isinstance(value, dict) and value:
            nested = {key for key, member in value.items() if isinstance(member, dict | list)}
            if all(isinstance(value.get(key), list) for key in ("columns", "data")):
                names = list(map(str, value["columns"]))
                value = [
                    dict(zip(names, row, strict=False)) if isinstance(row, list) else row
                    for row in value["data"]
                ]
            elif self._are_columns({key: value[key] for key in nested}):
                value = _transposed(value, nested)
        return self._within(value, {})

    def _are_columns(self, members: dict[str, Any]) -> bool:
        if len(members) < 2 or "geometry" in members or any(map(_point, members.values())):
            return False
        in_one = any(self.has_place([key]) for key in members)
        return (self.is_fix if in_one else self.has_place)(sorted(members))

    def _within(self, value: Any, outer: Record) -> Iterator[Record]:
        if isinstance(value, list):
            for item in value:
                yield from self._within(item, outer)
            return
        record: Record = {}
        lists: dict[str, list[Any]] = {}
        if isinstance(value, dict):
            if "id" in value and "properties" in value:  # In GeoJSON it numbers the features.
                value = {"@feature" if key == "id" else key: part for key, part in value.items()}
            _flatten(value, "", record, lists)
            if point := _point(value.get("geometry")):
                del record["geometry.lon"], record["geometry.lat"]
                record.update(zip(GEOMETRY, point, strict=True))
        if None in record.values():  # A null geometry is no column of points.
            record = {k: v for k, v in record.items() if v is not None or not self.has_place([k])}
        placed = self.has_place(list(record))
        if not placed and isinstance(value, dict):  # It may hold fixes under keys of any kind.
            members = {key: member for key, member in value.items() if isinstance(member, dict)}
            if any(self.is_fix(list(member)) for member in members.values()):
                record = {key: text for key, text in record.items() if key in value}
                lists = {key: items for key, items in lists.items() if key in value}
                lists |= {key: [member] for key, member in members.items()}
        if placed or not lists:
            yield outer | record
            return
        passed = {key: text for key, text in record.items() if self.is_passed_on(key)}
        if crs := record.get("crs.properties.name"):
            passed[CRS_FIELD] = crs
        for key, items in lists.items():
            yield from self._within(items, {**outer, **passed, "@key": key})


def _flatten(
    value: dict[str, Any], prefix: str, record: Record, lists: dict[str, list[Any]]
) -> None:
    for key, member in value.items():
        if member is None or isinstance(member, str):  # Numbers are text already.
            record[prefix + key] = member
        elif isinstance(member, dict):
            if point := _point(member):
                record[f"{prefix}{key}.lon"], record[f"{prefix}{key}.lat"] = point
            else:
                inner = prefix if key == "properties" and not prefix else f"{prefix}{key}."
                _flatten(member, inner, record, lists)
        elif not isinstance(member, list):
            record[prefix + key] = str(member)
        elif not member or any(isinstance(item, dict) for item in member):
            lists[prefix + key] = member


def _point(value: Any) -> tuple[str, str] | None:
    if isinstance(value, dict) and value.get("type") == "Point":
        match value.get("coordinates"):
            case [x, y, *_]:
                return str(x), str(y)
    return None


def _transposed(table: dict[str, Any], columns: set[str]) -> list[dict[str, Any]]:
    """Rows from columns, which are lists or are keyed by row. Other members hold for every row."""
    rows: dict[object, dict[str, Any]] = {}
    for name, column in table.items():
        if name in columns:
            for index, cell in column.items() if isinstance(column, dict) else enumerate(column):
                rows.setdefault(index, {})[name] = cell
    constants = {name: value for name, value in table.items() if name not in columns}
    return [constants | row for row in rows.values()]
