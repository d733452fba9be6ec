"""A least-leakage release at city scale, run again with the sensor that its folder stores."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from crowdveil.attacks.findings import NoiseCheck
from crowdveil.attacks.likelihood_ratio import gaussian_rates
from crowdveil.attacks.noise_check import against_claims, check_noise
from crowdveil.attacks.replica import Sighting, SimulatedRelease
from crowdveil.attacks.stated_cost import share_of_sensors_noise
from crowdveil.attacks.tracks import Crowd, Tracks
from crowdveil.estimate.protocol import Estimate
from crowdveil.leakage.crowd_model import regime_of_step
from crowdveil.leakage.linear_sensor import LinearSensor
from crowdveil.leakage.sensors import sensor_from
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.measurement import Measurement
from crowdveil.model.publication import Measured
from crowdveil.releases.methods import estimate_counts


@dataclass(frozen=True, eq=False)
class SensorReplica:
    """The classifier has two views of a step's readings y, from the sensor C and the counts'
    covariance P: the matched filter z = Cᵀ(CPCᵀ + I)⁻¹y, and the counts Pz that they suggest."""

    crowd: Crowd
    measured: Measured
    published: Floats

    @cached_property
    def sighting(self) -> Sighting:
        return Sighting(self.published, self.published, self._sensor.cell_variance)

    def without(self, people: Tracks, rng: np.random.Generator) -> Sighting:
        less = self._readings.noisy - self._sensor.sensor().read(people.counts().astype(np.int64))
        counts = self._estimate(replace(self._readings, noisy=less)).mean
        return replace(self.sighting, counts=counts, readings=counts)

    def signatures(self, people: Tracks, rng: np.random.Generator) -> list[sparse.csr_array]:
        return [people.visits, people.visits]

    def simulate(
        self, people: Tracks, groups: Floats, wanted: Ints, rng: np.random.Generator
    ) -> SimulatedRelease:
        typical = self._sensor.model.typical[regime_of_step(self.crowd.period)]
        values, views = [], np.zeros((2, *people.shape))
        for group in groups:
            surprise = (group @ people.visits).reshape(people.shape) - typical
            for cells, first, later, matched, covariance in self._blocks:
                exact = np.vstack([surprise[:1, cells] @ first.T, surprise[1:, cells] @ later.T])
                # The lattice is so fine that the discrete Gaussian is a continuous one.
                filtered = rng.normal(exact) @ matched
                views[:, :, cells] = filtered, typical[:, cells] + filtered @ covariance
            values.append(views.ravel()[wanted])
        return SimulatedRelease(np.array(values))

    def likelihood_ratio(self, people: Tracks, rng: np.random.Generator) -> Floats:
        """A person adds one column of the sensor to the readings of each of their steps."""
        by_visit = self._effects[np.minimum(people.step, 1), people.cell]
        return gaussian_rates(np.bincount(people.person, by_visit, people.people).astype(float))

    def check(self, rng: np.random.Generator) -> NoiseCheck:
        residuals = self._readings.noisy - self._sensor.sensor().read(self.crowd.counts)
        found, period = check_noise(residuals, self._readings.noise), self.crowd.period
        rho = self._effects.max(axis=1)[np.minimum(np.arange(period.steps), 1)] / 2
        gaussian = self._readings.noise.distribution == "discrete_gaussian"
        share = share_of_sensors_noise(self.measured.terms, rho, period) if gaussian else 0.0
        return against_claims(found, share)

    @cached_property
    def _effects(self) -> Floats:
        """The squared length of each cell's column in units of the noise, first and later."""
        effects = np.zeros((2, self.crowd.counts.shape[1]))
        for cells, first, later, _, _ in self._blocks:
            effects[:, cells] = (first**2).sum(axis=0), (later**2).sum(axis=0)
        return effects

    @cached_property
    def _sensor(self) -> LinearSensor:
        return sensor_from(self.measured.model)

    @property
    def _readings(self) -> Measurement:
        return self.measured.measurements["sensor"]

    @cached_property
    def _blocks(self) -> list[tuple[Ints, Floats, Floats, Floats, Floats]]:
        """Cells, the first and the later sensor in units of the noise, the filter, and P."""
        model, scale, blocks = self._sensor.model, self._readings.noise.scale, []
        for block, basis in zip(self._sensor.blocks(), model.bases, strict=True):
            first, later = block.first / scale, block.later / scale
            covariance = basis * model.variance[block.cells] @ basis.T
            matched: Floats = linalg.solve(later @ covariance @ later.T + np.eye(len(later)), later)
            blocks.append((block.cells, first, later, matched, covariance))
        return blocks

    def _estimate(self, readings: Measurement) -> Estimate:
        terms, model, crowd = self.measured.terms, self.measured.model, self.crowd
        return estimate_counts(
            Measured(terms, {"sensor": readings}, model), crowd.grid, crowd.period
        )
