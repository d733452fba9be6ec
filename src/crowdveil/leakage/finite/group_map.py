"""A finite model laid over a grid: a few cells are its places, and the last place is all else."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from crowdveil.leakage.paths import Paths
from crowdveil.model.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class GroupMap:
    followed: Ints  # cells
    shares: Floats  # of those who are elsewhere or absent, how many are usually in each cell

    @classmethod
    def of(cls, paths: Paths, followed: Ints) -> Self:
        visits = np.bincount(paths.cell, minlength=paths.cells)
        elsewhere = paths.people * paths.steps - visits[followed].sum()
        visits[followed] = 0
        return cls(followed, visits / max(elsewhere, 1))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> Self:
        return cls(arrays["followed"].astype(np.int64), arrays["shares"])

    def arrays(self) -> dict[str, Floats]:
        return {"followed": self.followed.astype(np.float64), "shares": self.shares}

    def by_place(self, counts: Ints, people: int) -> Ints:
        """(steps, cells) to (steps, places)."""
        followed = counts[:, self.followed]
        return np.column_stack([followed, people - followed.sum(axis=1)])

    def by_cell(self, by_place: np.ndarray) -> Floats:
        """The other way, with those who are elsewhere spread as usual."""
        counts: Floats = np.outer(by_place[:, -1], self.shares)
        counts[:, self.followed] = by_place[:, :-1]
        return counts

    def squared_errors(self, vectors: Ints) -> Floats:
        """The mean squared error of a cell, for each true and each released count vector."""
        lengths = np.append(np.ones(len(self.followed)), np.linalg.norm(self.shares))
        scatter = vectors[:, -1:] * (self.shares @ (1 - self.shares))
        errors: Floats = cdist(vectors * lengths, vectors * lengths, "sqeuclidean") + scatter
        return errors / len(self.shares)
