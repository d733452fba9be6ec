"""A DP release, run again with the caps and the noise that its manifest states."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from crowdveil.attacks.findings import NoiseCheck
from crowdveil.attacks.footprints import Footprints
from crowdveil.attacks.likelihood_ratio import gaussian_rates, laplace_rates_of_all
from crowdveil.attacks.noise_check import against_claims, check_noise, check_sum
from crowdveil.attacks.replica import Sighting, SimulatedRelease
from crowdveil.attacks.stated_cost import POOLED, share_of_needed_noise
from crowdveil.attacks.tracks import Crowd, Tracks
from crowdveil.estimate.estimators import estimate_counts
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.manifest import Terms
from crowdveil.model.measurement import Measurement
from crowdveil.privacy.randomness import Randomness
from crowdveil.privacy.samplers import draw, gaussian_noise, laplace_noise

_SIGNATURE_DRAWS = 40


@dataclass(frozen=True, eq=False)
class CappedReplica:
    crowd: Crowd
    terms: Terms
    measurements: dict[str, Measurement]
    published: Floats

    @cached_property
    def sighting(self) -> Sighting:
        return self._sighting(self.published, self.measurements)

    def without(self, people: Tracks, rng: np.random.Generator) -> Sighting:
        """Which of their steps the cap kept is secret, so they are drawn given the noisy counts."""
        seen, where = self.sighting, (people.step, people.cell)
        kept = np.broadcast_to(seen.kept, people.shape)[where]
        others = kept * (self.crowd.counts[where] - 1)
        doubt = self.measurements["counts"].noise.variance + others * (1 - kept) + 0.01
        added = self._footprints.draw(people, rng, (seen.readings[where] - others - 0.5) / doubt)
        measurements = dict(self.measurements)
        for name in added.keys() & measurements.keys():
            noisy = measurements[name].noisy
            less = noisy - added[name].sum(axis=0).astype(np.int64).reshape(noisy.shape)
            measurements[name] = replace(measurements[name], noisy=less)
        return self._sighting(
            np.maximum(self._estimate(measurements) + self._frozen, 0), measurements
        )

    def signatures(self, people: Tracks, rng: np.random.Generator) -> list[sparse.csr_array]:
        draws = [self._footprints.draw(people, rng) for _ in range(_SIGNATURE_DRAWS)]
        return [sum(each[name] for each in draws) / len(draws) for name in self._views]

    def simulate(
        self, people: Tracks, groups: Floats, wanted: Ints, rng: np.random.Generator
    ) -> SimulatedRelease:
        added, randomness = self._footprints.draw(people, rng), Randomness(rng.bytes)
        views, first = [], 0
        for name in self._views:
            width, noise = added[name].shape[1], self.measurements[name].noise
            exact = (
                groups
                @ added[name][:, wanted[(first <= wanted) & (wanted < first + width)] - first]
            )
            gaussian = noise.distribution == "discrete_gaussian"
            drawable = (gaussian_noise if gaussian else laplace_noise)(noise.parameter)
            views.append(exact + draw(drawable, exact.size, randomness).reshape(exact.shape))
            first += width
        return SimulatedRelease(np.hstack(views))

    def likelihood_ratio(self, people: Tracks, rng: np.random.Generator) -> Floats:
        """This attacker is even told which steps the cap kept. In the small histograms that chose
        the caps and the area, a person is taken to show as much as anyone can."""
        added = self._footprints.draw(people, rng)
        spans = self._footprints.spans_by_pool(people)
        pure = self.measurements["counts"].noise.distribution == "discrete_laplace"
        parts = []
        for name, measurement in self.measurements.items():
            limit = measurement.sensitivity
            most = (limit.l1 or 0) if pure else limit.l2_squared**0.5
            kind, _, number = name.partition("/")  # An appended part's are such as `sizes/2`.
            units = np.ones((people.people, 1), np.int64)
            if kind in POOLED:
                units = spans[:, self._footprints.pools(int(number or 1) - 1)]
            part = added[name] if name in added else sparse.csr_array(units * most)
            parts.append((part, np.full(part.shape[1], measurement.noise.scale)))
        footprints = sparse.hstack([part for part, _ in parts], format="csr")
        scales = np.concatenate([scale for _, scale in parts])
        if not pure:
            return gaussian_rates(footprints.power(2) @ scales**-2)
        return laplace_rates_of_all(footprints, scales)

    def check(self, rng: np.random.Generator) -> NoiseCheck:
        """An empty cell shows the noise alone. So does every cell, if the cap dropped nothing."""
        crowd, counts = self.crowd, self.measurements["counts"]
        sums = self._footprints.draw(crowd.sample, rng)["totals"].sum(axis=1)
        for name in {"counts", "totals"} & self.measurements.keys():
            part = self.measurements[name]
            check_sum(name, part.noisy.astype(np.float64), part.noise.variance, sums, crowd.people)
        known = (crowd.counts == 0) | (sums.sum() == crowd.counts.sum())
        found = check_noise((counts.noisy - crowd.counts)[known], counts.noise)
        return against_claims(
            found, share_of_needed_noise(self.terms, self.measurements, crowd.period)
        )

    @cached_property
    def _footprints(self) -> Footprints:
        return Footprints.of(self.terms, self.crowd.period)

    @cached_property
    def _frozen(self) -> Floats | float:
        """An appended release keeps the rows as they were, before the later steps were known."""
        return self.published - self._estimate(self.measurements) if self.terms.parts else 0.0

    def _estimate(self, measurements: dict[str, Measurement]) -> Floats:
        estimate = estimate_counts(self.terms, measurements, {}, self.crowd.grid, self.crowd.period)
        return estimate.mean * estimate.detected

    @property
    def _views(self) -> list[str]:
        """The classifier's. Totals vary so much with the crowd that they would only distract it."""
        return [name for name in ("counts", "habits") if name in self.measurements]

    def _sighting(self, published: Floats, measurements: dict[str, Measurement]) -> Sighting:
        counts = measurements["counts"]
        readings = counts.noisy.astype(np.float64)
        kept = 1 / self.terms.scale_factors(len(readings))[:, None]
        return Sighting(published, readings, counts.noise.variance, kept)
