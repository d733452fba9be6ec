"""A release's flows as its page shows them: each place's totals, and the largest pairs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from crowdveil.model.arrays import Ints
from crowdveil.model.flows import FlowTable
from crowdveil.model.publication import Estimates, Publication
from crowdveil.pages.layers import figures
from crowdveil.pages.packing import Rounded
from crowdveil.pages.view import View

# By labels of steps, origins and destinations, of which −1 is left out, for a breakdown's value.
Sums: TypeAlias = Callable[[Ints, Ints, Ints, int | None], Estimates]

_MOST_ROWS, _MOST_SUMS = 150_000, 4_000_000
_OWN_PAIRS = 8  # Each place keeps so many in each direction, however small they are.


@dataclass(frozen=True, eq=False)
class FlowView:
    made: Publication
    sums: Sums
    view: View

    @property
    def values(self) -> list[int | None]:
        return [None, *range(len(self.made.manifest.definitions.by))]

    def layers(self, names: list[str]) -> list[dict[str, Any]]:
        """The trips out of each place and into it: of the whole, and then of each value."""
        made, frames = self.made, self.view.frame_of_step
        own, together = self._numbered(self.view.cells), np.zeros(made.grid.size, np.int64)
        layers = []
        for group, value in enumerate(self.values):
            said = "" if value is None else f": {made.manifest.definitions.by[value]}"
            shared = {
                "group": group,
                "totals": _ends(self.sums(frames, together, together, value)),
                "overall": _ends(self.sums(0 * frames, together, together, value)),
            }
            for name, ends, published in zip(
                names,
                ((own, together), (together, own)),
                (made.estimates, made.incoming),
                strict=True,
            ):
                if published and value is None and self.view.stride == 1:
                    parts = map(self.view.summed, vars(published).values())
                    own_figures = figures(*parts)
                else:
                    own_figures = figures(**vars(self.sums(frames, *ends, value)))
                by_cell = _ends(self.sums(0 * frames, *ends, value))
                layers.append({"name": name + said, "byCell": by_cell, **own_figures, **shared})
        return layers

    def pairs(self, of_step: Ints, value: int | None) -> tuple[FlowTable, bool, float]:
        """The largest, by the page's cells; whether those are all; and the bound of the rest."""
        table, cells, frames = self.made.flows, self.view.cells, int(of_step[-1]) + 1
        assert table
        if frames == len(of_step) and (value is not None or table.by is None):
            own, rows = self._numbered(cells), np.ones(len(table.count), np.bool_)
            rows &= (own[table.origin] >= 0) & (own[table.destination] >= 0)
            rows &= (table.count > 0) & (value is None or table.by == value)
            keys = table.step[rows], own[table.origin[rows]], own[table.destination[rows]]
            found = FlowTable(*keys, table.count[rows], table.low[rows], table.high[rows])
        else:  # The interval of a sum of rows is not the sum of theirs.
            cells = self.view.busiest[: math.isqrt(_MOST_SUMS // frames)]
            own = self._numbered(cells)
            sums = self.sums(of_step, own, own, value)
            step, *ends = at = np.nonzero(sums.count)
            origin, destination = np.searchsorted(self.view.cells, cells)[np.array(ends)]
            found = FlowTable(step, origin, destination, *(x[at] for x in vars(sums).values()))
        kept = _largest(found, _MOST_ROWS // len(self.values))
        is_all = len(kept) == len(found.count) and len(cells) == len(self.view.cells)
        columns = (each[kept] for each in vars(found).values() if each is not None)
        unlisted = (self.made.manifest.unlisted_high or 0) * self.view.stride
        return FlowTable(*columns), is_all, float(np.delete(found.high, kept).max(initial=unlisted))

    def facts(self) -> tuple[list[dict[str, Any]], bool, FlowTable]:
        """For `assets/release/flows.js`; whether it has every pair; and the whole's pairs."""
        groups, tables, is_all, frames = [], [], True, self.view.frame_of_step
        for value in self.values:
            group = {}
            for name, of_step in [("period", 0 * frames), ("frames", frames)][: 1 + frames.any()]:
                rows, complete, unlisted = self.pairs(of_step, value)
                keys = {"frame": rows.step, "origin": rows.origin, "destination": rows.destination}
                group[name] = {
                    **{key: Rounded(each, 1) for key, each in keys.items()},
                    **figures(rows.count, rows.low, rows.high),
                    "unlisted": unlisted,
                }
                is_all &= complete
                tables.append(rows)
            groups.append(group)
        return groups, is_all, tables[0]

    def _numbered(self, cells: Ints) -> Ints:
        numbers = np.full(self.made.grid.size, -1)
        numbers[cells] = np.arange(len(cells))
        return numbers


def _ends(sums: Estimates) -> list[Rounded]:
    return [Rounded(each) for each in vars(sums).values()]


def _largest(rows: FlowTable, most: int) -> Ints:
    if len(rows.count) <= most:
        return np.arange(len(rows.count))
    order = np.argsort(-rows.count, kind="stable")
    is_own = np.zeros(len(order), np.bool_)
    for end in (rows.origin[order], rows.destination[order]):
        by_place = np.argsort(end, kind="stable")
        rank = np.arange(len(end)) - np.searchsorted(end[by_place], end[by_place])
        is_own[by_place[rank < _OWN_PAIRS]] = True
    is_own[: most // 2] = True
    return np.sort(order[np.argsort(~is_own, kind="stable")[:most]])
