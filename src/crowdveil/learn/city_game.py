"""Trains the release network against an adversary who knows it, and forecasts the counts.

With Gaussian readings, CLUB for an adversary who applies Bayes' rule to a forecast is the sum of
gain² × (count − forecast)². For one person, the adversary knows everyone else, forecasts by the
person's habits, and shifts its attention to whoever leaks most.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.lax import stop_gradient
from scipy import optimize, special

from crowdveil.leakage.layers import Array, Layers, forward, new_layers
from crowdveil.leakage.release_network import (
    FEATURES,
    OUTPUTS,
    Outlook,
    ReleaseNetwork,
    features,
    no_memory,
    read,
    remembered,
)
from crowdveil.learn.compiling import compiled, refuse_nan
from crowdveil.learn.samples import Samples
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.progress import tracked

UPDATES = 800
UNITS = 24
SILENT = 100.0  # a log level at which every gain is as good as zero
_STRIDE, _CELL_STEPS = 4, 14_000  # of one update
_RATE = 8e-3
_REWEIGH = 50  # updates between the adversary's choices of whom to attack
_OF_EVERYONE = 0.3  # The worst-off of later days are not quite those of the training days.


class _Batch(NamedTuple):
    """Each is (steps, lanes, cells)."""

    counts: Array
    outlook: Outlook
    noise: Array
    person_costs: Array


def forecast(layers: Layers, outlook: Outlook, seen: Array) -> tuple[Array, Array]:
    """The adversary's mean and log variance for each count."""
    outputs = forward(layers, seen)
    xp = outputs.__array_namespace__()
    mean = outlook.typical + outlook.spread * outputs[..., 0]
    return mean, 2 * xp.log(outlook.spread) + outputs[..., 1]


def gaussian_loss(squared_error: Array, log_variance: Array) -> Array:
    return (squared_error * jnp.exp(-log_variance) + log_variance).mean() / 2


