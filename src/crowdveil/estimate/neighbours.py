"""Which cells lie near which, for any kind of grid."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, spatial

from crowdveil.model.grid import Grid

_NEAR, _AROUND = 8, 24


@dataclass(frozen=True)
class Neighbours:
    """Row c weighs the cells about c, and never c itself, whose noise it must not share."""

    near: sparse.csr_array  # the first ring, the closest most; rows sum to 1
    around: sparse.csr_array  # the second ring, evenly

    @classmethod
    def of(cls, grid: Grid) -> Self:
        lat, lon = np.radians(grid.centres())
        points = np.column_stack(
            [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
        )
        distances, cells = spatial.cKDTree(points).query(points, _AROUND + 1, workers=-1)
        # A small grid pads its rows with missing cells, and two zones may share a centre.
        real = np.isfinite(distances) & (cells != np.arange(grid.size)[:, None])
        closeness = real / np.maximum(distances, 1e-9) ** 2
        first, second = slice(0, _NEAR + 1), slice(_NEAR + 1, None)
        return cls(
            _rows(cells[:, first], closeness[:, first]), _rows(cells[:, second], real[:, second])
        )


def _rows(cells: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    size, width = cells.shape
    shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    starts = np.arange(size + 1) * width
    matrix = sparse.csr_array(
        (shares.ravel(), np.minimum(cells, size - 1).ravel(), starts), shape=(size, size)
    )
    matrix.eliminate_zeros()
    return matrix
