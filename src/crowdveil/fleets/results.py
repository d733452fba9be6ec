"""The results of `entropy` and `correlate`, as their users hold them."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from crowdveil.exports.atlas import MOST_BARS, Atlas, Exportable, Layer, Scene
from crowdveil.fleets.maps import FleetMaps
from crowdveil.fleets.page import render_fleet_page
from crowdveil.model.area import describe_area
from crowdveil.model.claims import guarantee_facts, weak_claim
from crowdveil.model.progress import working
from crowdveil.pages.cells import cell_names
from crowdveil.pages.look import Look
from crowdveil.pages.surroundings import Surroundings

_PLACES_SHOWN = 5


class _Maps(Exportable):
    _name: str

    def __init__(self, maps: FleetMaps, look: Look) -> None:
        self._maps, self._look = maps, look

    @property
    def confidential(self) -> bool:
        """Whether this is the exact version, which must not be published."""
        return self._maps.manifest.confidential

    @property
    def places(self) -> pa.Table:
        """Up to 1,000 places, best first, as in `places.csv`."""
        return pa.table(self._maps.places())

    @property
    def entropy(self) -> pa.Table:
        """Every cell and step, in nats, as in `entropy.parquet`."""
        return pa.Table.from_batches(self._maps.entropy_rows())

    @property
    def manifest(self) -> dict[str, Any]:
        """The contents of `manifest.json`."""
        return self._maps.manifest.model_dump(mode="json")

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the result into a new or empty folder, whole or not at all."""
        with working("Writing the maps"):
            self._maps.write(render_fleet_page(self._maps, self._look), Path(folder))

    def _atlas(self) -> Atlas:
        maps, grid = self._maps, self._maps.grid
        layers = [Layer.of_cells("entropy", grid, maps.entropy[0].size, maps.entropy_rows)]
        values, legend = maps.means[0], "Mean entropy, in nats"
        if maps.scores is not None:
            layers.insert(
                0, Layer.of_cells("heatmap", grid, grid.size, lambda: iter([maps.heatmap()]))
            )
            values, legend = (
                np.where(maps.quiet, 0, maps.scores),
                "Score, where either fleet is busy",
            )
        drawn = grid, not maps.manifest.simulated, values, maps.ranking[:MOST_BARS]
        heading = self._look.title or self._name
        return Atlas(
            title=self._title(),
            facts=self._facts(),
            confidential=self.confidential,
            layers=layers,
            scene=lambda: Scene.of_cells(*drawn, heading=heading, legend=legend),
            manifest=self.manifest,
        )

    def _is_in(self, folder: Path) -> bool:
        try:
            stored = pq.read_table(folder / "measurements.parquet", columns=["noisy"])["noisy"]
        except pa.ArrowException:
            return False
        own = np.concatenate([made.noisy.ravel() for made in self._maps.measurements.values()])
        return np.array_equal(stored, own)

    def _title(self) -> str:
        source = " of simulated data" if self._maps.manifest.simulated else ""
        if self.confidential:
            return f"{self._name}{source} (confidential: exact)"
        weak = weak_claim(self._maps.manifest.privacy, self._maps.manifest.noun)
        return self._name + source + (f". {weak}" if weak else "")

    def _facts(self) -> dict[str, str]:
        maps, manifest = self._maps, self._maps.manifest
        facts = {"Area": describe_area(maps.grid, maps.period)}
        if privacy := manifest.privacy:
            facts |= guarantee_facts(privacy, manifest.noun)
            facts["Guarantee"] += ", in one fleet or in both" if manifest.cca else ""
        if manifest.cca:
            facts["Correlations"] = ", ".join(f"{r:.3f}" for r in manifest.cca.correlations)
            if (chance := manifest.cca.chance_correlation) is not None:
                facts["Chance level"] = f"{chance:.3f}"
        if len(top := maps.ranking[:_PLACES_SHOWN]) and not manifest.too_little_data:
            names = cell_names(
                maps.grid, top, Surroundings.of(maps.grid.box, not manifest.simulated)
            )
            centres = np.column_stack(maps.grid.centres())[top]
            for rank, (name, (lat, lon)) in enumerate(zip(names, centres, strict=True), 1):
                facts[f"Place {rank}"] = f"{name}, at {lat:.4f}, {lon:.4f}"
        return facts | {f"Note {number}": note for number, note in enumerate(manifest.warnings, 1)}


class Entropy(_Maps):
    """One fleet's location entropy, and its points of interest. Made by `entropy`."""

    _name = "Location entropy"


class Correlation(_Maps):
    """Where two fleets move together. Made by `correlate`."""

    _name = "Correlation heatmap"

    @property
    def heatmap(self) -> pa.Table:
        """`cell`, `lat`, `lon` and `score`, as in `heatmap.parquet`."""
        return pa.table(self._maps.heatmap())

    @property
    def correlations(self) -> list[float]:
        """Of each component's two variates, over the cells."""
        assert self._maps.manifest.cca is not None
        return list(self._maps.manifest.cca.correlations)
