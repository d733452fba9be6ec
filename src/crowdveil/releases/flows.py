"""Flows as they are published: the listed pairs, their margins, and any other sums of them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from crowdveil.estimate.intervals import Z_90
from crowdveil.model.arrays import Ints
from crowdveil.model.flows import FlowTable
from crowdveil.model.grid import Grid
from crowdveil.model.period import Period
from crowdveil.model.publication import DECIMALS, Estimates, Measured, Publication, measured_parts
from crowdveil.releases.methods import method_of


@dataclass(frozen=True, eq=False)
class EstimatedFlows:
    """Each appended part, and each value of a breakdown, is estimated on its own."""

    measured: Measured
    grid: Grid
    period: Period
    values: int  # of the breakdown, or 0
    known: FlowTable | None = None  # if the pairs are exact, or were published
    old: Publication | None = None  # the release appended to, whose rows stay as they are

    @cached_property
    def table(self) -> FlowTable:
        if self.known:
            return self.known
        tables = [self.old.flows] if self.old and self.old.flows else []
        for steps, value, estimate in self._latest:
            own = estimate.table
            by = None if value is None else np.full(len(own.step), value, np.int16)
            tables.append(replace(own, step=own.step + steps.start, by=by))
        return FlowTable.joined(tables)

    @property
    def unlisted_high(self) -> float:
        earlier = (self.old and self.old.manifest.unlisted_high) or 0
        return float(max([earlier, *(estimate.unlisted_high for *_, estimate in self._latest)]))

    @property
    def detected(self) -> list[bool]:
        """For each value."""
        return [estimate.detected for *_, estimate in self._latest]

    @property
    def too_little_data(self) -> bool:
        return bool(self._latest) and all(each.too_little_data for *_, each in self._latest)

    def margins(self) -> list[Estimates]:
        """The trips out of each cell and into it, by the step in which they start."""
        old = self.old
        first, cells = old.period.steps if old else 0, np.arange(self.grid.size)
        of_step = np.maximum(np.arange(self.period.steps) - first, -1)
        found = []
        for ends, earlier in (
            ((cells, 0 * cells), old and old.estimates),
            ((0 * cells, cells), old and old.incoming),
        ):
            new = vars(self.sums(of_step, *ends))
            columns = {name: values.reshape(-1, len(cells)) for name, values in new.items()}
            for name, rows in vars(earlier).items() if earlier else ():
                columns[name] = np.vstack([rows, columns[name]])
            found.append(Estimates(**columns))
        return found

    def sums(
        self,
        of_step: Ints,
        of_origin: Ints,
        of_destination: Ints,
        value: int | None = None,
    ) -> Estimates:
        """By the labels of the three, of which −1 is left out. Each count is that of the rows."""
        table = self.table
        labels = of_step[table.step], of_origin[table.origin], of_destination[table.destination]
        shape = tuple(int(each.max()) + 1 for each in (of_step, of_origin, of_destination))
        chosen = np.minimum.reduce(labels) >= 0
        if value is not None:
            chosen &= table.by == value
        flat = np.ravel_multi_index([each[chosen] for each in labels], shape)
        rows = np.bincount(flat, table.count[chosen], math.prod(shape))
        count = rows.astype(np.float64).round(DECIMALS).reshape(shape)
        if not self._pieces:
            return Estimates(count, count, count)
        plain, variance, bias = summed = np.zeros((3, *shape))
        for steps, own, estimate in self._pieces:
            if value in (None, own) and (used := np.setdiff1d(of_step[steps], [-1])).size:
                within = np.where(of_step[steps] < 0, -1, np.searchsorted(used, of_step[steps]))
                summed[:, used] += estimate.sums(within, of_origin, of_destination)
        reach = Z_90 * np.sqrt(variance + bias**2)
        low = np.floor(np.clip(plain - reach, 0, count))
        return Estimates(count, low, np.ceil(np.maximum(np.maximum(plain, 0) + reach, count)))

    @cached_property
    def _pieces(self) -> list[tuple[slice, int | None, Any]]:
        """None for exact flows."""
        terms, pieces, first = self.measured.terms, [], 0
        if terms.privacy is None:
            return []
        estimator = method_of(terms.counted).estimator
        for part in measured_parts(terms, self.measured.measurements, self.period):
            steps = slice(first, first := first + part.period.steps)
            for value in range(self.values) or [None]:
                own = part if value is None else part.of_value(value)
                pieces.append((steps, value, estimator(own, self.grid)))
        return pieces

    @property
    def _latest(self) -> list[tuple[slice, int | None, Any]]:
        return self._pieces[-max(self.values, 1) :]
