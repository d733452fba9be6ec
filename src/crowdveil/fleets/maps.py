"""What `entropy` and `correlate` make, and its folder. See docs/reference/stored-formats.md."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from crowdveil.fleets.manifest import FleetManifest
from crowdveil.model.arrays import Floats, Ints, Mask
from crowdveil.model.grid import Grid, SquareGrid
from crowdveil.model.measurement import Measurement
from crowdveil.model.output import check_new_folder, staged, write_texts
from crowdveil.model.period import Period
from crowdveil.store.folder import write_grid
from crowdveil.store.tables import count_rows, write_table

MOST_PLACES = 1000


@dataclass(frozen=True, eq=False)
class FleetMaps:
    manifest: FleetManifest
    grid: Grid
    period: Period
    entropy: Floats  # fleets × steps × cells, in nats
    scores: Floats | None  # of two fleets, by cell
    measurements: dict[str, Measurement]

    @cached_property
    def means(self) -> Floats:
        """Each fleet's entropy by cell, averaged over the steps."""
        means: Floats = self.entropy.mean(axis=1)
        return means

    @cached_property
    def quiet(self) -> Mask:
        """Where every fleet is below its average. Being absent together also scores above zero."""
        quiet: Mask = (self.means < self.means.mean(axis=1, keepdims=True)).all(axis=0)
        return quiet

    @cached_property
    def ranking(self) -> Ints:
        """The top places, best first."""
        merit = self.means[0] if self.scores is None else np.where(self.quiet, 0, self.scores)
        best = np.argsort(-merit, kind="stable")[:MOST_PLACES]
        return best[merit[best] > 0]

    def entropy_rows(self) -> Iterator[pa.RecordBatch]:
        return count_rows(self.grid, self.period, self._by_fleet(self.entropy))

    def heatmap(self) -> pa.RecordBatch:
        return pa.record_batch(self._cells(np.arange(self.grid.size)))

    def places(self) -> pa.RecordBatch:
        cells, names = self.ranking, self.grid.names()
        columns = {"rank": np.arange(1, len(cells) + 1), **self._cells(cells)}
        if names:
            columns["name"] = pa.array(names).take(cells)
        return pa.record_batch(columns | self._by_fleet(self.means[:, cells]))

    def write(self, page: Mapping[str, str], folder: Path) -> None:
        check_new_folder(folder)
        with staged(folder) as draft:
            draft.mkdir()
            write_table(self.entropy_rows(), draft / "entropy.parquet")
            write_table([self.places()], draft / "places.csv")
            if self.scores is not None:
                write_table([self.heatmap()], draft / "heatmap.parquet")
            if self.measurements:
                write_table(self._measurement_rows(), draft / "measurements.parquet")
            if not isinstance(self.grid, SquareGrid):  # The manifest says all about those.
                write_grid(self.grid, draft)
            manifest = self.manifest.model_dump_json(indent=2)
            (draft / "manifest.json").write_text(manifest + "\n", encoding="utf-8")
            write_texts(draft, page)

    def _cells(self, cells: Ints) -> dict[str, object]:
        lat, lon = np.round(self.grid.centres(), 8)[:, cells]
        columns = {"cell": self.grid.ids().take(cells), "lat": lat, "lon": lon}
        return columns if self.scores is None else columns | {"score": self.scores[cells]}

    def _by_fleet(self, values: Floats) -> dict[str, Floats]:
        names = ["entropy"] if len(values) == 1 else ["entropy_a", "entropy_b"]
        return dict(zip(names, values, strict=True))

    def _measurement_rows(self) -> Iterator[pa.RecordBatch]:
        for name, measurement in self.measurements.items():
            noisy = measurement.noisy.ravel()
            names = pa.DictionaryArray.from_arrays(np.zeros(len(noisy), np.int32), [name])
            yield pa.record_batch({"name": names, "index": np.arange(len(noisy)), "noisy": noisy})
