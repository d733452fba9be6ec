"""Distinct people by cell and step, of whom one can count in several cells.

A unit's counts are all 1, so their squared length is their number, as for people. But it may have
many in a step, and few units come near the most there could be, as for events.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from crowdveil.kernel import Bounded, Budget, Contributions, Rule, Session
from crowdveil.statistics.cap_choice import Choice, Sizes
from crowdveil.statistics.counts import People
from crowdveil.statistics.error_model import Way
from crowdveil.statistics.events import MOST_EVENTS, Events


@dataclass(frozen=True)
class Visitors(Events):
    counted, capped, rule = "visitors", "visits", Rule.ANY

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "max_steps", self.max_steps and min(self.max_steps, self.most))

    @cached_property
    def most(self) -> int:
        return max(min(self.grid.size * self.unit.most_steps(self.period), MOST_EVENTS), 2)

    def _useful(self) -> dict[str, bool]:
        return super()._useful() | {"piles": False}

    def _longest(self, cap: int) -> int:
        return cap

    def _longest_habit(self, way: Way) -> int:
        return People._longest_habit(self, way)

    def _ways(self, sizes: Sizes, budget: Budget) -> Iterator[Way]:
        for cap in [self.max_steps] if self.max_steps else sizes.knots.tolist():
            yield sizes.bounded(budget, cap, cap)
            if not (self.max_steps or budget.is_pure) and cap < sizes.most:
                yield sizes.bounded(budget, sizes.most, cap, sizes.knots)

    def _keep(
        self, rows: Contributions, way: Way, sizes: Sizes | None, session: Session
    ) -> tuple[Bounded, Way, Choice]:
        """A weight of 1 changes nothing, but has the kernel enforce the squared length."""
        kept = rows.capped(way.cap).weighted(rows.axes[:2], [way.squared], [way.weight])
        return kept, way, Choice.of(way)
