"""What the noisy counts show beyond a smooth estimate, read block by block."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from crowdveil.estimate.chunks import chunks, zeros
from crowdveil.estimate.evidence import Evidence, sum_by
from crowdveil.estimate.smooth import Smooth
from crowdveil.estimate.surplus import Surplus
from crowdveil.model.arrays import Floats, Ints

ADDED, MULTIPLIED = 0, 1  # A change is the same in every count, or follows those expected there.
_CITY_CHANGE = 0.3  # the share by which the whole area may well rise or fall


class Block(NamedTuple):
    """Steps, and a rectangle of the raster."""

    steps: slice
    rows: slice
    columns: slice

    @property
    def shape(self) -> list[int]:
        return [side.stop - side.start for side in self]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def widened(self, share: float, whole: "Block") -> "Block":
        """By that share of each side at both ends, and by two at least."""
        sides = []
        for side, length, outer in zip(self, self.shape, whole, strict=True):
            margin = max(int(share * length), 2)
            sides.append(slice(max(side.start - margin, 0), min(side.stop + margin, outer.stop)))
        return Block(*sides)


def within(part: slice, whole: slice) -> slice:
    return slice(part.start - whole.start, part.stop - whole.start)


class Piece(NamedTuple):
    """Arrays by step, row and column."""

    steps: slice
    excess: Floats
    precision: Floats  # zero in the raster's gaps
    expected: Floats
    # The part of the excess that follows a cell's typical day all through. A faint cell's
    # typical day follows its own noise a little, so this would pass for a change that multiplies.
    lasting: Floats | float

    def terms(self, dtype: type = np.float64) -> Floats:
        """For each kind of change, what its best size is the ratio of: (kinds, 2, ...)."""
        terms: Floats = np.empty((2, 2, *self.excess.shape), dtype)
        weighted = self.precision * self.expected
        np.multiply(self.precision, self.excess, out=terms[ADDED, 0])
        terms[ADDED, 1] = self.precision
        np.multiply(weighted, self.excess - self.lasting, out=terms[MULTIPLIED, 0])
        np.multiply(weighted, self.expected, out=terms[MULTIPLIED, 1])
        return terms


class Remainder:
    """`people` gathers the changes that are found, and `variance` their errors."""

    def __init__(self, evidence: Evidence, smooth: Smooth, raster: Ints) -> None:
        self.evidence, self.smooth, self.raster = evidence, smooth, raster
        self.people, self.variance = (zeros(*evidence.shape) for _ in range(2))
        self.whole = Block(*(slice(0, size) for size in (evidence.shape[0], *raster.shape)))
        self._added, self.counts_read = np.zeros(evidence.shape[0]), 0

    def pieces(self, block: Block) -> Iterator[Piece]:
        evidence, places = self.evidence, self.raster[block.rows, block.columns]
        self.counts_read += block.size
        for steps in chunks(block.steps.stop, 8 * places.size, block.steps.start):  # fits a cache
            people = self.people[steps].take(places, axis=1)
            usual, expected, lasting = self._model(steps, places)
            variance = evidence.luck[steps, None, None] * np.maximum(expected + people, 0)
            # A fitted rise holds some of the noise, which multiplying it would then chase.
            expected = np.maximum(expected + np.minimum(people, 0), 0)
            variance += evidence.variance[steps, None, None]
            excess = evidence.counts(steps, places) - usual - people
            yield Piece(steps, excess, (places >= 0) / variance, expected, lasting)

    def information(self) -> Floats:
        """Of the whole release, for each kind of change."""
        slots, sums = self.smooth.cycle.slot_of_step, np.zeros(2)
        for slot, typical in enumerate(self.smooth.typical.counts):
            steps, expected = np.flatnonzero(slots == slot), np.maximum(typical, 0)
            precision = len(steps) / self.evidence.count_noise(steps, expected)
            sums += precision.sum(), precision @ expected**2
        return sums

    def by_step(self, block: Block) -> Floats:
        """The terms, summed over the cells. If those are all of them, the totals join in."""
        sums = [piece.terms().sum(axis=(3, 4)) for piece in self.pieces(block)]
        terms = np.concatenate(sums, axis=2)
        return terms + self.of_totals()[..., block.steps] if block[1:] == self.whole[1:] else terms

    def by_place(self, block: Block) -> Floats:
        """The terms, summed over the steps."""
        return np.asarray(sum(piece.terms().sum(axis=2) for piece in self.pieces(block)))

    def of_totals(self) -> Floats:
        """What the totals add to the terms of a change that multiplies the whole area."""
        excess, expected = self._in_totals()
        terms = np.zeros((2, 2, len(excess)))
        terms[MULTIPLIED] = np.array([excess, expected]) * expected / self.evidence.totals_variance
        return terms

    def beside_the_city(self, block: Block, kind: int) -> Floats:
        """A district's terms, less what a change of the whole area in its steps would explain."""
        city = self.by_step(self.whole._replace(steps=block.steps))[MULTIPLIED].sum(axis=1)
        totals, terms = self._in_totals(), np.zeros(3)
        for piece in self.pieces(block):
            shape = piece.expected if kind == MULTIPLIED else 1.0 * (piece.precision > 0)
            terms[:2] += piece.terms()[kind].sum(axis=(1, 2, 3))
            terms[2] += np.sum(piece.precision * shape * piece.expected)
            excess, expected = totals[:, piece.steps]
            own = shape.sum(axis=(1, 2))
            terms += np.array([excess, own, expected]) @ (
                own / self.evidence.totals_variance[piece.steps]
            )
        shared = np.array([city[0], terms[2]]) * terms[2] / (city[1] + _CITY_CHANGE**-2)
        return np.array([terms[:2] - shared] * 2)

    @cached_property
    def surplus(self) -> Surplus | None:
        return Surplus.of(self.evidence, self.smooth.counts)

    def seen(self, steps: slice) -> float:
        """The share of a change in these steps that shows in the excess."""
        return 1.0

    def add(self, block: Block, people: Floats, variance: Floats) -> None:
        places = self.raster[block.rows, block.columns]
        real = places >= 0
        self.people[block.steps, places[real]] += people[:, real]
        self.variance[block.steps, places[real]] += variance[:, real]
        self._added[block.steps] += people[:, real].sum(axis=1)

    def _in_totals(self) -> Floats:
        """By step, their excess and what a change multiplies."""
        usual, expected = self._model_of_totals()
        excess = self.evidence.totals - usual - self._added
        return np.array([excess, np.maximum(expected + self._added, 0)])

    def _model(self, steps: slice, places: Ints) -> tuple[Floats, Floats, Floats | float]:
        """What the counts are compared with, what a change multiplies, and the lasting excess."""
        fitted = self.smooth.counts[steps].take(places, axis=1)
        typical = self._by_slot(self.smooth.expected, steps, places)
        # Departures follow the very noise that is being tested, so only clear rises count.
        clear = fitted - typical > 2 * np.sqrt(self.evidence.variance[steps, None, None])
        return fitted, np.where(clear, fitted, typical), self.smooth.lasting[places] * typical

    def _by_slot(self, values: Floats, steps: slice, places: Ints) -> Floats:
        starts = self.smooth.cycle.slot_of_step[steps, None, None] * values.shape[1]
        taken: Floats = values.take(starts + places)
        return taken

    def _model_of_totals(self) -> tuple[Floats, Floats]:
        return self.smooth.totals, self.smooth.typical_totals


