"""A prior's counts and paths as samples to train on, and samples held out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse, spatial

from crowdveil.leakage.crowd_model import History, typical_counts
from crowdveil.leakage.paths import Paths
from crowdveil.leakage.release_network import Outlook
from crowdveil.model.arrays import Floats, Ints, Mask
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid

LEAST_STEPS = 24
_NEIGHBOURS, _FOLDS = 8, 10
_MOST_CELL_STEPS = 1_500_000  # Earlier steps inform only the typical day.


@dataclass(frozen=True, eq=False)
class Samples:
    """Consecutive steps, each with an outlook that was fitted without its day."""

    counts: Floats
    outlook: Outlook
    paths: Paths
    habits: sparse.csr_array  # (people, cells): shares of the training steps
    floor: float  # a variance for every count, as a cell that was always empty may get a visitor

    def with_exposure(self, exposure: Floats) -> Self:
        everywhere = np.broadcast_to(exposure, self.counts.shape)
        return replace(self, outlook=self.outlook._replace(exposure=everywhere))

    def person_clubs(self, gain: Floats) -> Floats:
        """Each person's CLUB in nats a step: Σ gain² (1 where they are − their habit)²."""
        paths, squared = self.paths, gain**2
        own = squared[paths.step, paths.cell] * self._own_terms
        clubs: Floats = self.habits**2 @ squared.sum(axis=0)
        return (clubs + np.bincount(paths.person, own, len(clubs))) / paths.steps

    def person_costs(self, shares: Floats) -> Floats:
        """What each squared gain adds to the sum of the people's CLUBs, weighted by `shares`."""
        costs = np.tile(shares @ self.habits**2, (self.paths.steps, 1))
        own = shares[self.paths.person] * self._own_terms
        np.add.at(costs, (self.paths.step, self.paths.cell), own)
        return costs

    @cached_property
    def _own_terms(self) -> Floats:
        if not len(self.paths.person):
            return np.zeros(0)
        return np.asarray(1 - 2 * self.habits[self.paths.person, self.paths.cell])


def split(history: History, paths: Paths, slots: int) -> tuple[Samples, Samples]:
    """The last quarter, in whole days where there are several, is held out from everything."""
    steps, cells = history.counts.shape
    if steps < LEAST_STEPS:
        raise InputError(
            f"The prior covers {steps} steps in the area, and adversarial needs at least "
            f"{LEAST_STEPS} to train and test on; two weeks is better. Give a longer prior."
        )
    every = np.arange(steps)
    first = max(steps - max(_MOST_CELL_STEPS // cells, LEAST_STEPS), 0)
    _, day = np.unique(history.day, return_inverse=True)
    if day[-1] - day[first] < 3:
        day = every * _FOLDS // steps
    cut = int(np.searchsorted(day, day[steps - (steps - first) // 4]))
    cut = cut if cut > (first + steps) // 2 else steps - (steps - first) // 4
    training, fold = every < cut, day % _FOLDS
    outlook = np.ones((3, steps - first, cells))
    for wanted in [*(training & (fold == number) for number in range(_FOLDS)), ~training]:
        if wanted[first:].any():
            fitted = fit_outlook(history, training & ~wanted, slots)
            outlook[:, wanted[first:]] = np.array(fitted)[:, history.regime[first:][wanted[first:]]]
    early = _between(paths, first, cut)
    shares = np.full(len(early.person), 1 / early.steps)
    habits = sparse.csr_array((shares, (early.person, early.cell)), (paths.people, cells))

    def part(begin: int, end: int) -> Samples:
        expected = Outlook(*outlook[:, begin - first : end - first])
        own = _between(paths, begin, end)
        return Samples(history.counts[begin:end], expected, own, habits, 0.25 / cut)

    return part(first, cut), part(cut, steps)


def fit_outlook(history: History, steps: Mask, slots: int) -> Outlook:
    """By regime. A cell's variance is shared out over the day as its count is."""
    counts, regime = history.counts[steps], history.regime[steps]
    typical = np.maximum(typical_counts(counts, regime, slots), 0)
    variance = np.mean((counts - typical[regime]) ** 2, axis=0) + 0.25 / len(counts)
    level = counts.mean(axis=0) + 1e-3
    spread = np.sqrt(variance * (typical + 0.3 * level) / (1.3 * level))
    return Outlook(typical, spread, np.ones_like(typical))


def nearest_cells(grid: Grid) -> Ints:
    """(cells, neighbours). A cell that is all alone is its own neighbour."""
    lat, lon = np.radians(grid.centres())
    points = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    ranks = list(range(2, min(_NEIGHBOURS + 1, grid.size) + 1)) or [1]
    near: Ints = spatial.cKDTree(points).query(points, ranks)[1]
    return near


def _between(paths: Paths, begin: int, end: int) -> Paths:
    kept = (begin <= paths.step) & (paths.step < end)
    person, step, cell = paths.person[kept], paths.step[kept] - begin, paths.cell[kept]
    return Paths(person, step, cell, end - begin, paths.cells)
