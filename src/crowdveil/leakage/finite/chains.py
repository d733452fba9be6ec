"""Markov chains on count vectors."""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import special

from crowdveil.model.arrays import Floats, Ints


def number_of_vectors(people: int, places: int) -> int:
    return math.comb(people + places - 1, people)


def count_vectors(people: int, places: int) -> Ints:
    """Every way to spread the people over the places, in the order of `rank`."""
    choices = combinations_with_replacement(range(places), people)
    vectors = np.array([np.bincount(np.array(each, int), minlength=places) for each in choices])
    return vectors[np.argsort(rank(vectors))]


def rank(vectors: Ints) -> Ints:
    """Numbers the vectors with one total from 0. One person's number is their place."""
    tails = np.cumsum(vectors[..., :0:-1], axis=-1)
    lengths = np.arange(1, vectors.shape[-1])
    binomials = special.comb(np.arange(tails.max(initial=0) + 1)[:, None] + lengths - 1, lengths)
    ranks: Ints = np.rint(binomials[tails, lengths - 1].sum(axis=-1)).astype(np.int64)
    return ranks


def multinomial(vectors: Ints, shares: Floats) -> Floats:
    """The probability of each vector, when everyone is placed independently."""
    orderings = special.gammaln(vectors[0].sum() + 1) - special.gammaln(vectors + 1).sum(axis=1)
    law: Floats = np.exp(orderings + special.xlogy(vectors, shares).sum(axis=1))
    return law


def count_kernels(people: int, transition: Floats) -> tuple[Floats, Floats]:
    """How the counts of `people` − 1 and of `people` move, adding one person at a time."""
    states = np.arange(len(transition))
    one_at = np.eye(len(states), dtype=np.int64)
    fewer, kernel, vectors = np.ones((1, 1)), transition, one_at
    for _ in range(people - 1):
        grown = rank(vectors[:, None] + one_at)
        larger = np.zeros((grown.max() + 1, len(states)), np.int64)
        larger[grown] = vectors[:, None] + one_at
        newcomer = (larger > 0).argmax(axis=1)
        # Transposed, so that the scattered writes are whole rows.
        rest = np.ascontiguousarray(kernel[rank(larger - one_at[newcomer])].T)
        arrivals = np.zeros((len(larger), len(larger)))
        for state in states:
            arrivals[grown[:, state]] += rest * transition[newcomer, state]
        fewer, kernel, vectors = kernel, arrivals.T, larger
    return np.ascontiguousarray(fewer), np.ascontiguousarray(kernel)


@dataclass(frozen=True, eq=False)
class Chain:
    """Independent chains side by side. The last one's state changes fastest in the numbering."""

    starts: tuple[Floats, ...]
    kernels: tuple[Floats, ...]

    @property
    def start(self) -> Floats:
        law = np.ones(1)
        for start in self.starts:
            law = np.outer(law, start).ravel()
        return law

    def predict(self, laws: Floats) -> Floats:
        """Each row of `laws`, one step later."""
        return self._apply(laws, self.kernels)

    def expect(self, values: Floats) -> Floats:
        """For each row of `values` and each state, the expected value one step later."""
        return self._apply(values, tuple(kernel.T for kernel in self.kernels))

    def laws(self, steps: int) -> Floats:
        laws = [self.start]
        for _ in range(steps - 1):
            laws.append(self.predict(laws[-1][None])[0])
        return np.array(laws)

    @staticmethod
    def _apply(rows: Floats, matrices: tuple[Floats, ...]) -> Floats:
        # Each pass works on the last axis and moves it to the front, so a full round restores all.
        for matrix in reversed(matrices):
            moved = (rows.reshape(-1, len(matrix)) @ matrix).reshape(len(rows), -1, len(matrix))
            rows = moved.swapaxes(1, 2).reshape(rows.shape)
        return rows


def sum_over_product(parts: list[Ints]) -> Ints:
    """For each state of a `Chain`, the sum of the rows that its parts' states pick."""
    total = np.zeros((1, parts[0].shape[1]), np.int64)
    for part in parts:
        total = (total[:, None] + part).reshape(-1, total.shape[1])
    return total
