"""Trains a `Network` on people's true leakage, by gradients through the insider's filter."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crowdveil.leakage.finite.calibration import Target
from crowdveil.leakage.finite.channels import Uniforms, draw, log, normalised
from crowdveil.leakage.finite.measuring import Insider
from crowdveil.leakage.finite.model import FiniteModel, Viewpoint
from crowdveil.leakage.finite.network import Network
from crowdveil.leakage.finite.policy import Situation
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.errors import InputError
from crowdveil.model.progress import tracked

MAX_VECTORS = 300  # Each history has a table of this size squared.
_UNITS, _RANK = 48, 6
_STEPS = 20  # of a training episode
_UPDATES, _EPISODES = 450, 96
_TABLE_ENTRIES = 1.2e9  # in all of training, which keeps it under a minute
_RATES = {"offset": 0.05, "embedding": 0.02, "hidden": 0.02, "output": 0.01}
_MEMORY = 0.6  # Costs this much later count less in a release's score, as the filter forgets.


def train(
    model: FiniteModel,
    objective: str,
    target: Target,
    greedy_price: float,
    rng: np.random.Generator,
    share: float = 1.0,
) -> Network:
    """Starts as greedy. The result is near its target, and still has to be calibrated."""
    if len(model.counts) > MAX_VECTORS:
        raise InputError(
            f"The gradient solver takes at most {MAX_VECTORS} count vectors, and this model has "
            f"{len(model.counts):,}. Use --solver tilted, or fewer people or places."
        )
    policy = _like_greedy(model, np.full(min(target.steps, _STEPS), greedy_price), rng)
    views = model.viewpoints
    affordable = _TABLE_ENTRIES / (len(policy.prices) * policy.offset.size)
    episodes = int(np.clip(math.sqrt(affordable) / 4, 4 * len(views), _EPISODES + len(views)))
    updates = int(share * min(_UPDATES / math.sqrt(len(views)), affordable / episodes)) + 1
    people = normalised(np.array([group.people for group in model.groups], float))
    weights, optimiser = people, _Adam()
    price = greedy_price / (1 if objective in ("aggregate", "joint") else model.people)
    for update in tracked("Training", range(updates)):
        runs = [
            _Episodes(policy, view, objective, max(episodes // len(views), 2), rng.random)
            for view in views
        ]
        parts = [run.gradient(w, price / len(runs)) for run, w in zip(runs, weights, strict=True)]
        gradient = {name: np.sum([part[name] for part in parts], axis=0) for name in _RATES}
        left = 1 - update / updates
        policy = optimiser.step(policy, gradient, min(1, 2 * left, (update + 1) / 20))
        # The multipliers rise with the distortion's excess, and for those who leak most.
        excess = np.mean([run.distortion for run in runs]) / target.distortion - 1
        price *= math.exp(0.05 * np.clip(excess, -0.5, 0.5))
        if objective == "worst-user":
            leaked = np.array([run.leaked for run in runs])
            weights = normalised(weights * np.exp(0.05 * leaked / (leaked.max() + 1e-9)) + 1e-5)
    return policy


def _like_greedy(model: FiniteModel, prices: Floats, rng: np.random.Generator) -> Network:
    vectors, states = len(model.counts), len(model.count_of_state)
    centred = model.counts - model.counts.mean(axis=0)
    directions = np.linalg.svd(centred, full_matrices=False).U[:, : min(model.places, _RANK) - 1]
    embedding = 0.3 * rng.standard_normal((vectors, _RANK))
    embedding[:, 0] = 1
    embedding[:, 1 : 1 + directions.shape[1]] = directions * math.sqrt(vectors)
    arrays: list[Any] = [
        np.zeros((vectors, vectors)),
        embedding,
        rng.standard_normal((states + 3, _UNITS)),
        np.zeros((_UNITS, _RANK * vectors)),
    ]
    return Network(model, prices, prices[:1].copy(), *(a.astype(np.float32) for a in arrays))


@dataclass(frozen=True, eq=False)
class _Step:
    insider: Insider
    features: Floats
    units: Floats
    steering: Floats
    table: Floats
    informed: Floats  # the law of the counts, to the insider
    surprise: Floats  # log p(r | the person's path) − log p(r), or log p(r) for the aggregate
    release: Ints
    likelihood: Floats


class _Episodes:
    """A batch of histories from one person's viewpoint, kept for the backward pass."""

    def __init__(
        self, policy: Network, view: Viewpoint, objective: str, episodes: int, uniforms: Uniforms
    ) -> None:
        self._policy, self._steps = policy, []
        self._whole_crowd = objective in ("aggregate", "joint")
        model, now = policy.model, Situation.first(policy.model, episodes)
        insider = Insider.first(view, draw(np.tile(view.person.start, (episodes, 1)), uniforms))
        for _ in policy.prices:
            features = policy.features(now)
            units = np.tanh(features @ policy.hidden)
            steering = policy.steering(units)
            table = _softmax(policy.logits(now, steering))
            informed = insider.spread(insider.others, len(model.counts))
            laws = np.stack([informed, now.law], axis=1).astype(table.dtype)
            known, public = (laws @ table).astype(np.float64).swapaxes(0, 1)
            release = draw(known, uniforms)
            likelihood = table[np.arange(episodes), :, release].astype(np.float64)
            surprise = -log(public) + (0 if self._whole_crowd else log(known))
            self._steps.append(
                _Step(
                    insider,
                    features,
                    units,
                    steering,
                    table,
                    laws[:, 0],
                    surprise,
                    release,
                    likelihood,
                )
            )
            now = now.after(release, likelihood)
            insider = insider.after(likelihood, draw(insider.moves, uniforms))
        self.distortion = self.leaked = 0.0

    def gradient(self, weight: float, price: float) -> dict[str, Floats]:
        """Of the mean of weight × leakage + price × distortion. It also sets those two means.

        The log-ratio in the leakage counts as constant, since its own gradient has mean zero. The
        belief that the network sees counts as a fixed summary of the releases.
        """
        policy, episodes = self._policy, len(self._steps[0].release)
        total = {name: np.zeros_like(getattr(policy, name)) for name in _RATES}
        distortion, each = policy.model.distortion.astype(policy.offset.dtype), np.arange(episodes)
        later, by_others = np.zeros(episodes), np.zeros_like(self._steps[0].insider.others)
        for step in reversed(self._steps):
            insider, table = step.insider, step.table
            costs = (weight * step.surprise).astype(table.dtype)[:, None] + price * distortion
            if self._whole_crowd:
                costs += weight * np.log(table)
            costs *= table
            by_count = costs @ np.ones(len(distortion), table.dtype)
            # How the later costs depend on this release: through the filter, and on being drawn.
            seen = insider.gather(step.likelihood)
            seen /= (insider.others * seen).sum(axis=1, keepdims=True)
            ahead = insider.view.others.expect(by_others)
            ahead -= (ahead * insider.others * seen).sum(axis=1, keepdims=True)
            ahead += (later - later.mean())[:, None] * episodes / (episodes - 1)
            pull = insider.spread(insider.others * seen * ahead, len(distortion))
            by_others = insider.gather(by_count) + seen * ahead
            cost = (step.informed * by_count).sum(axis=1)
            later = cost + _MEMORY * later

            by_logit = costs
            by_logit *= step.informed[:, :, None]
            by_logit -= (step.informed * by_count + pull).astype(table.dtype)[:, :, None] * table
            by_logit[each, :, step.release] += pull
            self._through_the_network(step, by_logit, total)
            spent = np.einsum("bor,or->bo", table, distortion).ravel() @ step.informed.ravel()
            self.distortion += spent / episodes / len(self._steps)
            self.leaked += (cost.sum() - price * spent) / weight / episodes / len(self._steps)
        return {name: part / (episodes * len(self._steps)) for name, part in total.items()}

    def _through_the_network(self, step: _Step, by_logit: Floats, total: dict[str, Floats]) -> None:
        policy = self._policy
        by_steering = (policy.embedding.T @ by_logit).reshape(len(by_logit), -1)
        total["offset"] += by_logit.sum(axis=0)
        total["embedding"] += (by_logit @ step.steering.swapaxes(1, 2)).sum(axis=0)
        total["output"] += step.units.T @ by_steering
        total["hidden"] += step.features.T @ (by_steering @ policy.output.T * (1 - step.units**2))


def _softmax(logits: Floats) -> Floats:
    """In place. Entries stay far from zero, where single precision would lose them."""
    logits -= logits.max(axis=2, keepdims=True)
    table = np.exp(np.maximum(logits, -30, out=logits), out=logits)
    table /= (table @ np.ones(table.shape[2], table.dtype))[:, :, None]
    return table


class _Adam:
    def __init__(self) -> None:
        self._means: dict[str, Floats] = {}
        self._squares: dict[str, Floats] = {}
        self._updates = 0

    def step(self, policy: Network, gradient: dict[str, Floats], pace: float) -> Network:
        self._updates += 1
        moved = {}
        for name, slope in gradient.items():
            mean = self._means[name] = 0.9 * self._means.get(name, 0) + 0.1 * slope
            square = self._squares[name] = 0.99 * self._squares.get(name, 0) + 0.01 * slope**2
            scale = np.sqrt(square / (1 - 0.99**self._updates)) + 1e-8
            change = pace * _RATES[name] * mean / (1 - 0.9**self._updates) / scale
            moved[name] = getattr(policy, name) - change.astype(np.float32)
        return replace(policy, **moved)
