"""Coordinate systems other than longitude and latitude on WGS 84."""

from crowdveil.domain.errors import InputError

DEGREES = "OGC:CRS84"


def checked_crs(crs: object, source: str) -> str | None:
    """As text that PROJ reads, or None if it is longitude and latitude on WGS 84."""
    import pyproj  # Slow to load, and most inputs do not need it.

    try:
        system = pyproj.CRS.from_user_input(crs)
        pyproj.Transformer.from_crs(system, DEGREES)
    except pyproj.exceptions.ProjError:
        system = None
    if system is None or not (system.is_projected or system.is_geographic):
        raise InputError(
            f"{source} {str(crs)[:80]!r} is not a coordinate system of maps that PROJ knows. Give "
            "its code, such as EPSG:32618."
        )
    return None if system.equals(DEGREES, ignore_axis_order=True) else system.to_wkt()


def crs_name(crs: str) -> str:
    return crs.split('"')[1]  # WKT begins with the name.
