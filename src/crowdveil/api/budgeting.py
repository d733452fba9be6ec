"""`budget init` and `budget show`: a budget that lasts from run to run."""

import logging
import os
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

from crowdveil.model.display import Facts
from crowdveil.model.output import check_file
from crowdveil.model.period import time_zone
from crowdveil.model.rounding import figure_above, figure_below
from crowdveil.model.unit import Unit
from crowdveil.privacy.accounting import Budget
from crowdveil.privacy.allowance import Allowance, Cost, spent_by_day
from crowdveil.privacy.ledger import Ledger

_log = logging.getLogger(__name__)

_MOST_LISTED = 10


@dataclass(frozen=True, repr=False, kw_only=True)
class Balance(Facts):
    """What a ledger allows and has spent. Under `person-day`, that is on its fullest day."""

    epsilon: float
    delta: float
    unit: str
    tz: str
    adds: str  # "rho", or "epsilon" if δ is 0: what `limit`, `spent` and each `amount` are in
    limit: float
    spent: float
    epsilon_spent: float  # of everything charged, taken together
    epsilon_left: float  # of the largest request that still fits, at the ledger's δ
    days: list[dict[str, Any]]  # runs of days: first_day, last_day, and the three figures above
    charges: list[dict[str, Any]]  # command, name, made, amount, first_day, last_day, finished

    def _title(self) -> str:
        return "Ledger (confidential)"

    def _facts(self) -> dict[str, str]:
        symbol = "ρ" if self.adds == "rho" else "ε"
        zone = f", with days in {self.tz}" if self.unit == Unit.PERSON_DAY else ""
        limit = f" (ρ = {self.limit:.3g})" if self.adds == "rho" else ""
        facts = {"Budget": f"ε = {self.epsilon:g}, δ = {self.delta:g} per {self.unit}{limit}{zone}"}
        if self.days:
            runs = self.days[-_MOST_LISTED:]
            facts |= {_dates(run): self._state(run) for run in runs}
            facts["Other days"] = "nothing spent" if runs == self.days else "--json lists them"
        else:
            facts["Spent"] = self._state(vars(self))
        hidden = max(len(self.charges) - _MOST_LISTED, 0)
        if hidden:
            facts["Earlier charges"] = f"{hidden:,}; --json lists them"
        for number, charge in enumerate(self.charges[hidden:], hidden + 1):
            days = f" on {_dates(charge)}" if charge["first_day"] else ""
            state = "" if charge["finished"] else ", unfinished: running it again costs no more"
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


def budget_init(
    ledger: str | os.PathLike[str],
    *,
    epsilon: float,
    delta: float = 1e-6,
    unit: str = "person",
    tz: str | None = None,
) -> Balance:
    """Starts a ledger: one budget for everything that is published with `ledger=`.

    Args:
        ledger: The file to make. It is never overwritten, and its terms never change.
        epsilon: The budget for all requests together.
        delta: 0 allows pure DP only.
        unit: `"person"` for one budget over all time, or `"person-day"` for one on each day.
        tz: The IANA zone of those days. UTC if left out.
    """
    budget, protected, zone = Budget.checked(epsilon, delta), Unit.parse(unit), time_zone(tz)
    check_file(Path(ledger))
    Ledger.create(Path(ledger), Allowance.of(budget, protected, zone))
    if tz is None and protected is Unit.PERSON_DAY:
        _log.warning("The ledger's days begin at midnight UTC, since no --tz was given.")
    return budget_show(ledger)


def budget_show(ledger: str | os.PathLike[str]) -> Balance:
    """What a ledger has spent, on what, and what is left."""
    opened = Ledger(Path(ledger))
    allowance, charges = opened.allowance, opened.charges()
    runs = spent_by_day(charge.cost for charge in charges)
    by_day = allowance.unit is Unit.PERSON_DAY

    def days_of(cost: Cost) -> dict[str, str | None]:
        days = {"first_day": cost.first_day, "last_day": cost.last_day}
        return {name: day.isoformat() if by_day else None for name, day in days.items()}

    @cache
    def figures(spent: Fraction) -> dict[str, Any]:
        return {
            "spent": float(spent),
            "epsilon_spent": allowance.epsilon_of(spent),
            "epsilon_left": allowance.epsilon_of(allowance.limit - spent),
        }

    return Balance(
        epsilon=allowance.budget.epsilon,
        delta=allowance.budget.delta,
        unit=allowance.unit.value,
        tz=allowance.zone.key,
        adds="epsilon" if allowance.budget.is_pure else "rho",
        limit=float(allowance.limit),
        **figures(max((run.amount for run in runs), default=Fraction(0))),
        days=[days_of(run) | figures(run.amount) for run in runs if by_day],
        charges=[
            {
                "command": charge.command,
                "name": charge.label,
                "made": charge.made.isoformat(),
                "amount": float(charge.cost.amount),
                **days_of(charge.cost),
                "finished": charge.finished,
            }
            for charge in charges
        ],
    )


def _dates(run: dict[str, Any]) -> str:
    first, last = run["first_day"], run["last_day"]
    return str(first) if first == last else f"{first} to {last}"
