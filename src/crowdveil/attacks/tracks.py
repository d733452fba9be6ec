"""People's visits in memory: everyone's, or those of a random sample of a large crowd."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from crowdveil.kernel import Located
from crowdveil.model.arrays import Floats, Ints, Shapes
from crowdveil.model.grid import Grid
from crowdveil.model.period import Period

_MOST_VISITS = 2_000_000
_LEAST_SAMPLE = 50
_KEY = "md5_number_lower(person::VARCHAR)"  # DuckDB's own hash collides on ordinary ids.
_EARTH_METRES = 6_371_000


def steps_of(period: Period, first: int, end: int) -> Period:
    return Period(period.edges[first : end + 1], period.every, period.zone)


class Layers(Grid):
    """To an attacker, a breakdown makes each cell several, which all lie in one place."""

    def __init__(self, base: Grid, values: int) -> None:
        self.label, self.box, self.size = base.label, base.box, base.size * values
        self._base, self._values = base, values

    @classmethod
    def of(cls, presence: Located) -> Grid:
        return cls(presence.grid, presence.parts) if presence.parts > 1 else presence.grid

    @classmethod
    def base_of(cls, grid: Grid) -> Grid:
        return grid._base if isinstance(grid, cls) else grid

    def ids(self) -> pa.Array:
        return self._base.ids().take(np.arange(self.size) // self._values)

    def centres(self) -> tuple[Floats, Floats]:
        lat, lon = np.repeat(self._base.centres(), self._values, axis=1)
        return lat, lon

    def shapes(self, cells: Ints) -> Shapes:
        return self._base.shapes(cells // self._values)

    def locate(self, lat: Floats, lon: Floats) -> Ints:
        return np.maximum(self._base.locate(lat, lon) * self._values, -1)


def side_by_side(by_value: Sequence[Floats]) -> Floats:
    """Arrays by step and cell, as one over `Layers`."""
    return np.stack(by_value, axis=2).reshape(len(by_value[0]), -1)


def counts_of(presence: Located) -> Floats:
    return presence.by_part().reshape(presence.period.steps, -1).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Tracks:
    """One entry for each visit, ordered by person and step. People are numbered from 0."""

    keys: NDArray[np.uint64]  # the hash of each person's id
    person: Ints
    step: Ints
    cell: Ints
    shape: tuple[int, int]  # steps and cells

    @classmethod
    def read(cls, presence: Located, keys: NDArray[np.uint64]) -> Self:
        """Of these people, in this order, whether or not they were ever there."""
        wanted = pa.table({"key": keys, "number": np.arange(len(keys))})
        presence.database.register("wanted", wanted)
        rows = presence.database.sql(
            f"""SELECT number, step::BIGINT, cell::BIGINT * {presence.parts} + part
            FROM (SELECT *, unnest(range(n)) FROM ({presence.rows}))
            JOIN wanted ON {_KEY} = key ORDER BY ALL"""
        ).fetchnumpy()
        person, step, cell = (np.asarray(column) for column in rows.values())
        return cls(keys, person, step, cell, (presence.period.steps, Layers.of(presence).size))

    @property
    def people(self) -> int:
        return len(self.keys)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.person, minlength=self.people)

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def visits(self) -> sparse.csr_array:
        """People by flat cell-steps."""
        where = self.person, self.step * self.shape[1] + self.cell
        size = self.people, self.shape[0] * self.shape[1]
        return sparse.csr_array((np.ones(len(self.person)), where), size)

    def counts(self) -> Floats:
        flat = np.bincount(self.step * self.shape[1] + self.cell, minlength=np.prod(self.shape))
        return flat.reshape(self.shape).astype(np.float64)

    def of(self, person: int) -> tuple[Ints, Ints]:
        """One person's steps and cells."""
        rows = slice(self.starts[person], self.starts[person] + self.sizes[person])
        return self.step[rows], self.cell[rows]

    def take(self, people: Ints) -> "Tracks":
        sizes = self.sizes[people]
        person = np.repeat(np.arange(len(people)), sizes)
        rows = np.arange(len(person)) + (self.starts[people] - np.cumsum(sizes) + sizes)[person]
        return Tracks(self.keys[people], person, self.step[rows], self.cell[rows], self.shape)

    def during(self, first: int, end: int) -> "Tracks":
        rows = (self.step >= first) & (self.step < end)
        shape = end - first, self.shape[1]
        return Tracks(self.keys, self.person[rows], self.step[rows] - first, self.cell[rows], shape)


@dataclass(frozen=True, eq=False)
class Crowd:
    """The truth about one period. The sample is in random order, so any part of it is one too."""

    grid: Grid
    period: Period
    counts: Floats
    people: int
    sample: Tracks

    @classmethod
    def read(cls, presence: Located, rng: np.random.Generator) -> Self:
        everyone = presence.database.sql(
            f"SELECT DISTINCT {_KEY} AS key FROM ({presence.rows}) ORDER BY key"
        ).fetchnumpy()["key"]
        counts = counts_of(presence)
        room = max(int(len(everyone) * _MOST_VISITS / counts.sum()), _LEAST_SAMPLE)
        sample = Tracks.read(presence, rng.permutation(np.asarray(everyone, np.uint64))[:room])
        return cls(Layers.of(presence), presence.period, counts, len(everyone), sample)

    @cached_property
    def points(self) -> Floats:
        """The cells' centres in metres, in three dimensions, so that no meridian is special."""
        lat, lon = np.radians(self.grid.centres())
        points = np.column_stack(
            [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
        )
        centred: Floats = _EARTH_METRES * (points - points.mean(axis=0))
        return centred
