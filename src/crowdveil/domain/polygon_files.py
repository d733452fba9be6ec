"""Reads a file of polygons, in any format and coordinate system that GDAL knows."""

import json
import re
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from crowdveil.domain.arrays import Shapes
from crowdveil.domain.errors import InputError

_DAMAGE = (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile)


def read_polygons(path: Path) -> tuple[pa.Table, Shapes]:
    """The attributes, and valid polygons in longitude and latitude."""
    import pyogrio  # GDAL and PROJ are slow to load, and only zone files need them.
    import pyproj

    try:
        meta, table = pyogrio.read_arrow(_gdal_name(path))
        geometry = meta["geometry_name"] or "wkb_geometry"
        shapes = shapely.from_wkb(table[geometry].to_numpy(), on_invalid="fix")
    except (RuntimeError, KeyError, ValueError, shapely.errors.ShapelyError, *_DAMAGE) as error:
        raise InputError(
            f"{path} cannot be read as zones ({error}). Give GeoJSON, a GeoPackage or a shapefile."
        ) from error
    _refuse_skipped_features(path, len(table))
    if meta["crs"] and meta["crs"] != "EPSG:4326":
        project = pyproj.Transformer.from_crs(meta["crs"], "EPSG:4326", always_xy=True)
        shapes = shapely.transform(shapes, project.transform, interleaved=False)
    if not (np.abs(shapely.get_coordinates(shapes)) <= [180, 90]).all():
        raise InputError(
            f"The coordinates of {path} are not longitude and latitude, and it does not say what "
            "they are. Save it with its coordinate system (a shapefile needs its .prj)."
        )
    valid = shapely.make_valid(shapely.force_2d(shapes), method="structure", keep_collapsed=False)
    return table.drop_columns([geometry]), valid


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
