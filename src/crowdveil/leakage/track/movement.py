"""How a person moves among the grid's cells, for any time between fixes. Fitted on the prior."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from crowdveil.leakage.finite.channels import normalised
from crowdveil.leakage.track.lattice import Lattice, metres
from crowdveil.model.arrays import Floats, Ints, Mask

MAX_PLACES = 1000
_RING = 3  # cells around a visited one that may become places too, to hide among
_REACHES = np.array([0, 1, 2, 4, 8, 16, 32, 128])  # the lengths of moves, in cells
_IMAGINED = 6.0  # moves from each place that follow the city-wide spread of lengths
_ENOUGH_PAIRS, _LONGEST_GAP = 30, 17  # The latter is a power of two, of seconds.
# People keep going the way they were, which a Markov chain forgets. Fitted on the true gaps it
# would be too sure of where they are a few fixes on, and the releases would trail far behind.
_MOMENTUM = 2
_INSIDE_CELL = 0.3826  # the mean distance from a square's centre, as a share of its side


@dataclass(frozen=True, eq=False)
class Tracks:
    """Fixes, by person and then by time."""

    person: Ints
    seconds: Floats
    points: Floats  # (fixes, latitude and longitude)

    def take(self, fixes: Mask | Ints) -> Self:
        return type(self)(self.person[fixes], self.seconds[fixes], self.points[fixes])

    def on_steps(self, step: int) -> Self:
        """Each person's first fix in each step, at the time that the step begins."""
        starts = step_start(self.seconds, step)
        first = (np.diff(starts, prepend=np.nan) != 0) | (np.diff(self.person, prepend=-1) != 0)
        return replace(self, seconds=starts).take(first)


def step_start(seconds: Floats | float, step: int) -> Floats:
    """Steps count from 1970, so that their edges depend on nobody's fixes."""
    starts: Floats = np.floor_divide(seconds, step) * step
    return starts


@dataclass(frozen=True, eq=False)
class Places:
    """The cells that the model follows: the prior's most visited, and those around them."""

    lattice: Lattice
    cells: Ints  # sorted
    popularity: Floats

    @classmethod
    def around(cls, lattice: Lattice, points: Floats) -> Self:
        visited, visits = np.unique(lattice.locate(points), return_counts=True)
        north, east = np.mgrid[-_RING : _RING + 1, -_RING : _RING + 1].reshape(2, -1, 1)
        cells, which = np.unique(lattice.shifted(visited, north, east), return_inverse=True)
        spread = np.sqrt(visits) * np.exp(-1.5 * np.hypot(north, east))
        popularity = np.bincount(which.ravel(), spread.ravel()).astype(np.float64)
        kept = np.sort(np.argsort(-popularity, kind="stable")[:MAX_PLACES])
        return cls(lattice, cells[kept], normalised(popularity[kept]))

    @cached_property
    def centres(self) -> Floats:
        return self.lattice.centres(self.cells)

    @cached_property
    def apart(self) -> Floats:
        return metres(self.centres[:, None], self.centres).astype(np.float32)

    @cached_property
    def displacement(self) -> Floats:
        """About the mean distance from anywhere in one cell to the centre of another."""
        displacement: Floats = np.hypot(self.apart, np.float32(0.3 * self.lattice.size))
        np.fill_diagonal(displacement, _INSIDE_CELL * self.lattice.size)
        return displacement

    @cached_property
    def moves(self) -> Floats:
        """A transition matrix for each of `_REACHES`. Only the first leaves any place out."""
        scales = (self.lattice.size * _REACHES[1:, None, None] / 2).astype(np.float32)
        pull = np.exp(-np.minimum(self.apart / scales, 25)) * self.popularity.astype(np.float32)
        staying = np.eye(len(self.cells), dtype=np.float32)
        return np.vstack([staying[None], normalised(pull * (1 - staying) + 1e-20)])

    def find(self, points: Floats) -> Ints:
        """The place of each point, or −1."""
        cells = self.lattice.locate(points)
        places = np.minimum(np.searchsorted(self.cells, cells), len(self.cells) - 1)
        return np.where(self.cells[places] == cells, places, -1)


@dataclass(frozen=True, eq=False)
class Movement:
    places: Places
    prior: Tracks
    _by_octave: dict[int, Floats] = field(default_factory=dict)

    def predict(self, beliefs: Floats, gaps: Floats) -> Floats:
        """Each row, that many seconds later."""
        octaves = np.rint(np.log2(np.clip(_MOMENTUM * gaps, 1, 2**_LONGEST_GAP))).astype(np.int64)
        predicted = np.empty_like(beliefs)
        for octave in np.unique(octaves).tolist():
            if octave not in self._by_octave:
                self._by_octave[octave] = self._transition(2.0**octave)
            predicted[octaves == octave] = beliefs[octaves == octave] @ self._by_octave[octave]
        return predicted

    @cached_property
    def _clock(self) -> Floats:
        """The prior's times in one rising line, with ages between one person and the next."""
        gaps = np.where(np.diff(self.prior.person) == 0, np.diff(self.prior.seconds), math.inf)
        return np.append(0, np.minimum(gaps, 2.0 ** (_LONGEST_GAP + 6)).cumsum())

    def _transition(self, gap: float) -> Floats:
        clock, places, size = self._clock, self.places, len(self.places.cells)
        # Each fix is paired with the later one that is nearest to `gap` away.
        fixes = np.arange(len(clock) - 1)
        later = np.rint(np.interp(clock[:-1] + gap, clock, np.arange(len(clock))))
        later = np.maximum(later.astype(np.int64), fixes + 1)
        elapsed = np.maximum(clock[later] - clock[:-1], 1)
        alike = self.prior.person[later] == self.prior.person[:-1]
        fits = alike & (abs(np.log2(elapsed / gap)) <= 0.75)
        # Where the prior has no such gaps, the lengths of its other moves are scaled to this one.
        used = fits if fits.sum() >= _ENOUGH_PAIRS else alike
        lengths = metres(self.prior.points[:-1][used], self.prior.points[later[used]])
        lengths *= (
            np.minimum(gap / elapsed[used], np.sqrt(gap / elapsed[used])) / places.lattice.size
        )
        by_reach = [np.interp(lengths, _REACHES, peak).sum() for peak in np.eye(len(_REACHES))]
        shares = normalised(np.array(by_reach) + 0.05 + 1e-4 * len(lengths))
        usual = np.tensordot((_IMAGINED * shares).astype(np.float32), places.moves, 1)
        origin, destination = (places.find(self.prior.points[f[fits]]) for f in (fixes, later))
        known = (origin >= 0) & (destination >= 0)
        # Pairs that span several fixes overlap, and are worth that much less.
        worth = 1 / (later - fixes)[fits][known]
        seen = np.bincount(origin[known] * size + destination[known], worth, size * size)
        return normalised(seen.reshape(size, size).astype(np.float32) + usual)
