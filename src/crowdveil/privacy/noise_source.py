"""The one door through which values computed from raw data become public."""

from typing import Protocol

import numpy as np

from crowdveil.model.arrays import Ints
from crowdveil.model.errors import InputError
from crowdveil.model.measurement import Measurement, Noise, Sensitivity
from crowdveil.privacy.randomness import Randomness
from crowdveil.privacy.samplers import draw


class NoiseSource(Protocol):
    """All the randomness that a mechanism uses, so that a test can record and replay it."""

    def measure(
        self, name: str, exact: Ints, sensitivity: Sensitivity, noise: Noise
    ) -> Measurement: ...

    def key(self) -> int:
        """A secret for choosing which steps a cap keeps. It is never stored."""


class ExactNoise:
    """crowdveil's own samplers."""

    def __init__(self, randomness: Randomness) -> None:
        self._randomness = randomness

    def measure(
        self, name: str, exact: Ints, sensitivity: Sensitivity, noise: Noise
    ) -> Measurement:
        if exact.dtype != np.int64:
            raise TypeError("Only integers can be measured: a fraction would show through.")
        noisy = self._draw(noise, exact.size).reshape(exact.shape)
        noisy += exact
        return Measurement(name, noisy, noise, sensitivity)

    def key(self) -> int:
        return self._randomness.key()

    def _draw(self, noise: Noise, size: int) -> Ints:
        return draw(noise, size, self._randomness)


class OpenDPNoise(ExactNoise):
    """The same distributions from OpenDP, for those who must use a vetted library."""

    def __init__(self, randomness: Randomness) -> None:
        super().__init__(randomness)
        try:
            import opendp.prelude as opendp
        except ImportError:
            raise InputError(
                "--sampler opendp needs the `opendp` extra. Install it from a checkout with: "
                "pip install '.[opendp]'"
            ) from None
        opendp.enable_features("contrib")
        self._opendp = opendp

    def _draw(self, noise: Noise, size: int) -> Ints:
        opendp = self._opendp
        integers = opendp.vector_domain(opendp.atom_domain(T="i64"))
        scale = float(np.nextafter(noise.scale, np.inf))
        if noise.distribution == "discrete_gaussian":
            add_noise = opendp.m.make_gaussian(integers, opendp.l2_distance(T="i64"), scale)
        else:
            add_noise = opendp.m.make_laplace(integers, opendp.l1_distance(T="i64"), scale)
        return np.array(add_noise([0] * size), np.int64)


def noise_source(sampler: str) -> NoiseSource:
    sources = {"builtin": ExactNoise, "opendp": OpenDPNoise}
    if sampler not in sources:
        raise InputError(f"--sampler must be builtin or opendp, not {sampler!r}.")
    return sources[sampler](Randomness())
