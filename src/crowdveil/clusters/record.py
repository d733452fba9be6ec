"""`search.json`: all that the page of a search shows, so that it can be made again."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely
from pydantic import Field

from crowdveil.clusters import wording
from crowdveil.clusters.maps.study import Study
from crowdveil.clusters.scan.detection import Cluster
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Guarantee, Record
from crowdveil.model.zones import ZoneGrid
from crowdveil.pages.basemap import Bounds
from crowdveil.pages.cells import cell_facts
from crowdveil.pages.kinds import kind_of, sum_unit
from crowdveil.pages.surroundings import Surroundings

_FILE = "search.json"
_MOST_CELLS_DRAWN = 15_000


class Spot(Record):
    cells: list[int]  # of those that the record holds
    size: int
    steps: tuple[int, int]
    when: str
    observed: float
    expected: float
    risk: str
    log_likelihood_ratio: float
    p_value: float | None
    layers: dict[str, list[float | None]]  # by cell: observed, expected, excess and probability


class Search(Record):
    format_version: int = 1
    verdict: str
    confidential: bool
    simulated: bool = False
    privacy: Guarantee | None = None  # of the release that was searched
    noun: str = "person"
    units: tuple[str, str] = ("", "")  # of a count in one step, and of a sum over several
    settings: dict[str, str] = Field(default_factory=dict)
    notes: list[str] = Field(default_factory=list)
    area: Bounds | None = None  # if there is a map
    on_earth: bool = True
    cells: dict[str, Any]  # `ids` and `names`, and for a map what `cell_facts` gives
    spots: list[Spot]

    @classmethod
    def of(cls, study: Study, confidential: bool) -> Self:
        clusters, places, manifest = study.found.clusters, study.map.places, study.map.manifest
        grid, simulated = places.drawable() if clusters else None, study.map.source == "simulated"
        drawn = np.unique([cell for each in clusters for cell in each.cells]).astype(np.int64)
        ids = [places.texts[cell] for cell in drawn]
        cells: dict[str, Any] = {"ids": ids, "names": ids}
        around = grid and Surroundings.of(grid.box, places.is_on_earth and not simulated)
        if grid and around:
            drawn = _drawn(grid, clusters)
            cells = cell_facts(grid, drawn, around)
        notes = {
            "Counts include the noise.": study.map.is_noisy,
            "Each shape is the ground nearest to a cell’s point.": grid and not places.grid,
            "Only the cells near the clusters are drawn.": grid and len(drawn) < grid.size,
        }
        of_release: dict[str, Any] = {}
        if manifest:
            kind = kind_of(manifest)
            of_release = {"privacy": manifest.privacy, "noun": manifest.noun}
            of_release["units"] = kind.in_all, sum_unit(kind, manifest)
        return cls(
            verdict=wording.verdict(study),
            confidential=confidential,
            simulated=simulated,
            settings=wording.settings(study),
            notes=[note for note, applies in notes.items() if applies],
            area=around.area if around else None,
            on_earth=places.is_on_earth,
            cells=cells,
            spots=[_spot(study, cluster, drawn) for cluster in clusters],
            **of_release,
        )

    @classmethod
    def stored_in(cls, folder: Path) -> Self:
        if (folder / _FILE).exists():
            return cls.model_validate_json((folder / _FILE).read_bytes())
        return cls._of_outlines(json.loads((folder / "hotspots.geojson").read_bytes())["features"])

    def files(self) -> dict[str, str]:
        return {_FILE: self.model_dump_json() + "\n"}

    @classmethod
    def _of_outlines(cls, features: list[dict[str, Any]]) -> Self:
        """An earlier version kept the clusters alone, and not what their counts were made from."""
        rows, ids = [each["properties"] for each in features], [*map(str, range(len(features)))]
        cells: dict[str, Any] = {"ids": ids}
        around = None
        if features and all(each["geometry"] for each in features):
            shapes = shapely.from_geojson([json.dumps(each["geometry"]) for each in features])
            shapes = np.where(shapely.area(shapes) > 0, shapes, shapely.buffer(shapes, 0.002))
            grid = ZoneGrid(ids, None, shapes, None)
            cells = cell_facts(
                grid, np.arange(grid.size), around := Surroundings.of(grid.box, True)
            )
        cells["names"] = [f"Cells {', '.join(map(str, row['cells'][:6]))}" for row in rows]
        layers = {name: [row[name] for row in rows] for name in ("observed", "expected")}
        spots = [
            Spot(
                **{name: row[name] for name in _KEPT},
                cells=[number],
                steps=(number, number + 1),
                when=_between(row["start"], row["end"]),
                risk=f"{row['relative_risk']:.3g}" if row["relative_risk"] else "over 1,000",
                layers=layers,
            )
            for number, row in enumerate(rows)
        ]
        area = around.area if around else None
        return cls(verdict="Hot spots", confidential=True, area=area, cells=cells, spots=spots)


_KEPT = ("size", "observed", "expected", "log_likelihood_ratio", "p_value")


def _between(*edges: str | int | None) -> str:
    times = (
        f"{datetime.fromisoformat(t):%Y-%m-%d %H:%M}" if isinstance(t, str) else t for t in edges
    )
    return "" if edges[0] is None else "{} until {}".format(*times)


def _drawn(grid: Grid, clusters: list[Cluster]) -> Ints:
    """Every cell, or on a large map the clusters and the cells nearest to them."""
    lat, lon = grid.centres()
    distances = np.full(grid.size, np.inf)
    for cluster in clusters:
        middle = cluster.cells[len(cluster.cells) // 2]
        east = np.abs((lon - lon[middle] + 180) % 360 - 180) * np.cos(np.radians(lat[middle]))
        distances = np.minimum(distances, np.maximum(east, np.abs(lat - lat[middle])))
        distances[cluster.cells] = 0
    return np.sort(np.argsort(distances, kind="stable")[:_MOST_CELLS_DRAWN])


def _spot(study: Study, cluster: Cluster, drawn: Ints) -> Spot:
    def listed(values: Floats) -> list[float | None]:
        return [value if np.isfinite(value) else None for value in values[drawn].round(4).tolist()]

    scale, (observed, expected) = study.scale(cluster), wording.totals(study, cluster)
    layers = {"observed": scale * cluster.observed, "expected": scale * cluster.expected}
    layers["excess"] = cluster.z_scores
    if cluster.chances is not None:
        layers["probability"] = cluster.chances
    return Spot(
        cells=np.flatnonzero(np.isin(drawn, cluster.cells)).tolist(),
        size=len(cluster.cells),
        steps=(cluster.steps.start, cluster.steps.stop),
        when=wording.when(study, cluster.steps),
        observed=observed,
        expected=expected,
        risk=wording.risk(cluster),
        log_likelihood_ratio=cluster.log_likelihood_ratio,
        p_value=cluster.p_value,
        layers={name: listed(values) for name, values in layers.items()},
    )
