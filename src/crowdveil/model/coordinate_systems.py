"""Coordinate systems other than longitude and latitude on WGS 84."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import shapely

from crowdveil.model.arrays import Floats, Shapes
from crowdveil.model.errors import InputError

DEGREES = "OGC:CRS84"


def to_degrees(crs: object) -> Any:
    """PROJ's transformer. It never fetches a grid, whose name would show where the points are."""
    import pyproj.network

    pyproj.network.set_network_enabled(False)  # type: ignore[attr-defined]
    return pyproj.Transformer.from_crs(crs, DEGREES, always_xy=True)


def checked_crs(crs: object, source: str) -> str | None:
    """As text that PROJ reads, or None if it is longitude and latitude on WGS 84."""
    import pyproj  # Slow to load, and most inputs do not need it.

    try:
        system = pyproj.CRS.from_user_input(crs)
        to_degrees(system)
    except pyproj.exceptions.ProjError:
        system = None
    if system is None or not (system.is_projected or system.is_geographic):
        raise InputError(
            f"{source} {str(crs)[:80]!r} is not a coordinate system of maps that PROJ knows. Give "
            "its code, such as EPSG:32618."
        )
    return None if system.equals(DEGREES, ignore_axis_order=True) else system.to_wkt()


def epsg_code(crs: str | None) -> int | None:
    if crs is None:
        return 4326
    import pyproj

    return pyproj.CRS(crs).to_epsg()


def crs_name(crs: str) -> str:
    return crs.split('"')[1]  # WKT begins with the name.


def shapes_in_degrees(shapes: Shapes, crs: str) -> Shapes:
    """One that crosses the antimeridian is cut there, or it would reach round the other way."""
    project = to_degrees(crs).transform
    moved: Shapes = shapely.transform(shapes, project, interleaved=False)
    west, _, east, _ = shapely.bounds(moved).T
    for wide in np.flatnonzero(np.isfinite(west + east) & (east - west > 180)):
        # With short edges, only a crossing makes a longitude jump.
        fine = shapely.segmentize(shapes[wide], shapes[wide].length / 100)
        fine = shapely.transform(fine, project, interleaved=False)
        points, ring = shapely.get_coordinates(
            shapely.get_rings(shapely.get_parts(fine)), return_index=True
        )
        jumps = (np.abs(np.diff(points[:, 0])) > 180) & (np.diff(ring) == 0)
        if (np.bincount(ring[1:][jumps]) % 2).any():
            raise InputError(
                "A zone surrounds a pole, so its corners have no outline in degrees. Give the "
                "zones in longitude and latitude."
            )
        if jumps.any():
            moved[wide] = _eastward(fine, lambda lon: lon % 360)
            moved[[wide]] = cut_at_antimeridian(moved[[wide]])
    return moved


def cut_at_antimeridian(shapes: Shapes) -> Shapes:
    """What lies beyond 180°, east or west, is moved to the other side of the map."""
    west, _, east, _ = shapely.bounds(shapes).T
    shapes, world = shapes.copy(), shapely.box(-180, -90, 180, 90)
    for beyond in np.flatnonzero((west < -180) | (east > 180)):
        whole = shapely.make_valid(shapes[beyond])
        turned = [_eastward(whole, partial(np.add, turn)) for turn in (-360, 0, 360)]
        pieces = shapely.get_parts(shapely.intersection(turned, world))
        shapes[beyond] = shapely.union_all(pieces[shapely.area(pieces) > 0])
    return shapes


def _eastward(shape: shapely.Geometry, shift: Callable[[Floats], Floats]) -> shapely.Geometry:
    return shapely.transform(shape, lambda lon, lat: (shift(lon), lat), interleaved=False)
