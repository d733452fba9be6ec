"""`pamdrm-agg` at city scale: noisy readings of only what the prior cannot guess."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from crowdveil.domain.manifest import Caps, Guarantee, Leakage, PriorRecord, Terms
from crowdveil.domain.measurement import Noise, Sensitivity
from crowdveil.domain.period import Period
from crowdveil.domain.unit import Unit
from crowdveil.leakage.crowd_model import CrowdModel
from crowdveil.leakage.water_filling import WaterFilling
from crowdveil.mechanisms.protocol import Measured
from crowdveil.privacy.accounting import cost, epsilon_of_rho, float_above
from crowdveil.privacy.noise_source import NoiseSource
from crowdveil.privacy.samplers import gaussian_noise
from crowdveil.traces.presence import Presence


@dataclass(frozen=True)
class LeastLeakage:
    period: Period
    model: CrowdModel
    prior: PriorRecord
    rmse: float
    unit: Unit
    delta: float

    @cached_property
    def _plan(self) -> WaterFilling:
        return WaterFilling.for_rmse(self.model, self.rmse)

    def measure(self, presence: Presence, source: NoiseSource) -> Measured:
        plan = self._plan
        noise = gaussian_noise(Fraction(plan.noise_scale**2))
        # Steps have separate readings, so the squared effects of a unit's steps add up. The
        # sensor was fixed by the prior, so this holds for any traces, however unlike the model.
        effects = np.array(plan.largest_effects(self.period.steps), object)
        spans = self.unit.span_of_step(self.period)
        by_span = np.add.reduceat(effects, np.flatnonzero(np.diff(spans, prepend=-1)))
        sensitivity = Sensitivity(l2_squared=by_span.max())
        readings = source.measure("sensor", plan.read(presence.counts()), sensitivity, noise)
        terms = self._terms(noise, sensitivity, whole_period=Sensitivity(by_span.sum()))
        model = {**self.model.arrays(), "water_level": np.array([plan.water_level])}
        return Measured(terms, {"sensor": readings}, model)

    def _terms(self, noise: Noise, per_unit: Sensitivity, whole_period: Sensitivity) -> Terms:
        rho, rho_whole = (float_above(cost(noise, each)) for each in (per_unit, whole_period))
        steps = self.period.steps
        return Terms(
            mechanism="pamdrm-agg",
            privacy=Guarantee(
                epsilon=epsilon_of_rho(rho, self.delta),
                delta=self.delta,
                unit=self.unit,
                epsilon_whole_period=epsilon_of_rho(rho_whole, self.delta),
                rho=rho,
                rho_whole_period=rho_whole,
            ),
            caps=Caps(max_steps=self.unit.most_steps(self.period)),
            budget_split={"sensor": 1.0},
            leakage=Leakage(
                aggregate_bits_per_step=self._plan.bits(steps) / steps,
                # What is learned of one person is at most the mean divergence from the output
                # without them, and ρ bounds that divergence, in nats.
                worst_user_bits_per_step=rho_whole / (steps * math.log(2)),
                target_rmse=self.rmse,
            ),
            prior=self.prior,
        )
