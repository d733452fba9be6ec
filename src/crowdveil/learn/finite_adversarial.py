"""The adversarial mechanism with finite outputs, trained on nothing but sampled paths.

The adversary forecasts the counts from the latest releases and inverts the mechanism's table by
Bayes' rule. CLUB for that adversary is a finite sum, and the mechanism descends its gradient.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.lax import stop_gradient

from crowdveil.leakage.finite.chains import rank
from crowdveil.leakage.finite.channels import draw
from crowdveil.leakage.finite.learned import (
    UNITS,
    Remembering,
    first_weights,
    release_features,
    scaled,
    steered_logits,
)
from crowdveil.leakage.finite.model import FiniteModel
from crowdveil.leakage.finite.policy import REMEMBERED
from crowdveil.leakage.finite.solvers import Problem
from crowdveil.leakage.layers import Array, forward, new_layers
from crowdveil.learn.compiling import compiled, refuse_nan
from crowdveil.learn.laplace_start import check_learnable, laplace_price, on_target
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.progress import tracked

UPDATES = 2500
_SAMPLED_STEPS, _LONGEST_RUN = 120_000, 200
_TABLE_ENTRIES = 100_000  # in one update
_RATE = 4e-3
# Each update sees one step, and so misses that known counts make a person's next move show. A
# share of the counts' own leakage stands for that.
_SHARE_OF_COUNTS = 0.3


class _Batch(NamedTuple):
    """One step of several runs."""

    count: Array
    latest: Array  # the releases before it
    secret: Array  # one person of each run: who they are, and their last places
    person: Array  # one-hot
    gumbels: Array


def solve_adversarial(problem: Problem, updates: int | None = None) -> Remembering:
    """Training sees only samples. The model then sets the price, as it does for every solver."""
    check_learnable(problem, "adversarial")
    model, steps = problem.model, min(problem.target.steps, _LONGEST_RUN)
    rng = problem.rng(1)
    paths = sample_paths(model, _SAMPLED_STEPS // steps, steps, rng)
    objective = problem.objective if problem.for_users else "aggregate"
    game = Game(model.counts, model.distortion, problem.target.distortion, objective)
    price, weights = game.train(paths, updates or UPDATES, rng)
    return on_target(Remembering(model, np.full(1, price), **weights), problem)


def sample_paths(model: FiniteModel, runs: int, steps: int, rng: np.random.Generator) -> Ints:
    """Places, as (runs, steps, people)."""
    paths = []
    for group in model.groups:
        states = [draw(np.tile(group.start, (runs * group.people, 1)), rng.random)]
        for _ in range(steps - 1):
            states.append(draw(group.transition[states[-1]], rng.random))
        paths.append(np.stack(states).reshape(steps, runs, -1).swapaxes(0, 1))
    return np.concatenate(paths, axis=2) % model.places


@dataclass(frozen=True, eq=False)
class Game:
    counts: Ints  # the alphabet
    distortion: Floats
    target: float
    objective: str

    def train(
        self, paths: Ints, updates: int, rng: np.random.Generator
    ) -> tuple[float, dict[str, Floats]]:
        """The price and the weights of a `Remembering`. Each update takes one step of some runs."""
        (runs, steps, people), (vectors, places) = paths.shape, self.counts.shape
        true = rank(np.stack([(paths == place).sum(axis=2) for place in range(places)], axis=2))
        law = np.bincount(true.ravel(), minlength=vectors) / true.size
        inputs = REMEMBERED * (places + 1) + vectors
        networks = {
            "mechanism": first_weights(self.counts, inputs, rng),
            "forecast": new_layers([inputs, UNITS, vectors], rng),
            "insider": new_layers([inputs + people + REMEMBERED * places, UNITS, vectors], rng),
        }
        optimiser = optax.adam(optax.cosine_decay_schedule(_RATE, updates, 0.01))
        price = laplace_price(self.distortion, law, self.target)
        state = networks, optimiser.init(networks), price, np.full(people, 1 / people)
        state = jax.tree.map(lambda part: np.asarray(part, jnp.result_type(part)), state)
        update = compiled(partial(self._update, optimiser))

        lanes = int(np.clip(_TABLE_ENTRIES // vectors**2, 8, 256))
        run, person = rng.integers([[runs], [people]], size=(2, lanes))
        step, latest = rng.integers(steps, size=lanes), np.full((lanes, REMEMBERED), -1)
        for number in tracked("Training", range(updates)):
            when = step[:, None] - np.arange(REMEMBERED)
            was = np.where(when >= 0, paths[run[:, None], when.clip(0), person[:, None]], -1)
            who = person[:, None] == np.arange(people)
            secret = np.hstack([who, (was[:, :, None] == np.arange(places)).reshape(lanes, -1)])
            batch = _Batch(true[run, step], latest, secret, who, rng.gumbel(size=(lanes, vectors)))
            state, release, loss = update(state, batch)
            refuse_nan(loss, number)
            latest, step = np.column_stack([release, latest[:, :-1]]), (step + 1) % steps
            ended = step == 0
            latest[ended] = -1
            run[ended], person[ended] = rng.integers([[runs], [people]], size=(2, ended.sum()))
        trained, _, price, _ = jax.device_get(state)
        first, last = trained["forecast"]
        return float(price), {
            **trained["mechanism"],
            "forecast_first": first,
            "forecast_last": last,
        }

    @cached_property
    def _scaled_counts(self) -> Floats:
        return np.asarray(scaled(self.counts))

    def _update(self, optimiser: Any, state: Any, batch: _Batch) -> tuple[Any, Array, Array]:
        networks, moments, price, shares = state
        (loss, (release, distortion, club)), gradients = jax.value_and_grad(
            self._losses, has_aux=True
        )(networks, price, shares, batch)
        changes, moments = optimiser.update(gradients, moments)
        price *= jnp.exp(0.02 * jnp.clip(distortion / self.target - 1, -0.5, 0.5))
        if self.objective == "worst-user":
            by_person = (club - club.mean()) @ batch.person / (club.sum() + 1e-9) * len(shares)
            shares = shares * jnp.exp(0.005 * by_person) + 1e-5
        state = optax.apply_updates(networks, changes), moments, price, shares / shares.sum()
        return state, release, loss

    def _losses(
        self, networks: dict[str, Any], price: Array, shares: Array, batch: _Batch
    ) -> tuple[Array, Any]:
        """The sum of both players' losses, each of which moves only its own player."""
        seen = release_features(batch.latest, jnp.asarray(self._scaled_counts))
        true = jax.nn.one_hot(batch.count, len(self.counts))
        guesses = [forward(networks["forecast"], seen)]
        if self.objective != "aggregate":
            guesses.append(forward(networks["insider"], jnp.hstack([seen, batch.secret])))
        surprise = sum(optax.softmax_cross_entropy(guess, true).mean() for guess in guesses)
        public, *informed = (stop_gradient(jax.nn.softmax(guess)) for guess in guesses)

        logits = steered_logits(networks["mechanism"], seen, public) - price * self.distortion
        table = jax.nn.softmax(logits)
        usual = (public[:, :, None] * table).sum(axis=1)
        leakage = club = (public * club_of(table, usual[:, None])).sum(axis=1)
        if informed:
            club = club_of((informed[0][:, :, None] * table).sum(axis=1), usual)
            of_people = club * (batch.person @ shares) * len(shares) ** 2
            leakage = _SHARE_OF_COUNTS * leakage + (1 - _SHARE_OF_COUNTS) * of_people
        errors = (table * self.distortion).sum(axis=2)
        # Where the chances are near uniform, CLUB is twice the mutual information.
        loss = (leakage / 2 + price * (public * errors).sum(axis=1)).mean()
        release = ((true[:, :, None] * logits).sum(axis=1) + batch.gumbels).argmax(axis=1)
        return loss + surprise, (release, (true * errors).sum(axis=1).mean(), club)


def club_of(informed: Array, usual: Array) -> Array:
    """One secret's term of CLUB, in nats, from the laws of the release with and without it."""
    tiny = math.exp(-25)
    return ((informed - usual) * (jnp.log(informed + tiny) - jnp.log(usual + tiny))).sum(axis=-1)
