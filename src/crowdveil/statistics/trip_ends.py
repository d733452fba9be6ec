"""Trips by the cell and step in which they start, or end. They are bounded as events are."""

from dataclasses import dataclass, replace
from functools import cached_property

from crowdveil.kernel import Price, Rule
from crowdveil.statistics.events import Events


@dataclass(frozen=True)
class Departures(Events):
    counted, capped, rule = "departures", "trips", Rule.DEPARTURES


@dataclass(frozen=True)
class Arrivals(Events):
    counted, capped, rule = "arrivals", "trips", Rule.ARRIVALS

    @cached_property
    def price(self) -> Price:
        """A trip may arrive on the day after its own, so two of a person's days can share a count.
        That doubles their cost in ρ, and leaves that in ε as it is."""
        price = super().price
        if self.budget.is_pure or self._pooling.spans == 1:
            return price
        return replace(price, of_person=price.of_person and 2 * price.of_person)
