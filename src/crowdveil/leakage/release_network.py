"""The adversarial mechanism at city scale: one small recurrent network, run in every cell.

From the typical day and its own earlier releases it forecasts each count and picks a gain. It
then reads gain × (count − forecast) + N(0, 1), and moves the forecast towards that reading.
Nothing else depends on the counts. The same code runs on NumPy and is trained on JAX.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from crowdveil.leakage.finite.channels import Uniforms
from crowdveil.leakage.layers import Array, Layers, forward
from crowdveil.model.arrays import Floats, Ints

FEATURES, OUTPUTS = 11, 4
_FADING = (0.0, 0.7, 0.96)  # of the three memories of a cell's departures from the typical day
_LEAST_EAGERNESS = -1.5
_LATTICE = 256  # Readings are rounded, so that the last bits of a float say nothing of the count.


class Outlook(NamedTuple):
    """What the prior expects. The last axis is the cells."""

    typical: Array
    spread: Array  # the standard deviation of a count about that
    exposure: Array  # how much of the protected people's time is spent there, about 1 on average


class Reading(NamedTuple):
    gain: Array
    released: Array
    variance: Array  # of its error


def features(outlook: Outlook, memory: Array, near: Array) -> Array:
    """`memory` is (3, …, cells), and `near` holds each cell's neighbours."""
    xp = memory.__array_namespace__()
    typical, spread, exposure = outlook
    last = memory[0]
    around = last[..., near].mean(axis=-1) / spread[..., near].mean(axis=-1)
    citywide = memory[:2].sum(axis=-1, keepdims=True) / (typical.sum(axis=-1, keepdims=True) + 1)
    moves = xp.stack([*(memory / spread), around, *(xp.ones_like(memory[:2]) * 4 * citywide)], -1)
    sizes = [xp.log(spread) / 2, xp.log(typical + 0.02) / 3, xp.log(exposure + 0.05) / 2]
    sizes += [
        xp.log(xp.maximum(typical + last, 0) + 0.1) / 2,
        xp.log1p(typical / spread),
    ]
    return xp.concat([moves / xp.sqrt(1 + moves**2 / 16), xp.stack(sizes, axis=-1)], axis=-1)


def read(
    layers: Layers,
    log_level: Array,
    outlook: Outlook,
    seen: Array,
    memory: Array | None,
    counts: Array,
    noise: Array,
) -> Reading:
    """A higher level of error lowers every gain. It is the inverse of the Lagrange multiplier.

    On days unlike the prior's, low releases can lower the forecast and the gain until the counts
    are no longer read. So given its `memory`, it must read wherever it forecasts a large change.
    """
    xp = seen.__array_namespace__()
    shift, doubt, eagerness, misfit = xp.moveaxis(forward(layers, seen), -1, 0)
    forecast = outlook.typical + outlook.spread * shift
    log_variance = 2 * xp.log(outlook.spread) + xp.clip(doubt, -8, 8)
    if memory is not None:
        change = forecast - outlook.typical - memory[-1]
        log_variance = xp.logaddexp(log_variance, xp.log(change**2 / 4 + 1e-12))
        eagerness = xp.logaddexp(eagerness, _LEAST_EAGERNESS)
    worth = xp.clip(eagerness + (log_variance - log_level) / 2, -10, 25)
    signal = xp.exp(worth) / (1 + xp.exp(-4 * worth))  # as a multiple of the noise's variance
    variance = xp.exp(log_variance)
    gain = xp.exp((xp.log(signal) - log_variance) / 2)
    surprise = gain * (counts - forecast) + noise
    if xp is np:
        surprise = np.rint(surprise * _LATTICE) / _LATTICE
    released = xp.maximum(forecast + gain * variance / (1 + signal) * surprise, 0)
    error = variance / (1 + signal) * xp.exp(xp.clip(misfit, -8, 8))
    return Reading(gain, released, error)


def remembered(memory: Array, departure: Array) -> Array:
    xp = memory.__array_namespace__()
    return xp.stack([f * old + (1 - f) * departure for f, old in zip(_FADING, memory, strict=True)])


def no_memory(*shape: int) -> Floats:
    return np.zeros((len(_FADING), *shape))


@dataclass(frozen=True, eq=False)
class ReleaseNetwork:
    layers: list[Floats]
    log_level: float
    near: Ints
    watchful: bool = True  # as in `read`. Some stored networks were trained without it.

    def run(self, counts: Array, outlook: Outlook, uniforms: Uniforms) -> Reading:
        """Over (steps, …, cells), from no memory."""
        precision = outlook.typical.dtype
        memory, readings = no_memory(*counts.shape[1:]).astype(precision), []
        for true, *expected in zip(counts, *outlook, strict=True):
            now = Outlook(*(np.broadcast_to(part, true.shape) for part in expected))
            noise = special.ndtri(np.maximum(uniforms(true.shape), 2.0**-53)).astype(precision)
            seen = features(now, memory, self.near)
            watched = memory if self.watchful else None
            readings.append(read(self.layers, self.log_level, now, seen, watched, true, noise))
            memory = remembered(memory, readings[-1].released - now.typical)
        return Reading(*map(np.array, zip(*readings, strict=True)))


@dataclass(frozen=True, eq=False)
class TrainedRelease:
    """All that was learned from the prior. It is published."""

    network: ReleaseNetwork
    by_regime: Outlook  # (regimes, cells)
    correlations: Floats  # of two errors in one cell, at one step, and with neither in common

    def run(self, counts: Array, regime: Ints, uniforms: Uniforms) -> Reading:
        return self.network.run(counts, Outlook(*(p[regime] for p in self.by_regime)), uniforms)

    def arrays(self) -> dict[str, Array]:
        layers = {f"layer.{number}": layer for number, layer in enumerate(self.network.layers)}
        rest = {"log_level": np.array([self.network.log_level]), "near": self.network.near}
        rest["watchful"] = np.array([self.network.watchful], float)
        return {**layers, **rest, **self.by_regime._asdict(), "correlations": self.correlations}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> Self:
        layers = [arrays[name] for name in sorted(arrays) if name.startswith("layer.")]
        near, watchful = arrays["near"].astype(np.int64), any(arrays.get("watchful", ()))
        return cls(
            ReleaseNetwork(layers, float(arrays["log_level"][0]), near, watchful),
            Outlook(*(arrays[name] for name in Outlook._fields)),
            arrays["correlations"],
        )
