"""Cells drawn by the user: districts, postcodes, catchments."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import shapely

from crowdveil.model.arrays import Floats, Ints, Shapes
from crowdveil.model.box import UNITS_PER_DEGREE, Box
from crowdveil.model.errors import InputError
from crowdveil.model.gis_files import read_layer, texts
from crowdveil.model.grid import IrregularGrid, Places

_log = logging.getLogger(__name__)

# In order of preference; compared in lower case without underscores.
_ID_FIELDS = (
    "cell", "zoneid", "locationid", "geoid", "modzcta", "zcta", "zip", "zipcode", "postcode",
    "id", "code", "zone", "name",
)  # fmt: skip
_KEYS = ("fid", "ogcfid", "gid", "objectid")  # They may only number the features.
_NAME_FIELDS = ("name", "zonename", "zone", "poname", "label")


class ZoneGrid(IrregularGrid):
    """Where zones overlap or touch, a point belongs to the first of them."""

    def __init__(
        self, ids: list[str], names: list[str] | None, shapes: Shapes, box: Box | None
    ) -> None:
        self.label, self.size = "zones", len(ids)
        self._ids, self._names, self._shapes = ids, names, shapes
        self.box = box or _box_around(shapes)
        shapely.prepare(shapes)
        self._tree = shapely.STRtree(shapes)

    def __reduce__(self) -> tuple[object, ...]:
        # Shapes that are only unpickled would no longer be prepared, and far slower.
        return ZoneGrid, (self._ids, self._names, self._shapes, self.box), {"lookup": self.lookup}

    def ids(self) -> pa.Array:
        return pa.array(self._ids, pa.string())

    def names(self) -> list[str] | None:
        return self._names

    def places(self) -> Places:
        lat, lon = self.centres()
        own = Places(pa.table({"id": self.ids(), "lat": lat, "lon": lon}))
        return self.lookup or own.in_cells(np.arange(self.size))

    def centres(self) -> tuple[Floats, Floats]:
        points = shapely.centroid(self._shapes)
        astray = ~shapely.intersects(self._shapes, points)
        points[astray] = shapely.point_on_surface(self._shapes[astray])
        return shapely.get_y(points), shapely.get_x(points)

    def shapes(self, cells: Ints) -> Shapes:
        return self._shapes[cells]

    def locate(self, lat: Floats, lon: Floats) -> Ints:
        point, zone = self._tree.query(shapely.points(lon, lat))
        inside = shapely.intersects_xy(self._shapes[zone], lon[point], lat[point])
        cells = np.full(len(lat), self.size)
        np.minimum.at(cells, point[inside], zone[inside])
        return np.where(cells < self.size, cells, -1)


@dataclass(frozen=True)
class ZoneOptions:
    """How to read a file of zones."""

    zone_id: str | None = None
    zone_crs: str | int | None = None
    zone_name: str | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From those of a function's arguments that have the same names."""
        return cls(*(given.get(field.name) for field in fields(cls)))

    def refuse_without_a_file(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                option = "--" + name.replace("_", "-")
                raise InputError(f"{option} goes with a file of zones as --grid. Leave it out.")


def read_zones(path: Path, options: ZoneOptions, box: Box | None) -> ZoneGrid:
    """Zones that share an id become one. With a box, zones are cut to it."""
    table, shapes = read_layer(path, options.zone_crs, "zones")
    shapes = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
    usable = shapely.area(shapes) > 0
    if not usable.any():
        raise InputError(f"{path} holds no polygons. --grid needs a file of areas.")
    if not usable.all():
        _log.warning("%d features of %s are not areas and are left out.", (~usable).sum(), path)
    for option, field in (("--zone-id", options.zone_id), ("--zone-name", options.zone_name)):
        if field is not None and field not in table.column_names:
            raise InputError(
                f"{path} has no field {field!r}. Give {option} one of: "
                f"{', '.join(table.column_names)}."
            )
    ids = _ids(table, options.zone_id, usable, path)
    if box is not None:
        # Only fixes inside the box count, so the published outlines must not claim more.
        cut = usable & ~shapely.covers(_outline(box), shapes)
        shapes[cut] = shapely.buffer(shapely.intersection(shapes[cut], _outline(box)), 0)
        usable &= shapely.area(shapes) > 0
        if not usable.any():
            raise InputError(f"No zone of {path} lies in --bbox. Correct it, or leave it out.")
    parts: dict[str, list[int]] = {}
    for feature in np.flatnonzero(usable):
        parts.setdefault(ids[feature], []).append(int(feature))
    if len(parts) < usable.sum():
        _log.warning(
            "Features of %s that share an id are joined: %d make %d zones. --zone-id chooses "
            "another field.",
            path,
            usable.sum(),
            len(parts),
        )
    names = None
    if name_field := options.zone_name or _first_field(table, _NAME_FIELDS):
        written = texts(table[name_field])
        names = [written[features[0]] for features in parts.values()]
    joined = np.array([shapely.union_all(shapes[features]) for features in parts.values()])
    return ZoneGrid(list(parts), names, joined, box)


def _ids(table: pa.Table, field: str | None, usable: np.ndarray, path: Path) -> list[str]:
    distinct_texts = (
        name
        for name in table.column_names
        if pa.types.is_string(table[name].type)
        and len(set(texts(table[name])) - {""}) == len(table)
    )
    field = field or _first_field(table, _ID_FIELDS) or next(distinct_texts, None)
    field = field or _first_field(table, _KEYS)
    if field is None:
        _log.warning("%s has no usual id field, so zones are numbered. See --zone-id.", path)
        return [str(number) for number in range(table.num_rows)]
    ids = texts(table[field])
    if not all(ids[feature] for feature in np.flatnonzero(usable)):
        raise InputError(
            f"Some zones of {path} have no {field!r}. Fill it in, or name another --zone-id."
        )
    return ids


def _first_field(table: pa.Table, wanted: tuple[str, ...]) -> str | None:
    plain: dict[str, str] = {name.lower().replace("_", ""): name for name in table.column_names}
    return next((plain[name] for name in wanted if name in plain), None)


def _outline(box: Box) -> shapely.Geometry:
    west, south, east, north = box.degrees
    if west < east:
        return shapely.box(west, south, east, north)
    return shapely.box(west, south, 180, north) | shapely.box(-180, south, east, north)


def _box_around(shapes: Shapes) -> Box:
    west, south, east, north = shapely.total_bounds(shapes) * UNITS_PER_DEGREE
    # One unit more on the open sides, so that points on a zone's edge stay inside.
    return Box(
        math.floor(west),
        math.floor(south),
        min(math.ceil(east) + 1, 180 * UNITS_PER_DEGREE),
        min(math.ceil(north) + 1, 90 * UNITS_PER_DEGREE),
    )
