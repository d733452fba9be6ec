"""Groups of independent people, each group moving by its own Markov chain."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from crowdveil.leakage.finite.chains import (
    Chain,
    count_kernels,
    count_vectors,
    multinomial,
    number_of_vectors,
    rank,
    sum_over_product,
)
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.errors import InputError

MAX_STATES, MAX_PEOPLE = 2500, 1000
CITY_SCALE = (
    "Use fewer people or places, or the city-scale mechanism: "
    "`release --mechanism pamdrm-agg` without --exact."
)


@dataclass(frozen=True, eq=False)
class Group:
    """A person's state is their last few places, and `state % places` is the present one."""

    people: int
    start: Floats
    transition: Floats

    @cached_property
    def vectors(self) -> Ints:
        """The group's counts by state."""
        return count_vectors(self.people, len(self.start))

    @cached_property
    def kernels(self) -> tuple[Floats, Floats]:
        """Of the counts without one member, and with all."""
        return count_kernels(self.people, self.transition)


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """The crowd as one person and the others, who are independent of that person."""

    person: Group
    others: Chain
    count_of: Ints  # (the person's state, the others' state)


@dataclass(frozen=True, eq=False)
class FiniteModel:
    """The state is each group's counts: their sum alone is not Markov if the groups differ.

    A count vector goes by its index in `counts`.
    """

    groups: tuple[Group, ...]
    places: int
    distance: Floats | None = None  # between count vectors, if not Euclidean

    def __post_init__(self) -> None:
        refuse_too_many_states([(group.people, len(group.start)) for group in self.groups])

    @property
    def people(self) -> int:
        return sum(group.people for group in self.groups)

    @cached_property
    def counts(self) -> Ints:
        return count_vectors(self.people, self.places)

    @cached_property
    def distortion(self) -> Floats:
        """(true counts, released counts)"""
        return cdist(self.counts, self.counts) if self.distance is None else self.distance

    @cached_property
    def chain(self) -> Chain:
        return Chain(
            tuple(multinomial(group.vectors, group.start) for group in self.groups),
            tuple(group.kernels[1] for group in self.groups),
        )

    @cached_property
    def count_of_state(self) -> Ints:
        return rank(sum_over_product([self.by_place(group.vectors) for group in self.groups]))

    @cached_property
    def viewpoints(self) -> list[Viewpoint]:
        """One for each group, whose members are all alike."""
        return [self._viewpoint(number) for number in range(len(self.groups))]

    def by_place(self, by_state: np.ndarray) -> np.ndarray:
        totals: np.ndarray = by_state.reshape(len(by_state), -1, self.places).sum(axis=1)
        return totals

    def law_of_counts(self, beliefs: Floats) -> Floats:
        """Rows over states, summed into rows over count vectors."""
        order, firsts = self._states_by_count
        if len(order) == len(firsts):
            return beliefs[:, order]
        return np.add.reduceat(beliefs[:, order], firsts, axis=1)

    @cached_property
    def _states_by_count(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.count_of_state, kind="stable")
        return order, np.searchsorted(self.count_of_state[order], np.arange(len(self.counts)))

    def _viewpoint(self, number: int) -> Viewpoint:
        own = self.groups[number]
        vectors, kernels = [group.vectors for group in self.groups], list(self.chain.kernels)
        vectors[number] = count_vectors(own.people - 1, len(own.start))
        kernels[number] = own.kernels[0]
        starts = map(multinomial, vectors, (group.start for group in self.groups))
        others = sum_over_product([self.by_place(part) for part in vectors])
        by_place = rank(others + np.eye(self.places, dtype=np.int64)[:, None])
        count_of = by_place[np.arange(len(own.start)) % self.places]
        return Viewpoint(own, Chain(tuple(starts), tuple(kernels)), count_of)


def refuse_too_many_states(groups: list[tuple[int, int]]) -> None:
    """`groups` holds each group's people and a person's states. Nothing is enumerated."""
    people = sum(people for people, _ in groups)
    if people > MAX_PEOPLE:
        raise InputError(
            f"The model has {people:,} people, and so too many states: a finite model holds at "
            f"most {MAX_PEOPLE:,} people. {CITY_SCALE}"
        )
    states = math.prod(number_of_vectors(*group) for group in groups)
    if states > MAX_STATES:
        size = f"{states:,}" if states < 10**12 else f"about 10^{math.log10(states):.0f}"
        raise InputError(
            f"The model has too many states: {size}, and the limit is {MAX_STATES:,}. {CITY_SCALE}"
        )
