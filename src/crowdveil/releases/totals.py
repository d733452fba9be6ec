"""Sums of a finished release over larger zones and steps. They spend nothing."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from crowdveil.model.area import describe_area, is_cell_size, make_grid
from crowdveil.model.arrays import Ints
from crowdveil.model.display import Facts
from crowdveil.model.errors import InputError
from crowdveil.model.flows import FlowTable
from crowdveil.model.grid import Grid
from crowdveil.model.period import WHOLE, Period, checked_every
from crowdveil.model.publication import Publication
from crowdveil.model.zones import ZoneGrid, ZoneOptions
from crowdveil.releases.methods import method_of
from crowdveil.releases.result import Flows, Release
from crowdveil.store.flows import flow_rows
from crowdveil.store.tables import count_rows, labelled

_log = logging.getLogger(__name__)

_MOST_SUMS, _MOST_PAIRS = 1_000_000, 20_000_000
_STEPS = {
    "1h": "hours",
    "1d": "days",
    "24h": "days",
    "1w": "weeks",
    "1mo": "months",
    WHOLE: "periods",
}


@dataclass(frozen=True, repr=False)
class Totals(Facts):
    """Sums with their 90% intervals. They are as public, or as confidential, as the release."""

    table: pa.Table
    unit: str  # what is counted, such as "person-hours"
    area: str
    confidential: bool

    def _title(self) -> str:
        return "Totals" + " (confidential: they have no noise)" * self.confidential

    def _facts(self) -> dict[str, str]:
        return {"Area": self.area, "Unit": self.unit, "Rows": f"{len(self.table):,}"}


def summed(
    release: Release,
    cells: str | os.PathLike[str] | None,
    options: ZoneOptions,
    every: str | None,
    whole: bool,
) -> Totals:
    made = release._publication
    grid, of_cell = _larger_cells(made.grid, None if cells is None else os.fspath(cells), options)
    period, of_step = _longer_steps(made.period, every)
    by = () if whole else made.manifest.definitions.by
    places = grid.size ** (2 if made.flows else 1)
    rows, most = period.steps * places * (len(by) or 1), _MOST_PAIRS if made.flows else _MOST_SUMS
    if rows > most:
        raise InputError(
            f"That makes {rows:,} sums, and the limit is {most:,}. Give larger zones as --grid, or "
            "a longer --every."
        )
    used = np.flatnonzero(np.bincount(of_cell[of_cell >= 0], minlength=grid.size))
    if len(used) < grid.size and grid.label == "zones":
        _log.warning("Zones left out, as no cell's centre is in them: %d.", grid.size - len(used))

    def batches(value: int | None) -> Iterator[pa.RecordBatch]:
        if not isinstance(release, Flows):
            sums = release._sums(of_step, of_cell, grid.size, value)
            for batch in count_rows(grid, period, vars(sums)):
                yield batch.drop_columns(["lat", "lon"])
            return
        sums = release._flows.sums(of_step, of_cell, of_cell, value)
        keys = np.nonzero(sums.count if cells is None else np.ones(sums.count.shape))
        columns = (each[keys] for each in vars(sums).values())
        yield from flow_rows(FlowTable(*keys, *columns), grid, period, ())  # type: ignore[arg-type]

    table = pa.Table.from_batches(labelled(by, batches))
    ids = grid.ids().take(used)
    for name in {"cell", "origin", "destination"}.intersection(table.column_names):
        table = table.filter(pc.is_in(table[name], ids))
    several = [bool(np.bincount(each[each >= 0]).max() > 1) for each in (of_step, of_cell)]
    unit = _unit(made, *several)
    table = table.append_column("unit", pa.repeat(unit, len(table)))
    return Totals(table, unit, describe_area(grid, period), made.manifest.confidential)


def _larger_cells(own: Grid, text: str | None, options: ZoneOptions) -> tuple[Grid, Ints]:
    """Each cell goes whole to the zone that holds its centre."""
    if text is None:
        options.refuse_without_a_file()
        return own, np.arange(own.size)
    if text.strip().lower() == WHOLE:
        outline = np.array([shapely.box(*own.box.degrees)])
        return ZoneGrid([WHOLE], None, outline, own.box), np.zeros(own.size, np.int64)
    grid = make_grid(text, own.box if is_cell_size(text) else None, options)
    of_cell = grid.locate(*own.centres())
    if (of_cell < 0).all():
        raise InputError(f"No zone of {text} holds the centre of any of the release's cells.")
    if own.label != "places":  # A point lies wholly in its zone.
        _warn_of_misfits(own, grid, of_cell)
    return grid, of_cell


def _warn_of_misfits(own: Grid, grid: Grid, of_cell: Ints) -> None:
    """The intervals are of the cells' sum, so the reader must know where that is not the zone."""
    inside = np.flatnonzero(of_cell >= 0)
    cells, zones = own.shapes(inside), grid.shapes(np.arange(grid.size))
    if grid.label != "zones":  # Cells of a given size may overhang the release's.
        zones = shapely.intersection(zones, shapely.box(*shapely.total_bounds(cells)))
    shared = shapely.area(shapely.intersection(cells, zones[of_cell[inside]]))
    common, summed = (
        np.bincount(of_cell[inside], each, grid.size) for each in (shared, shapely.area(cells))
    )
    misfits = (summed > 0) & (common < 0.8 * np.maximum(summed, shapely.area(zones)))
    if misfits.any():
        _log.warning(
            "Zones that differ by over a fifth from the cells that are summed for them: %d. The "
            "intervals do not allow for that. A release made on the zones themselves fits exactly.",
            misfits.sum(),
        )


def _longer_steps(own: Period, every: str | None) -> tuple[Period, Ints]:
    if every is None:
        return own, np.arange(own.steps)
    period = Period.between(own.start, own.end, checked_every(every), own.zone)
    if not np.isin(period.edges, own.edges).all():
        raise InputError(
            f"Steps of {period.every} are not made of whole steps of this release, which has "
            f"--every {own.every} in {own.zone.key}. Give a step that is, or all."
        )
    return period, np.searchsorted(period.edges, own.edges[:-1], side="right") - 1


def _unit(made: Publication, over_steps: bool, over_cells: bool) -> str:
    """Someone who is counted again in each step or cell must not be read as several people."""
    manifest, every = made.manifest, made.period.every
    method, noun = method_of(manifest.counted), manifest.noun
    if method.adds_up:
        return "trips" if made.flows else manifest.counted
    if manifest.counted == "visitors" and over_cells:
        return f"visits (each {noun} once in each cell and step of {every})"
    one = {"homes": "resident", "commutes": "commuter", "visitors": "visitor"}.get(
        manifest.counted, noun
    )
    if over_steps:
        return f"{one}-{_STEPS.get(every, f'steps of {every}')}"
    return "people" if one == "person" else one + ("es" if one.endswith("s") else "s")
