"""A least-leakage release at city scale, run again with the sensor that its folder stores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from crowdveil.attacks.findings import NoiseCheck
from crowdveil.attacks.likelihood_ratio import gaussian_rates
from crowdveil.attacks.noise_check import check_noise
from crowdveil.attacks.replica import Sighting, SimulatedRelease
from crowdveil.attacks.tracks import Crowd, Tracks
from crowdveil.domain.arrays import Floats, Ints
from crowdveil.domain.measurement import Measurement
from crowdveil.estimate.protocol import Estimate


@dataclass(frozen=True, eq=False)
class SensorReplica:
    crowd: Crowd
    read: Callable[[Floats], Floats]  # linear, from counts to exact readings
    estimate: Callable[[Measurement], Estimate]
    readings: Measurement
    published: Floats

    @cached_property
    def sighting(self) -> Sighting:
        return Sighting(self.published, self.published, self.estimate(self.readings).variance)

    def without(self, people: Tracks, rng: np.random.Generator) -> Sighting:
        counts = self._counts(self.readings.noisy - self.read(people.counts()))
        return Sighting(counts, counts, self.sighting.noise_variance)

    def signatures(self, people: Tracks, rng: np.random.Generator) -> list[sparse.csr_array]:
        return [people.visits]

    def simulate(
        self, people: Tracks, groups: Floats, wanted: Ints, rng: np.random.Generator
    ) -> SimulatedRelease:
        exact = (self.read((group @ people.visits).reshape(people.shape)) for group in groups)
        # The lattice is so fine that a rounded Gaussian is the discrete one.
        noisy = (rng.normal(each, self.readings.noise.scale) for each in exact)
        return SimulatedRelease(np.array([self._counts(each).ravel()[wanted] for each in noisy]))

    def likelihood_ratio(self, people: Tracks, rng: np.random.Generator) -> Floats:
        alone = (people.take(np.array([person])).counts() for person in range(people.people))
        squared = np.array([np.sum(self.read(counts) ** 2) for counts in alone])
        return gaussian_rates(squared / self.readings.noise.variance)

    def check(self, rng: np.random.Generator) -> NoiseCheck:
        residuals = self.readings.noisy - self.read(self.crowd.counts)
        return check_noise(residuals, self.readings.noise.variance)

    def _counts(self, noisy: Floats) -> Floats:
        return self.estimate(replace(self.readings, noisy=np.rint(noisy).astype(np.int64))).mean
