"""The differentially private mechanism: capped counts, and cheap measurements that sharpen them.

A unit is present at most once in a step, and `Units` handles each unit without regard to any
other. So adding or removing a unit changes each sum below by that unit's own term and no more.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from numbers import Integral
from typing import ClassVar

import numpy as np

from crowdveil.mechanisms import cap_choice
from crowdveil.mechanisms.cap_choice import KNOT_WEIGHT, Choice
from crowdveil.mechanisms.habits import Habits
from crowdveil.mechanisms.protocol import Measured
from crowdveil.model.arrays import Ints
from crowdveil.model.counted import Counted
from crowdveil.model.errors import InputError
from crowdveil.model.manifest import Caps, Guarantee, HabitCap, Terms
from crowdveil.model.measurement import Measurement, Noise, Sensitivity
from crowdveil.model.period import Period
from crowdveil.model.pooling import Pooling
from crowdveil.model.unit import Unit
from crowdveil.privacy.accounting import Budget
from crowdveil.privacy.noise_source import NoiseSource
from crowdveil.privacy.spending import Spending
from crowdveil.traces.capping import CappedUnits, Units
from crowdveil.traces.presence import Presence

# The most that each side measurement takes, in percent. The counts get the rest, since they alone
# show what is unusual. Person-days are more numerous, so their histograms need less; and pooling
# them costs more over the whole period.
_PERCENT = {
    Unit.PERSON: {"sizes": 5, "totals": 4, "lengths": 2, "habits": 39, "piles": 4},
    Unit.PERSON_DAY: {"sizes": 1, "totals": 2, "lengths": 1, "habits": 21, "piles": 2},
}
# A unit splits KNOT_WEIGHT between two entries of its pool's row of the sizes, and a + b = w with
# a, b ≥ 0 gives a² + b² ≤ w².
SIZES_SENSITIVITY = Sensitivity(KNOT_WEIGHT**2, KNOT_WEIGHT)


@dataclass(frozen=True)
class Kept:
    units: CappedUnits
    choice: Choice
    sensitivity: Sensitivity  # of their counts
    most_squared: int | None = None


@dataclass(frozen=True)
class CappedCounts:
    period: Period
    cells: int
    budget: Budget
    unit: Unit
    max_steps: int | None
    area_share: Fraction = Fraction(0)  # what choosing the area has taken of the budget

    counted: ClassVar[Counted] = Counted.PEOPLE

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
        percent = (1 - self.area_share) / 100
        names = (name for name, useful in self._useful().items() if useful)
        return {name: _PERCENT[self.unit][name] * percent for name in names}

    @property
    def counts_share(self) -> Fraction:
        """The least that is left for the counts."""
        return 1 - sum(self.largest_shares.values(), self.area_share)

    def sensitivity(self, cap: int) -> Sensitivity:
        """Of the counts, and of any sums of them that keep the steps apart."""
        return steps_sensitivity(cap)

    def guarantee(self) -> Guarantee:
        """The whole period's figure is for the costliest split, as the split follows the noise.

        One person is a unit in every span. Counts and totals keep the spans apart, so their
        cost adds up. The other measurements sum a pool's d spans, which multiplies their
        sensitivity by d: that is d² times the ρ, or d times the pure ε. The area is chosen
        from one vote of each person, however many days they have.
        """
        budget, pooling = self.budget, self.pooling
        power = 1 if budget.is_pure else 2
        pooled = sum(share for name, share in self.largest_shares.items() if name != "totals")
        multiple = (
            self.area_share
            + (1 - self.area_share - pooled) * pooling.spans
            + pooled * sum(d**power for d in pooling.spans_per_pool)
        )
        return budget.guarantee(self.unit, multiple)

    def counts_noise(self, cap: int) -> Noise:
        """The most noise that the counts can get under this cap."""
        return self.budget.noise(self.counts_share, self.sensitivity(cap))

    def measure(self, presence: Presence, source: NoiseSource) -> Measured:
        return self.spend(presence, Spending(self.budget, source))

    def spend(self, presence: Presence, spending: Spending) -> Measured:
        """Uses all that `spending` has left."""
        units = Units(presence, self.pooling)
        kept = self._keep(presence, units, self._choose_cap(units, spending), spending)
        choice, counts, habit_cap = kept.choice, kept.units.counts(), None
        if "totals" in self.largest_shares:
            # A unit adds 1 to the total of each of its kept steps, as it does to the counts.
            share, sensitivity = self.largest_shares["totals"], self.sensitivity(choice.cap)
            totals = spending.measure("totals", counts.sum(axis=1), sensitivity, share)
            habit_cap = self._measure_habits(kept, totals, spending)
        spending.measure("counts", counts, kept.sensitivity, spending.left)
        terms = Terms(
            mechanism="dp",
            counted=self.counted,
            privacy=self.guarantee(),
            caps=Caps(
                max_steps=choice.cap,
                chosen_privately=self.max_steps is None and self.most_steps > 1,
                habits=habit_cap,
                most_squared=kept.most_squared,
            ),
            scale_factor=choice.scale_factor,
            scale_error=choice.scale_error,
            budget_split={name: float(share) for name, share in spending.shares.items()},
        )
        return Measured(terms, spending.measurements)

    def _useful(self) -> dict[str, bool]:
        # Habits are worth their share only if each of them sums several steps.
        habits = self.period.steps >= 3 * self.pooling.bands * self.pooling.pools
        return {
            "sizes": self.most_steps > 1,
            "totals": True,
            "lengths": habits and self.most_steps > 1 and not self.budget.is_pure,
            "habits": habits,
        }

    def _choose_cap(self, units: Units, spending: Spending) -> Choice:
        if "sizes" not in self.largest_shares:
            return Choice(self.most_steps, 1.0, 0.0)
        knots = cap_choice.size_knots(self.most_steps, self.max_steps)
        exact = cap_choice.spread_over_knots(units.sizes(self.most_steps), knots)
        sizes = spending.measure("sizes", exact, SIZES_SENSITIVITY, self.largest_shares["sizes"])
        return self._cap_from(sizes, knots)

    def _cap_from(self, sizes: Measurement, knots: Ints) -> Choice:
        hoped = (self._hoped_sensitivity(int(knot)) for knot in knots)
        variances = [self.budget.noise(self.counts_share, each).scale ** 2 for each in hoped]
        return cap_choice.choose_step_cap(
            sizes, knots, np.array(variances), self.cells * self.period.steps, self.max_steps
        )

    def _hoped_sensitivity(self, cap: int) -> Sensitivity:
        return self.sensitivity(cap)

    def _keep(self, presence: Presence, units: Units, cap: Choice, spending: Spending) -> Kept:
        return Kept(units.capped(cap.cap, spending.source.key()), cap, self.sensitivity(cap.cap))

    def _longest_habit(self, cap: int) -> int:
        """A habit's entries sum to at most the cap, and none passes the steps in a span's band."""
        return cap * min(cap, self.pooling.most_steps_in_band)

    def _measure_habits(
        self, kept: Kept, totals: Measurement, spending: Spending
    ) -> HabitCap | None:
        if "habits" not in self.largest_shares:
            return None
        habits = Habits(self.budget, self.pooling, self.largest_shares, spending)
        mean_count = max(float(totals.noisy.mean()) / self.cells, 1e-6)
        noise = self.budget.noise(self.counts_share, kept.sensitivity)
        cap = kept.choice.cap
        return habits.measure(kept.units, cap, self._longest_habit(cap), mean_count, noise.scale)


def steps_sensitivity(cap: int) -> Sensitivity:
    """A unit adds 1 to at most `cap` entries, each in a different step."""
    return Sensitivity(l2_squared=cap, l1=cap)
