"""Hot spots, as their users hold them."""

import json
import os
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from crowdveil.clusters import tables, wording
from crowdveil.clusters.atlas import atlas_of
from crowdveil.clusters.maps.study import Study
from crowdveil.clusters.page import render_hotspots
from crowdveil.clusters.record import Search
from crowdveil.clusters.scan.detection import Cluster
from crowdveil.exports.atlas import Atlas, Exportable
from crowdveil.model.arrays import Floats
from crowdveil.model.display import Facts
from crowdveil.model.output import check_new_folder, staged, write_texts
from crowdveil.pages.look import Look
from crowdveil.store.tables import write_table


@dataclass(frozen=True, eq=False, repr=False)
class Hotspot(Facts):
    """A connected cluster of cells whose counts are above their baseline.

    Attributes:
        cells: Flat indices from `find_hotspots`; values of the `cell` column from `hotspots`.
        relative_risk: The fitted mean over the expected one. Where the baseline is a share of
            the total, it is the rate inside over the rate outside.
        log_likelihood_ratio: At that risk, with no penalty.
        p_value: How often a map without clusters has one as strong anywhere. None if there were
            no replicates.
        observed: The sum of the counts, with their noise.
        expected: The sum of the baseline.
        probabilities: From `bayes`: for every cell of the map, in order, the probability that it
            lies in this cluster, given that there is one. Where several places are rivals, it is
            given that the cluster lies at this one.
        start: The first step, where the counts have times.
        end: The first step after the cluster.
    """

    cells: list[Any]
    relative_risk: float
    log_likelihood_ratio: float
    p_value: float | None
    observed: float
    expected: float
    probabilities: Floats | None = None
    start: datetime | int | None = None
    end: datetime | int | None = None

    def _title(self) -> str:
        return f"Hot spot of {len(self.cells):,} cell{'s' * (len(self.cells) > 1)}"

    def _facts(self) -> dict[str, str]:
        facts = {"Cells": ", ".join(map(str, self.cells[:30])) + ", …" * (len(self.cells) > 30)}
        if self.start is not None:
            facts["When"] = f"{self.start} to {self.end}"
        return facts | {
            "Count": f"{self.observed:,.1f}, where {self.expected:,.1f} was expected",
            "Relative risk": f"{self.relative_risk:,.2f}",
            "Log-likelihood ratio": f"{self.log_likelihood_ratio:,.2f}",
            "p-value": "not tested" if self.p_value is None else f"{self.p_value:.3g}",
        }


def hotspot_of(cluster: Cluster, scale: float = 1.0) -> Hotspot:
    return Hotspot(
        cluster.cells.tolist(),
        float(cluster.relative_risk),
        cluster.log_likelihood_ratio,
        cluster.p_value,
        scale * float(cluster.observed[cluster.cells].sum()),
        scale * float(cluster.expected[cluster.cells].sum()),
        cluster.chances,
    )


class Hotspots(Exportable):
    """What `hotspots` found. It is as public, or as confidential, as the counts were."""

    def __init__(self, study: Study, look: Look) -> None:
        self._study, self._look = study, look

    @property
    def clusters(self) -> list[Hotspot]:
        """Best first. The first is given even if chance explains it."""
        return [self._hotspot(cluster) for cluster in self._study.found.clusters]

    @property
    def table(self) -> pa.Table:
        """One row for each cluster, as in `hotspots.csv`."""
        return pa.table(tables.cluster_rows(self._study))

    @property
    def cells(self) -> pa.Table:
        """The cells of each cluster and those that may belong to it, as in `cells.csv`."""
        return pa.table(tables.cell_rows(self._study))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the tables, the GeoJSON and the page into a new or empty folder."""
        check_new_folder(Path(folder), spends=False)
        study = self._study
        with staged(Path(folder)) as draft:
            draft.mkdir(mode=0o700 if self._confidential else 0o777)
            write_table([tables.cluster_rows(study)], draft / "hotspots.csv")
            write_table([tables.cell_rows(study)], draft / "cells.csv")
            features = json.dumps(tables.features(study), allow_nan=False)
            (draft / "hotspots.geojson").write_text(features + "\n", encoding="utf-8")
            search = Search.of(study, self._confidential)
            write_texts(draft, search.files() | render_hotspots(search, self._look))

    @property
    def _confidential(self) -> bool:
        count_map = self._study.map
        return count_map.source != "simulated" and not count_map.is_noisy

    def _atlas(self) -> Atlas:
        features = tables.features(self._study)["features"]
        return atlas_of(Search.of(self._study, self._confidential), features, self._look.title)

    def _hotspot(self, cluster: Cluster) -> Hotspot:
        count_map = self._study.map
        return replace(
            hotspot_of(cluster, self._study.scale(cluster)),
            cells=count_map.places.ids.take(cluster.cells).to_pylist(),
            start=count_map.timeline.edge(cluster.steps.start),
            end=count_map.timeline.edge(cluster.steps.stop),
        )

    def _title(self) -> str:
        return wording.verdict(self._study) + " (confidential)" * self._confidential

    def _facts(self) -> dict[str, str]:
        study = self._study
        clusters = {
            f"Cluster {number}": wording.summary(study, cluster)
            for number, cluster in enumerate(study.found.clusters, 1)
        }
        return clusters | wording.settings(study)
