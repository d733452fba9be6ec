"""The policies that `crowdveil.learn` trains. Running them takes only NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from crowdveil.leakage.finite.channels import Dense, kernel_of, normalised
from crowdveil.leakage.finite.policy import REMEMBERED, Policy, Situation
from crowdveil.leakage.layers import Array, forward, new_layers
from crowdveil.model.arrays import Floats

RANK, UNITS = 4, 64


def first_weights(counts: Array, inputs: int, rng: np.random.Generator) -> dict[str, Floats]:
    """Those of a `Steered` that adds Laplace noise, whatever it is shown."""
    vectors = len(counts)
    directions = np.linalg.svd(counts - counts.mean(axis=0), full_matrices=False).U
    directions = directions[:, : min(counts.shape[1], RANK) - 1] * vectors**0.5
    embedding = 0.1 * rng.standard_normal((vectors, RANK))
    embedding[:, 0] = 1
    embedding[:, 1 : 1 + directions.shape[1]] = 0.3 * directions
    first, second, last = new_layers([inputs, UNITS, UNITS, (RANK + 1) * vectors], rng)
    offset = np.zeros((vectors, vectors))
    return dict(offset=offset, embedding=embedding, first=first, second=second, last=last)  # noqa: C408


def steered_logits(weights: Mapping[str, Array], seen: Array, forecast: Array) -> Array:
    """What a network adds to Laplace noise: (histories, counts, releases).

    One of its outputs for each release says how far to trust the `forecast` of the counts.
    """
    xp = seen.__array_namespace__()
    outputs = forward([weights[name] for name in ("first", "second", "last")], seen)
    outputs = outputs.reshape(len(seen), RANK + 1, -1)
    trust = outputs[:, 0].mean(axis=1, keepdims=True) * 4 + outputs[:, 0]
    leaning = trust * xp.log(forecast * forecast.shape[1] + 0.01)
    return weights["offset"] + weights["embedding"] @ outputs[:, 1:] + leaning[:, None]


def belief_features(belief: Array, step: Array, steps: int) -> Array:
    xp = belief.__array_namespace__()
    ends = xp.stack([step == 0, step == steps - 1], axis=1)
    return xp.concat([xp.sqrt(belief * belief.shape[1] + 1e-4) - 0.5, ends], axis=1)


def release_features(latest: Array, scaled_counts: Array) -> Array:
    """`latest` is (histories, REMEMBERED), newest first, with −1 before the first release."""
    xp = latest.__array_namespace__()
    made = latest[:, :, None] >= 0
    described = xp.concat([scaled_counts[latest] * made, ~made], axis=2).reshape(len(latest), -1)
    return xp.concat([described, latest[:, :1] == xp.arange(len(scaled_counts))], axis=1)


def scaled(counts: Array) -> Array:
    return (counts - counts.mean(axis=0)) / counts.std()


@dataclass(frozen=True, eq=False)
class Steered(Policy):
    """log q(r | o) = −price × distortion + offset[o, r] + embedding[o] · network's outputs[r]."""

    offset: Floats  # (counts, releases)
    embedding: Floats  # (counts, RANK)
    first: Floats
    second: Floats
    last: Floats

    @property
    def effort(self) -> int:
        return 300 * self.offset.size

    def table(self, step: int, seen: Floats, forecast: Floats) -> Dense:
        weights = {field.name: getattr(self, field.name) for field in fields(self)}
        logits = steered_logits(weights, seen, forecast) - self.price(step) * self.model.distortion
        return Dense(normalised(kernel_of(logits)))


@dataclass(frozen=True, eq=False)
class Actor(Steered):
    """An actor-critic's actor, which sees the belief. It takes the mode of its Dirichlets."""

    def channel(self, now: Situation) -> Dense:
        seen = belief_features(now.belief, np.full(len(now.belief), now.step), len(self.prices))
        return self.table(now.step, seen, now.law)


@dataclass(frozen=True, eq=False)
class Remembering(Steered):
    """Trained on samples. It sees the latest releases, and knows neither model nor belief."""

    forecast_first: Floats
    forecast_last: Floats

    def channel(self, now: Situation) -> Dense:
        latest = np.full((len(now.belief), REMEMBERED), -1)
        for age, release in enumerate(now.latest):
            latest[:, age] = release
        seen = release_features(latest, scaled(self.model.counts))
        forecast = normalised(kernel_of(forward([self.forecast_first, self.forecast_last], seen)))
        return self.table(now.step, seen, forecast)
