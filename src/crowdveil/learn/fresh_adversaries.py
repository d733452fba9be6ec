"""Adversaries that are trained once the mechanism is fixed, and scored on steps they never saw.

Each is two predictors of the secret, one with the release and one without. Both know the secret's
past, so by the chain rule what the first saves in log loss estimates a part of the leakage.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy import signal, special

from crowdveil.leakage.layers import Array, forward, new_layers
from crowdveil.learn.compiling import compiled, refuse_nan
from crowdveil.learn.samples import Samples
from crowdveil.model.arrays import Floats, Ints

UPDATES = 1200
_BATCH, _UNITS = 1024, 32
_LEAST_CHANCE = 1e-7
_DRAWS = 16  # of the noise, for one person's steps


class _Guessing(NamedTuple):
    """One row for each count."""

    seen: Array  # (2, rows, features): without the release, and with it
    centre: Array  # (2, rows)
    width: Array
    count: Array


def bits_about_counts(
    training: tuple[Samples, Floats, Floats],
    test: tuple[Samples, Floats, Floats],
    near: Ints,
    rng: np.random.Generator,
) -> float:
    """A step. Each set of samples comes with its release and the stated variance of that."""
    rows, unseen = (_guessing(*each, near) for each in (training, test))
    sizes = [rows.seen.shape[-1], _UNITS, _UNITS, 2]
    layers = [np.stack(pair) for pair in zip(*(new_layers(sizes, rng) for _ in "ab"), strict=True)]

    def batch() -> _Guessing:
        chosen = rng.integers(rows.count.shape[1], size=_BATCH)
        return _Guessing(*(part[:, chosen] for part in rows))

    losses = jax.vmap(_log_loss)
    layers = _fitted(lambda *given: losses(*given).sum(), layers, batch, UPDATES)
    blind, informed = compiled(losses)(layers, unseen)
    return max(float(blind - informed), 0) * len(near) / math.log(2)


def bits_about_person(
    training: tuple[Samples, Floats],
    test: tuple[Samples, Floats],
    person: int,
    rng: np.random.Generator,
) -> float:
    """A step. Each set of samples comes with the gains of its release.

    The adversary knows everyone else, so what is left of a reading is the person's gain, if they
    are in that cell, and the noise. It learns how far people stay put, keep to their habits, and
    follow the crowd.
    """
    crowd = np.append(training[0].counts.mean(axis=0), 1) + 1e-3
    habit = training[0].habits[[person]].toarray()[0]
    usual = np.array([np.append(habit, max(1 - habit.sum(), 0)), crowd / crowd.sum()])
    cells = _cells_of(training[0], person)
    chances, mixture = np.vstack([cells[1:] == cells[:-1], usual[:, cells[1:]]]), np.full(3, 1 / 3)
    for _ in range(50):  # EM, with a count of one for each part.
        mixture = (mixture[:, None] * chances / (mixture @ chances)).sum(axis=1) + 1
        mixture /= mixture.sum()

    cells, gain = _cells_of(test[0], person), np.pad(test[1], ((0, 0), (0, 1)))
    saved = 0.0
    for before, here, gains in zip(cells[:-1], cells[1:], gain[1:], strict=True):
        prior = mixture[1:] @ usual
        prior[before] += mixture[0]
        readings = rng.standard_normal((_DRAWS, len(gains)))
        readings[:, here] += gains[here]
        evidence = gains * readings - gains**2 / 2
        saved += np.mean(evidence[:, here] - special.logsumexp(evidence, axis=1, b=prior))
    return max(float(saved), 0) / (len(cells) - 1) / math.log(2)


def _cells_of(samples: Samples, person: int) -> Ints:
    """The number of cells stands for absent."""
    paths = samples.paths
    cells, own = np.full(paths.steps, paths.cells), paths.person == person
    cells[paths.step[own]] = paths.cell[own]
    return cells


def _guessing(samples: Samples, released: Floats, variance: Floats, near: Ints) -> _Guessing:
    typical, spread, _ = samples.outlook
    off = samples.counts - typical
    past = [signal.lfilter([0, 1 - kept], [1, -kept], off, axis=0) for kept in (0, 0.7, 0.96)]
    # Cells are guessed in order, so the truth of the earlier ones is known too.
    earlier = near < np.arange(len(near))[:, None]
    around = [past[0][:, near].mean(axis=2), (off[:, near] * earlier).mean(axis=2)]
    so_far = (off.cumsum(axis=1) - off) / np.sqrt((spread**2).cumsum(axis=1))
    known = [part / spread for part in past] + [
        part / spread[:, near].mean(axis=2) for part in around
    ]
    known += [so_far, np.log(spread) / 2, np.log(typical + 0.02) / 3]
    sd = np.sqrt(variance)
    told = [(released - typical) / spread, np.log(sd / spread), released / sd / 4]
    told += [(released - typical - past[0] / 2) / spread, released]
    with_it = np.arcsinh(np.stack(known + told, axis=-1, dtype=np.float32))
    without = with_it * (np.arange(with_it.shape[-1]) < len(known))
    pairs = [(without, with_it), (typical, released), (spread, np.minimum(sd, spread))]
    parts = [np.array(pair, np.float32) for pair in [*pairs, (samples.counts,) * 2]]
    return _Guessing(*(part.reshape(2, off.size, *part.shape[3:]) for part in parts))


def _log_loss(layers: list[Array], rows: _Guessing) -> Array:
    """Under a logistic law that is rounded to whole people, and whose lower tail counts as zero."""
    shift, widening = forward(layers, rows.seen).T
    width = rows.width + 0.2
    centre, width = rows.centre + width * shift, width * jnp.exp(jnp.clip(widening, -6, 6)) / 2
    above, below = ((rows.count + half - centre) / width for half in (0.5, -0.5))
    # σ(a) − σ(b) = σ(a) σ(−b) (1 − exp(b − a)), which stays exact in the tails.
    inside = jax.nn.log_sigmoid(-below) + jnp.log(-jnp.expm1(-1 / width))
    log_chance = jax.nn.log_sigmoid(above) + jnp.where(rows.count > 0, inside, 0)
    return -jnp.logaddexp(log_chance, math.log(_LEAST_CHANCE)).mean()


def _fitted(
    loss: Callable[..., Array], weights: Any, batch: Callable[[], Any], updates: int
) -> Any:
    optimiser = optax.adam(optax.cosine_decay_schedule(0.01, updates, 0.01))

    @compiled
    def update(weights: Any, moments: Any, rows: Any) -> tuple[Any, Any, Array]:
        value, gradients = jax.value_and_grad(loss)(weights, rows)
        changes, moments = optimiser.update(gradients, moments)
        return optax.apply_updates(weights, changes), moments, value

    weights = jax.tree.map(np.float32, weights)
    moments = optimiser.init(weights)
    for number in range(updates):
        weights, moments, value = update(weights, moments, batch())
        refuse_nan(value, number)
    return weights
