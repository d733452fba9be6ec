"""`pamdrm-agg` and `pamdrm-user` at city scale: noisy readings of what the prior cannot guess."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from crowdveil.kernel import CHECK_SHARE, Price, Rule, Sensor, Session
from crowdveil.leakage.linear_sensor import LinearSensor
from crowdveil.leakage.presence_check import rho_to_see
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Caps, Leakage, PriorRecord, Terms
from crowdveil.model.period import Period
from crowdveil.model.publication import Measured, Publication
from crowdveil.model.unit import Unit


@dataclass(frozen=True, eq=False)
class LeastLeakage:
    """The prior fixed the sensor, so its cost holds for any traces, however unlike the model."""

    name: str
    grid: Grid
    period: Period
    plan: LinearSensor
    prior: PriorRecord
    rmse: float
    unit: Unit
    delta: float
    worst_of_prior: float | None  # bits a step, if the prior shows where each person went
    earlier: Publication | None = None  # whose filter this carries on

    @cached_property
    def price(self) -> Price:
        (of_unit, of_person), check = self._rho, self._check
        days = int(self.unit.span_of_step(self.period)[-1]) + 1
        return Price.in_rho(of_unit + check, of_person + days * check, self.unit, self.delta)

    @property
    def known_by(self) -> str | float:
        """What stands for the prior in a ledger's request."""
        return float(self._rho[0]) and f"{float(self._rho[0]):.5g}"

    def measure(self, session: Session) -> Measured:
        (rows,) = session.contributions(self.grid, self.period, Rule.LAST)
        total = self.price.of_unit
        if self._check:
            session.require_someone(rows.units, self._check / total)
        share = self._rho[0] / total if total else Fraction(1)
        readings = session.measure("sensor", rows.through(self._sensor), share)
        rho = float(self.price.of_person or 0)
        if old := self.earlier:
            assert old.manifest.privacy
            rho += old.manifest.privacy.rho_whole_period or 0
            before = old.measurements["sensor"]
            larger = max(before.sensitivity, readings.sensitivity, key=lambda s: s.l2_squared)
            both = before.sensitivity.l2_squared + readings.sensitivity.l2_squared
            limit = larger if self.unit is Unit.PERSON_DAY else replace(larger, l2_squared=both)
            noisy = np.vstack([before.noisy, readings.noisy])
            readings = replace(readings, noisy=noisy, sensitivity=limit)
        steps = len(readings.noisy)
        # What is learned of anyone is at most the mean divergence from the output without them,
        # and ρ bounds that divergence, in nats.
        of_anyone, of_check = (
            cost / (steps * math.log(2)) for cost in (rho, rho - float(self._rho[1]))
        )
        terms = Terms(
            mechanism=self.name,
            privacy=session.guarantee,
            caps=Caps(
                max_steps=steps if self.unit is Unit.PERSON else self.unit.most_steps(self.period)
            ),
            budget_split={"sensor": float(share)},
            leakage=Leakage(
                aggregate_bits_per_step=self.plan.bits(steps) / steps,
                worst_user_bits_per_step=(
                    self.worst_of_prior + of_check if self.worst_of_prior else of_anyone
                ),
                worst_user_of="prior" if self.worst_of_prior else "anyone",
                target_rmse=self.rmse,
            ),
            prior=self.prior,
        )
        model = {**self.plan.model.arrays(), **self.plan.arrays()}
        return Measured(terms, {"sensor": readings}, model)

    @cached_property
    def _sensor(self) -> Sensor:
        return self.plan.sensor(opening=self.earlier is None)

    @cached_property
    def _rho(self) -> list[Fraction]:
        return self._sensor.rho(self.unit.span_of_step(self.period), self.plan.noise_scale)

    @cached_property
    def _check(self) -> Fraction:
        """Nothing where nothing is measured, since the result is then the prior's alone."""
        expected = self.plan.model.typical.sum(axis=1).max()
        return min(rho_to_see(expected), CHECK_SHARE * self._rho[0])
