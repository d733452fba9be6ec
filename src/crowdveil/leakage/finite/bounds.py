"""Lower bounds on the leakage of every online mechanism with a given mean distortion.

For a Markov path X, I(Xᵀ; Rᵀ) ≥ Σ I(X_t; some releases | X_{t+1}). Each term is convex in the
mechanism, so it lies above its tangent at any mechanism at all, and the sum of the tangents and
the priced distortion can be minimised exactly. That minimum is the certificate. The iterations
only make it tight: it is valid wherever they stop. It takes each release to be made before the
next state is seen.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from crowdveil.leakage.finite.calibration import find_price
from crowdveil.leakage.finite.channels import FLOOR, kernel_of, log, normalised
from crowdveil.leakage.finite.measuring import Figure
from crowdveil.leakage.finite.model import FiniteModel
from crowdveil.model.arrays import Floats, Ints

_BLOCK_ENTRIES, _LONGEST_BLOCK = 130_000, 8
_ENTRIES_A_TRIAL = 6e6  # times the iterations
_MOST_CLUSTERS = 12


def lower_bound(
    model: FiniteModel, objective: str, steps: int, distortion: float, guess: float
) -> float:
    """In bits a step. `guess` is a price of distortion to start from."""
    laws = model.chain.laws(steps)
    for_users = objective.endswith("user") and model.people > 1
    trial = _user_trial(model, laws, objective) if for_users else _aggregate_trial(model, laws)
    best = 0.0

    def distortion_at(price: float) -> Figure:
        nonlocal best
        certified, reached = trial(price)
        best = max(best, certified / steps - price * distortion)
        return Figure(reached / steps, 0.01 * distortion)

    price = find_price(model, distortion_at, distortion, guess)
    for _ in range(4):
        distortion_at(price)
    return best / math.log(2)


@dataclass(frozen=True)
class _Cluster:
    """Blocks that start from similar laws share a solution, whose certificate is linear."""

    law: Floats
    blocks: int
    length: int
    ends: bool  # the horizon, so that no next state follows


def _clusters(laws: Floats, length: int) -> list[_Cluster]:
    firsts = np.arange(0, len(laws), length)
    clusters = [_Cluster(laws[firsts[-1]], 1, len(laws) - int(firsts[-1]), True)]
    starts = laws[firsts[:-1]]
    apart, nearest = np.full(len(starts), np.inf), np.zeros(len(starts), np.int64)
    for number in range(_MOST_CLUSTERS):
        if apart.max(initial=0) < 0.02:
            break
        from_farthest = abs(starts - starts[apart.argmax()]).sum(axis=1)
        nearest[from_farthest < apart] = number
        apart = np.minimum(apart, from_farthest)
    for number in np.unique(nearest):
        members = starts[nearest == number]
        clusters.append(_Cluster(members.mean(axis=0), len(members), length, False))
    return clusters


_Trial = Callable[[float], tuple[float, float]]  # price → certified cost, and total distortion


def _aggregate_trial(model: FiniteModel, laws: Floats) -> _Trial:
    """Each term keeps the releases of its own block of steps."""
    states, vectors = laws.shape[1], len(model.counts)
    length = int(np.clip(math.log(_BLOCK_ENTRIES / states, vectors), 1, _LONGEST_BLOCK))
    blocks = [_Block(model, cluster) for cluster in _clusters(laws, length)]
    entries = sum(block.channels[-1].size for block in blocks)
    rounds = int(np.clip(_ENTRIES_A_TRIAL / entries, 3, 100))

    def trial(price: float) -> tuple[float, float]:
        for block in blocks:
            block.improve(price, rounds)
        certified, reached = np.sum([block.certify(price) for block in blocks], axis=0)
        return certified + special.entr(laws[0]).sum(), reached

    return trial


class _Block:
    """A channel is (histories of releases within the block, releases, states)."""

    def __init__(self, model: FiniteModel, cluster: _Cluster) -> None:
        self._chain, self._cluster = model.chain, cluster
        self._distortion = np.ascontiguousarray(model.distortion[model.count_of_state].T)
        vectors = len(self._distortion)
        self.channels = [
            np.full((vectors**step, *self._distortion.shape), 1 / vectors)
            for step in range(cluster.length)
        ]

    def improve(self, price: float, rounds: int) -> None:
        """Blahut-Arimoto, forwards and then backwards through the block."""
        for _ in range(rounds):
            forward = self._forward()
            cost = -log(forward[-1][2]) * (not self._cluster.ends)
            for step, (outputs, _, _) in reversed(list(enumerate(forward))):
                ahead = self._chain.expect(cost).reshape(self.channels[step].shape)
                logits = log(outputs + FLOOR)[:, :, None] - price * self._distortion - ahead
                top = logits.max(axis=1, keepdims=True)
                odds = np.exp(np.maximum(logits - top, -200))
                totals = odds.sum(axis=1, keepdims=True)
                self.channels[step], cost = odds / totals, -(top + np.log(totals))[:, 0]

    def certify(self, price: float) -> tuple[float, float]:
        cluster, least, spent = self._cluster, np.zeros((1, 1)), np.zeros((1, 1))
        for step, (_, posterior, predicted) in reversed(list(enumerate(self._forward()))):
            shape = self.channels[step].shape
            has_next = step < cluster.length - 1 or not cluster.ends
            tangent = np.log(posterior) + self._chain.expect(least - has_next * log(predicted))
            least = (tangent.reshape(shape) + price * self._distortion).min(axis=1)
            later = self._chain.expect(np.broadcast_to(spent, predicted.shape)).reshape(shape)
            spent = (self.channels[step] * (self._distortion + later)).sum(axis=1)
        return cluster.blocks * (least[0] @ cluster.law), cluster.blocks * (spent[0] @ cluster.law)

    def _forward(self) -> list[tuple[Floats, Floats, Floats]]:
        """At each step: the releases' law, the posterior after each, and its prediction."""
        passed, predicted = [], self._cluster.law[None] + FLOOR
        for channel in self.channels:
            joint = predicted[:, None] * channel + 1e-150
            posterior = normalised(joint).reshape(-1, joint.shape[2])
            predicted = self._chain.predict(posterior)
            passed.append((joint.sum(axis=2), posterior, predicted))
        return passed


