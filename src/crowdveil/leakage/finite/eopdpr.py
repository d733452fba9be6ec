"""The local baseline: everyone distorts their own trace, and the distorted places are counted.

Each person's mechanism is the myopic one in its steady state, which remembers only their own last
release. A person's state and release are then a Markov pair, the counts of such pairs a Markov
chain, and the leakage of the sum can be filtered exactly.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from crowdveil.leakage.finite.blahut import blahut_arimoto
from crowdveil.leakage.finite.calibration import Target, find_price
from crowdveil.leakage.finite.chains import (
    Chain,
    multinomial,
    number_of_vectors,
    rank,
    sum_over_product,
)
from crowdveil.leakage.finite.channels import Uniforms, draw, kernel_of, log, normalised
from crowdveil.leakage.finite.measuring import Figure, Scores
from crowdveil.leakage.finite.model import FiniteModel, Group
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.errors import InputError

_MOST_IN_A_GROUP, _MOST_STATES = 3200, 20_000
_EFFORT = 4e7  # states, times episodes, times steps


@dataclass(frozen=True, eq=False)
class Eopdpr:
    """Unlike a `Policy` it sees who is where. Everyone has the same price, at every step."""

    model: FiniteModel
    prices: Floats

    @cached_property
    def tables(self) -> list[Floats]:
        """For each group, q(release | last release or, at the end, none yet; place)."""
        return [_own_mechanism(self.model, g, float(self.prices[0])) for g in self.model.groups]

    @cached_property
    def pairs(self) -> list[Group]:
        """Each group as a chain on state × places + release."""
        pairs = []
        for group, table in zip(self.model.groups, self.tables, strict=True):
            by_state = table[:, np.arange(len(group.start)) % self.model.places]
            start = (group.start[:, None] * by_state[-1]).ravel()
            moves = np.einsum("ab,vbw->avbw", group.transition, by_state[:-1])
            pairs.append(Group(group.people, start, moves.reshape(len(start), -1)))
        return pairs

    def release(self, places: Ints, previous: Ints | None, uniforms: Uniforms) -> Ints:
        """Each person's released place, (runs, people). People are in the order of their groups."""
        groups = np.repeat(np.arange(len(self.tables)), [g.people for g in self.model.groups])
        rows = np.array(self.tables)[groups, -1 if previous is None else previous, places]
        return draw(rows.reshape(places.size, -1), uniforms).reshape(places.shape)


def solve_eopdpr(model: FiniteModel, target: Target) -> Eopdpr:
    sizes = [number_of_vectors(g.people, len(g.start) * model.places) for g in model.groups]
    if max(sizes) > _MOST_IN_A_GROUP or math.prod(sizes) > _MOST_STATES:
        raise InputError(
            "The model has too many states for eopdpr, whose filter follows each person's place "
            f"and release: {math.prod(sizes):,}. The limits are {_MOST_STATES:,} in all and "
            f"{_MOST_IN_A_GROUP:,} in a group. Use fewer people or places."
        )

    def distortion_at(price: float) -> Figure:
        by_step = _distortions(Eopdpr(model, np.full(target.steps, price)))
        return Figure(by_step.max() if target.each_step else by_step.mean(), 1e-4 * by_step.mean())

    return Eopdpr(
        model, np.full(target.steps, find_price(model, distortion_at, target.distortion, 1))
    )


