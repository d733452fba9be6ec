"""Hot spots as rows and as GeoJSON."""

import math
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from crowdveil.clusters.maps.study import Study
from crowdveil.clusters.scan.detection import Cluster
from crowdveil.clusters.wording import totals

_LIKELY = 0.01
_CELL_COLUMNS = {"cluster": pa.int64(), "cell": pa.int64(), "member": pa.bool_()}
_CELL_COLUMNS |= dict.fromkeys(("probability", "observed", "expected"), pa.float64())
_FIGURES = ("observed", "expected", "relative_risk", "log_likelihood_ratio", "p_value")


def cluster_rows(study: Study) -> pa.RecordBatch:
    clusters, timeline = study.found.clusters, study.map.timeline
    rows = [_properties(study, cluster) for cluster in clusters]
    columns = {
        "cluster": pa.array(range(1, len(rows) + 1), pa.int64()),
        "size": pa.array([len(cluster.cells) for cluster in clusters], pa.int64()),
    }
    if (first := timeline.edge(0)) is not None:
        kind = pa.scalar(first).type
        columns |= {edge: pa.array([row[edge] for row in rows], kind) for edge in ("start", "end")}
    columns |= {name: pa.array([row[name] for row in rows], pa.float64()) for name in _FIGURES}
    columns["cells"] = pa.array([" ".join(map(str, row["cells"])) for row in rows], pa.string())
    return pa.record_batch(columns)


def cell_rows(study: Study) -> pa.RecordBatch:
    """The members, and the cells that have some chance of belonging."""
    rows = []
    for number, cluster in enumerate(study.found.clusters, 1):
        chances, member = cluster.chances, np.isin(np.arange(len(cluster.observed)), cluster.cells)
        figures = (study.scale(cluster) * np.stack([cluster.observed, cluster.expected])).round(4)
        for cell in np.flatnonzero(member if chances is None else member | (chances >= _LIKELY)):
            chance = None if chances is None else round(chances[cell], 3)
            rows.append((number, cell, member[cell], chance, *figures[:, cell]))
    columns = {
        name: pa.array([row[at] for row in rows], kind)
        for at, (name, kind) in enumerate(_CELL_COLUMNS.items())
    }
    return pa.record_batch(columns | {"cell": study.map.places.ids.take(columns["cell"])})


def features(study: Study) -> dict[str, Any]:
    def feature(number: int, cluster: Cluster) -> dict[str, Any]:
        geometry = study.map.places.geometry(cluster.cells)
        properties = {name: _plain(value) for name, value in _properties(study, cluster).items()}
        return {
            "type": "Feature",
            "properties": {"cluster": number, "size": len(cluster.cells), **properties},
            "geometry": None if geometry is None else shapely.geometry.mapping(geometry),
        }

    numbered = enumerate(study.found.clusters, 1)
    return {"type": "FeatureCollection", "features": [feature(*pair) for pair in numbered]}


def _properties(study: Study, cluster: Cluster) -> dict[str, Any]:
    timeline = study.map.timeline
    figures = (*totals(study, cluster), cluster.relative_risk, cluster.log_likelihood_ratio)
    return {
        "start": timeline.edge(cluster.steps.start),
        "end": timeline.edge(cluster.steps.stop),
        **{name: round(float(value), 4) for name, value in zip(_FIGURES, figures, strict=False)},
        "p_value": cluster.p_value,
        "cells": study.map.places.ids.take(cluster.cells).to_pylist(),
    }


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    return None if value == math.inf else value
