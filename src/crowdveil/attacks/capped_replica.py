"""A DP release, run again with the caps and the noise that its manifest states."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from crowdveil.attacks.findings import NoiseCheck
from crowdveil.attacks.footprints import Footprints
from crowdveil.attacks.likelihood_ratio import rates_of_footprints
from crowdveil.attacks.noise_check import against_claims, check_noise, check_sum
from crowdveil.attacks.replica import Sighting, SimulatedRelease
from crowdveil.attacks.stated_cost import POOLED, share_of_needed_noise
from crowdveil.attacks.tracks import Crowd, Layers, Tracks, side_by_side
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.measurement import Measurement, Noise
from crowdveil.model.publication import Measured, MeasuredPart, measured_parts, name_in_part
from crowdveil.releases.methods import estimate_values

_SIGNATURE_DRAWS = 40
_VIEWS = ("counts", "habits")  # Totals vary so much with the crowd that they distract a classifier.


@dataclass(frozen=True, eq=False)
class CappedReplica:
    crowd: Crowd
    measured: Measured
    published: Floats

    @cached_property
    def sighting(self) -> Sighting:
        return self._sighting(self.published, self.measured)

    def without(self, people: Tracks, rng: np.random.Generator) -> Sighting:
        """Which of their steps the cap kept is secret, so they are drawn given the noisy counts."""
        seen, measurements = self.sighting, dict(self.measured.measurements)
        for number, (steps, footprints, own) in enumerate(self._by_part(people), 1):
            where, kept = (own.step, own.cell), 1 / footprints.part.terms.scale_factor
            others = kept * (self.crowd.counts[steps][where] - 1)
            doubt = footprints.part.noise_variance + others * (1 - kept) + 0.01
            added = footprints.draw(own, rng, (seen.readings[steps][where] - others - 0.5) / doubt)
            for kind in added.keys() & footprints.part.measurements.keys():
                old = measurements[name := name_in_part(kind, number)]
                less = old.noisy - added[kind].sum(axis=0).astype(np.int64).reshape(old.noisy.shape)
                measurements[name] = replace(old, noisy=less)
        measured = replace(self.measured, measurements=measurements)
        return self._sighting(np.maximum(self._estimate(measured) + self._frozen, 0), measured)

    def signatures(self, people: Tracks, rng: np.random.Generator) -> list[sparse.csr_array]:
        draws = [self._views(people, rng) for _ in range(_SIGNATURE_DRAWS)]
        return [
            sum(sparse.hstack([part for part, _ in each[kind]], "csr") for each in draws)
            / len(draws)
            for kind in draws[0]
        ]

    def simulate(
        self, people: Tracks, groups: Floats, wanted: Ints, rng: np.random.Generator
    ) -> SimulatedRelease:
        views, first = [], 0
        for added, noise in (part for view in self._views(people, rng).values() for part in view):
            width = added.shape[1]
            exact = groups @ added[:, wanted[(first <= wanted) & (wanted < first + width)] - first]
            views.append(exact + _simulated(noise, exact.shape, rng))
            first += width
        return SimulatedRelease(np.hstack(views))

    def likelihood_ratio(self, people: Tracks, rng: np.random.Generator) -> Floats:
        """This attacker is even told which steps the cap kept. In the small sums that chose the
        caps and the area, a person is taken to show as much as anyone can."""
        shown: list[tuple[sparse.csr_array, Noise]] = []
        for _, footprints, own in self._by_part(people):
            added, spans = footprints.draw(own, rng), footprints.spans_by_pool(own)
            for name, measurement in footprints.part.measurements.items():
                units = spans if name in POOLED else np.ones((people.people, 1))
                if name.startswith("units"):
                    units = np.minimum(spans.sum(axis=1), footprints.pooling.spans**0.5)[:, None]
                most = sparse.csr_array(units * _reach(measurement))
                shown.append((added.get(name, most), measurement.noise))
        return rates_of_footprints(shown)

    def check(self, rng: np.random.Generator) -> NoiseCheck:
        """An empty cell shows the noise alone. So does every cell, if the cap dropped nothing."""
        crowd, residuals = self.crowd, dict[Noise, list[Floats]]()
        for steps, footprints, own in self._by_part(crowd.sample):
            part, counts = footprints.part, crowd.counts[steps]
            weight = part.terms.caps.weight
            sums = footprints.draw(own, rng)["totals"].sum(axis=1) / weight
            for name in {"counts", "totals"} & part.measurements.keys():
                each = part.measurements[name]
                variance = each.noise.variance / weight**2
                check_sum(name, each.noisy / weight, variance, sums, crowd.people)
            known = (counts == 0) | (sums.sum() == counts.sum())
            measured = part.measurements["counts"]
            noise = measured.noisy.reshape(counts.shape) - weight * counts
            residuals.setdefault(measured.noise, []).append(noise[known])
        found = [check_noise(np.concatenate(each), noise) for noise, each in residuals.items()]
        worst = max(found, key=lambda check: (check.too_little, check.values))
        return against_claims(worst, share_of_needed_noise(self.measured.terms, self._parts))

    @cached_property
    def _parts(self) -> list[MeasuredPart]:
        return measured_parts(self.measured.terms, self.measured.measurements, self.crowd.period)

    @cached_property
    def _footprints(self) -> list[Footprints]:
        return list(map(Footprints, self._parts))

    def _by_part(self, people: Tracks) -> Iterator[tuple[slice, Footprints, Tracks]]:
        first = 0
        for footprints in self._footprints:
            end = first + footprints.part.period.steps
            own = people.during(first, end) if len(self._parts) > 1 else people
            yield slice(first, end), footprints, own
            first = end

    def _views(
        self, people: Tracks, rng: np.random.Generator
    ) -> dict[str, list[tuple[sparse.csr_array, Noise]]]:
        views: dict[str, list[tuple[sparse.csr_array, Noise]]] = {}
        for _, footprints, own in self._by_part(people):
            added, measurements = footprints.draw(own, rng), footprints.part.measurements
            for kind in (kind for kind in _VIEWS if kind in measurements):
                views.setdefault(kind, []).append((added[kind], measurements[kind].noise))
        return views

    @cached_property
    def _frozen(self) -> Floats | float:
        """An appended release keeps the rows as they were, before the later steps were known."""
        return self.published - self._estimate(self.measured) if len(self._parts) > 1 else 0.0

    def _estimate(self, measured: Measured) -> Floats:
        values = estimate_values(measured, Layers.base_of(self.crowd.grid), self.crowd.period)
        return side_by_side([each.mean * each.detected for each in values])

    def _sighting(self, published: Floats, measured: Measured) -> Sighting:
        parts = measured_parts(measured.terms, measured.measurements, self.crowd.period)
        by_part = [(part.noise_variance, 1 / part.terms.scale_factor) for part in parts]
        variance, kept = np.repeat(by_part, [part.period.steps for part in parts], axis=0).T
        readings = np.concatenate([part.noisy for part in parts], dtype=np.float64)
        return Sighting(
            published, readings.reshape(published.shape), variance[:, None], kept[:, None]
        )


def _reach(measurement: Measurement) -> float:
    limit, laplace = measurement.sensitivity, measurement.noise.distribution == "discrete_laplace"
    return (limit.l1 or 0) if laplace else float(limit.l2_squared**0.5)


def _simulated(noise: Noise, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """The same law as the kernel's noise, in floating point, which is enough for an attack."""
    if noise.distribution == "discrete_laplace":
        ups, downs = rng.geometric(-np.expm1(-1 / noise.scale), (2, *shape))
        return np.asarray(ups - downs, np.float64)
    if noise.scale > 10:
        return np.rint(rng.normal(0, noise.scale, shape))
    chances = np.exp(-0.5 * ((values := np.arange(-80.0, 81)) / noise.scale) ** 2)
    return rng.choice(values, shape, p=chances / chances.sum())
