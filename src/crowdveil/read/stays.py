"""The trips in one person's fixes, from each stay to the next (Li et al., as in trackintel)."""

import math
from itertools import pairwise

import numpy as np

from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.box import UNITS_PER_DEGREE

_EARTH_METRES = 6_371_000


def trips_between_stays(fixes: Ints, seconds: float, metres: float) -> Ints:
    """From rows of micros, cell, part, lat and lon, to micros and cell at each end, and part.

    A trip starts at the first fix beyond a stay, and ends at the first fix of the next. With no
    least duration, it is each change of cell from one fix to the next.
    """
    fixes = fixes[np.lexsort(fixes.T[::-1])]
    if not seconds:
        moved = np.flatnonzero(np.diff(fixes[:, 1]))
        return np.hstack([fixes[moved, :2], fixes[moved + 1, :3]])
    lat, lon = np.radians(fixes[:, 3:].T / UNITS_PER_DEGREE)
    points = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    firsts = np.array(_run_starts(points, 2 * math.sin(metres / _EARTH_METRES / 2)))
    lasts = np.minimum(firsts[1:], len(fixes) - 1)  # A run lasts until the next is seen to start.
    long = fixes[lasts, 0] - fixes[firsts[:-1], 0] >= seconds * 10**6
    stays = (
        (first, after, _cell(fixes[first:after, 1], points[first:after]))
        for first, after in zip(firsts[:-1][long].tolist(), firsts[1:][long].tolist(), strict=True)
    )
    trips = [
        (fixes[left, 0], origin, fixes[came, 0], destination, fixes[came, 2])
        for (_, left, origin), (came, _, destination) in pairwise(stays)
    ]
    return np.array(trips, np.int64).reshape(-1, 5)


def _run_starts(points: Floats, chord: float) -> list[int]:
    """A run goes on while the fixes are nearer than this to its first. The end is listed too."""
    starts, anchor = [], (math.inf,) * 3
    for at, point in enumerate(zip(*points.T.tolist(), strict=True)):
        if math.dist(point, anchor) >= chord:
            anchor = point
            starts.append(at)
    return [*starts, len(points)]


def _cell(cells: Ints, points: Floats) -> int:
    """That of the fix nearest to the middle, since the middle itself may be in no place at all."""
    if len(cells) > 2 and cells.min() != cells.max():
        return int(cells[((points - points.mean(axis=0)) ** 2).sum(axis=1).argmin()])
    return int(cells[0])
