"""`export`: a result as a GIS file, a workbook or a picture."""

import json
import os
from importlib import import_module
from pathlib import Path

from crowdveil.exports.atlas import Atlas, Exportable
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_file, staged
from crowdveil.model.progress import working
from crowdveil.pages.look import Look
from crowdveil.releases.result import open_release
from crowdveil.store.folder import damage_in_words

# By ending: the module, which is slow to load, its function, and the most rows in a table.
_WRITERS = {
    ".gpkg": ("gis", "write_geopackage", 10_000_000),
    ".geojson": ("gis", "write_geojson", 2_000_000),
    ".parquet": ("gis", "write_geoparquet", 50_000_000),
    ".xlsx": ("workbook", "write_workbook", 2**20 - 1),
    ".png": ("pictures", "write_picture", None),
    ".svg": ("pictures", "write_picture", None),
}


def export(result: str | os.PathLike[str] | Exportable, output: str | os.PathLike[str]) -> Path:
    """Writes a result with its geometry and its guarantee, for other tools. It spends nothing.

    Args:
        result: What `release`, `flows`, `hotspots`, `entropy` or `correlate` made, or its folder.
        output: A `.gpkg`, `.geojson`, `.parquet` (GeoParquet), `.xlsx`, `.png` or `.svg` file.
            It is as confidential as the result.

    Example:
        >>> city = crowdveil.simulate(people=500, days=1)
        >>> made = crowdveil.release(city.table, city.area("5km"), epsilon=1)
        >>> crowdveil.export(made, "monday.gpkg").name
        'monday.gpkg'
    """
    file = Path(output)
    if file.suffix.lower() not in _WRITERS:
        raise InputError(f"The output {file} must end in one of {', '.join(_WRITERS)}.")
    check_file(file)
    if isinstance(result, Exportable):
        atlas = result._atlas()
    elif file.exists() and file.resolve().parent == Path(result).resolve():
        raise InputError(f"{file} is a part of the result. Export to another file.")
    else:
        with damage_in_words(Path(result)):
            atlas = _stored_in(Path(result))
    module, function, most = _WRITERS[file.suffix.lower()]
    if most and (rows := max(layer.rows for layer in atlas.layers)) > most:
        raise InputError(
            f"A table has {rows:,} rows, and the limit for {file.suffix} is {most:,}. Sum it with "
            "crowdveil totals, or join the folder's own table to cells.geojson on the column cell."
        )
    with working(f"Writing {file.name}"), staged(file) as draft:
        getattr(import_module(f"crowdveil.exports.{module}"), function)(atlas, draft)
        if atlas.confidential:
            draft.chmod(0o600)
    return file


def _stored_in(folder: Path) -> Atlas:
    """Each family is imported only for its own."""
    if (file := folder / "hotspots.geojson").is_file():
        from crowdveil.clusters.atlas import atlas_of
        from crowdveil.clusters.record import Search

        features = json.loads(file.read_bytes())["features"]
        return atlas_of(Search.stored_in(folder), features, Look.stored_in(folder).title)
    if not (file := folder / "manifest.json").is_file():
        raise InputError(f"{folder} is not a folder of counts, flows, hot spots or heatmaps.")
    if "kind" in json.loads(file.read_bytes()):
        from crowdveil.fleets.opening import read_maps
        from crowdveil.fleets.results import Correlation, Entropy

        maps = read_maps(folder)
        return (Correlation if maps.manifest.cca else Entropy)(
            maps, Look.stored_in(folder)
        )._atlas()
    return open_release(folder)._atlas()
