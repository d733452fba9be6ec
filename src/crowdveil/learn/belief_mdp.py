"""The belief MDP in JAX, for a batch of episodes that each begin again when they end."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from crowdveil.leakage.finite.chains import Chain
from crowdveil.leakage.finite.model import FiniteModel, Viewpoint
from crowdveil.leakage.layers import Array

_TINY = 1e-12


class Beliefs(NamedTuple):
    step: Array
    public: Array  # (episodes, states), of this step's state
    person: Array  # their state, where there is a viewpoint
    others: Array  # the belief of someone who knows that person's path


class Luck(NamedTuple):
    """Gumbel noise for the draws of a step."""

    release: Array
    move: Array
    start: Array


class Outcome(NamedTuple):
    leakage: Array  # in nats
    distortion: Array
    log_chance: Array  # of the release that was drawn
    after: Beliefs


@dataclass(frozen=True, eq=False)
class BeliefMdp:
    """The leakage is about the person of `view`, or without one about the counts."""

    model: FiniteModel
    steps: int
    view: Viewpoint | None

    def luck(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Luck:
        states = len(self.view.person.start) if self.view else 0
        sizes = len(self.model.counts), states, states
        return Luck(*(rng.gumbel(size=(*shape, size)).astype(np.float32) for size in sizes))

    def start(self, luck: Luck) -> Beliefs:
        episodes = len(luck.start)
        step, public = jnp.zeros(episodes, int), jnp.tile(self.model.chain.start, (episodes, 1))
        if self.view is None:
            return Beliefs(step, public, step, public[:, :0])
        person = _draw(luck.start, self.view.person.start)
        return Beliefs(step, public, person, jnp.tile(self.view.others.start, (episodes, 1)))

    def law(self, now: Beliefs) -> Array:
        return now.public @ self._counts_of_states

    def informed(self, now: Beliefs) -> Array:
        """The law of the counts, given all that the episode knows."""
        if self.view is None:
            return self.law(now)
        rows, vectors = jnp.arange(len(now.step))[:, None], len(self.model.counts)
        return jnp.zeros((len(rows), vectors)).at[rows, self._counts_with(now)].add(now.others)

    def act(self, luck: Luck, now: Beliefs, table: Array) -> Outcome:
        """`table` is (episodes, counts, releases). An episode that ends is not yet begun again."""
        law, view = self.law(now), self.view
        public = known = (law[:, :, None] * table).sum(axis=1)
        if view is None:
            leakage = (law * _plogp(table)).sum(axis=1) - _plogp(public)
        else:
            known = (self.informed(now)[:, :, None] * table).sum(axis=1)
            leakage = _plogp(known) - (known * jnp.log(public + _TINY)).sum(axis=1)
        drawn = jax.nn.one_hot(_draw(luck.release, known), len(self.model.counts))
        likelihood = (table * drawn[:, None]).sum(axis=2) + _TINY
        belief = _filtered(self.model.chain, now.public * (likelihood @ self._counts_of_states.T))
        after = now._replace(step=now.step + 1, public=belief)
        if view is not None:
            seen = jnp.take_along_axis(likelihood, self._counts_with(now), axis=1)
            person = _draw(luck.move, jnp.asarray(view.person.transition)[now.person])
            after = after._replace(person=person, others=_filtered(view.others, now.others * seen))
        log_chance = jnp.log((known * drawn).sum(axis=1) + _TINY)
        return Outcome(leakage, self.distortion(law, table), log_chance, after)

    def distortion(self, law: Array, table: Array) -> Array:
        return (law * (table * self.model.distortion).sum(axis=2)).sum(axis=1)

    def renewed(self, luck: Luck, now: Beliefs) -> Beliefs:
        def choose(first: Array, going: Array) -> Array:
            return jnp.where(now.step >= self.steps, first.T, going.T).T

        return Beliefs(*map(choose, self.start(luck), now))

    def _counts_with(self, now: Beliefs) -> Array:
        assert self.view is not None
        return jnp.asarray(self.view.count_of)[now.person]

    @cached_property
    def _counts_of_states(self) -> np.ndarray:
        return np.eye(len(self.model.counts), dtype=np.float32)[self.model.count_of_state]


def _filtered(chain: Chain, joint: Array) -> Array:
    return chain.predict(joint / joint.sum(axis=1, keepdims=True))


def _plogp(chances: Array) -> Array:
    return (chances * jnp.log(chances + _TINY)).sum(axis=-1)


def _draw(gumbels: Array, laws: Array) -> Array:
    return jnp.argmax(gumbels + jnp.log(laws), axis=1)
