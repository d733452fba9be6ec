"""Upper bounds on what a mechanism leaks about the counts, in bits a step, under one model.

For any guess q at the law of the releases, I(O; R) ≤ E[log p(R | O) − log q(R)]. Noise that is
Gaussian suits the Kalman filter's q, and small whole numbers a negative binomial for each count.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special, stats

from crowdveil.attacks.localisation import History
from crowdveil.attacks.tracks import Crowd
from crowdveil.leakage import crowd_model
from crowdveil.leakage.crowd_model import CrowdModel, regime_of_step
from crowdveil.model.arrays import Floats
from crowdveil.model.pooling import Pooling
from crowdveil.model.publication import Measured

_WORK = 5_000_000  # counts looked at, times the values that each could have had
_MOST_CELLS = 50_000
_STRAY = 0.003  # people to expect where the model expects none


@dataclass(frozen=True, eq=False)
class Bits:
    model: CrowdModel
    crowd: Crowd

    def of_suppression(self, limit: int) -> float:
        """There is no noise, so all of what is shown is leaked."""
        counts, law = self.crowd.counts, stats.nbinom(*self._law)
        nats = -np.where(counts > limit, law.logpmf(counts), law.logcdf(limit))
        return self._per_step(nats)

    def of_laplace(self, scale: float, noisy: Floats, rng: np.random.Generator) -> float:
        truth = self.crowd.counts.ravel()
        values = np.arange(1.5 * truth.max() + 20)
        some = rng.permutation(truth.size)[: max(_WORK // len(values), 200)]
        law = stats.nbinom(*(part.ravel()[some, None] for part in self._law))
        shown = noisy.ravel()[some]
        guess = special.logsumexp(law.logpmf(values) - abs(shown[:, None] - values) / scale, axis=1)
        by_cell = self._per_step(-abs(shown - truth[some]) / scale - guess)
        spread = stats.dlaplace(1 / scale).var() + 1 / 12
        return min(by_cell, self._filtered(1, spread) + self.crowd.grid.size * _spare_bits(scale))

    def of_capped(self, measured: Measured) -> float:
        """In the side measurements people are taken to be independent."""
        assert measured.terms.privacy
        pooling = Pooling.of(self.crowd.period, measured.terms.privacy.unit)
        units_squared = self.crowd.people * sum(days**2 for days in pooling.spans_per_pool)
        terms, bits = measured.terms, 0.0
        for name, part in measured.measurements.items():
            noise, by_step = part.noise.variance, part.noisy.size / len(self.crowd.counts)
            if name == "counts":
                own = self._filtered(1 / terms.scale_factor, noise / terms.caps.weight**2)
            else:
                signal = units_squared * part.sensitivity.l2_squared / part.noisy.size
                own = by_step * math.log2(1 + signal / noise) / 2
            if part.noise.distribution == "discrete_laplace":
                own += by_step * _spare_bits(part.noise.scale)
            bits += own
        return min(bits, self.of_suppression(0))

    def _filtered(self, kept: float, noise: float) -> float:
        """The luck of which steps a cap keeps widens the releases' law, and is no added noise."""
        luck = kept * (1 - kept) * self.crowd.counts.mean()
        variance, memory = kept**2 * self.model.variance, self.model.persistence**2
        predicted, bits = variance, []
        for _ in range(min(self.crowd.period.steps, 200)):
            bits.append(np.log2(1 + (predicted + luck) / noise).sum() / 2)
            remaining = predicted * (noise + luck) / (predicted + noise + luck)
            predicted = memory * remaining + (1 - memory) * variance
        return float(np.mean(bits))

    @cached_property
    def _law(self) -> tuple[Any, Any]:
        """Of each count, as scipy's negative binomial takes it."""
        mean = np.maximum(self.model.typical[regime_of_step(self.crowd.period)], 0)
        mean = 0.95 * mean + 0.05 * mean.mean(axis=0) + _STRAY
        scatter = ((self.crowd.counts - mean) ** 2).sum(axis=0) / mean.sum(axis=0)
        chance = np.broadcast_to(1 / np.maximum(scatter, 1.01), mean.shape)
        return mean * chance / (1 - chance), chance

    def _per_step(self, nats: Floats) -> float:
        return max(float(nats.mean()), 0) * self.crowd.grid.size / math.log(2)


def _spare_bits(scale: float) -> float:
    """No law of whole numbers has more entropy than a Gaussian with 1/12 more variance. Laplace
    noise has this much less."""
    noise = stats.dlaplace(1 / scale)
    gaussian = math.log(2 * math.pi * math.e * (noise.var() + 1 / 12)) / 2
    return float(gaussian - noise.entropy()) / math.log(2)


def fit_for_bits(crowd: Crowd, history: History | None) -> CrowdModel | None:
    """On the history if that is long enough, and otherwise on the period itself."""
    sources: list[History | Crowd] = [history, crowd] if history else [crowd]
    for source in sources:
        period, present = source.period, source.counts.sum(axis=1) > 0
        used = np.isin(period.day_of_step, period.day_of_step[present])
        used &= (np.cumsum(present) > 0) & (np.cumsum(present[::-1])[::-1] > 0)
        if used.sum() >= crowd_model.LEAST_STEPS and crowd.grid.size <= _MOST_CELLS:
            labels = regime_of_step(period)[used], period.day_of_step[used]
            past = crowd_model.History(source.counts[used], *labels, np.zeros(crowd.grid.size))
            return crowd_model.fit_crowd_model(past, crowd.grid, period.slots_per_day)
    return None
