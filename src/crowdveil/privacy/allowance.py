"""What a ledger allows, and what a request costs under it.

Costs add up in ρ, or in ε if the ledger's δ is 0. Stopping before the sum passes a limit fixed in
advance is valid even when each request is chosen after seeing the earlier results, which is not
true of tighter ways to compose. Sums are exact fractions.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from fractions import Fraction
from itertools import pairwise
from typing import Self
from zoneinfo import ZoneInfo

from crowdveil.model.errors import BudgetError, InputError
from crowdveil.model.manifest import Guarantee
from crowdveil.model.period import Period
from crowdveil.model.rounding import figure_above, figure_below
from crowdveil.model.unit import Unit
from crowdveil.privacy.accounting import Budget, as_typed, epsilon_of_rho, float_above

_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Cost:
    """`amount` on each local day from the first to the last. A person's one budget has them all."""

    amount: Fraction
    first_day: date = date.min
    last_day: date = date.max - _DAY


@dataclass(frozen=True)
class Allowance:
    budget: Budget
    unit: Unit
    zone: ZoneInfo
    limit: Fraction  # converted once, so that no later change of method can move it

    @classmethod
    def of(cls, budget: Budget, unit: Unit, zone: ZoneInfo) -> Self:
        limit = as_typed(budget.epsilon) if budget.is_pure else budget.amount
        return cls(budget, unit, zone, limit)

    @property
    def symbol(self) -> str:
        return "ε" if self.budget.is_pure else "ρ"

    def cost(self, guarantee: Guarantee, period: Period | None) -> Cost:
        if self.unit is Unit.PERSON:
            return Cost(self._amount(guarantee.epsilon_whole_period, guarantee.rho_whole_period))
        if guarantee.unit is not Unit.PERSON_DAY or period is None:
            # Under a cap on the whole person, one day's rows also change which others are kept.
            raise InputError(
                "The ledger keeps a budget for each person-day. Give --unit person-day, with "
                "--start and --end, or use a ledger made with --unit person."
            )
        # The zone also decides how times without an offset are read, and so which day a row is on.
        if period.zone.key != self.zone.key:
            raise InputError(
                f"The ledger keeps its days in {self.zone.key}, and this run in "
                f"{period.zone.key}. Give --tz {self.zone.key}."
            )
        first, last = (period.local(second).date() for second in (period.start, period.end - 1))
        return Cost(self._amount(guarantee.epsilon, guarantee.rho), first, last)

    def require_room(self, cost: Cost, earlier: Iterable[Cost]) -> None:
        full = [
            run
            for run in spent_by_day(earlier)
            if run.first_day <= cost.last_day and cost.first_day <= run.last_day
        ]
        fullest = max(full, key=lambda run: run.amount, default=Cost(Fraction(0)))
        left = self.limit - fullest.amount
        if cost.amount <= left:
            return
        day = max(fullest.first_day, cost.first_day)
        when = f" for {day}" if self.unit is Unit.PERSON_DAY else ""
        remedy = "The budget is used up."
        if (epsilon := self.epsilon_of(left)) > 0:
            noise = "" if self.budget.is_pure else f" at δ = {self.budget.delta:g}"
            remedy = f"That is enough for ε = {figure_below(epsilon)} per {self.unit}{noise}."
        raise BudgetError(
            f"Over budget, so nothing was spent or published. This costs {self.symbol} = "
            f"{figure_above(float(cost.amount))}, and the ledger has {figure_below(float(left))} "
            f"left{when}. {remedy}"
        )

    def epsilon_of(self, amount: Fraction) -> float:
        """The ε, at the ledger's δ, of spending this amount."""
        if amount == self.limit:
            return self.budget.epsilon
        if self.budget.is_pure or amount == 0:
            return float(amount)
        return epsilon_of_rho(float_above(amount), self.budget.delta)

    def _amount(self, epsilon: float, rho: float | None) -> Fraction:
        if rho is None:  # Pure ε-DP implies ε²/2-zCDP.
            exact = _unrounded(epsilon)
            return exact if self.budget.is_pure else exact**2 / 2
        if self.budget.is_pure:
            raise InputError(
                "The ledger has δ = 0, which Gaussian noise cannot meet. Give --delta 0 for "
                "Laplace noise, or use a ledger with a δ."
            )
        return Fraction(rho)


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
            runs.append(Cost(spent, first, end - _DAY))
    return runs
