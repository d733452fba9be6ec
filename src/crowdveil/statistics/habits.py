"""Counts by cell and part of the day, summed over days before the noise is added.

What the bound on the counts took rides along. Most units lose little, so it takes little of their
room, and those who lose much are seen with the habits' whole share of the budget.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from crowdveil.kernel import Bounded, Contributions, Session
from crowdveil.model.axis import Axis
from crowdveil.model.manifest import HabitCap
from crowdveil.model.pooling import BAND_SECONDS, Pooling
from crowdveil.statistics import cap_choice
from crowdveil.statistics.cap_choice import WEIGHT, Choice
from crowdveil.statistics.error_model import Way

# Units that lose under a quarter of the most are summed apart, with a quarter of the noise, if that
# is still so many times a habit's length.
_LIGHTER, _ROOMY = 4, 6
_SHARING = 0.1  # the error of the habits' scale factor, which knows nothing of that room


@dataclass(frozen=True)
class Lost:
    rows: Contributions
    most: int  # that a unit can lose
    room: Fraction

    @cached_property
    def bounded(self) -> Bounded:
        return self.rows.weighted((), [self.most], [1], power=1)


def room_taken(way: Way, limit: int) -> Fraction:
    """The most of the habits' room that losses take on average. Small ones need less precision."""
    return Fraction(math.ceil(20 * min(2 - 2 * way.keeps / limit, 1) ** 2), 100)


def measure_habits(
    kept: Bounded,
    lost: Lost | None,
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
    choice, weight = Choice(longest, 1.0, 0.0), WEIGHT if limited or lost else 1
    drawable = way.drawable(kept.one * weight, share)
    if drawable < (way.cap**2 if way.budget.is_pure else way.squared if limited else longest):
        return None
    if limited:
        limits = cap_choice.length_limits(int(min(longest, drawable)), way.squared)
        votes = kept.sizes_by_norm(pooling.pool, limits, axes[1:])
        lengths = session.measure("lengths", votes, shares["lengths"])
        steps_in_band = len(pooling.band_of_step) / pooling.bands
        variances = limits * pooling.pools / float(2 * share * way.budget.amount) / steps_in_band
        choice = cap_choice.choose_length(lengths, limits, variances, mean_count * way.kept)
    of_losses: list[int] = []
    most = lost and math.ceil(max(lost.most, way.lost / math.sqrt(lost.room)))
    if lost and most and max(4 * choice.cap, (most / WEIGHT) ** 2) < drawable:
        weight, of_losses = _weights(math.sqrt(choice.cap), most)
        rooms, rows = [weight**2 * choice.cap // each**2 for each in of_losses], lost.rows
        layers: list[Axis] = []
        if len(rooms) > 1:
            rows = rows.parted(axes[2:], rooms[0], 2)
            layers.append(rows.axes[-2])
        first = rows.weighted(axes[2:], rooms, of_losses, 2, *layers)
        summed = first.sum_with((axes[0], *layers, *axes[2:]), kept, axes, choice.cap, weight)
        choice = choice.and_then(Choice(0, 1.0, _SHARING))
    elif weight > 1 or (kept.one > 1 and not way.budget.is_pure):
        summed = kept.weighted(axes[1:], [choice.cap], [weight]).sum(*axes)
    else:
        summed = kept.sum(*axes)
    session.measure("habits", summed, share)
    return HabitCap(
        most_squared=choice.cap,
        weight=kept.one * weight,
        band_seconds=BAND_SECONDS,
        scale_factor=choice.scale_factor,
        scale_error=choice.scale_error,
        losses=[kept.one * each for each in of_losses],
    )


def _weights(length: float, most: int) -> tuple[int, list[int]]:
    """Of a habit and of each layer of losses. Losing the `most` takes the room of this length."""
    last = math.ceil(WEIGHT * length / most)
    lighter = [_LIGHTER * last] * (most >= _LIGHTER * _ROOMY * length)
    return math.ceil(last * most / length), [*lighter, last]
