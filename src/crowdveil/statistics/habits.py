"""Counts by cell and part of the day, summed over days before the noise is added."""

from fractions import Fraction

from crowdveil.kernel import Bounded, Session
from crowdveil.model.manifest import HabitCap
from crowdveil.model.pooling import BAND_SECONDS, Pooling
from crowdveil.statistics import cap_choice
from crowdveil.statistics.cap_choice import WEIGHT, Choice
from crowdveil.statistics.error_model import Way

_MOST_VARIANCE = 1e17  # well inside what the samplers can draw


def measure_habits(
    kept: Bounded,
    pooling: Pooling,
    session: Session,
    shares: dict[str, Fraction],
    way: Way,
    longest: int,
    mean_count: float,
) -> HabitCap | None:
    """`longest` is the squared length that no habit can pass under the bound."""
    parts = kept.axes[2:] if kept.axes[2].size > 1 else ()
    axes, share = (pooling.pool, pooling.band, kept.axes[1], *parts), shares["habits"]
    limited = "lengths" in shares and longest > way.squared
    choice, weight = Choice(longest, 1.0, 0.0), kept.one * (WEIGHT if limited else 1)
    # The budget is charged by now, so noise that is too large to draw must not stop the release.
    for_one = Way(way.budget, 1, 1, weight).variance(float(share) / 2) * weight**2
    drawable = _MOST_VARIANCE / max(for_one, 1)
    if drawable < (way.cap**2 if way.budget.is_pure else way.squared if limited else longest):
        return None
    if limited:
        limits = cap_choice.length_limits(int(min(longest, drawable)), way.squared)
        votes = kept.sizes_by_norm(pooling.pool, limits, axes[1:])
        lengths = session.measure("lengths", votes, shares["lengths"])
        steps_in_band = len(pooling.band_of_step) / pooling.bands
        variances = limits * pooling.pools / float(2 * share * way.budget.amount) / steps_in_band
        choice = cap_choice.choose_length(lengths, limits, variances, mean_count * way.kept)
    if limited or (kept.one > 1 and not way.budget.is_pure):
        kept = kept.weighted(axes[1:], [choice.cap], [weight // kept.one])
    session.measure("habits", kept.sum(*axes), share)
    return HabitCap(
        most_squared=choice.cap,
        weight=weight,
        band_seconds=BAND_SECONDS,
        scale_factor=choice.scale_factor,
        scale_error=choice.scale_error,
    )
