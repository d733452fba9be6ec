"""`pamdrm-agg` and `pamdrm-user` at city scale: noisy readings of what the prior cannot guess."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from crowdveil.leakage.linear_sensor import LinearSensor
from crowdveil.mechanisms.protocol import Measured
from crowdveil.model.arrays import Ints
from crowdveil.model.manifest import Caps, Guarantee, Leakage, PriorRecord, Terms
from crowdveil.model.measurement import Noise, Sensitivity
from crowdveil.model.period import Period
from crowdveil.model.unit import Unit
from crowdveil.privacy.accounting import cost, epsilon_of_rho, float_above
from crowdveil.privacy.noise_source import NoiseSource
from crowdveil.privacy.samplers import gaussian_noise
from crowdveil.traces.presence import Presence


@dataclass(frozen=True, eq=False)
class LeastLeakage:
    name: str
    period: Period
    plan: LinearSensor
    prior: PriorRecord
    rmse: float
    unit: Unit
    delta: float
    worst_of_prior: float | None  # bits a step, if the prior shows where each person went
    earlier: Ints | None = None  # noisy readings of the period's first steps, already published

    def guarantee(self) -> Guarantee:
        """What `measure` spends, which is nothing on the earlier steps."""
        return self._guarantee(self._first_step)

    def measure(self, presence: Presence, source: NoiseSource) -> Measured:
        """`presence` covers the steps that are still to be measured."""
        exact = self.plan.read(presence.counts(), opening=self.earlier is None)
        per_unit, _ = self._sensitivities(self._first_step)
        readings = source.measure("sensor", exact, per_unit, self._noise)
        if self.earlier is not None:
            whole = np.vstack([self.earlier, readings.noisy])
            readings = replace(readings, noisy=whole, sensitivity=self._sensitivities(0)[0])
        model = {**self.plan.model.arrays(), **self.plan.arrays()}
        return Measured(self._terms(), {"sensor": readings}, model)

    @property
    def _first_step(self) -> int:
        return 0 if self.earlier is None else len(self.earlier)

    @property
    def _noise(self) -> Noise:
        return gaussian_noise(Fraction(self.plan.noise_scale**2))

    def _sensitivities(self, first_step: int) -> tuple[Sensitivity, Sensitivity]:
        """Of the readings from that step on, to one unit and to all of one person's rows.

        Steps have separate readings, so the squared effects of a unit's steps add up. The sensor
        was fixed by the prior, so this holds for any traces, however unlike the model.
        """
        effects = np.array(self.plan.largest_effects(self.period.steps), object)[first_step:]
        spans = self.unit.span_of_step(self.period)[first_step:]
        by_span = np.add.reduceat(effects, np.flatnonzero(np.diff(spans, prepend=-1)))
        return Sensitivity(by_span.max()), Sensitivity(by_span.sum())

    def _guarantee(self, first_step: int) -> Guarantee:
        rho, rho_whole = (
            float_above(cost(self._noise, s)) for s in self._sensitivities(first_step)
        )
        return Guarantee(
            epsilon=epsilon_of_rho(rho, self.delta),
            delta=self.delta,
            unit=self.unit,
            epsilon_whole_period=epsilon_of_rho(rho_whole, self.delta),
            rho=rho,
            rho_whole_period=rho_whole,
        )

    def _terms(self) -> Terms:
        privacy, steps = self._guarantee(0), self.period.steps
        # What is learned of anyone is at most the mean divergence from the output without them,
        # and ρ bounds that divergence, in nats.
        of_anyone = (privacy.rho_whole_period or 0) / (steps * math.log(2))
        return Terms(
            mechanism=self.name,
            privacy=privacy,
            caps=Caps(max_steps=self.unit.most_steps(self.period)),
            budget_split={"sensor": 1.0},
            leakage=Leakage(
                aggregate_bits_per_step=self.plan.bits(steps) / steps,
                worst_user_bits_per_step=self.worst_of_prior or of_anyone,
                worst_user_of="prior" if self.worst_of_prior else "anyone",
                target_rmse=self.rmse,
            ),
            prior=self.prior,
        )
