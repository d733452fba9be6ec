"""A sum with its sensitivity, and the sums that are made from arrays and not from traces."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from crowdveil.model.arrays import Floats, Ints, Mask
from crowdveil.model.measurement import Sensitivity


@dataclass(frozen=True, eq=False, repr=False)
class Sum:
    """Exact integers, and how far the step that made them lets a unit, or a person, move them."""

    exact: Ints
    of_unit: Sensitivity
    of_person: Sensitivity


def stacked(sums: Sequence[Sum]) -> Sum:
    """End to end. Inputs need not agree on ids, so any unit is taken to be in all of them."""

    def added(limits: list[Sensitivity]) -> Sensitivity:
        l1 = [limit.l1 for limit in limits if limit.l1 is not None]
        squared = sum(limit.l2_squared for limit in limits)
        return Sensitivity(squared, sum(l1) if len(l1) == len(limits) else None)

    exact = np.concatenate([each.exact for each in sums])
    return Sum(exact, added([each.of_unit for each in sums]), added([s.of_person for s in sums]))


@dataclass(frozen=True, eq=False)
class Sensor:
    """Public integer matrices that turn a step's counts into readings, a block of cells each."""

    width: int
    blocks: Sequence[tuple[Ints, Ints, Ints, Ints]]  # cells, readings, first step's, later steps'

    def read(self, counts: np.ndarray) -> np.ndarray:
        readings = np.zeros((len(counts), self.width), counts.dtype)
        for cells, columns, first, later in self.blocks:
            readings[:, columns] = counts[:, cells] @ later.T
            readings[:1, columns] = counts[:1, cells] @ first.T
        return readings

    def sensitivities(self, span_of_step: Ints) -> tuple[Sensitivity, Sensitivity]:
        """To a unit and to a person, who at each step add one column of a matrix, or nothing.

        Steps have separate readings, so the squared lengths of those columns add up.
        """
        effects = np.zeros((2, 1 + max(int(cells.max()) for cells, *_ in self.blocks)), np.int64)
        for cells, _, *matrices in self.blocks:
            effects[:, cells] += [(each**2).sum(axis=0) for each in matrices]
        first, later = effects.max(axis=1).tolist()
        by_span = [later * steps for steps in np.bincount(span_of_step).tolist()]
        by_span[0] += first - later
        return Sensitivity(max(by_span)), Sensitivity(sum(by_span))

    def rho(self, span_of_step: Ints, scale: int) -> list[Fraction]:
        """What noise of this σ costs a unit, and a person."""
        return [Fraction(s.l2_squared, 2 * scale**2) for s in self.sensitivities(span_of_step)]


def clamped_total(by_person: Floats, low: int, high: int) -> Sum:
    """Each person adds one integer, which is held between the two ends."""
    most = max(abs(low), abs(high))
    whole = np.clip(np.rint(by_person), low, high).astype(np.int64)
    return Sum(whole.sum(keepdims=True), *[Sensitivity(most**2, most)] * 2)


def kept_by_chance(ids: Sequence[str], epsilons: Floats, threshold: float, key: bytes) -> Mask:
    """Keeps person i with a chance p below (e^εᵢ − 1)/(e^t − 1) (Jorgensen, Yu and Cormode).

    A t-DP answer is then ln(1 + p(e^t − 1)) ≤ εᵢ private for i. Each coin is a hash of the id under
    a secret key, so nobody else's rows can turn it, and who was kept does not become known.
    """
    own = np.minimum(epsilons, threshold)
    chances = np.exp(own - threshold) * np.expm1(-own) / math.expm1(-threshold) * (1 - 1e-12)
    limits = np.where(epsilons >= threshold, 1.0, chances).tolist()
    coins = (hashlib.blake2b(name.encode(), key=key, digest_size=8).digest() for name in ids)
    pairs = zip(coins, limits, strict=True)
    return np.array([int.from_bytes(coin) < int(p * 2**64) for coin, p in pairs], np.bool_)


def moments(columns: Floats, most: int) -> Sum:
    """The upper triangle of Σ zzᵀ, where z is a column held within ±W = `most`, with W added.

    Adding, removing or changing a column of n entries makes the change A = zzᵀ − yyᵀ, where y or z
    may be zero. ‖A‖² = ‖z‖⁴ + ‖y‖⁴ − 2(z·y)² is at most 2n²W⁴, and each diagonal entry is within
    ±W². The triangle's squares sum to (‖A‖² + Σ diagonal²)/2 ≤ (n² + n/2)·W⁴, and Cauchy-Schwarz
    gives its L1 norm.
    """
    size, chunk = len(columns) + 1, 2**52 // most**2  # whose products sum exactly in a double
    total = np.zeros((size, size), np.int64)
    for first in range(0, columns.shape[1], chunk := min(chunk, 1 << 14)):
        some = np.clip(np.rint(columns[:, first : first + chunk]), -most, most)
        some = np.vstack([some, np.full(some.shape[1], most)])
        total += (some @ some.T).astype(np.int64)
    squared = (size**2 + (size + 1) // 2) * most**4
    limit = Sensitivity(squared, math.isqrt(squared * size * (size + 1) // 2) + 1)
    return Sum(total[np.triu_indices(size)], limit, limit)
