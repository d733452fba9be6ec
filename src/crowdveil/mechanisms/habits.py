"""Counts by cell and part of the day, summed over days before the noise is added."""

import math
from dataclasses import dataclass
from fractions import Fraction

from crowdveil.mechanisms import cap_choice
from crowdveil.mechanisms.cap_choice import Choice
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.errors import InputError
from crowdveil.model.manifest import HabitCap
from crowdveil.model.measurement import Sensitivity
from crowdveil.model.pooling import BAND_SECONDS, Pooling
from crowdveil.privacy.accounting import Budget
from crowdveil.privacy.spending import Spending
from crowdveil.traces.capping import CappedUnits

_WEIGHT = 64


@dataclass(frozen=True)
class Habits:
    budget: Budget
    pooling: Pooling
    largest_shares: dict[str, Fraction]
    spending: Spending

    def measure(
        self, kept: CappedUnits, cap: int, longest: int, mean_count: float, counts_noise: float
    ) -> HabitCap | None:
        """`longest` is the squared length that no habit can pass under the cap."""
        share = self.largest_shares["habits"] * _need(mean_count, counts_noise)
        limited = "lengths" in self.largest_shares and longest > cap
        choice, weight = Choice(longest, 1.0, 0.0), _WEIGHT if limited else 1
        if share == 0 or not self._drawable(share, Sensitivity(weight**2 * longest, weight * cap)):
            return None
        if limited:
            limits = cap_choice.habit_limits(longest, cap)
            # A unit adds its number of kept steps, at most the cap, to one entry.
            lengths = self.spending.measure(
                "lengths",
                kept.steps_by_norm(limits),
                Sensitivity(cap**2, cap),
                self.largest_shares["lengths"],
            )
            variances = self._variances(limits, share)
            choice = cap_choice.choose_habit_limit(lengths, limits, variances, mean_count)
        # `habits` holds each unit's term to this length. Its entries sum to weight × steps or less.
        sensitivity = Sensitivity(weight**2 * choice.cap, weight * cap)
        self.spending.measure("habits", kept.habits(choice.cap, weight), sensitivity, share)
        return HabitCap(
            most_squared=choice.cap,
            weight=weight,
            band_seconds=BAND_SECONDS,
            scale_factor=choice.scale_factor,
            scale_error=choice.scale_error,
        )

    def _drawable(self, share: Fraction, sensitivity: Sensitivity) -> bool:
        """The budget is charged by now, so noise that is too large must not stop the release."""
        try:
            self.budget.noise(share, sensitivity)
        except InputError:
            return False
        return True

    def _variances(self, limits: Ints, share: Fraction) -> Floats:
        steps_in_band = len(self.pooling.band_of_step) / self.pooling.bands
        on_sum = limits * self.pooling.pools / float(2 * share * self.budget.amount)
        return on_sum / steps_in_band


def _need(mean_count: float, noise_scale: float) -> Fraction:
    """Habits matter less, and finally not at all, as the counts rise clear of the noise."""
    tenths = round(10 / math.hypot(1, 2 * mean_count / noise_scale))
    return Fraction(tenths if tenths > 3 else 0, 10)
