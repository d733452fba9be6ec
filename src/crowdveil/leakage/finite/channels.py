"""One step of a mechanism, for a batch of histories: true counts in, a release out.

A law is (histories, count vectors). Information is in nats.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeAlias

import numpy as np

from crowdveil.model.arrays import Floats, Ints

Uniforms: TypeAlias = Callable[[tuple[int, ...]], Floats]  # draws from [0, 1) in a shape
TINY = 1e-300
FLOOR = 1e-12  # of a release's weight, so that none is ever impossible
_LEAST_LOG = -250.0  # Smaller entries would give denormal products, which are very slow.


def draw(laws: Floats, uniforms: Uniforms) -> Ints:
    """One index from each row."""
    sums = laws.cumsum(axis=1)
    indices: Ints = (sums[:, :-1] <= uniforms((len(laws), 1)) * sums[:, -1:]).sum(axis=1)
    return indices


def normalised(rows: Floats) -> Floats:
    shares: Floats = rows / np.maximum(rows.sum(axis=-1, keepdims=True), TINY)
    return shares


def log(values: Floats) -> Floats:
    return np.log(np.maximum(values, TINY))


class Channel(Protocol):
    def emit(self, count: Ints, uniforms: Uniforms) -> Ints:
        """A release for each history, given the index of its true counts."""

    def likelihood(self, release: Ints) -> Floats:
        """Of each count vector, up to a factor for each history."""

    def distortion(self, law: Floats, matrix: Floats) -> Floats: ...

    def information(self, law: Floats, likelihood: Floats) -> Floats:
        """Its mean is the mutual information of the counts and the release."""

    def divergence(self, informed: Floats, law: Floats, likelihood: Floats) -> Floats:
        """Its mean is the divergence of the release under `informed` from that under `law`."""


class Table(ABC):
    """A channel whose releases are count vectors. Its figures are exact sums over them all."""

    @abstractmethod
    def outputs(self, law: Floats) -> Floats: ...

    @abstractmethod
    def rows(self, count: Ints) -> Floats: ...

    @abstractmethod
    def likelihood(self, release: Ints) -> Floats: ...

    @abstractmethod
    def distortion(self, law: Floats, matrix: Floats) -> Floats: ...

    @abstractmethod
    def _mean_log(self, law: Floats) -> Floats:
        """E log q(release | counts)."""

    def emit(self, count: Ints, uniforms: Uniforms) -> Ints:
        return draw(self.rows(count), uniforms)

    def information(self, law: Floats, likelihood: Floats) -> Floats:
        outputs = self.outputs(law)
        return self._mean_log(law) - _dot(outputs, log(outputs))

    def divergence(self, informed: Floats, law: Floats, likelihood: Floats) -> Floats:
        outputs = self.outputs(informed)
        return _dot(outputs, log(outputs) - log(self.outputs(law)))


@dataclass(frozen=True, eq=False)
class Weighted(Table):
    """q(r | o) ∝ weights[r] × kernel[o, r]. The kernel is shared, so all is matrix products."""

    weights: Floats  # (histories, releases)
    kernel: Floats

    @cached_property
    def _totals(self) -> Floats:
        return self.weights @ self.kernel.T

    def outputs(self, law: Floats) -> Floats:
        return self.weights * (law / self._totals @ self.kernel)

    def rows(self, count: Ints) -> Floats:
        return normalised(self.weights * self.kernel[count])

    def likelihood(self, release: Ints) -> Floats:
        likelihood: Floats = self.kernel.T[release] / self._totals
        return likelihood * self.weights[np.arange(len(release)), release, None]

    def distortion(self, law: Floats, matrix: Floats) -> Floats:
        return _dot(self.weights, law / self._totals @ (self.kernel * matrix))

    def _mean_log(self, law: Floats) -> Floats:
        return (
            self.distortion(law, log(self.kernel))
            + _dot(self.outputs(law), log(self.weights))
            - _dot(law, log(self._totals))
        )


@dataclass(frozen=True, eq=False)
class Dense(Table):
    table: Floats  # (histories, counts, releases)

    def outputs(self, law: Floats) -> Floats:
        return (law[:, None] @ self.table)[:, 0]

    def rows(self, count: Ints) -> Floats:
        return self.table[np.arange(len(count)), count]

    def likelihood(self, release: Ints) -> Floats:
        return self.table[np.arange(len(release)), :, release]

    def distortion(self, law: Floats, matrix: Floats) -> Floats:
        return _dot(law, _dot(self.table, matrix))

    def _mean_log(self, law: Floats) -> Floats:
        return _dot(law, _dot(self.table, log(self.table)))


def kernel_of(logits: Floats) -> Floats:
    """exp of each row, up to a factor. No entry is zero, so any counts can be filtered."""
    kernel: Floats = np.exp(np.maximum(logits - logits.max(axis=-1, keepdims=True), _LEAST_LOG))
    return kernel


def _dot(first: Floats, second: Floats) -> Floats:
    sums: Floats = np.einsum("...i,...i->...", first, second)
    return sums
