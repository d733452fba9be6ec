"""Policies that need no training: Blahut-Arimoto on what the observer believes."""

from dataclasses import dataclass, field

import numpy as np

from crowdveil.leakage.finite.channels import FLOOR, Weighted, kernel_of, log, normalised
from crowdveil.leakage.finite.model import FiniteModel
from crowdveil.leakage.finite.policy import Policy, Situation
from crowdveil.model.arrays import Floats

_MYOPIC_STEPS = 30  # after which its tables stay as they are


def rounds_for(vectors: int) -> int:
    """Fixed in advance, so that a history gets the same channel in any batch."""
    return int(np.clip(2400 // vectors, 40, 400))


def blahut_arimoto(laws: Floats, kernel: Floats, rounds: int) -> Weighted:
    """For each law, the channel that minimises information minus E log kernel."""
    weights = np.full((len(laws), kernel.shape[1]), 1 / kernel.shape[1], kernel.dtype)
    for _ in range(rounds):
        weights *= laws / (weights @ kernel.T) @ kernel
        np.maximum(weights, FLOOR, out=weights)
    return Weighted(weights, kernel)


@dataclass(frozen=True, eq=False)
class Tilted(Policy):
    """With no tilt it is greedy: each step leaks least, whatever that does to later ones."""

    tilt: Floats  # (counts, releases): credit for releases that also say where people go next

    @property
    def effort(self) -> int:
        return 2 * rounds_for(len(self.tilt)) * self.tilt.size

    def channel(self, now: Situation) -> Weighted:
        is_last = now.step == len(self.prices) - 1
        logits = self.tilt * (not is_last) - self.price(now.step) * self.model.distortion
        return blahut_arimoto(now.law, kernel_of(logits), rounds_for(len(logits)))


def find_tilt(model: FiniteModel, usual: Floats, price: float) -> Floats:
    """Minimises I(X; R) − I(X'; R) + price × distortion when X has the `usual` law.

    What a release says about the next state X' need not be paid for again at the next step.
    """
    usual = np.maximum(usual, FLOOR)[None]
    law = model.law_of_counts(usual)
    tilt, weights = np.zeros_like(model.distortion), np.ones_like(law)
    for _ in range(int(np.clip(3e9 // (usual.size**2 * law.size), 3, 150))):
        kernel = kernel_of(tilt - price * model.distortion)
        for _ in range(4):
            weights = np.maximum(Weighted(weights, kernel).outputs(law), FLOOR)
        likelihoods = (kernel.T / (weights @ kernel.T))[:, model.count_of_state]
        foreseen = model.chain.expect(log(model.chain.predict(normalised(usual * likelihoods))))
        tilt = (model.law_of_counts(usual * foreseen) / law).T
    return tilt


@dataclass(frozen=True, eq=False)
class Myopic(Policy):
    """Erdemir et al.'s baseline: it knows the previous release, and forgets the earlier ones."""

    # By the prices so far. Copies made while the prices are tuned share it.
    _solved: dict[bytes, tuple[Floats, Floats]] = field(default_factory=dict, repr=False)

    def channel(self, now: Situation) -> Weighted:
        previous = now.latest[0] if now.latest else np.zeros(len(now.belief), np.int64)
        weights, _ = self._solve(min(now.step, _MYOPIC_STEPS))
        kernel = kernel_of(-self.price(now.step) * self.model.distortion)
        return Weighted(weights[previous], kernel)

    def _solve(self, step: int) -> tuple[Floats, Floats]:
        """The weights after each release, and the joint law of this release and the next state."""
        key = np.array([self.price(each) for each in range(step + 1)]).tobytes()
        if key not in self._solved:
            model = self.model
            joint = self._solve(step - 1)[1] if step else model.chain.start[None]
            kernel = kernel_of(-self.price(step) * model.distortion)
            laws = normalised(model.law_of_counts(joint))
            weights = blahut_arimoto(laws, kernel, rounds_for(len(kernel))).weights
            totals = (weights @ kernel.T)[:, model.count_of_state]
            released = weights.T @ (joint / totals) * kernel.T[:, model.count_of_state]
            if len(self._solved) > 2 * _MYOPIC_STEPS:
                kept = {old: self._solved[old] for old in self._solved if key.startswith(old)}
                self._solved.clear()
                self._solved.update(kept)
            self._solved[key] = weights, model.chain.predict(released)
        return self._solved[key]


@dataclass(frozen=True, eq=False)
class Silent(Policy):
    """Releases the best guess that the model alone gives, and so leaks nothing."""

    def channel(self, now: Situation) -> Weighted:
        expected = now.law @ self.model.distortion
        guesses = np.zeros_like(expected)
        guesses[np.arange(len(guesses)), expected.argmin(axis=1)] = 1
        return Weighted(guesses, np.ones_like(self.model.distortion))
