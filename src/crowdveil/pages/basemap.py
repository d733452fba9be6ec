"""A publisher's own map, and shapes in the form that a page draws."""

import logging
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
import shapely

from crowdveil.model.arrays import Ints, Shapes
from crowdveil.model.errors import InputError
from crowdveil.model.gis_files import DAMAGE, gdal_name, in_degrees
from crowdveil.model.manifest import Record

_log = logging.getLogger(__name__)

_MOST_POINTS, _MOST_NAMES = 120_000, 2000
_POINT, _POLYGON = shapely.GeometryType.POINT, shapely.GeometryType.POLYGON

# West, south, east, north. East runs on past 180°, so that a city there stays in one piece.
Bounds: TypeAlias = tuple[float, float, float, float]
Line: TypeAlias = list[int]  # millionths of a degree: east, north, and then each move from there


class Drawing(Record):
    areas: list[Line]
    lines: list[Line]
    names: list[tuple[float, float, str]]  # latitude first, and the most important first


@dataclass(frozen=True, eq=False)
class Basemap:
    path: Path
    shapes: Shapes
    names: list[str]

    @classmethod
    def read(cls, path: Path) -> Self:
        import pyogrio  # GDAL is slow to load.

        if not path.exists():
            raise InputError(f"--basemap {path} does not exist.")
        shapes: list[shapely.Geometry] = []
        names: list[object] = []
        try:
            for layer in (name for name, kind in pyogrio.list_layers(gdal_name(path)) if kind):
                meta, table = pyogrio.read_arrow(gdal_name(path), layer=layer)
                wkb = table[meta["geometry_name"] or "wkb_geometry"].to_numpy()
                own = shapely.force_2d(shapely.from_wkb(wkb, on_invalid="fix"))
                shapes += list(in_degrees(own, meta["crs"], None, path))
                field = next((each for each in table.column_names if each.lower() == "name"), None)
                names += table[field].to_pylist() if field else [None] * len(own)
        except InputError as error:  # Its remedy is an option for zones.
            cause, option, _ = str(error).partition(" Give their")
            remedy = " Save it with its coordinate system." * bool(option)
            raise InputError(f"--basemap: {cause}{remedy}") from None
        except (RuntimeError, KeyError, ValueError, shapely.errors.ShapelyError, *DAMAGE) as error:
            raise InputError(
                f"--basemap {path} cannot be read ({error}). Give GeoJSON, a GeoPackage or a "
                "shapefile."
            ) from error
        if not shapely.get_num_coordinates(np.array(shapes, object)).any():
            raise InputError(f"--basemap {path} holds no shapes. Give roads, borders or points.")
        return cls(path, np.array(shapes), [str(name or "") for name in names])

    def cut(self, bounds: Bounds) -> Drawing:
        shapes, owners = clipped(self.shapes, bounds)
        if not len(shapes):
            _log.warning("Nothing in --basemap %s lies near the area.", self.path)
        kinds = shapely.get_type_id(shapes)
        order = np.lexsort((-shapely.length(shapes), kinds != _POINT))
        labelled = {self.names[owners[each]]: shapes[each] for each in order[::-1]}
        wanted = [name for name in dict.fromkeys(self.names[i] for i in owners[order]) if name]
        spots = {name: labelled[name].point_on_surface() for name in wanted[:_MOST_NAMES]}
        # What is too much even when simplified is left out, from the smallest up.
        drawn = simplified(shapes[order][kinds[order] != _POINT], bounds)
        drawn = drawn[np.cumsum(shapely.get_num_coordinates(drawn)) <= 2 * _MOST_POINTS]
        is_area = shapely.get_dimensions(drawn) == 2
        return Drawing(
            areas=as_lines(shapely.get_rings(drawn[is_area])),
            lines=as_lines(drawn[~is_area]),
            names=[(round(at.y, 5), round(at.x, 5), name) for name, at in spots.items()],
        )


def clipped(shapes: Shapes, bounds: Bounds) -> tuple[Shapes, Ints]:
    """The single shapes that lie inside, and for each the one that it is a part of."""
    west, south, east, north = bounds
    pieces, owners = [], []
    for turn in (-360, 0, 360):
        window = (west - turn, south, east - turn, north)
        left, bottom, right, top = shapely.bounds(shapes).T
        near = (left <= window[2]) & (right >= window[0]) & (bottom <= north) & (top >= south)
        inside = shapely.clip_by_rect(shapely.make_valid(shapes[near]), *window)
        parts, owner = shapely.get_parts(inside, return_index=True)
        pieces.append(shapely.transform(parts, np.array([turn, 0]).__add__))
        owners.append(np.flatnonzero(near)[owner])
    found = np.concatenate(pieces)
    simple = (shapely.get_type_id(found) <= _POLYGON) & ~shapely.is_empty(found)
    return found[simple], np.concatenate(owners)[simple]


def simplified(shapes: Shapes, bounds: Bounds) -> Shapes:
    """To far less than a pixel of the whole map, or more if they would make a page too large."""
    for parts in (20_000, 5000, 1000):
        shapes = shapely.simplify(shapes, (bounds[3] - bounds[1]) / parts)
        if shapely.get_num_coordinates(shapes).sum() <= _MOST_POINTS:
            break
    return shapes


def as_lines(lines: Shapes, middle: float | None = None) -> list[Line]:
    """With `middle`, each is moved round the Earth to lie nearest to that longitude."""
    points, sizes = shapely.get_coordinates(lines), shapely.get_num_coordinates(lines)
    if middle is not None:
        points[:, 0] += 360 * np.rint((middle - points[:, 0]) / 360)
    whole, ends = np.rint(points * 1e6).astype(np.int64), np.cumsum(sizes)
    moves = np.diff(whole, axis=0, prepend=0)
    moves[ends - sizes] = whole[ends - sizes]
    flat = moves.ravel().tolist()
    return [flat[start:end] for start, end in pairwise([0, *(2 * ends).tolist()])]
