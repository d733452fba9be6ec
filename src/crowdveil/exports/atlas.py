"""What any result offers to be exported: its tables with their geometry, and what to draw."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa

from crowdveil.model.arrays import Floats, Ints, Shapes
from crowdveil.model.display import Facts
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.period import time_zone
from crowdveil.pages.cells import cell_names
from crowdveil.pages.surroundings import Surroundings
from crowdveil.store.tables import numbered, seconds_of

MOST_BARS = 10


@dataclass(frozen=True)
class Layer:
    name: str
    rows: int  # known beforehand, so that too many are refused at once
    batches: Callable[[], Iterator[pa.RecordBatch]]
    shapes: Callable[[pa.RecordBatch], Shapes]

    @classmethod
    def of_cells(
        cls, name: str, grid: Grid, rows: int, batches: Callable[[], Iterator[pa.RecordBatch]]
    ) -> "Layer":
        def named() -> Iterator[pa.RecordBatch]:
            names = grid.names()
            for batch in batches():
                cells = numbered(batch["cell"], grid.ids())
                yield batch.add_column(1, "name", pa.array(names).take(cells)) if names else batch

        def shapes(batch: pa.RecordBatch) -> Shapes:
            cells, of_row = np.unique(numbered(batch["cell"], grid.ids()), return_inverse=True)
            return grid.features(cells.astype(np.int64))[of_row]

        return cls(name, rows, named, shapes)


@dataclass(frozen=True, kw_only=True)
class Scene:
    heading: str
    around: Surroundings | None  # if it has a map
    shapes: Shapes
    values: Floats  # of each shape
    legend: str
    bars: list[tuple[str, float, float, float]]  # a label, a value and its interval
    bars_legend: str = ""  # if it is not the map's
    arrows: Floats | None = None  # rows of longitude and latitude of both ends, and the size
    series: tuple[str, list[datetime], Floats] | None = None  # rows of count, low and high

    @classmethod
    def of_cells(cls, grid: Grid, real: bool, values: Floats, top: Ints, **words: Any) -> "Scene":
        around = Surroundings.of(grid.box, real)
        bars = zip(cell_names(grid, top, around), *[values[top].tolist()] * 3, strict=True)
        shapes = grid.shapes(np.arange(grid.size))
        return cls(around=around, shapes=shapes, values=values, bars=list(bars), **words)


@dataclass(frozen=True, kw_only=True)
class Atlas:
    title: str
    facts: Mapping[str, str]  # among them the guarantee, in words
    confidential: bool
    layers: list[Layer]  # A file that holds one takes the first.
    scene: Callable[[], Scene]
    manifest: Mapping[str, Any] = field(default_factory=dict)


class Exportable(Facts):
    @abstractmethod
    def _atlas(self) -> Atlas: ...

    def to_pandas(self) -> Any:
        """The main table as a `pandas.DataFrame`. Its `attrs` state the guarantee."""
        _require("pandas")
        atlas = self._atlas()
        frame = pa.Table.from_batches(atlas.layers[0].batches()).to_pandas()
        frame.attrs |= {"Title": atlas.title, **atlas.facts}
        return frame

    def to_geopandas(self) -> Any:
        """The same as a `geopandas.GeoDataFrame`, in WGS 84. A flow is a line."""
        _require("geopandas")
        import geopandas

        frame, layer = self.to_pandas(), self._atlas().layers[0]
        shapes = np.concatenate([layer.shapes(batch) for batch in layer.batches()])
        placed = geopandas.GeoDataFrame(frame, geometry=shapes, crs="EPSG:4326")
        placed.attrs = frame.attrs
        return placed

    def plot(self) -> Any:
        """A `matplotlib` figure of the map and the top places, which a notebook shows."""
        from crowdveil.exports.pictures import figure_of

        return figure_of(self._atlas())


def moments(batch: pa.RecordBatch) -> Iterator[tuple[str, list[datetime], Ints]]:
    """Each column of times: its name, its distinct values by the local clock, and each row's."""
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_timestamp(column.type):
            coded, zone = seconds_of(column).dictionary_encode(), time_zone(column.type.tz)
            times = [datetime.fromtimestamp(each, zone) for each in coded.dictionary.to_pylist()]
            yield name, times, coded.indices.to_numpy()
        elif name in ("start", "end") and pa.types.is_string(column.type):
            yield name, [*map(datetime.fromisoformat, column.to_pylist())], np.arange(len(column))


def _require(module: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"This needs {module}: pip install 'crowdveil[frames]'.")
