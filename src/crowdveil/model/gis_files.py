"""Reads a layer of polygons or of points, in any format and coordinate system that GDAL knows."""

import json
import re
import tarfile
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from crowdveil.model.arrays import Shapes
from crowdveil.model.coordinate_systems import DEGREES, checked_crs, crs_name, shapes_in_degrees
from crowdveil.model.errors import InputError

DAMAGE = (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile)


def read_layer(path: Path, crs: str | int | None, what: str) -> tuple[pa.Table, Shapes]:
    """The attributes of some "zones" or "places", and their shapes in longitude and latitude."""
    import pyogrio  # GDAL is slow to load, and most runs do not need it.

    # It would leave a note of the size beside a .tar.gz.
    pyogrio.set_gdal_config_options({"CPL_VSIL_GZIP_WRITE_PROPERTIES": False})
    try:
        listed = pyogrio.list_layers(gdal_name(path)).tolist()
        others = "Point|Line" if what == "zones" else "Polygon|Line"
        layers = [name for name, kind in listed if kind and not re.search(others, kind)]
        first = layers[0] if layers else 0
        meta, table = pyogrio.read_arrow(gdal_name(path), layer=first, return_fids=True)
        geometry = meta["geometry_name"] or "wkb_geometry"
        shapes = shapely.from_wkb(table[geometry].to_numpy(), on_invalid="fix")
    except (RuntimeError, KeyError, ValueError, shapely.errors.ShapelyError, *DAMAGE) as error:
        raise InputError(
            f"{path} cannot be read as {what} ({error}). Give GeoJSON, a GeoPackage or a shapefile."
        ) from error
    if len(layers) > 1:
        raise InputError(
            f"Any of the layers {layers} in {path} could be the {what}. Save the right one as a "
            "file of its own."
        )
    (key, *fields), keys = table.column_names, _feature_ids(path, len(table))
    if key in ("OGC_FID", *fields):  # GDAL's own numbering, or its copy of a field
        table = table.remove_column(0)
    if keys:
        table = table.drop_columns(["id"] * ("id" in table.column_names))
        table = table.append_column("id", pa.array(keys))
    shapes = in_degrees(shapely.force_2d(shapes), meta["crs"], crs, path)
    return table.drop_columns([geometry]), shapes


def texts(column: pa.ChunkedArray) -> list[str]:
    """A whole number has all its digits and no decimals, though it is stored as a float."""
    return [
        f"{value:.0f}" if isinstance(value, float | Decimal) and not value % 1 else str(value)
        for value in ("" if each is None or each != each else each for each in column.to_pylist())
    ]


def declared_crs(written: str | None) -> str | None:
    """Without heights. An engineering system is GeoPackage's word for unknown."""
    import pyproj

    system = pyproj.CRS(written) if written else None
    return system.to_2d().to_wkt() if system and not system.is_engineering else None


def in_degrees(shapes: Shapes, declared: str | None, given: str | int | None, path: Path) -> Shapes:
    import pyproj

    declared = declared_crs(declared)
    system = checked_crs(declared, f"In {path}, the coordinate system") if declared else None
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


def gdal_name(path: Path) -> Path | str:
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
        raise InputError(f"{path} holds several GIS files. Unpack it, and name one of them.")
    return f"/{system}/{path.resolve()}/{layers[0]}" if layers else path.resolve()


def _feature_ids(path: Path, read: int) -> list[str] | None:
    """Those of GeoJSON, if all have one. GDAL would change any that repeat or are large.

    It also passes over a feature with a misspelt "type" without a word.
    """
    try:
        features = json.loads(path.read_bytes())["features"]
    except (OSError, ValueError, LookupError, TypeError):
        return None  # Another format, which GDAL has judged.
    if len(features) != read:
        raise InputError(
            f"Only {read} of the {len(features)} features of {path} can be read. Check that each "
            'has "type": "Feature".'
        )
    ids = [feature.get("id") for feature in features]
    taken = any("id" in (feature.get("properties") or {}) for feature in features)
    return None if taken or None in ids else [str(each).removesuffix(".0") for each in ids]
