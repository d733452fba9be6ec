"""Expected counts or populations that are given apart from the counts."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from crowdveil.clusters.maps.fields import Rows, mismatch, read_rows
from crowdveil.clusters.maps.places import Places
from crowdveil.clusters.maps.timeline import Timeline, census_years
from crowdveil.model.arrays import Floats

_log = logging.getLogger(__name__)

_POINTS = 12  # in each step, at which a population is interpolated


@dataclass(frozen=True)
class Sizes:
    """SaTScan's population files have a time, then the number, then any covariates."""

    field: str
    rows: Rows

    @classmethod
    def read(cls, source: Any, field: str, encoding: str) -> Self:
        rows = read_rows(source, encoding)
        if not rows.fields:
            is_satscan = rows.table.num_columns > 2 and field == "population"
            rows = rows.laid_out(*(("cell", "time", field) if is_satscan else ("cell", field)))
        sizes = cls(field, rows)
        if sizes.years is None:
            rows.refuse_repeats(rows.distinct("cell")[1], "a cell", "Give each cell one row.")
        return sizes

    @cached_property
    def ids(self) -> list[str]:
        return self.rows.distinct("cell")[0]

    @cached_property
    def years(self) -> Floats | None:
        """Each row's census."""
        is_dated = self.field == "population" and "time" in self.rows.fields
        return census_years(self.rows) if is_dated else None

    def check_ids(self, ids: list[str]) -> None:
        if set(self.ids).isdisjoint(ids):
            raise mismatch(self.rows.origin, self.ids[0], "the counts", ids)

    def of_cells(self, places: Places, timeline: Timeline, cases: Mapping[str, float]) -> Floats:
        """By step and cell. With the `cases` of each covariate, people weigh as their risk does.

        As in SaTScan, a population is linear between censuses, and constant before and after.
        """
        self.check_ids(places.texts)
        if spare := len(set(self.ids) - set(places.texts)):
            _log.warning("%d cells of %s are not on the map.", spare, self.rows.origin)
        values, rows = self.rows.numbers(self.field), self.rows
        years = np.zeros(len(values)) if self.years is None else self.years
        edges = timeline.years or [years.min(), years.max()]
        points = np.linspace(edges[:-1], edges[1:], 2 * _POINTS + 1)[1::2]
        censuses = defaultdict[tuple[str, str], dict[float, float]](lambda: defaultdict(float))
        keys = zip(rows.texts("cell").to_pylist(), rows.covariates(), strict=True)
        for key, year, value in zip(keys, years, values, strict=True):
            censuses[key][year] += value
        number_of = {cell: number for number, cell in enumerate(places.texts)}
        people = defaultdict[str, Floats](lambda: np.zeros((len(edges) - 1, len(number_of))))
        for (cell, kind), counted in censuses.items():
            if cell in number_of:
                size = np.interp(points, *np.transpose(sorted(counted.items()))).mean(axis=0)
                people[kind][:, number_of[cell]] = size
        if is_adjusted := len(people) > 1 and cases.keys() - {""}:
            for kind in is_adjusted - people.keys():
                raise mismatch("The cases", kind, rows.origin, list(people), "covariates")
            for kind, size in people.items():
                size *= cases.get(kind, 0) / (np.nansum(size) or 1)
        elif len(people) > 1 or len(cases) > 1:
            _log.warning("Covariates are not adjusted for, as only one of the files has them.")
        return np.where(np.isin(places.texts, self.ids), sum(people.values()), np.nan)
