"""People by cell and step: capped counts, and cheap measurements that sharpen them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from numbers import Integral
from typing import ClassVar

import numpy as np

from crowdveil.kernel import (
    CHECK_SHARE,
    PURE_CHECK,
    Bounded,
    Budget,
    Contributions,
    Price,
    Rule,
    Session,
)
from crowdveil.model.arrays import Ints
from crowdveil.model.axis import Axis
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Caps, Terms
from crowdveil.model.measurement import Measurement, Noise
from crowdveil.model.period import Period
from crowdveil.model.pooling import Pooling
from crowdveil.model.publication import Measured
from crowdveil.model.unit import Unit
from crowdveil.statistics import cap_choice
from crowdveil.statistics.cap_choice import Choice, Sizes
from crowdveil.statistics.error_model import Way
from crowdveil.statistics.habits import Lost, measure_habits, room_taken
from crowdveil.statistics.shares import Shares

_BY_VALUE = ("counts", "totals", "habits", "losses", "dropped")  # by a breakdown, last
_DROPPED_SHARE = Fraction(5, 100)
_UNITS_TO_NOISE = 30  # in a bin of sizes, for each root of the largest size: more would be wasted


@dataclass(frozen=True)
class People:
    """Each counts once in a step, in the cell of their last fix there."""

    grid: Grid
    period: Period
    budget: Budget
    unit: Unit
    max_steps: int | None

    counted: ClassVar[str] = "people"
    capped: ClassVar[str] = "steps"  # what `max_steps` limits
    rule: ClassVar[Rule] = Rule.LAST

    def __post_init__(self) -> None:
        cap = self.max_steps
        if cap is not None and not (isinstance(cap, Integral) and cap >= 1):
            raise InputError(f"--max-steps must be a whole number from 1 up, not {cap!r}.")
        self.unit.span_of_step(self.period)  # Refuses steps that straddle two units.

    @cached_property
    def most(self) -> int:
        """The highest cap that could matter."""
        return self.unit.most_steps(self.period)

    @cached_property
    def price(self) -> Price:
        """For the costliest split, as the split follows the noise."""
        pooling = self._pooling
        price = Price.of(self.budget, self.unit, pooling.spans_per_pool, self._shares.pooled)
        either = price.or_pure(pooling.spans)
        return either if self._quietest(either, self._least_cap).budget.is_pure else price

    def forecast(self, cap: int) -> Noise:
        """The most noise that the counts get under this cap, with no ledger and enough units."""
        way = self._quietest(self.price, cap)
        sizes = self._shares.of_sizes(self.budget, [way.budget]) + self._second_look(way.budget)
        left = 1 - CHECK_SHARE - sizes
        share = self._shares.least_for_counts(way, self.most)
        share -= _DROPPED_SHARE * self._has_tail(way.budget)
        return way.budget.forecast(share * left, cap, way.squared)

    def measure(self, session: Session) -> Measured:
        (rows,) = session.contributions(self.grid, self.period, self.rule)
        # Where Laplace noise is the quieter under any cap, the check must not rule it out.
        left = float(1 - PURE_CHECK * CHECK_SHARE)
        stay_pure = self._quietest(self.price, self.max_steps or self.most, left).budget.is_pure
        return self.spend(rows, session, session.require_someone(rows.units, stay_pure=stay_pure))

    def spend(self, rows: Contributions, session: Session, units: float = 0) -> Measured:
        """Uses all that the session has left. About so many `units` have been seen."""
        step, cell, part = rows.axes
        parts, cell_steps = (part,) if part.size > 1 else (), step.size * cell.size * part.size
        sizes, way = self._choose(rows, session, units, cell_steps)
        mean, limit = (sizes.total / cell_steps, sizes.most) if sizes else (0.0, self.most)
        if_pure = (
            self._best_way(sizes, [Budget(self.budget.epsilon, 0)], cell_steps).noise / way.noise
        )
        left = session.left
        kept, way, choice = self._keep(rows, way, sizes, session)
        counts, habits, lost = kept.sum(step, cell, *parts), None, None
        if not mean and (share := self._shares.at_most(way, limit).get("totals")):
            totals = session.measure("totals", kept.sum(step, *parts), share * left)
            mean = max(float(totals.noisy.sum()), 1) / cell_steps
        split = self._shares.best(way, limit, mean, "totals" in session.shares)[1] if mean else {}
        shares = {name: share * left for name, share in split.items()}
        if "totals" in shares.keys() - session.shares.keys():
            session.measure("totals", kept.sum(step, *parts), shares["totals"])
        riding = self._shares.rides(way, limit, shares)
        # Under a breakdown, the capped may all have one value.
        uneven = choice.scale_factor > 1.01 and bool(parts or self._has_tail(way.budget))
        uneven &= limit**2 < way.drawable(kept.one, _DROPPED_SHARE * left)
        if riding or "losses" in shares or uneven:
            # A unit that lost more would be left out. Rounding a weight down takes a little more.
            keeps = way.keeps if self.capped == "steps" else 0
            most = min(math.ceil(limit - keeps + limit / kept.one * (kept.one > 1)), limit)
            lost = Lost(rows.capped(limit).less(kept), most, room_taken(way, limit))
        if lost and "losses" in shares:
            by = self._shares.axis_of_losses
            session.measure("losses", lost.bounded.sum(by, cell, *parts), shares["losses"])
        if lost and uneven:
            by = Axis.by_step("day", self._pooling.span_of_step)
            session.measure("dropped", lost.bounded.sum(by, *parts), _DROPPED_SHARE * left)
        if "habits" in shares:
            longest, along = self._longest_habit(way), lost if riding else None
            habits = measure_habits(kept, along, self._pooling, session, shares, way, longest, mean)
        session.measure("counts", counts, session.left)
        if uneven and not parts:
            choice = choice.remeasured(session.measurements)
        terms = Terms(
            mechanism="dp",
            counted=self.counted,
            privacy=session.guarantee,
            caps=Caps(
                max_steps=way.cap,
                of=self.capped,
                chosen_privately=self.max_steps is None,
                weight=kept.one,
                habits=habits,
                most_squared=way.squared if kept.one > 1 or self.capped != "steps" else None,
                most_counted=limit,
            ),
            scale_factor=choice.scale_factor,
            scale_error=choice.scale_error,
            budget_split={name: float(share) for name, share in session.shares.items()},
            noise_if_pure=round(if_pure, 3),
            by_value=[name for name in _BY_VALUE if parts and name in session.measurements],
        )
        return Measured(terms, session.measurements)

    @cached_property
    def _pooling(self) -> Pooling:
        return Pooling.of(self.period, self.unit)

    @cached_property
    def _shares(self) -> Shares:
        wanted = frozenset(name for name, useful in self._useful().items() if useful)
        return Shares(self._pooling, self.grid.size, self.unit is Unit.PERSON_DAY, wanted)

    def _useful(self) -> dict[str, bool]:
        if self._covers_all:
            return {}
        several = dict.fromkeys(("sizes", "lengths", "losses"), self.most > 1)
        return several | {"totals": True, "habits": True}

    @property
    def _covers_all(self) -> bool:
        """A given cap that covers every step leaves nothing to choose or to make up for."""
        return self.max_steps is not None and self.max_steps >= self.most

    @property
    def _least_cap(self) -> int:
        return min(self.max_steps or 1, self.most)

    def _quietest(self, price: Price, cap: int, if_pure: float = 1) -> Way:
        """The counts get only that part of a pure budget."""
        ways = (Way(each.budget, cap, self._longest(cap)) for each in price.branches)
        return min(ways, key=lambda way: way.variance(if_pure if way.budget.is_pure else 1))

    def _longest(self, cap: int) -> int:
        """The squared length that a unit's counts can reach."""
        return cap

    def _longest_habit(self, way: Way) -> int:
        return way.squared * min(way.cap, self._pooling.most_steps_in_band)

    def _choose(
        self, rows: Contributions, session: Session, units: float, cell_steps: int
    ) -> tuple[Sizes | None, Way]:
        """Settles the kind of noise. A cap that is given has done so already, in the price."""
        budgets, sizes = session.budgets[: 1 if self.max_steps else 2], None
        enough = units / _UNITS_TO_NOISE / math.sqrt(self.most)
        if share := self._shares.of_sizes(self.budget, session.budgets, enough):
            knots = cap_choice.size_knots(self.most, self.max_steps)
            spread = cap_choice.spread_over(knots)
            votes = rows.histogram(self._pooling.pool, np.arange(1, self.most + 1), spread=spread)
            seen = session.measure("sizes", votes, share)
            sizes = Sizes.of(seen, knots, self._plausible(seen, knots))
        way = self._best_way(sizes, budgets, cell_steps)
        session.choose(way.budget)
        if (
            sizes
            and (share := self._second_look(way.budget))
            and self._shares.in_doubt(way, sizes.most, sizes.total / cell_steps)
        ):
            seen = cap_choice.merged(seen, session.measure("sizes again", votes, share))
            sizes = Sizes.of(seen, knots, self._plausible(seen, knots))
            way = self._best_way(sizes, [way.budget], cell_steps)
        return sizes, way

    def _second_look(self, budget: Budget) -> Fraction:
        """The most for the sizes again. A person-day's price in ρ has no room for it."""
        no_room = self.unit is Unit.PERSON_DAY and not budget.is_pure
        if self.max_steps or self.most == 1 or no_room or self._has_tail(budget):
            return Fraction(0)
        return Fraction(10 if budget.is_pure else 5, 100)

    def _has_tail(self, budget: Budget) -> bool:
        """The sizes miss a thin tail of heavy units, so what is dropped is worth measuring."""
        return self.capped != "steps" and not budget.is_pure

    def _plausible(self, histogram: Measurement, knots: Ints) -> int:
        """How many of the knots a unit may be at."""
        return len(knots)

    def _best_way(self, sizes: Sizes | None, budgets: list[Budget], cell_steps: int) -> Way:
        if sizes is None:
            return Way(budgets[0], self._least_cap, self._longest(self._least_cap))
        mean = sizes.total / cell_steps
        ways = (way for budget in budgets for way in self._ways(sizes, budget))
        return min(ways, key=lambda way: self._shares.best(way, sizes.most, mean)[0])

    def _ways(self, sizes: Sizes, budget: Budget) -> Iterator[Way]:
        """Weights would raise the sum of a unit's counts, which Laplace noise follows."""
        for cap in [self.max_steps] if self.max_steps else sizes.knots.tolist():
            yield sizes.bounded(budget, cap, self._longest(cap))
            if not (self.max_steps or budget.is_pure) and cap < self.most:
                yield sizes.bounded(budget, self.most, cap, sizes.knots)

    def _keep(
        self, rows: Contributions, way: Way, sizes: Sizes | None, session: Session
    ) -> tuple[Bounded, Way, Choice]:
        """Also the bound as it came to be, and the factor that makes up for it."""
        kept = rows.capped(way.cap)
        if way.weight > 1:
            kept = kept.weighted(rows.axes[:1], [way.squared], [way.weight])
        return kept, way, Choice.of(way)
