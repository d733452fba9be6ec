"""Adds steps to a differentially private release, with its own caps and its own noise.

The new steps are measured as the first ones were, so all of them can be estimated together. Their
units are capped afresh, and the sensitivities are argued in `capped_counts` and `capped_events`.
Nothing is chosen, so the cost is known in advance. It is at most that of the first run.
"""

from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from functools import cached_property
from itertools import pairwise

import numpy as np

from crowdveil.mechanisms import cap_choice
from crowdveil.mechanisms.cap_choice import KNOT_WEIGHT, Choice
from crowdveil.mechanisms.capped_counts import SIZES_SENSITIVITY, steps_sensitivity
from crowdveil.mechanisms.capped_events import MOST_EVENTS, events_sensitivity
from crowdveil.mechanisms.protocol import Measured
from crowdveil.model.arrays import Ints
from crowdveil.model.counted import Counted
from crowdveil.model.errors import InputError
from crowdveil.model.manifest import Guarantee, Terms
from crowdveil.model.measurement import Measurement, Sensitivity
from crowdveil.model.period import Period
from crowdveil.model.pooling import Pooling
from crowdveil.model.publication import Publication, joined_period
from crowdveil.model.unit import Unit
from crowdveil.privacy.accounting import cost, guarantee_of
from crowdveil.privacy.noise_source import NoiseSource
from crowdveil.traces.capping import Units
from crowdveil.traces.event_capping import SampledEvents
from crowdveil.traces.presence import Presence

_CLEAR = 4  # standard deviations by which the first part's units must show, to be a guide
_BY_STEP = ("counts", "totals")


