"""A policy that a small network steers, from what the observer believes."""

from dataclasses import dataclass

import numpy as np

from crowdveil.leakage.finite.blahut import blahut_arimoto
from crowdveil.leakage.finite.channels import Dense, kernel_of, normalised
from crowdveil.leakage.finite.policy import Policy, Situation
from crowdveil.model.arrays import Floats

_ROUNDS = 20
_LEAST_WEIGHT = 1e-3  # of a release that greedy drops, so that training can bring it back


@dataclass(frozen=True, eq=False)
class Network(Policy):
    """log q(r | o) = greedy's + offset[o, r] + embedding[o] · steering(belief)[r].

    What a release costs one person is linear in the counts, hence the low rank.
    """

    greedy_price: Floats  # one number
    offset: Floats  # (counts, releases)
    embedding: Floats  # (counts, rank)
    hidden: Floats  # (features, units)
    output: Floats  # (units, rank × releases)

    @property
    def effort(self) -> int:
        return 300 * self.offset.size

    def channel(self, now: Situation) -> Dense:
        steering = self.steering(np.tanh(self.features(now) @ self.hidden))
        return Dense(normalised(kernel_of(self.logits(now, steering).astype(np.float64))))

    def features(self, now: Situation) -> Floats:
        flags = [1, now.step == 0, now.step == len(self.prices) - 1]
        features = np.hstack([np.sqrt(now.belief), np.tile(flags, (len(now.belief), 1)) / 2])
        return features.astype(self.hidden.dtype)

    def steering(self, units: Floats) -> Floats:
        """(histories, rank, releases)"""
        return (units @ self.output).reshape(len(units), self.embedding.shape[1], -1)

    def logits(self, now: Situation, steering: Floats) -> Floats:
        distortion = self.model.distortion
        kernel = kernel_of(-self.greedy_price * distortion)
        weights = blahut_arimoto(now.law, kernel, _ROUNDS).weights + _LEAST_WEIGHT / len(kernel)
        logits = self.embedding @ steering
        logits += (self.offset - self.price(now.step) * distortion).astype(logits.dtype)
        logits += np.log(weights).astype(logits.dtype)[:, None]
        return logits