@dataclass(frozen=True, eq=False)
class CityGame:
    samples: Samples
    near: Ints
    rmse: float
    for_users: bool

    def train(
        self, updates: int, rng: np.random.Generator
    ) -> tuple[ReleaseNetwork, list[Floats], Floats]:
        """The network, the adversary's layers, and the exposure of each cell.

        Several lanes walk round the samples, a few steps for each update, and keep their memory.
        """
        samples = self.samples
        (steps, cells), people = samples.counts.shape, samples.habits.shape[0]
        networks = {
            "mechanism": new_layers([FEATURES, UNITS, UNITS, OUTPUTS], rng),
            "adversary": new_layers([FEATURES, UNITS, 2], rng),
        }
        optimiser = optax.chain(
            optax.clip_by_global_norm(1.0),
            optax.adam(optax.cosine_decay_schedule(_RATE, updates, 0.01)),
        )
        state = networks, optimiser.init(networks), self._first_level()
        state = jax.tree.map(lambda part: np.asarray(part, jnp.result_type(part)), state)
        update = compiled(partial(self._update, optimiser))
        lanes = int(np.clip(_CELL_STEPS // (_STRIDE * cells), 1, 64))
        step, memory = rng.integers(steps, size=lanes), no_memory(lanes, cells)
        shares, costs, exposure = np.zeros(people), np.zeros_like(samples.counts), np.ones(cells)
        for number in tracked("Training", range(updates)):
            if self.for_users and number % _REWEIGH == 0:
                gain = self._network(state).run(samples.counts, samples.outlook, rng.random).gain
                clubs = samples.person_clubs(gain)
                shares += min(number, 1) * clubs / (clubs.max() + 1e-30)
                attention = (1 - _OF_EVERYONE) * people * special.softmax(shares) + _OF_EVERYONE
                costs = samples.person_costs(attention)
                floor = samples.floor + np.mean(costs) / 100
                exposure = (costs.mean(axis=0) + floor) / (self._mean_costs(people) + floor)
                samples = samples.with_exposure(exposure)
            taken = (step + np.arange(_STRIDE)[:, None]) % steps
            noise = rng.standard_normal((_STRIDE, lanes, cells), np.float32)
            outlook = Outlook(*(part[taken] for part in samples.outlook))
            batch = _Batch(samples.counts[taken], outlook, noise, costs[taken])
            state, memory, loss = update(state, memory, batch)
            refuse_nan(loss, number)
            # Now and then a lane begins anew, as a release does.
            anew = rng.random(lanes) < 0.02
            step = np.where(anew, rng.integers(steps, size=lanes), step + _STRIDE)
            memory = np.asarray(memory) * ~anew[:, None]
        network = replace(self, samples=samples)._on_target(self._network(state), rng)
        return network, jax.device_get(state[0]["adversary"]), exposure

    def _mean_costs(self, people: int) -> Floats:
        return np.asarray(self.samples.person_costs(np.ones(people)).mean(axis=0))

    def _network(self, state: Any) -> ReleaseNetwork:
        networks, _, log_level = jax.device_get(state)
        return ReleaseNetwork(networks["mechanism"], float(log_level), self.near)

    def _first_level(self) -> float:
        """At level θ, the untrained network leaves a variance P an error of about min(P, √(θP))."""
        spread = self.samples.outlook.spread
        levels = 2 * math.log(self.rmse) + np.linspace(-12, 20, 33)
        errors = [np.mean(spread * np.minimum(spread, math.exp(level / 2))) for level in levels]
        return float(np.interp(min(self.rmse**2, 0.9 * errors[-1]), errors, levels))

    def _update(self, optimiser: Any, state: Any, memory: Array, batch: _Batch) -> tuple[Any, ...]:
        networks, moments, log_level = state
        gradients, (memory, error, blind, loss) = jax.grad(self._losses, has_aux=True)(
            networks, log_level, memory, batch
        )
        changes, moments = optimiser.update(gradients, moments)
        # A target that needs no readings would raise the level for ever.
        excess = error / jnp.minimum(self.rmse**2, 0.95 * blind) - 1
        log_level -= 0.05 * jnp.clip(excess, -1, 1)
        return (optax.apply_updates(networks, changes), moments, log_level), memory, loss

    def _losses(
        self, networks: dict[str, Any], log_level: Array, memory: Array, batch: _Batch
    ) -> tuple[Array, Any]:
        """The sum of both players' losses. The adversary also gains from a lower CLUB: it is an
        upper bound, which a better forecast tightens."""
        floor = self.samples.floor

        def step(memory: Array, now: _Batch) -> tuple[Array, Any]:
            seen = features(now.outlook, memory, self.near)
            reading = read(
                networks["mechanism"], log_level, now.outlook, seen, memory, now.counts, now.noise
            )
            mean, log_variance = forecast(networks["adversary"], now.outlook, seen)
            missed, error = (now.counts - mean) ** 2 + floor, (now.counts - reading.released) ** 2
            club = reading.gain**2 * (now.person_costs + floor if self.for_users else missed)
            fits = gaussian_loss(missed, log_variance)
            fits += gaussian_loss(stop_gradient(error) + floor, jnp.log(reading.variance))
            sums = club.mean(), error.mean(), missed.mean(), fits
            return remembered(memory, reading.released - now.outlook.typical), sums

        memory, sums = jax.lax.scan(step, memory, batch)
        club, error, blind, fits = map(jnp.mean, sums)
        lagrangian = club + error * jnp.exp(-log_level)
        loss = lagrangian / stop_gradient(lagrangian) + 0.1 * fits
        return loss, (memory, error, blind, loss)

    def _on_target(self, network: ReleaseNetwork, rng: np.random.Generator) -> ReleaseNetwork:
        """Settles the level on all the training steps, with the same noise in every trial."""
        samples, seed = self.samples, rng.integers(2**63)

        def excess(log_level: float) -> float:
            trial, uniforms = (
                replace(network, log_level=log_level),
                np.random.default_rng(seed).random,
            )
            released = trial.run(samples.counts, samples.outlook, uniforms).released
            return float(np.mean((released - samples.counts) ** 2) / self.rmse**2 - 1)

        if excess(SILENT) <= 0:
            return replace(network, log_level=SILENT)
        low, high = network.log_level - 0.5, network.log_level + 0.5
        while excess(high) < 0:
            low, high = high, high + 4
        while excess(low) > 0 and low > -SILENT:
            low, high = low - 4, low
        if low > -SILENT:
            low = optimize.brentq(excess, low, high, xtol=0.01)
        return replace(network, log_level=low)
