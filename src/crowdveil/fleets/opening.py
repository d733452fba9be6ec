"""Reads back the folder of `entropy` or `correlate`, as far as its page needs."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import shapely

from crowdveil.fleets.manifest import FORMAT_VERSION, FleetManifest
from crowdveil.fleets.maps import FleetMaps
from crowdveil.model.area import square_grid
from crowdveil.model.box import Box
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import AreaRecord
from crowdveil.model.period import Period, time_zone, unix_seconds
from crowdveil.model.zones import ZoneGrid
from crowdveil.store.folder import read_grid
from crowdveil.store.tables import numbered


def read_maps(folder: Path) -> FleetMaps:
    manifest = FleetManifest.model_validate_json((folder / "manifest.json").read_bytes())
    if manifest.format_version > FORMAT_VERSION:
        raise InputError(f"{folder} was made by a later crowdveil. Upgrade to open it.")
    area, zone = manifest.area, time_zone(manifest.area.tz)
    rows = pq.read_table(folder / "entropy.parquet")
    grid = _grid(folder, area, rows.filter(pc.equal(rows["time"], rows["time"][0])))
    seconds = rows["time"].cast(pa.timestamp("s", "UTC")).cast(pa.int64()).to_numpy()
    starts, step = np.unique(seconds, return_inverse=True)
    if len(rows) != area.steps * area.cells:
        raise ValueError("entropy.parquet does not have the cells and steps of the manifest")
    names = [name for name in rows.column_names if name.startswith("entropy")]
    entropy = np.zeros((len(names), area.steps, area.cells))
    entropy[:, step, numbered(rows["cell"], grid.ids())] = [rows[name].to_numpy() for name in names]
    scores = None
    if manifest.cca:
        heatmap, scores = pq.read_table(folder / "heatmap.parquet"), np.zeros(grid.size)
        scores[numbered(heatmap["cell"], grid.ids())] = heatmap["score"].to_numpy()
    period = Period(np.append(starts, unix_seconds(area.end, zone, "The end")), area.every, zone)
    return FleetMaps(manifest, grid, period, entropy, scores, {})


def _grid(folder: Path, area: AreaRecord, cells: pa.Table) -> Grid:
    box, ids = Box.parse(area.bbox), cells["cell"].to_pylist()
    if square_grid(area.grid, box) or (folder / "cells.geojson").exists():
        return read_grid(folder, area)
    # An earlier version kept no outlines, so each cell is drawn as a disc.
    centres = shapely.points(cells["lon"].to_numpy(), cells["lat"].to_numpy())
    radius = (area.bbox[3] - area.bbox[1]) / (3 * len(ids) ** 0.5)
    return ZoneGrid(ids, None, shapely.buffer(centres, radius), box)
