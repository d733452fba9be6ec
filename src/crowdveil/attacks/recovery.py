"""Links counts back into trajectories, after Xu et al. It needs no knowledge of anyone."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import optimize, sparse, spatial

from crowdveil.attacks.tracks import Tracks
from crowdveil.model.arrays import Floats, Ints, Mask
from crowdveil.model.period import DAY, HOUR, Period

_NIGHT_ENDS = 6 * HOUR
_BLOCK = 500  # larger assignments are split by place, since their cost is cubic


def whole_people(counts: Floats) -> Ints:
    """Rounds up the largest remainders of each step, so that its total is kept."""
    counts = np.maximum(counts, 0)
    whole = np.floor(counts)
    rank = np.argsort(np.argsort(whole - counts, axis=1, kind="stable"), axis=1)
    rounded: Ints = (whole + (rank < np.rint((counts - whole).sum(axis=1))[:, None])).astype(
        np.int64
    )
    return rounded


def recover(people: Ints, points: Floats, period: Period, rng: np.random.Generator) -> Ints:
    """The cell of each trajectory at each step, or −1: shaped (steps, trajectories)."""
    days = period.day_of_step if period.step_seconds < DAY else np.zeros(period.steps)
    edges = [0, *(np.flatnonzero(np.diff(days)) + 1), period.steps]
    moving = period.slot_of_step * period.step_seconds >= _NIGHT_ENDS
    size = int(people.sum(axis=1).max())
    linked: list[Ints] = []
    visited = sparse.csr_array((size, len(points)))
    for first, end in pairwise(edges):
        day = _link_steps(people[first:end], points, moving[first:end], size, rng)
        if linked:
            day = day[:, _link_days(visited, _visited(day, len(points)), points)]
        linked.append(day)
        visited = visited + _visited(day, len(points))
    return np.vstack(linked)


def link_at_random(people: Ints, rng: np.random.Generator) -> Ints:
    cells = np.full((len(people), people.sum(axis=1).max()), -1)
    for row, counts in zip(cells, people, strict=True):
        row[: counts.sum()] = np.repeat(np.arange(len(counts)), counts)
    return rng.permuted(cells, axis=1)


def best_matches(trajectories: Ints, truth: Tracks) -> Floats:
    """For each person, the largest share of their visits that one trajectory has."""
    step, which = np.nonzero(trajectories >= 0)
    where = step * truth.shape[1] + trajectories[step, which], which
    shape = truth.visits.shape[1], trajectories.shape[1] + 1
    shared = truth.visits @ sparse.csr_array((np.ones(len(step)), where), shape)
    shares: Floats = shared.max(axis=1).toarray().ravel() / truth.sizes
    return shares


def _link_steps(
    people: Ints, points: Floats, moving: Mask, size: int, rng: np.random.Generator
) -> Ints:
    """Each is expected to stay put, or by day to keep their velocity. The rest sit a step out."""
    cells = np.full((len(people), size), -1)
    if not people.any():
        return cells
    # They start where the night's counts suggest that people live.
    homes = people[~moving].max(axis=0, initial=0) + 1e-9 * people.sum(axis=0)
    last = before = np.repeat(
        np.arange(len(points)), whole_people(homes[None] * size / homes.sum())[0]
    )
    for row, counts, coasting in zip(cells, people, moving, strict=True):
        order = rng.permutation(size)
        # Distance is a metric, so whoever is expected exactly in a cell may be settled first.
        still = order[(last == before)[order] | (not coasting)]
        still = still[np.argsort(last[still], kind="stable")]
        place = last[still]
        stays = still[np.arange(len(still)) - np.searchsorted(place, place) < counts[place]]
        row[stays] = last[stays]
        free = order[row[order] < 0]
        left = counts - np.bincount(last[stays], minlength=len(points))
        arrivals = np.repeat(np.arange(len(points)), left)
        expected = points[last[free]] + coasting * (points[last[free]] - points[before[free]])
        row[free[_nearest(points[arrivals], expected)]] = arrivals
        before, last = last, np.where(row >= 0, row, last)
    return cells


def _nearest(some: Floats, among: Floats) -> Ints:
    return _assign(some, among, lambda a, b: spatial.distance.cdist(some[a], among[b]))


def _visited(cells: Ints, size: int) -> sparse.csr_array:
    step, which = np.nonzero(cells >= 0)
    return sparse.csr_array(
        (np.ones(len(step)), (which, cells[step, which])), (cells.shape[1], size)
    )


def _link_days(earlier: sparse.csr_array, today: sparse.csr_array, points: Floats) -> Ints:
    """For each earlier trajectory, today's whose places are most alike (Bhattacharyya)."""
    shares = [
        sparse.diags_array(1 / np.maximum(visits.sum(axis=1), 1)) @ visits
        for visits in (earlier, today)
    ]
    first, second = (each.sqrt() for each in shares)
    centres = [each @ points for each in shares]
    return _assign(centres[0], centres[1], lambda a, b: -(first[a] @ second[b].T).toarray())


def _assign(some: Floats, among: Floats, cost: Callable[[Ints, Ints], Floats]) -> Ints:
    """A different one of `among` for each of `some`, at least cost within each block."""
    partner = np.empty(len(some), np.int64)
    blocks = [(np.arange(len(some)), np.arange(len(among)))]
    while blocks:
        rows, columns = blocks.pop()
        if len(rows) > 1 and len(rows) * len(columns) > _BLOCK**2:
            axis = some[rows].var(axis=0).argmax()
            rows = rows[np.argsort(some[rows, axis], kind="stable")]
            columns = columns[np.argsort(among[columns, axis], kind="stable")]
            blocks += zip(np.array_split(rows, 2), np.array_split(columns, 2), strict=True)
        elif len(rows):
            partner[rows] = columns[optimize.linear_sum_assignment(cost(rows, columns))[1]]
    return partner
