"""Keeps large releases within memory: 32-bit arrays, worked on a piece at a time."""

from collections.abc import Iterator

import numpy as np

from crowdveil.model.arrays import Floats, Mask

CHUNK_VALUES = 1_000_000
MOST_IN_64_BITS = 8_000_000


def zeros(rows: int, columns: int) -> Floats:
    return np.zeros((rows, columns), np.float32 if rows * columns > MOST_IN_64_BITS else float)


def chunks(stop: int, breadth: int, start: int = 0) -> Iterator[slice]:
    """Slices of an axis, each of whose entries stands for `breadth` values."""
    length = max(1, CHUNK_VALUES // max(breadth, 1))
    return (slice(first, min(first + length, stop)) for first in range(start, stop, length))


def weighted_sum(weights: Floats | Mask, rows: Floats) -> Floats:
    """Plain `@` would first copy 32-bit rows to 64 bits."""
    return (weights.astype(rows.dtype) @ rows).astype(np.float64)
