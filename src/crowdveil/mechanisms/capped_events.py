"""The differentially private mechanism for events, such as cases or pickups.

A unit keeps at most K events, so it adds at most K to the sum of any table of counts. All K may
fall in one cell and step, so its squared length can be K², where that of K steps is only K. Few
units pile up like that. So when K is chosen privately, so is a limit on the squared length, and
the events that would pass it are dropped too.
"""

from dataclasses import dataclass
from functools import cached_property

from crowdveil.mechanisms import cap_choice
from crowdveil.mechanisms.cap_choice import Choice
from crowdveil.mechanisms.capped_counts import CappedCounts, Kept
from crowdveil.model.arrays import Ints
from crowdveil.model.counted import Counted
from crowdveil.model.errors import InputError
from crowdveil.model.measurement import Measurement, Sensitivity
from crowdveil.privacy.spending import Spending
from crowdveil.traces.capping import Units
from crowdveil.traces.event_capping import SampledEvents
from crowdveil.traces.presence import Presence

MOST_EVENTS = 100_000


@dataclass(frozen=True)
class CappedEvents(CappedCounts):
    """Its "steps" are events: `max_steps` is the most that are counted for one unit."""

    counted = Counted.EVENTS

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.max_steps or 0) > MOST_EVENTS:
            raise InputError(f"--max-steps can be at most {MOST_EVENTS:,} events for one unit.")
        if self.max_steps:  # Refuses noise too large to draw, before anything is charged.
            self.budget.noise(self.largest_shares["totals"], self.sensitivity(self.max_steps))

    @cached_property
    def most_steps(self) -> int:
        return MOST_EVENTS

    @property
    def counts_only(self) -> bool:
        return False  # No cap is sure to cover every event.

    def sensitivity(self, cap: int) -> Sensitivity:
        return events_sensitivity(cap)

    def _useful(self) -> dict[str, bool]:
        # Laplace noise follows the sum of a unit's counts, however they are piled.
        return super()._useful() | {"piles": self.max_steps is None and not self.budget.is_pure}

    def _cap_from(self, sizes: Measurement, knots: Ints) -> Choice:
        return super()._cap_from(
            *cap_choice.occupied(sizes, knots, cap_choice.SPARE_SIZES, self.max_steps)
        )

    def _hoped_sensitivity(self, cap: int) -> Sensitivity:
        """What piles cost is weighed when their own limit is chosen."""
        return Sensitivity(cap, cap)

    def _keep(self, presence: Presence, units: Units, cap: Choice, spending: Spending) -> Kept:
        sampled = SampledEvents(presence, self.pooling, cap.cap, spending.source.key())
        limit = Choice(cap.cap**2, 1.0, 0.0)
        if "piles" in self.largest_shares and cap.cap > 1:
            limits = cap_choice.habit_limits(cap.cap**2, cap.cap)
            # A unit adds 1 to one entry for each of its sampled events.
            piles = spending.measure(
                "piles",
                sampled.by_limit(limits),
                self.sensitivity(cap.cap),
                self.largest_shares["piles"],
            )
            piles, limits = cap_choice.occupied(piles, limits, cap_choice.SPARE_PILES)
            variances = limits / float(2 * self.counts_share * self.budget.amount)
            cell_steps = self.cells * self.period.steps
            limit = cap_choice.choose_pile_limit(piles, limits, variances, cell_steps)
        return Kept(
            sampled.within(limit.cap),
            cap.and_then(limit),
            events_sensitivity(cap.cap, limit.cap),
            most_squared=limit.cap,
        )

    def _longest_habit(self, cap: int) -> int:
        return cap**2


def events_sensitivity(cap: int, most_squared: int | None = None) -> Sensitivity:
    """Entries that are never negative and sum to K or less have squares that sum to K² or less."""
    return Sensitivity(l2_squared=most_squared or cap**2, l1=cap)
