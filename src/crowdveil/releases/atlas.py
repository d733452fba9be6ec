"""A release of counts or flows, for export."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import shapely

from crowdveil.exports.atlas import MOST_BARS, Layer, Scene
from crowdveil.model.arrays import Floats, Ints, Shapes
from crowdveil.model.grid import Grid
from crowdveil.model.publication import Publication
from crowdveil.pages.cells import cell_names
from crowdveil.pages.kinds import kind_of
from crowdveil.pages.surroundings import Surroundings
from crowdveil.store.folder import tables_of
from crowdveil.store.tables import numbered

_MOST_ARROWS = 80


def layers_of(made: Publication) -> list[Layer]:
    return [
        Layer(name, rows, partial(_with_names, made.grid, batches), partial(_lines, made.grid))
        if name == "flows"
        else Layer.of_cells(name, made.grid, rows, batches)
        for name, rows, batches in tables_of(made)
    ]


def _with_names(
    grid: Grid, batches: Callable[[], Iterator[pa.RecordBatch]]
) -> Iterator[pa.RecordBatch]:
    names = grid.names()
    for batch in batches():
        for at, end in enumerate(("origin", "destination") if names else ()):
            own = pa.array(names).take(numbered(batch[end], grid.ids()))
            batch = batch.add_column(2 * at + 1, f"{end}_name", own)
        yield batch


def _lines(grid: Grid, batch: pa.RecordBatch) -> Shapes:
    """From centre to centre, the short way round the Earth."""
    cells = [numbered(batch[end], grid.ids()) for end in ("origin", "destination")]
    ends = np.column_stack(grid.centres()[::-1])[np.column_stack(cells)]
    ends[:, 1, 0] -= 360 * np.rint((ends[:, 1, 0] - ends[:, 0, 0]) / 360)
    return np.asarray(shapely.linestrings(ends))


def scene_of(made: Publication, title: str | None, total: Callable[..., object]) -> Scene:
    """`total` is the release's own, which gives each bar its interval."""
    grid, kind, steps = made.grid, kind_of(made.manifest), made.period.steps
    around, ids = Surroundings.of(grid.box, not made.manifest.simulated), grid.ids().to_pylist()
    divisor = 1 if kind.adds_up else steps
    over = "over the period" if divisor == 1 else f"in an average step of {made.period.every}"
    values = made.estimates.count.sum(axis=0, dtype=np.float64) / divisor
    top = np.argsort(-values, kind="stable")[:MOST_BARS]
    labels, asked = cell_names(grid, top, around), [{"cells": [ids[cell]]} for cell in top]
    leaving, busiest, arrows = " that leave" * kind.is_flows, labels[0], None
    if made.flows:
        origin, destination, size = _largest_pairs(made)
        centres, apart = np.column_stack(grid.centres()[::-1]), origin != destination
        arrows = np.c_[centres[origin], centres[destination], size][apart][:_MOST_ARROWS]
        pairs = origin[:MOST_BARS], destination[:MOST_BARS]
        labels = list(map("{} → {}".format, *(cell_names(grid, end, around) for end in pairs)))
        asked = [{"cells": [ids[a]], "to": [ids[b]]} for a, b in zip(*pairs, strict=True)]
    sums = (np.divide(list(vars(total(**each)).values()), divisor).tolist() for each in asked)
    things = kind.things[0].upper() + kind.things[1:]
    intervals = ", with 90% intervals" * (not made.manifest.confidential)
    course = np.array([each[:, top[0]] for each in vars(made.estimates).values()])
    series = f"{things}{leaving} in each step: {busiest}", made.period.local_starts, course
    return Scene(
        heading=title or kind.heading,
        around=around,
        shapes=grid.shapes(np.arange(grid.size)),
        values=values,
        legend=f"{things}{leaving}, {over}",
        bars=[
            (label, count, low, high)
            for label, (count, low, high) in zip(labels, sums, strict=True)
        ],
        bars_legend=f"{things} {over}{intervals}",
        arrows=arrows,
        series=series if steps > 1 else None,
    )


def _largest_pairs(made: Publication) -> tuple[Ints, Ints, Floats]:
    assert made.flows
    keys = made.flows.origin.astype(np.int64) * made.grid.size + made.flows.destination
    pairs, of_row = np.unique(keys, return_inverse=True)
    sizes = np.bincount(of_row, made.flows.count).astype(np.float64)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    return *np.divmod(pairs[order], made.grid.size), sizes[order]
