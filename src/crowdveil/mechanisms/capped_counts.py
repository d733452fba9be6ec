"""The differentially private mechanism: capped counts, and cheap measurements that sharpen them.

A unit is present at most once in a step, and `Units` handles each unit without regard to any
other. So adding or removing a unit changes each sum below by that unit's own term and no more.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from numbers import Integral

import numpy as np

from crowdveil.domain.arrays import Floats, Ints
from crowdveil.domain.errors import InputError
from crowdveil.domain.manifest import Caps, Guarantee, HabitCap, Terms
from crowdveil.domain.measurement import Measurement, Noise, Sensitivity
from crowdveil.domain.period import Period
from crowdveil.domain.pooling import BAND_SECONDS, Pooling
from crowdveil.domain.unit import Unit
from crowdveil.mechanisms import cap_choice
from crowdveil.mechanisms.cap_choice import KNOT_WEIGHT, Choice
from crowdveil.mechanisms.protocol import Measured
from crowdveil.privacy.accounting import Budget, float_above
from crowdveil.privacy.noise_source import NoiseSource
from crowdveil.privacy.spending import Spending
from crowdveil.traces.capping import CappedUnits, Units
from crowdveil.traces.presence import Presence

# The most that each side measurement takes, in percent. The counts get the rest, since they alone
# show what is unusual. Person-days are more numerous, so their histograms need less; and pooling
# them costs more over the whole period.
_PERCENT = {
    Unit.PERSON: {"sizes": 5, "totals": 4, "lengths": 2, "habits": 39},
    Unit.PERSON_DAY: {"sizes": 1, "totals": 2, "lengths": 1, "habits": 21},
}
_HABIT_WEIGHT = 64


@dataclass(frozen=True)
class CappedCounts:
    period: Period
    cells: int
    budget: Budget
    unit: Unit
    max_steps: int | None

    def __post_init__(self) -> None:
        cap = self.max_steps
        if cap is not None and not (isinstance(cap, Integral) and cap >= 1):
            raise InputError(f"--max-steps must be a whole number from 1 up, not {cap!r}.")
        self.unit.span_of_step(self.period)  # Refuses steps that straddle two units.

    @cached_property
    def pooling(self) -> Pooling:
        return Pooling.of(self.period, self.unit)

    @cached_property
    def most_steps(self) -> int:
        return self.unit.most_steps(self.period)

    @property
    def counts_only(self) -> bool:
        """A given cap that covers every step leaves nothing to choose or to make up for."""
        return self.max_steps is not None and self.max_steps >= self.most_steps

    @cached_property
    def largest_shares(self) -> dict[str, Fraction]:
        """The most that each side measurement can take, whatever the data."""
        if self.counts_only:
            return {}
        # Habits are worth their share only if each of them sums several steps.
        habits = self.period.steps >= 3 * self.pooling.bands * self.pooling.pools
        useful = {
            "sizes": self.most_steps > 1,
            "totals": True,
            "lengths": habits and self.most_steps > 1 and not self.budget.is_pure,
            "habits": habits,
        }
        percents = _PERCENT[self.unit].items()
        return {name: Fraction(percent, 100) for name, percent in percents if useful[name]}

    def guarantee(self) -> Guarantee:
        """The whole period's figure is for the costliest split, as the split follows the noise.

        One person is a unit in every span. Counts and totals keep the spans apart, so their
        cost adds up. The other measurements sum a pool's d spans, which multiplies their
        sensitivity by d: that is d² times the ρ, or d times the pure ε.
        """
        budget, pooling = self.budget, self.pooling
        power = 1 if budget.is_pure else 2
        pooled = sum(share for name, share in self.largest_shares.items() if name != "totals")
        multiple = Fraction(
            (1 - pooled) * pooling.spans + pooled * sum(d**power for d in pooling.spans_per_pool)
        )
        return Guarantee(
            epsilon=budget.epsilon,
            delta=budget.delta,
            unit=self.unit,
            epsilon_whole_period=budget.epsilon_of(multiple),
            rho=None if budget.is_pure else float_above(budget.amount),
            rho_whole_period=None if budget.is_pure else float_above(multiple * budget.amount),
        )

    def counts_noise(self, cap: int) -> Noise:
        """The most noise that the counts can get under this cap."""
        share = 1 - sum(self.largest_shares.values(), Fraction(0))
        return self.budget.noise(share, _capped_sensitivity(cap))

    def measure(self, presence: Presence, source: NoiseSource) -> Measured:
        spending = Spending(self.budget, source)
        units = Units(presence, self.pooling)
        choice = self._choose_cap(units, spending)
        kept = units.capped(choice.cap, source.key())
        counts, sensitivity = kept.counts(), _capped_sensitivity(choice.cap)
        habit_cap = None
        if "totals" in self.largest_shares:
            # A unit adds 1 to the total of each of its kept steps, as it does to the counts.
            share = self.largest_shares["totals"]
            totals = spending.measure("totals", counts.sum(axis=1), sensitivity, share)
            habit_cap = self._measure_habits(kept, choice.cap, totals, spending)
        spending.measure("counts", counts, sensitivity, spending.left)
        terms = Terms(
            mechanism="dp",
            privacy=self.guarantee(),
            caps=Caps(
                max_steps=choice.cap,
                chosen_privately=self.max_steps is None and self.most_steps > 1,
                habits=habit_cap,
            ),
            scale_factor=choice.scale_factor,
            scale_error=choice.scale_error,
            budget_split={name: float(share) for name, share in spending.shares.items()},
        )
        return Measured(terms, spending.measurements)

    def _choose_cap(self, units: Units, spending: Spending) -> Choice:
        if "sizes" not in self.largest_shares:
            return Choice(self.most_steps, 1.0, 0.0)
        knots = cap_choice.size_knots(self.most_steps, self.max_steps)
        # A unit splits KNOT_WEIGHT between two entries of its pool's row, and a + b = w with
        # a, b ≥ 0 gives a² + b² ≤ w².
        sizes = spending.measure(
            "sizes",
            cap_choice.spread_over_knots(units.sizes(self.most_steps), knots),
            Sensitivity(KNOT_WEIGHT**2, KNOT_WEIGHT),
            self.largest_shares["sizes"],
        )
        variances = np.array([self.counts_noise(int(knot)).scale ** 2 for knot in knots])
        return cap_choice.choose_step_cap(
            sizes, knots, variances, self.cells * self.period.steps, self.max_steps
        )

    def _measure_habits(
        self, kept: CappedUnits, cap: int, totals: Measurement, spending: Spending
    ) -> HabitCap | None:
        """Counts by cell and part of the day, summed over days before the noise is added."""
        if "habits" not in self.largest_shares:
            return None
        mean_count = max(float(totals.noisy.mean()) / self.cells, 1e-6)
        share = self.largest_shares["habits"] * _need(mean_count, self.counts_noise(cap).scale)
        if share == 0:
            return None
        # A habit's entries sum to at most the cap, and none passes the steps in a span's band.
        longest = cap * min(cap, self.pooling.most_steps_in_band)
        choice, weight = Choice(longest, 1.0, 0.0), 1
        if "lengths" in self.largest_shares and longest > cap:
            limits = cap_choice.habit_limits(longest, cap)
            # A unit adds its number of kept steps, at most the cap, to one entry.
            lengths = spending.measure(
                "lengths",
                kept.steps_by_norm(limits),
                Sensitivity(cap**2, cap),
                self.largest_shares["lengths"],
            )
            variances = self._habit_variances(limits, share)
            choice = cap_choice.choose_habit_limit(lengths, limits, variances, mean_count)
            weight = _HABIT_WEIGHT
        # `habits` holds each unit's term to this length. Its entries sum to weight × steps or less.
        sensitivity = Sensitivity(weight**2 * choice.cap, weight * cap)
        spending.measure("habits", kept.habits(choice.cap, weight), sensitivity, share)
        return HabitCap(
            most_squared=choice.cap,
            weight=weight,
            band_seconds=BAND_SECONDS,
            scale_factor=choice.scale_factor,
            scale_error=choice.scale_error,
        )

    def _habit_variances(self, limits: Ints, share: Fraction) -> Floats:
        steps_in_band = self.period.steps / self.pooling.bands
        on_sum = limits * self.pooling.pools / float(2 * share * self.budget.amount)
        return on_sum / steps_in_band


def _capped_sensitivity(cap: int) -> Sensitivity:
    """A unit adds 1 to at most `cap` entries, each in a different step."""
    return Sensitivity(l2_squared=cap, l1=cap)


def _need(mean_count: float, noise_scale: float) -> Fraction:
    """Habits matter less, and finally not at all, as the counts rise clear of the noise."""
    tenths = round(10 / math.hypot(1, 2 * mean_count / noise_scale))
    return Fraction(tenths if tenths > 3 else 0, 10)
