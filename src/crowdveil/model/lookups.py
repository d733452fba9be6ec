"""A public list of stations, towers or stops, and the grid in which each is a cell."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from crowdveil.model.arrays import Floats, Ints, Shapes
from crowdveil.model.box import Box
from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import GIS, kind
from crowdveil.model.gis_files import in_degrees, read_layer, texts
from crowdveil.model.grid import Grid, Places, metres_per_degree

_log = logging.getLogger(__name__)

_KINDS = "(place|station|stop|tower|cell|site|antenna|location|sensor|dock|zone)"
# From the surest pattern to the least sure, in lower case and without punctuation.
_USUAL_NAMES = {
    "id": (f"{_KINDS}id|id{_KINDS}", "id", f"{_KINDS}?(code|no|nr|number)", _KINDS, "fid"),
    "lat": (f"{_KINDS}?lat(itude?)?", f"{_KINDS}?(y|northing)"),
    "lon": (f"{_KINDS}?(lon|lng|long|longitude?)", f"{_KINDS}?(x|easting)"),
    "name": (f"{_KINDS}?name", "label"),
}
_MOST_RADIUS = 150.0  # metres


class PlaceGrid(Grid):
    """Each place inside the box is a cell, even where several share a spot."""

    label = "places"

    def __init__(self, lookup: Places, box: Box) -> None:
        self._inside = box.holds(*lookup.points)
        if not self._inside.any():
            raise InputError("No place of --lookup lies in --bbox. Correct it, or leave it out.")
        self._own = Places(lookup.table.filter(self._inside))
        self.lookup, self.box, self.size = lookup, box, len(self._own.table)

    def ids(self) -> pa.Array:
        return self._own.table["id"].combine_chunks()

    def names(self) -> list[str] | None:
        names: list[str] = self._own.table["name"].to_pylist()
        return names if any(names) else None

    def centres(self) -> tuple[Floats, Floats]:
        return self._own.points

    def locate(self, lat: Floats, lon: Floats) -> Ints:
        raise NotImplementedError("A place is found by its id, since it has no extent.")

    def places(self) -> Places:
        assert self.lookup
        return self.lookup.in_cells(np.where(self._inside, np.cumsum(self._inside) - 1, -1))

    def features(self, cells: Ints) -> Shapes:
        return np.asarray(shapely.points(*(axis[cells] for axis in self.centres()[::-1])))

    def shapes(self, cells: Ints) -> Shapes:
        """Discs, for maps."""
        lat, lon = (axis[cells, None] for axis in self.centres())
        angle = np.arange(12) * np.pi / 6
        north = np.clip(lat + self._radius * np.sin(angle), -90, 90)
        east = lon + self._radius * np.cos(angle) / np.maximum(np.cos(np.radians(lat)), 0.01)
        return np.asarray(shapely.polygons(np.stack([east, north], axis=-1)))

    @cached_property
    def _radius(self) -> float:
        """In degrees north, so that most discs stay clear of their neighbours."""
        lat, lon = self.centres()
        spots = shapely.points(lon * np.cos(np.radians(lat.mean())), lat)
        _, gaps = shapely.STRtree(spots).query_nearest(spots, return_distance=True, exclusive=True)
        most = _MOST_RADIUS / metres_per_degree(0)[0]
        return min(0.4 * float(np.median(gaps)), most) if gaps.size else most


def read_lookup(
    file: str | os.PathLike[str],
    columns: str | Mapping[str, str] | None,
    encoding: str | None,
    crs: str | int | None,
) -> Places:
    """A place may be listed several times, but only at one spot."""
    path, chosen = Path(file), _chosen(columns or {})
    if not path.is_file():
        raise InputError(f"There is no file {str(file)!r}. Check the path of --lookup.")
    if kind(path) in GIS or _is_archived_layer(path):
        table, shapes = read_layer(path, crs, "places")
        header, values = table.column_names, [texts(column) for column in table]
    else:
        header, values = _columns_of(path, chosen, encoding or "utf-8")
        x, y = (_numbers(values[_required(f, header, chosen, path)]) for f in ("lon", "lat"))
        shapes = _points(x, y, crs, path)
    ids, named = values[_required("id", header, chosen, path)], _find("name", header, chosen)
    names = values[_required("name", header, chosen, path)] if named or "name" in chosen else None
    shapes = np.where(shapely.get_dimensions(shapes) == 0, shapely.centroid(shapes), np.array(None))
    shapes[shapely.is_empty(shapes)] = None
    lat, lon, first = shapely.get_y(shapes), shapely.get_x(shapes), dict[str, int]()
    usable = [row for row, id_ in enumerate(ids) if id_ and not np.isnan(lat[row])]
    for row in usable:
        earlier = first.setdefault(re.sub(r"^(-?\d+)\.0+$", r"\1", ids[row]), row)
        if (lat[earlier], lon[earlier]) != (lat[row], lon[row]):
            raise InputError(
                f"{path} has the id {ids[row]!r} at two spots. Keep one of them, or name another "
                "column with --lookup-columns id=NAME."
            )
    if not usable:
        raise InputError(f"{path} holds no point with an id. Give outlines as --grid instead.")
    if lost := len(ids) - len(usable):
        _log.warning("Rows of %s left out, as they have no id or no position: %d.", path, lost)
    rows = list(first.values())
    called = [names[row] if names else "" for row in rows]
    return Places(pa.table({"id": list(first), "lat": lat[rows], "lon": lon[rows], "name": called}))


def _points(x: Floats, y: Floats, crs: str | int | None, path: Path) -> Shapes:
    known = np.isfinite(x + y) & ((x != 0) | (y != 0))
    if crs is None:
        x = np.where((x > 180) & (x <= 360), x - 360, x)
        sound = known & (np.abs(x) <= 180) & (np.abs(y) <= 90)
        if 2 * sound.sum() < known.sum():
            raise InputError(
                f"The coordinates of {path} are not latitude and longitude. Exchange them with "
                "--lookup-columns lat=…,lon=…, or give their system, as in --zone-crs EPSG:32618."
            )
        known = sound
    return in_degrees(np.where(known, shapely.points(x, y), np.array(None)), None, crs, path)


def _is_archived_layer(path: Path) -> bool:
    return kind(path) in (".tar", ".tgz") or (path.suffix.lower() == ".zip" and not kind(path))


def _chosen(columns: str | Mapping[str, str]) -> dict[str, str]:
    pairs = columns.items() if isinstance(columns, Mapping) else None
    written = pairs or (item.partition("=")[::2] for item in str(columns or "").split(",") if item)
    chosen = {field.strip().lower(): str(column).strip() for field, column in written}
    if not (chosen.keys() <= _USUAL_NAMES.keys() and all(chosen.values())):
        raise InputError(
            f"--lookup-columns {columns!r} is not understood. Give any of id, lat, lon and name: "
            "--lookup-columns id=code,lat=y,lon=x"
        )
    return chosen


def _columns_of(
    path: Path, chosen: Mapping[str, str], encoding: str
) -> tuple[list[str], list[list[str]]]:
    """The header is the first row that names both coordinates."""
    from crowdveil.model.small_tables import table_rows

    try:
        rows = table_rows(path, encoding)
    except InputError as error:
        raise InputError(str(error).replace("--encoding", "--lookup-encoding")) from error
    if len(rows) < 2:
        raise InputError(f"{path} lists no places. Check that the export finished.")
    placed = (_find("lat", row, chosen) and _find("lon", row, chosen) for row in rows)
    top = next((number for number, named in enumerate(placed) if named), 0)
    header, body = rows[top], [row for row in rows[top + 1 :] if row != rows[top]]
    for row in (row for row in body if len(row) > len(header)):
        raise InputError(
            f"A row of {path} has more values than its header: {str(row)[:120]}. Put quotation "
            "marks round a name that holds a delimiter."
        )
    return header, [["".join(row[at : at + 1]) for row in body] for at in range(len(header))]


def _find(field: str, header: Sequence[str], chosen: Mapping[str, str]) -> list[int]:
    given, *names = (re.sub(r"[\W_]", "", n.casefold()) for n in (chosen.get(field, ""), *header))
    found = (
        [at for at, name in enumerate(names) if re.fullmatch(pattern, name)]
        for pattern in ([given] if given else _USUAL_NAMES[field])
    )
    return next(filter(None, found), [])


def _required(field: str, header: Sequence[str], chosen: Mapping[str, str], path: Path) -> int:
    found = _find(field, header, chosen)
    if not found or (len(found) > 1 and field != "name"):
        raise InputError(
            f"{path} has {'several columns that could be' if found else 'no column for'} the "
            f"{field} of a place. Give --lookup-columns {field}=NAME, out of: "
            f"{', '.join(repr(name[:40]) for name in header[:40])}."
        )
    return found[0]


def _numbers(written: Sequence[str]) -> Floats:
    tidy = (text.replace(",", ".").replace("\u2212", "-") for text in written)
    number = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
    return np.array([float(text) if re.fullmatch(number, text) else np.nan for text in tidy])
