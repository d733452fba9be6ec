"""Confidential views of the traces: how they were read, and their true counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa

from crowdveil.exports.atlas import MOST_BARS, Atlas, Exportable, Layer, Scene
from crowdveil.model.area import Area, unpack
from crowdveil.model.arrays import Ints
from crowdveil.model.display import Facts, degrees
from crowdveil.model.selection import select_value
from crowdveil.read.summary import describe_tally
from crowdveil.store.tables import count_rows, labelled


@dataclass(frozen=True, repr=False, kw_only=True)
class Inspection(Facts):
    """How traces were understood. Confidential: these are exact facts about the raw data."""

    layouts: list[str]
    rows: int  # that can be used
    people: int
    first: datetime
    last: datetime
    extent: tuple[float, float, float, float]  # west, south, east, north
    core: tuple[float, float, float, float]  # the same without the outer 1% on each side
    dropped: dict[str, int]  # rows, by reason
    simulated: bool

    def _title(self) -> str:
        return "Simulated traces" if self.simulated else "Traces (confidential)"

    def _facts(self) -> dict[str, str]:
        return {
            "Read as": "; ".join(self.layouts),
            "Usable rows": f"{self.rows:,}",
            "People": f"{self.people:,}",
            "First fix": self.first.isoformat(" "),
            "Last fix": self.last.isoformat(" "),
            "Extent (W,S,E,N)": degrees(self.extent),
            "Without outliers": degrees(self.core),
            "Rows dropped": describe_tally(self.dropped) or "none",
        }


class Counts(Exportable):
    """True counts. Confidential: they have no noise, and can give people away."""

    def __init__(
        self, area: Area, by_value: Ints, simulated: bool, counted: str, by: Sequence[str]
    ) -> None:
        self._area, self._by_value, self._simulated = area, by_value, simulated
        self._counts = by_value.sum(axis=2) if by else by_value[..., 0]
        self._counted, self._by = counted, by

    @property
    def table(self) -> pa.Table:
        """`cell`, `time`, `lat`, `lon`, any `by`, and `count`, without the zeros."""
        return pa.Table.from_batches(self._rows())

    def to_numpy(self, by: str | None = None) -> Ints:
        """Every count, shaped (steps, cells): of the whole, or of one value of a breakdown."""
        return self._of(select_value(self._by, by)).copy()

    @property
    def _whole(self) -> pa.Table:
        return pa.Table.from_batches(self._rows_of(None))

    def _of(self, value: int | None) -> Ints:
        return self._counts if value is None else self._by_value[..., value]

    def _rows(self) -> Iterator[pa.RecordBatch]:
        return labelled(self._by, self._rows_of)

    def _rows_of(self, value: int | None) -> Iterator[pa.RecordBatch]:
        return count_rows(*unpack(self._area), {"count": self._of(value)}, zeros=False)

    def _atlas(self) -> Atlas:
        grid, means = unpack(self._area)[0], self._counts.mean(axis=0)
        words = {"heading": self._title(), "legend": f"{self._counted.capitalize()} in a mean step"}
        top = np.argsort(-means, kind="stable")[:MOST_BARS]
        return Atlas(
            title=self._title(),
            facts=self._facts(),
            confidential=not self._simulated,
            layers=[Layer.of_cells("counts", grid, int((self._by_value > 0).sum()), self._rows)],
            scene=lambda: Scene.of_cells(grid, not self._simulated, means, top, **words),
        )

    def _title(self) -> str:
        return f"True counts ({'simulated' if self._simulated else 'confidential'})"

    def _facts(self) -> dict[str, str]:
        mean = self._counts.sum(axis=1).mean()
        return {
            "Area": str(self._area),
            f"{self._counted.capitalize()} in a step": f"{mean:,.1f} on average",
            "Largest count": f"{self._counts.max():,}",
        }