class Contrast(Remainder):
    """Compares each step with the mean of its slot over all days, which smoothing has not touched.

    Those means hold a share of every change, which comes out of them as it is found.
    """

    def __init__(self, evidence: Evidence, smooth: Smooth, raster: Ints) -> None:
        super().__init__(evidence, smooth, raster)
        self._cycle = cycle = smooth.cycle
        self._means = evidence.sum_by(cycle.slot_of_step, cycle.shares)
        self._echo = zeros(*self._means.shape)

    def seen(self, steps: slice) -> float:
        slots = self._cycle.slot_of_step[steps]
        return float(1.001 - np.bincount(slots, self._cycle.shares[steps])[slots].mean())

    def add(self, block: Block, people: Floats, variance: Floats) -> None:
        places, cycle = self.raster[block.rows, block.columns], self._cycle
        real = places >= 0
        echo = sum_by(cycle.slot_of_step[block.steps], people[:, real], cycle.shares[block.steps])
        self._echo[: len(echo), places[real]] += echo
        self.people[block.steps, places[real]] += people[:, real]
        self._added[block.steps] += people[:, real].sum(axis=1)

    def _model(self, steps: slice, places: Ints) -> tuple[Floats, Floats, Floats | float]:
        arrays = self._means, self.smooth.typical.counts, self._echo
        means, typical, echo = (self._by_slot(each, steps, places) for each in arrays)
        return means - echo, typical - echo, 0.0

    def _model_of_totals(self) -> tuple[Floats, Floats]:
        slots, totals = self._cycle.slot_of_step, self.evidence.totals
        means, echo = (self._cycle.means(each)[slots] for each in (totals, self._added))
        return means - echo, self.smooth.typical_totals - echo
