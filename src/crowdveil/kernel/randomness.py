"""Uniform integers and exact coin flips from the operating system's randomness."""

import os
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from crowdveil.model.arrays import Ints, Mask

RandomBytes: TypeAlias = Callable[[int], bytes]


class Randomness:
    """No floating point is involved, so every probability is exactly the one asked for."""

    def __init__(self, source: RandomBytes = os.urandom) -> None:
        self._source = source

    def key(self) -> int:
        return int.from_bytes(self._source(8))

    def bits(self, size: int) -> Mask:
        packed = np.frombuffer(self._source(-(-size // 8)), np.uint8)
        return np.unpackbits(packed, count=size).view(np.bool_)

    def below(self, bound: int, size: int) -> Ints:
        """Uniform on 0 … bound − 1, for a bound up to 2⁶²."""
        if bound == 1:
            return np.zeros(size, np.int64)
        # The narrowest word that is seldom rejected: randomness is most of the cost.
        width = 2 if bound <= 1 << 12 else 4 if bound <= 1 << 28 else 8
        words_per_value = ((1 << 8 * width) - 1) // bound
        words = np.frombuffer(self._source(width * size), f"u{width}")
        values: Ints = (words // words.dtype.type(words_per_value)).astype(np.int64)
        # Words past the last whole group would favour some values, so they are drawn again.
        rejected = np.flatnonzero(values >= bound)
        if len(rejected):
            values[rejected] = self.below(bound, len(rejected))
        return values

    def coins(self, numerators: Ints, denominator: int, divisor: int = 1) -> Mask:
        """True with probability numerator / (denominator × divisor), which is at most 1."""
        size = len(numerators)
        if denominator * divisor <= 1 << 62:
            return self.below(denominator * divisor, size) < numerators
        heads = self.coins(numerators, denominator)
        heads &= self.below(divisor, size) == 0
        return heads
