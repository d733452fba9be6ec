"""Hot spots, for export. A folder and a search in memory give the same."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from crowdveil.clusters.record import Search
from crowdveil.exports.atlas import Atlas, Layer, Scene
from crowdveil.model.claims import guarantee_facts
from crowdveil.pages.surroundings import Surroundings

_FIGURES = ("observed", "expected", "relative_risk", "log_likelihood_ratio", "p_value")


def atlas_of(search: Search, features: list[dict[str, Any]], title: str | None) -> Atlas:
    rows = [each["properties"] for each in features]
    outlines = [each["geometry"] and json.dumps(each["geometry"]) for each in features]
    shapes = shapely.from_geojson(np.array(outlines, object))
    columns = {
        name: pa.array([row[name] for row in rows], pa.int64()) for name in ("cluster", "size")
    }
    if rows and rows[0]["start"] is not None:
        columns |= {edge: pa.array([row[edge] for row in rows]) for edge in ("start", "end")}
    columns |= {name: pa.array([row[name] for row in rows], pa.float64()) for name in _FIGURES}
    columns["cells"] = pa.array([" ".join(map(str, row["cells"])) for row in rows], pa.string())
    batch = pa.record_batch(columns)

    def scene() -> Scene:
        is_placed = search.area and search.on_earth and not shapely.is_missing(shapes).any()
        around = Surroundings(search.area, not search.simulated) if search.area else None
        excess = np.array([spot.observed - spot.expected for spot in search.spots])
        labels = (
            ", ".join(filter(None, [search.cells["names"][spot.cells[0]], spot.when]))
            + (" (not tested)" if spot.p_value is None else f" (p = {spot.p_value:.2g})")
            for spot in search.spots
        )
        speck = (search.area[3] - search.area[1]) / 100 if search.area else 0
        legend = f"More than expected{f', in {search.units[1]}' * bool(search.units[1])}"
        return Scene(
            heading=title or search.verdict,
            around=around if is_placed else None,
            shapes=np.where(shapely.area(shapes) > 0, shapes, shapely.buffer(shapes, speck)),
            values=excess * [(spot.p_value or 0) <= 0.05 for spot in search.spots],
            legend=legend,
            bars=list(zip(labels, excess, excess, excess, strict=True)),
            bars_legend=f"{legend}. Chance explains any with p above 0.05, and it is not mapped.",
        )

    facts = guarantee_facts(search.privacy, search.noun) if search.privacy else {}
    return Atlas(
        title=search.verdict + " (confidential)" * search.confidential,
        facts=facts | search.settings,
        confidential=search.confidential,
        layers=[
            Layer(
                "hotspots",
                len(rows),
                lambda: iter([batch]),
                lambda own: shapes[own["cluster"].to_numpy() - 1],
            )
        ],
        scene=scene,
        manifest={"privacy": search.privacy and search.privacy.model_dump(mode="json")},
    )
