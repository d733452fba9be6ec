"""Uniform numbers from the operating system, for mechanisms that draw from a table of chances."""

import math
import os

import numpy as np

from crowdveil.model.arrays import Floats


def system_uniforms(shape: tuple[int, ...]) -> Floats:
    """Multiples of 2⁻⁵³ in [0, 1). Fine for mutual information, but not for a DP claim."""
    words = np.frombuffer(os.urandom(8 * math.prod(shape)), np.uint64)
    return (words >> 11).reshape(shape) / 2.0**53
