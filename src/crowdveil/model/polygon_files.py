"""Reads a file of polygons, in any format and coordinate system that GDAL knows."""

import json
import re
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from crowdveil.model.arrays import Shapes
from crowdveil.model.coordinate_systems import DEGREES, checked_crs, crs_name, shapes_in_degrees
from crowdveil.model.errors import InputError

_DAMAGE = (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile)


def read_polygons(path: Path, crs: str | int | None) -> tuple[pa.Table, Shapes]:
    """The attributes, and valid polygons in longitude and latitude."""
    import pyogrio  # GDAL is slow to load, and only zone files need it.

    try:
        listed = pyogrio.list_layers(_gdal_name(path)).tolist()
        layers = [name for name, kind in listed if kind and not re.search("Point|Line", kind)]
        meta, table = pyogrio.read_arrow(_gdal_name(path), layer=layers[0] if layers else 0)
        geometry = meta["geometry_name"] or "wkb_geometry"
        shapes = shapely.from_wkb(table[geometry].to_numpy(), on_invalid="fix")
    except (RuntimeError, KeyError, ValueError, shapely.errors.ShapelyError, *_DAMAGE) as error:
        raise InputError(
            f"{path} cannot be read as zones ({error}). Give GeoJSON, a GeoPackage or a shapefile."
        ) from error
    if len(layers) > 1:
        raise InputError(
            f"Any of the layers {layers} in {path} could be the zones. Save the right one as a "
            "file of its own."
        )
    _refuse_skipped_features(path, len(table))
    shapes = _in_degrees(shapes, meta["crs"], crs, path)
    valid = shapely.make_valid(shapely.force_2d(shapes), method="structure", keep_collapsed=False)
    return table.drop_columns([geometry]), valid


def _in_degrees(
    shapes: Shapes, declared: str | None, given: str | int | None, path: Path
) -> Shapes:
    import pyproj

    system = None
    if declared and pyproj.CRS(declared).is_engineering:  # GeoPackage's word for unknown
        declared = None
    if declared:
        system = checked_crs(pyproj.CRS(declared).to_2d(), f"In {path}, the coordinate system")
    if given is not None:
        asked = checked_crs(given, "--zone-crs")
        # GDAL declares degrees for any GeoJSON that is silent, whatever its numbers are.
        if system is None and not (declared and _are_degrees(shapes)):
            system = asked
        elif not pyproj.CRS(system or DEGREES).equals(asked or DEGREES, ignore_axis_order=True):
            own = crs_name(system) if system else "longitude and latitude"
            raise InputError(f"{path} is in {own}, and not in {given}. Leave out --zone-crs.")
    if system:
        shapes = shapes_in_degrees(shapes, system)
    if _are_degrees(shapes):
        return shapes
    if system:
        raise InputError(f"The coordinates of {path} do not fit {crs_name(system)}.")
    raise InputError(
        f"The coordinates of {path} are not longitude and latitude. Give their coordinate system, "
        "such as --zone-crs EPSG:32618, or put a shapefile's .prj beside it."
    )


def _are_degrees(shapes: Shapes) -> bool:
    return bool((np.abs(shapely.get_coordinates(shapes)) <= [180, 90]).all())


def _gdal_name(path: Path) -> Path | str:
    """A shapefile is several files, so it usually comes in an archive, often in a folder there."""
    name = path.name.lower()
    if name.endswith((".tar", ".tar.gz", ".tgz")):
        with tarfile.open(path) as archive:
            system, members = "vsitar", archive.getnames()
    elif name.endswith(".zip"):
        with zipfile.ZipFile(path) as zipped:
            system, members = "vsizip", zipped.namelist()
    else:
        return path.resolve()
    layers = [
        member.removeprefix("./")
        for member in members
        if re.fullmatch(r"[^.].*\.(shp|gpkg|geojson)", Path(member).name, re.IGNORECASE)
    ]
    if len(layers) > 1:
        raise InputError(f"{path} holds several files of zones. Unpack it, and name one of them.")
    return f"/{system}/{path.resolve()}/{layers[0]}" if layers else path.resolve()


def _refuse_skipped_features(path: Path, read: int) -> None:
    """GDAL passes over a GeoJSON feature with a misspelt "type" without a word."""
    try:
        written = len(json.loads(path.read_bytes())["features"])
    except (OSError, ValueError, LookupError, TypeError):
        return  # Another format, which GDAL has judged.
    if written != read:
        raise InputError(
            f"Only {read} of the {written} features of {path} can be read. Check that each has "
            '"type": "Feature".'
        )