def _user_trial(model: FiniteModel, laws: Floats, objective: str) -> _Trial:
    """The worst person leaks at least any weighted mean. Each term keeps its own step's release."""
    clusters, groups = _clusters(laws, 1), model.groups
    law = np.array([cluster.law for cluster in clusters])
    blocks = np.array([cluster.blocks for cluster in clusters])
    has_next = np.array([not cluster.ends for cluster in clusters])[:, None, None]
    distortion = model.distortion[model.count_of_state]
    own_state: tuple[Ints, ...] = np.unravel_index(
        np.arange(laws.shape[1]), [len(group.vectors) for group in groups]
    )
    shares = [g.vectors[state] / g.people for g, state in zip(groups, own_state, strict=True)]
    entropies = np.array([special.entr(group.start).sum() for group in groups])
    people = np.array([group.people for group in groups], float)
    weights, logits = normalised(people), np.zeros((len(clusters), *distortion.shape))
    rounds = int(np.clip(_ENTRIES_A_TRIAL / logits.size, 3, 300))

    def trial(price: float) -> tuple[float, float]:
        nonlocal weights, logits
        certified = -np.inf
        for _ in range(rounds):
            joint = (law + FLOOR)[:, :, None] * normalised(kernel_of(logits))
            cost, leaked = price * distortion + np.zeros_like(logits), entropies.copy()
            for number, (group, share) in enumerate(zip(groups, shares, strict=True)):
                own = share.T @ joint
                ahead = group.transition @ log(group.transition.T @ own)
                tangent = log(own) - np.where(has_next, ahead, log(own.sum(axis=1, keepdims=True)))
                cost += weights[number] * share @ tangent
                leaked[number] += blocks @ (own * tangent).sum(axis=(1, 2))
            least = blocks @ (law * cost.min(axis=2)).sum(axis=1)
            certified = max(certified, weights @ entropies + least)
            # Mirror descent. No entry sinks so far that it could not come back.
            logits -= cost / math.sqrt((weights / people).max())
            logits = np.maximum(logits - logits.max(axis=2, keepdims=True), -40)
            if objective == "worst-user":
                weights = normalised(weights * np.exp(0.05 * leaked / (abs(leaked).max() + 1e-9)))
        return certified, blocks @ (joint * distortion).sum(axis=(1, 2))

    return trial