def measure_eopdpr(policy: Eopdpr, rng: np.random.Generator, share: float = 1.0) -> Scores:
    """I(A; R) = E[log p(a, r) − log p(a) − log p(r)], with a filter for each term."""
    model, pairs, steps = policy.model, policy.pairs, len(policy.prices)
    states = math.prod(len(group.vectors) for group in pairs)
    episodes = int(np.clip(share * _EFFORT / states / steps, 16, share * 120_000 / steps + 16))
    paths = [_paths(group, episodes, steps, rng.random) for group in pairs]
    one_at, everyone = np.eye(model.places, dtype=np.int64), np.concatenate(paths, axis=2)
    counts = rank(one_at[everyone // model.places % model.places].sum(axis=2))
    released = rank(one_at[everyone % model.places].sum(axis=2))

    def chain_of(groups: list[Group], kernels: list[Floats]) -> Chain:
        return Chain(tuple(multinomial(g.vectors, g.start) for g in groups), tuple(kernels))

    kernels = [group.kernels[1] for group in pairs]
    whole, vectors = chain_of(pairs, kernels), len(model.counts)
    true_of, released_of = _labels(model, pairs)
    of_release = _log_chance(whole, released_of, released)
    of_both = _log_chance(whole, true_of * vectors + released_of, counts * vectors + released)
    leaked = [of_both - _log_chance(model.chain, model.count_of_state, counts) - of_release]
    for number, (group, path) in enumerate(zip(pairs, paths, strict=True)):
        # The same chain, with one member of this group apart.
        split = [Group(1, group.start, group.transition), *pairs]
        split[number + 1] = Group(group.people - 1, group.start, group.transition)
        parts = [group.transition, *kernels]
        parts[number + 1] = group.kernels[0]
        _, released_of = _labels(model, split)
        own_of = np.arange(len(released_of)) * len(group.start) // len(released_of) // model.places
        own, alone = path[:, :, 0] // model.places, model.groups[number]
        of_both = _log_chance(
            chain_of(split, parts), own_of * vectors + released_of, own * vectors + released
        )
        of_own = log(alone.start[own[0]]) + log(alone.transition[own[:-1], own[1:]]).sum(axis=0)
        leaked.append(of_both - of_own - of_release)
    aggregate, *users = (Figure.of(nats / steps / math.log(2)) for nats in leaked)
    distortion = Figure(float(_distortions(policy).mean()), 0.0)
    return Scores(distortion, aggregate, tuple(users), tuple(group.people for group in pairs))


def _own_mechanism(model: FiniteModel, group: Group, price: float) -> Floats:
    kernel = kernel_of(-price * math.sqrt(2) * (1 - np.eye(model.places)))
    place = np.arange(len(group.start)) % model.places
    first = blahut_arimoto(model.by_place(group.start[None]), kernel, rounds=100).weights
    opening = normalised(first[:, None] * kernel)
    joint = (group.start[:, None] * opening[0, place]).T @ group.transition  # (release, next state)
    for _ in range(40):
        weights = blahut_arimoto(normalised(model.by_place(joint)), kernel, rounds=60).weights
        table = normalised(weights[:, None] * kernel)
        # Half a step at a time, so that a periodic chain settles too.
        joint = (joint + np.einsum("vb,vbw->wb", joint, table[:, place]) @ group.transition) / 2
    return np.vstack([table, opening])


def _labels(model: FiniteModel, pairs: list[Group]) -> tuple[Ints, Ints]:
    """The true and the released counts in each state of the chain of pairs."""
    shaped = [g.vectors.reshape(len(g.vectors), -1, model.places, model.places) for g in pairs]
    true, released = (
        rank(sum_over_product([part.sum(axis=(1, other)) for part in shaped])) for other in (3, 2)
    )
    return true, released


def _distortions(policy: Eopdpr) -> Floats:
    """Exact, since at any one step each group's pairs are multinomial."""
    of_state = policy.model.distortion[_labels(policy.model, policy.pairs)]
    laws = [Chain((g.start,), (g.transition,)).laws(len(policy.prices)) for g in policy.pairs]
    at_steps = (
        Chain(tuple(map(multinomial, (g.vectors for g in policy.pairs), at_step)), ())
        for at_step in zip(*laws, strict=True)
    )
    return np.array([chain.start @ of_state for chain in at_steps])


def _paths(group: Group, episodes: int, steps: int, uniforms: Uniforms) -> Ints:
    """(steps, episodes, people)"""
    states = [draw(np.tile(group.start, (episodes * group.people, 1)), uniforms)]
    for _ in range(steps - 1):
        states.append(draw(group.transition[states[-1]], uniforms))
    return np.reshape(states, (steps, episodes, group.people))


def _log_chance(chain: Chain, label_of_state: Ints, labels: Ints) -> Floats:
    """Of each column of `labels`. Few states fit a label, so the beliefs are sparse."""
    beliefs, total = chain.start, np.zeros(labels.shape[1])
    shape, largest = list(map(len, chain.kernels)), np.argmax(list(map(len, chain.kernels)))
    for seen in labels:
        beliefs = beliefs * (label_of_state == seen[:, None])
        total += log(beliefs.sum(axis=1))
        beliefs = normalised(beliefs).reshape(-1, *shape)
        for axis in sorted(range(len(shape)), key=lambda axis: axis != largest):
            last = np.moveaxis(beliefs, axis + 1, -1)
            rows = last.reshape(-1, shape[axis])
            moved = (sparse.csr_array(rows) if axis == largest else rows) @ chain.kernels[axis]
            beliefs = np.moveaxis(moved.reshape(last.shape), -1, axis + 1)
        beliefs = beliefs.reshape(len(total), -1)
    return total
