"""Ways of publishing counts that crowdveil compares itself with, and does not offer."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from crowdveil.attacks.likelihood_ratio import laplace_rates_of_all
from crowdveil.attacks.replica import FALSE_POSITIVE_RATE, OfCounts, Sighting
from crowdveil.attacks.tracks import Tracks
from crowdveil.model.arrays import Floats


class Suppressed(OfCounts):
    """Exact counts, with zero for those up to a limit. A limit of 0 gives the true counts."""

    @classmethod
    def up_to(cls, limit: int, truth: Floats) -> Self:
        def run(counts: Floats, _: object) -> Floats:
            return np.where(counts > limit, counts, 0)

        # A hidden count could be anything up to the limit, and is no evidence against a visit.
        shown = run(truth, None)
        return cls(truth, run, Sighting(shown, shown, (shown == 0) * limit**2 / 3), cellwise=True)

    def likelihood_ratio(self, people: Tracks, rng: np.random.Generator) -> Floats:
        """Without noise, a person is certain as soon as they are in one count that is shown."""
        shown = people.visits @ self.sighting.counts.ravel() > 0
        return np.where(shown, 1.0, [[0.5], [FALSE_POSITIVE_RATE]])


@dataclass(frozen=True, eq=False)
class Dmlm(OfCounts):
    """Discrete Laplace noise on every count, with no cap and no estimation."""

    scale: float = 1.0

    @classmethod
    def with_rmse(cls, rmse: float, truth: Floats, seed: int) -> Self:
        # The variance is 2λ/(1 − λ)², where λ = exp(−1/scale).
        ratio = rmse**2 / (rmse**2 + 1 + math.sqrt(2 * rmse**2 + 1))

        def run(counts: Floats, rng: np.random.Generator) -> Floats:
            up, down = rng.geometric(1 - ratio, (2, *counts.shape))
            noisy: Floats = counts + up - down
            return noisy

        noisy = run(truth, np.random.default_rng(seed))
        sighting = Sighting(np.maximum(noisy, 0), noisy, rmse**2)
        return cls(truth, run, sighting, seed, cellwise=True, scale=-1 / math.log(ratio))

    def likelihood_ratio(self, people: Tracks, rng: np.random.Generator) -> Floats:
        return laplace_rates_of_all(people.visits, np.full(self.truth.size, self.scale))
