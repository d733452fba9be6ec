"""Which cells adjoin which."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy import sparse

from crowdveil.model.arrays import Ints


@dataclass(frozen=True, eq=False)
class Graph:
    """The neighbours of cell c are `targets[starts[c]:starts[c + 1]]`."""

    starts: Ints
    targets: Ints

    @classmethod
    def of_pairs(cls, size: int, pairs: Ints) -> Self:
        """A pair may be given one way, both ways or twice. A cell is not its own neighbour."""
        one, other = pairs[pairs[:, 0] != pairs[:, 1]].T
        codes = np.sort(np.concatenate([one * size + other, other * size + one]))
        sources, targets = np.divmod(codes[np.diff(codes, prepend=-1) > 0], size)
        return cls(np.searchsorted(sources, np.arange(size + 1)), targets)

    # Equal graphs share what has been worked out about one of them.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._fingerprint == other._fingerprint

    def __hash__(self) -> int:
        return hash(self._fingerprint)

    @cached_property
    def _fingerprint(self) -> bytes:
        return hashlib.blake2b(self.starts.tobytes() + self.targets.tobytes()).digest()

    @cached_property
    def size(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def degrees(self) -> Ints:
        return np.diff(self.starts)

    @cached_property
    def pairs(self) -> Ints:
        """Each once."""
        sources = np.repeat(np.arange(self.size), self.degrees)
        return np.column_stack([sources, self.targets])[sources < self.targets]

    @cached_property
    def rings(self) -> sparse.csr_array:
        """Multiplying by it adds to each cell's value those of its neighbours."""
        links = (np.ones(len(self.targets)), self.targets, self.starts)
        return sparse.csr_array(links, shape=(self.size,) * 2) + sparse.eye_array(self.size)

    @cached_property
    def branching(self) -> float:
        """The ways on from a cell that was reached along a random edge: 3 on squares."""
        return float(self.degrees @ (self.degrees - 1) / max(self.degrees.sum(), 1))


@lru_cache(maxsize=2)
def lattice(rows: int, columns: int, *, wraps: bool = False) -> Graph:
    """Squares that share a side. With `wraps`, the last column adjoins the first."""
    cells = np.arange(rows * columns).reshape(rows, columns)
    sides = [(cells[:, :-1], cells[:, 1:]), (cells[:-1], cells[1:])]
    sides += [(cells[:, -1], cells[:, 0])] if wraps else []
    pairs = [np.column_stack([one.ravel(), other.ravel()]) for one, other in sides]
    return Graph.of_pairs(cells.size, np.concatenate(pairs))
