"""What a ledger allows, and what a request costs under it.

Costs add up in ρ, or in ε if the ledger's δ is 0. Stopping before the sum passes a limit fixed in
advance is valid even when each request is chosen after seeing the earlier results, which is not
true of tighter ways to compose. Sums are exact fractions.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from fractions import Fraction
from itertools import pairwise

from crowdveil.model.errors import InputError
from crowdveil.model.manifest import Guarantee
from crowdveil.model.period import Period
from crowdveil.model.rounding import as_typed, float_above
from crowdveil.model.unit import Unit

_DAY = timedelta(days=1)
LEAST_PART = Fraction(4, 5)  # of its cost, that a run may be given to make do with


@dataclass(frozen=True)
class Cost:
    """`amount` on each local day from the first to the last. A person's one budget has them all."""

    amount: Fraction
    whole: Fraction = Fraction(0)  # for someone present on all those days
    first_day: date = date.min
    last_day: date = date.max - _DAY
    withheld: bool = False  # It paid for a check, after which nothing was published.

    def times(self, part: Fraction, part_of_whole: Fraction) -> "Cost":
        return replace(self, amount=self.amount * part, whole=self.whole * part_of_whole)


@dataclass
class Overdrawn(Exception):
    needed: Fraction
    left: Fraction
    day: date | None  # None for the budget of a whole person


@dataclass(frozen=True)
class Allowance:
    """The limits are converted once, so that no later change of method can move them."""

    epsilon: float
    delta: float
    unit: Unit
    tz: str | None  # Under `person-day`, the first charge fixes one that is missing.
    limit: Fraction
    person_epsilon: float | None = None
    person_limit: Fraction | None = None

    def cost(self, guarantee: Guarantee, period: Period | None) -> Cost:
        if (self.unit is Unit.TRIP) != (guarantee.unit is Unit.TRIP):
            raise InputError(
                f"The ledger keeps a budget for each {self.unit}, and this run protects each "
                f"{guarantee.unit}. Give --unit {self.unit}, or use another ledger."
            )
        whole = self.amount(guarantee.epsilon_whole_period, guarantee.rho_whole_period)
        if self.unit is not Unit.PERSON_DAY:
            return Cost(whole, whole)
        if guarantee.unit is not Unit.PERSON_DAY or period is None:
            # Under a cap on the whole person, one day's rows also change which others are kept.
            raise InputError(
                "The ledger keeps a budget for each person-day. Give --unit person-day, with "
                "--start and --end, or use a ledger made with --unit person."
            )
        # The zone also decides how times without an offset are read, and so which day a row is on.
        if self.tz not in (None, period.zone.key):
            raise InputError(
                f"The ledger keeps its days in {self.tz}, and this run in {period.zone.key}. Give "
                f"--tz {self.tz}."
            )
        first, last = (period.local(second).date() for second in (period.start, period.end - 1))
        return Cost(self.amount(guarantee.epsilon, guarantee.rho), whole, first, last)

    def part_granted(self, cost: Cost, earlier: Sequence[Cost], may_shrink: bool) -> Fraction:
        """All of a cost that fits. One that would fit but for the checks of runs that published
        nothing gets what is left, so that a late export does not cost its day."""
        part, short = self._room(cost, earlier)
        if part < 1:
            published = [each for each in earlier if not each.withheld]
            if not (may_shrink and part >= LEAST_PART and self._room(cost, published)[0] == 1):
                raise short
        return part

    def amount(self, epsilon: float, rho: float | None) -> Fraction:
        if rho is None:  # Pure ε-DP implies ε²/2-zCDP.
            exact = _unrounded(epsilon)
            return exact**2 / 2 if self.delta else exact
        if not self.delta:
            raise InputError(
                "The ledger has δ = 0, which Gaussian noise cannot meet. Give --delta 0 for "
                "Laplace noise, or use a ledger with a δ."
            )
        return Fraction(rho)

    def _room(self, cost: Cost, earlier: Sequence[Cost]) -> tuple[Fraction, Overdrawn]:
        """The part of the cost that fits, and the tightest limit."""
        full = [
            run
            for run in spent_by_day(earlier)
            if run.first_day <= cost.last_day and cost.first_day <= run.last_day
        ]
        fullest = max(full, key=lambda run: run.amount, default=Cost(Fraction(0)))
        day = max(fullest.first_day, cost.first_day) if self.unit is Unit.PERSON_DAY else None
        limits = [Overdrawn(cost.amount, self.limit - fullest.amount, day)]
        if self.person_limit is not None:
            left = self.person_limit - sum(each.whole for each in earlier)
            limits.append(Overdrawn(cost.whole, left, None))
        parts = [each.left / each.needed if each.needed > each.left else 1 for each in limits]
        return Fraction(min(parts)), limits[parts.index(min(parts))]


def _unrounded(epsilon: float) -> Fraction:
    """The short decimal that an ε was rounded up from, such as 0.7 for seven days of 0.1."""
    short = Fraction(f"{epsilon:.9g}")
    return short if float_above(short) == epsilon else as_typed(epsilon)


def spent_by_day(costs: Iterable[Cost]) -> list[Cost]:
    """The sum of the costs, as runs of days that have spent the same. Unused days are left out."""
    changes: dict[date, Fraction] = defaultdict(Fraction)
    for cost in costs:
        changes[cost.first_day] += cost.amount
        changes[cost.last_day + _DAY] -= cost.amount
    runs, spent = [], Fraction(0)
    for first, end in pairwise(sorted(day for day, change in changes.items() if change)):
        spent += changes[first]
        if spent:
            runs.append(Cost(spent, first_day=first, last_day=end - _DAY))
    return runs
