"""The clusters of a release or a table, as their users hold them."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from crowdveil.analysis.clusters.detection import Cluster
from crowdveil.analysis.count_maps.study import Study
from crowdveil.api.hotspot_arrays import Hotspot, hotspot_of
from crowdveil.model.display import Facts
from crowdveil.model.output import check_new_folder, staged
from crowdveil.pages import hotspot_tables, hotspot_wording
from crowdveil.pages.hotspot_page import render_hotspots
from crowdveil.store.tables import write_table


class Hotspots(Facts):
    """What `hotspots` found. It is as public, or as confidential, as the counts were."""

    def __init__(self, study: Study) -> None:
        self._study = study

    @property
    def clusters(self) -> list[Hotspot]:
        """Best first. The first is given even if chance explains it."""
        return [self._hotspot(cluster) for cluster in self._study.found.clusters]

    @property
    def table(self) -> pa.Table:
        """One row for each cluster, as in `hotspots.csv`."""
        return pa.table(hotspot_tables.cluster_rows(self._study))

    @property
    def cells(self) -> pa.Table:
        """The cells of each cluster and those that may belong to it, as in `cells.csv`."""
        return pa.table(hotspot_tables.cell_rows(self._study))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the tables, the GeoJSON and the page into a new or empty folder."""
        check_new_folder(Path(folder), spends=False)
        study = self._study
        with staged(Path(folder)) as draft:
            draft.mkdir(mode=0o700 if self._confidential else 0o777)
            write_table([hotspot_tables.cluster_rows(study)], draft / "hotspots.csv")
            write_table([hotspot_tables.cell_rows(study)], draft / "cells.csv")
            features = json.dumps(hotspot_tables.features(study), allow_nan=False)
            (draft / "hotspots.geojson").write_text(features + "\n", encoding="utf-8")
            (draft / "report.html").write_text(render_hotspots(study), encoding="utf-8")

    @property
    def _confidential(self) -> bool:
        count_map = self._study.map
        return count_map.source != "simulated" and not count_map.noise.scale

    def _hotspot(self, cluster: Cluster) -> Hotspot:
        count_map = self._study.map
        return replace(
            hotspot_of(cluster, self._study.scale(cluster)),
            cells=count_map.places.ids.take(cluster.cells).to_pylist(),
            start=count_map.timeline.edge(cluster.steps.start),
            end=count_map.timeline.edge(cluster.steps.stop),
        )

    def _title(self) -> str:
        return hotspot_wording.verdict(self._study) + " (confidential)" * self._confidential

    def _facts(self) -> dict[str, str]:
        study = self._study
        clusters = {
            f"Cluster {number}": hotspot_wording.summary(study, cluster)
            for number, cluster in enumerate(study.found.clusters, 1)
        }
        return clusters | hotspot_wording.settings(study)
