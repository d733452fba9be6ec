"""The `report.html` of a search for hot spots."""

from typing import Any

import numpy as np

from crowdveil.clusters import wording
from crowdveil.clusters.maps.study import Study
from crowdveil.clusters.scan.detection import Cluster
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.grid import Grid
from crowdveil.pages.cells import cell_facts
from crowdveil.pages.rendering import packed_json, render

_MOST_CELLS_DRAWN = 15_000
_MOST_CELLS_LISTED = 12


def render_hotspots(study: Study) -> str:
    clusters, places = study.found.clusters, study.map.places
    grid = places.drawable() if clusters else None
    facts: dict[str, Any] = {}
    if grid is not None:
        drawn = _drawn(grid, clusters)
        facts = cell_facts(grid, drawn) | {
            "onEarth": places.is_on_earth,
            "clusters": [_layers(study, cluster, drawn) for cluster in clusters],
        }
    return render(
        "clusters/assets/hotspots.html",
        study=study,
        wording=wording,
        members=[_members(study, cluster) for cluster in clusters],
        has_map=grid is not None,
        is_cropped=places.graph.size > _MOST_CELLS_DRAWN,
        facts=packed_json(facts),
    )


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


def _layers(study: Study, cluster: Cluster, drawn: Ints) -> dict[str, Any]:
    def listed(values: Floats) -> list[float | None]:
        return [value if np.isfinite(value) else None for value in values[drawn].round(2).tolist()]

    scale = study.scale(cluster)
    return {
        "cells": np.flatnonzero(np.isin(drawn, cluster.cells)).tolist(),
        "steps": [cluster.steps.start, cluster.steps.stop],
        "significant": wording.is_significant(cluster),
        "observed": listed(scale * cluster.observed),
        "expected": listed(scale * cluster.expected),
        "excess": listed(cluster.z_scores),
        "probability": None if cluster.chances is None else listed(cluster.chances),
    }


def _members(study: Study, cluster: Cluster) -> list[dict[str, Any]]:
    """The cells that stand out most."""
    places, scale = study.map.places, study.scale(cluster)
    names = places.grid.names() if places.grid else None
    order = np.argsort(-cluster.z_scores[cluster.cells])[:_MOST_CELLS_LISTED]
    return [
        {
            "label": (names and names[cell]) or places.texts[cell],
            "observed": scale * cluster.observed[cell],
            "expected": scale * cluster.expected[cell],
            "probability": None if cluster.chances is None else cluster.chances[cell],
        }
        for cell in cluster.cells[order]
    ]
