"""Where a session's randomness comes from."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from crowdveil.kernel.randomness import RandomBytes, Randomness
from crowdveil.kernel.samplers import draw
from crowdveil.model.arrays import Ints
from crowdveil.model.errors import InputError
from crowdveil.model.measurement import Measurement, Noise, Sensitivity


class NoiseSource(Protocol):
    def measure(
        self, name: str, exact: Ints, sensitivity: Sensitivity, noise: Noise
    ) -> Measurement: ...

    def key(self) -> int:
        """A secret for choosing which rows a cap keeps. It is never stored."""


class ExactNoise:
    def __init__(self, randomness: Randomness, with_opendp: bool = False) -> None:
        self._randomness, self._with_opendp, self.key = randomness, with_opendp, randomness.key

    def measure(
        self, name: str, exact: Ints, sensitivity: Sensitivity, noise: Noise
    ) -> Measurement:
        if exact.dtype != np.int64:
            raise TypeError("Only integers can be measured: a fraction would show through.")
        size, own = exact.size, not self._with_opendp
        noisy = draw(noise, size, self._randomness) if own else _from_opendp(noise, size)
        noisy += exact.ravel()
        if size > 8_000_000 and max(noisy.max(), -noisy.min()) < 2**24:  # It saves memory.
            noisy = noisy.astype(np.int32)
        return Measurement(name, noisy.reshape(exact.shape), noise, sensitivity)


_rehearsing: ContextVar[NoiseSource | None] = ContextVar("rehearsing", default=None)


@contextmanager
def rehearsal(source: NoiseSource | RandomBytes) -> Iterator[None]:
    """Runs in this block use another source, for tests and attacks. They must not be published."""
    token = _rehearsing.set(ExactNoise(Randomness(source)) if callable(source) else source)
    try:
        yield
    finally:
        _rehearsing.reset(token)


def noise_source(sampler: str) -> NoiseSource:
    if sampler not in ("builtin", "opendp"):
        raise InputError(f"--sampler must be builtin or opendp, not {sampler!r}.")
    if sampler == "opendp" and not find_spec("opendp"):
        raise InputError(
            "--sampler opendp needs the `opendp` extra. Install it from a checkout with: "
            "pip install '.[opendp]'"
        )
    return _rehearsing.get() or ExactNoise(Randomness(), sampler == "opendp")


def _from_opendp(noise: Noise, size: int) -> Ints:
    """The same distributions, for those who must use a vetted library."""
    import opendp.prelude as opendp

    opendp.enable_features("contrib")
    integers = opendp.vector_domain(opendp.atom_domain(T="i64"))
    scale = float(np.nextafter(noise.scale, np.inf))
    if noise.distribution == "discrete_gaussian":
        add_noise = opendp.m.make_gaussian(integers, opendp.l2_distance(T="i64"), scale)
    else:
        add_noise = opendp.m.make_laplace(integers, opendp.l1_distance(T="i64"), scale)
    return np.array(add_noise([0] * size), np.int64)