@dataclass(frozen=True)
class ContinuedCounts:
    old: Publication
    period: Period  # the new steps

    def __post_init__(self) -> None:
        if not set(self._sensitivities) <= set(self.old.measurements):
            raise InputError(
                f"The earlier release counts at most {self._cap:,} steps of a person, and set no "
                "budget aside to make up for dropping any. Append at most that many at a time."
            )

    def guarantee(self) -> Guarantee:
        """Of the new steps. Pooling d days multiplies a person's effect on the habits by d."""
        privacy, pooling = self._privacy, self._pooling
        power = 1 if privacy.rho is None else 2
        pooled = sum(days**power for days in pooling.spans_per_pool)
        costs = {
            name: cost(self.old.measurements[name].noise, sensitivity)
            for name, sensitivity in self._sensitivities.items()
        }
        whole = (each * (pooling.spans if n in _BY_STEP else pooled) for n, each in costs.items())
        per_unit = sum(costs.values(), Fraction(0))
        return guarantee_of(per_unit, sum(whole, Fraction(0)), privacy.unit, privacy.delta)

    def measure(self, presence: Presence, source: NoiseSource) -> Measured:
        manifest, planned = self.old.manifest, self._sensitivities
        measurements: dict[str, Measurement] = {}

        def measure(name: str, exact: Ints) -> Measurement:
            noise = self.old.measurements[name].noise
            measurements[name] = source.measure(name, exact, planned[name], noise)
            return measurements[name]

        units, cap, caps = Units(presence, self._pooling), self._cap, manifest.caps
        choice = Choice(cap, 1.0, 0.0)
        if "sizes" in planned:
            knots = cap_choice.size_knots(self._most, cap)
            sizes = measure("sizes", cap_choice.spread_over_knots(units.sizes(self._most), knots))
            if self._events:
                sizes, knots = cap_choice.occupied(sizes, knots, cap_choice.SPARE_SIZES, cap)
            choice = cap_choice.choose_step_cap(sizes, knots, np.zeros(0), 1, given=cap)
        elif self._alike:
            # When the clocks go back a day has a step more, which the cap may drop unmeasured.
            before = max(cap, self._unit.most_steps(self.old.periods[0]))
            unseen = 0 if self._events else self._most / before - 1
            choice = Choice(cap, manifest.scale_factor, max(manifest.scale_error, round(unseen, 6)))
        if self._events:
            sampled = SampledEvents(presence, self._pooling, cap, source.key())
            limits = np.array([caps.most_squared, cap**2])
            if "piles" in planned:
                piles = measure("piles", sampled.by_limit(limits))
                choice = choice.and_then(cap_choice.choose_pile_limit(piles, limits, None, 1))
            kept = sampled.within(int(limits[0]))
        else:
            kept = units.capped(cap, source.key())
        counts = kept.counts()
        if "totals" in planned:
            measure("totals", counts.sum(axis=1))
        if caps.habits and "habits" in planned:
            measure("habits", kept.habits(caps.habits.most_squared, caps.habits.weight))
        measure("counts", counts)
        terms = Terms(
            mechanism="dp",
            counted=manifest.counted,
            privacy=self.guarantee(),
            caps=caps,
            scale_factor=choice.scale_factor,
            scale_error=choice.scale_error,
            budget_split={name: manifest.budget_split[name] for name in measurements},
        )
        return Measured(terms, measurements)

    @cached_property
    def _sensitivities(self) -> dict[str, Sensitivity]:
        """Of everything that will be measured."""
        earlier, cap, limit = self.old.measurements, self._cap, self.old.manifest.caps.most_squared
        steps = steps_sensitivity(min(cap, self._most))
        planned = {"counts": events_sensitivity(cap, limit) if self._events else steps}
        if "totals" in earlier:
            planned["totals"] = events_sensitivity(cap) if self._events else steps
        if self._alike and self._habits_help:
            planned["habits"] = earlier["habits"].sensitivity
        if not self._alike and cap < self._most:  # The old factor would be the wrong one.
            planned["sizes"] = SIZES_SENSITIVITY
            if limit and limit < cap**2:
                planned["piles"] = events_sensitivity(cap)
        return planned

    @cached_property
    def _alike(self) -> bool:
        """Whether the first part's units are a guide to the new ones, and its factor fits them."""
        if sizes := self.old.measurements.get("sizes"):
            noise = (sizes.noise.variance * sizes.noisy.size) ** 0.5
            if sizes.noisy.sum() < max(_CLEAR * noise, KNOT_WEIGHT):
                return False
        return self._longest_unit(self.period) == self._longest_unit(self.old.periods[0])

    def _longest_unit(self, period: Period) -> timedelta:
        """By the local clock, so that a day is a day also when the clocks change."""
        firsts = np.flatnonzero(np.diff(self._unit.span_of_step(period), prepend=-1))
        edges = [*period.edges[firsts].tolist(), period.end]
        clocks = (period.local(second).replace(tzinfo=None) for second in edges)
        return max(end - start for start, end in pairwise(clocks))

    @property
    def _habits_help(self) -> bool:
        """A pool gets the same noise however few days it sums, so a short one is not worth it."""
        first, new = Pooling.of(self.old.periods[0], self._unit), self._pooling
        whole = Pooling.of(joined_period(self.old.period, self.period), self._unit)
        return (
            "habits" in self.old.measurements
            and first.bands == new.bands == whole.bands
            and 2 * min(new.spans_per_pool) >= max(first.spans_per_pool)
        )

    @cached_property
    def _pooling(self) -> Pooling:
        return Pooling.of(self.period, self._unit)

    @property
    def _privacy(self) -> Guarantee:
        assert self.old.manifest.privacy
        return self.old.manifest.privacy

    @property
    def _unit(self) -> Unit:
        return self._privacy.unit

    @property
    def _cap(self) -> int:
        return self.old.manifest.caps.max_steps

    @property
    def _events(self) -> bool:
        return self.old.manifest.counted is Counted.EVENTS

    @property
    def _most(self) -> int:
        return MOST_EVENTS if self._events else self._unit.most_steps(self.period)
