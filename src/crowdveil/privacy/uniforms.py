"""Uniform numbers from the operating system, for mechanisms that draw from a table of chances."""

import math

from crowdveil.model.arrays import Floats
from crowdveil.privacy.randomness import Randomness


def system_uniforms(shape: tuple[int, ...]) -> Floats:
    """Multiples of 2⁻⁵³ in [0, 1). Fine for mutual information, but not for a DP claim."""
    return Randomness().below(1 << 53, math.prod(shape)).reshape(shape) / 2.0**53
