"""Counts by cell and part of the day, summed over days before the noise is added."""

import math
from fractions import Fraction

from crowdveil.kernel import Bounded, Session
from crowdveil.model.errors import InputError
from crowdveil.model.manifest import HabitCap
from crowdveil.model.pooling import BAND_SECONDS, Pooling
from crowdveil.statistics import cap_choice
from crowdveil.statistics.cap_choice import WEIGHT, Choice


def measure_habits(
    kept: Bounded,
    pooling: Pooling,
    session: Session,
    shares: dict[str, Fraction],
    cap: int,
    longest: int,
    mean_count: float,
    counts_noise: float,
) -> HabitCap | None:
    """`longest` is the squared length that no habit can pass under the cap."""
    budget, axes = session.price.budget, (pooling.pool, pooling.band, kept.axes[1])
    limited = "lengths" in shares and longest > cap
    choice, weight = Choice(longest, 1.0, 0.0), kept.one * (WEIGHT if limited else 1)
    # Habits matter less, and finally not at all, as the counts rise clear of the noise.
    tenths = round(10 / math.hypot(1, 2 * mean_count / counts_noise))
    if tenths <= 3:
        return None
    share = shares["habits"] * Fraction(tenths, 10)
    try:  # The budget is charged by now, so noise that is too large must not stop the release.
        budget.forecast(share / 2, weight * cap, weight**2 * longest)
    except InputError:
        return None
    if limited:
        limits = cap_choice.length_limits(longest, cap)
        votes = kept.sizes_by_norm(pooling.pool, limits, axes[1:])
        lengths = session.measure("lengths", votes, shares["lengths"])
        steps_in_band = len(pooling.band_of_step) / pooling.bands
        variances = limits * pooling.pools / float(2 * share * budget.amount) / steps_in_band
        choice = cap_choice.choose_length(lengths, limits, variances, mean_count)
        kept = kept.weighted(axes[1:], [choice.cap], [WEIGHT])
    session.measure("habits", kept.sum(*axes), share)
    return HabitCap(
        most_squared=choice.cap,
        weight=weight,
        band_seconds=BAND_SECONDS,
        scale_factor=choice.scale_factor,
        scale_error=choice.scale_error,
    )
