"""What a ledger has spent, as its users see it."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any, Self

from crowdveil.ledger.allowance import Cost, spent_by_day
from crowdveil.ledger.book import Ledger
from crowdveil.model.display import Facts
from crowdveil.model.rounding import figure_above, figure_below, float_above
from crowdveil.model.unit import Unit

_MOST_LISTED = 10


@dataclass(frozen=True, repr=False, kw_only=True)
class Balance(Facts):
    """What a ledger allows and has spent. Under `person-day`, that is on its fullest day."""

    epsilon: float
    delta: float
    unit: str
    tz: str | None  # None until the first charge, if it was not given
    adds: str  # "rho", or "epsilon" if δ is 0: what `limit`, `spent` and each `amount` are in
    limit: float
    spent: float
    epsilon_spent: float  # of everything charged, taken together
    epsilon_whole_period: float  # the same for someone who is in all of it, on every day
    person_epsilon: float | None  # the limit on that
    epsilon_left: float  # of the largest request for one day that still fits, at the ledger's δ
    days: list[dict[str, Any]]  # runs of days: first_day, last_day, and the three figures above
    charges: list[dict[str, Any]]  # command, name, made, amount, first_day, last_day, finished,
    # and `withheld` if it paid for a check, and nothing was published

    def _title(self) -> str:
        return "Ledger (confidential)"

    def _facts(self) -> dict[str, str]:
        symbol = "ρ" if self.adds == "rho" else "ε"
        zone = (
            f", with days in {self.tz or 'the zone of the first run'}"
            if self.unit == Unit.PERSON_DAY
            else ""
        )
        limit = f" (ρ = {self.limit:.3g})" if self.adds == "rho" else ""
        facts = {"Budget": f"ε = {self.epsilon:g}, δ = {self.delta:g} per {self.unit}{limit}{zone}"}
        if self.days:
            runs = self.days[-_MOST_LISTED:]
            facts |= {_dates(run): self._state(run) for run in runs}
            facts["Other days"] = "nothing spent" if runs == self.days else "--json lists them"
        else:
            facts["Spent"] = self._state(vars(self))
        if self.unit == Unit.PERSON_DAY:
            most = self.person_epsilon
            facts["One person"] = (
                f"ε = {figure_above(self.epsilon_whole_period)} for someone present on all those "
                f"days, {f'out of {most:g}' if most else 'with no limit'}"
            )
        hidden = max(len(self.charges) - _MOST_LISTED, 0)
        if hidden:
            facts["Earlier charges"] = f"{hidden:,}; --json lists them"
        for number, charge in enumerate(self.charges[hidden:], hidden + 1):
            days = f" on {_dates(charge)}" if charge["first_day"] else ""
            state = "" if charge["finished"] else ", unfinished: running it again costs no more"
            state += ", for a check: nothing was published" * ("withheld" in charge)
            name = f" {charge['name']!r}" if charge["name"] else ""
            facts[f"Charge {number}"] = (
                f"{charge['made'][:16].replace('T', ' ')} UTC, {charge['command']}{name}, "
                f"{symbol} = {charge['amount']:.3g}{days}{state}"
            )
        return facts

    def _state(self, figures: dict[str, Any]) -> str:
        left = figures["epsilon_left"]
        room = f"room for one more at ε = {figure_below(left)}" if left else "nothing left"
        share = figures["spent"] / self.limit
        return f"ε = {figure_above(figures['epsilon_spent'])}, {share:.1%} of the budget; {room}"

    @classmethod
    def of(cls, ledger: Ledger, epsilon_of_rho: Callable[[float, float], float]) -> Self:
        allowance, charges = ledger.allowance, ledger.charges()
        runs = spent_by_day(charge.cost for charge in charges)
        by_day = allowance.unit is Unit.PERSON_DAY

        def days_of(cost: Cost) -> dict[str, str | None]:
            days = {"first_day": cost.first_day, "last_day": cost.last_day}
            return {name: day.isoformat() if by_day else None for name, day in days.items()}

        @cache
        def epsilon(amount: Fraction) -> float:
            if amount == allowance.limit:
                return allowance.epsilon
            delta = allowance.delta
            return epsilon_of_rho(float_above(amount), delta) if delta else float(amount)

        whole, most = sum((each.cost.whole for each in charges), Fraction(0)), allowance.limit
        if allowance.person_limit is not None:
            most = allowance.person_limit - whole

        def figures(spent: Fraction) -> dict[str, Any]:
            left = epsilon(min(allowance.limit - spent, most))
            return {"spent": float(spent), "epsilon_spent": epsilon(spent), "epsilon_left": left}

        return cls(
            epsilon=allowance.epsilon,
            delta=allowance.delta,
            unit=allowance.unit.value,
            tz=allowance.tz,
            adds="rho" if allowance.delta else "epsilon",
            limit=float(allowance.limit),
            **figures(max((run.amount for run in runs), default=Fraction(0))),
            epsilon_whole_period=epsilon(whole),
            person_epsilon=allowance.person_epsilon,
            days=[days_of(run) | figures(run.amount) for run in runs if by_day],
            charges=[
                {
                    "command": charge.command,
                    "name": charge.label,
                    "made": charge.made.isoformat(),
                    "amount": float(charge.cost.amount),
                    **days_of(charge.cost),
                    "finished": charge.finished,
                    **({"withheld": True} if charge.cost.withheld else {}),
                }
                for charge in charges
            ],
        )


def _dates(run: dict[str, Any]) -> str:
    first, last = run["first_day"], run["last_day"]
    return str(first) if first == last else f"{first} to {last}"
