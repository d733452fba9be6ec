"""`budget init` and `budget show`: a budget that lasts from run to run."""

import os
from fractions import Fraction
from pathlib import Path

from crowdveil.kernel import Budget, epsilon_of_rho
from crowdveil.ledger.allowance import Allowance
from crowdveil.ledger.balance import Balance
from crowdveil.ledger.book import Ledger
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_file
from crowdveil.model.period import time_zone
from crowdveil.model.rounding import as_typed
from crowdveil.model.unit import Unit


def budget_init(
    ledger: str | os.PathLike[str],
    *,
    epsilon: float,
    delta: float = 1e-6,
    unit: str = "person",
    person_epsilon: float | None = None,
    tz: str | None = None,
) -> Balance:
    """Starts a ledger: one budget for everything that is published with it.

    Args:
        ledger: The file to make. It is never overwritten, and its terms never change.
        epsilon: The budget for all requests together.
        delta: 0 allows pure DP only.
        unit: `"person"` or `"trip"` for one budget over all time, or `"person-day"` for one on
            each day.
        person_epsilon: With `"person-day"`, also limits one person over all days.
        tz: The IANA zone of days, and every run's default. With `"person-day"`, the first run's
            if left out.

    Example:
        >>> crowdveil.budget_init("daily.ledger", epsilon=1, unit="person-day").epsilon_left
        1.0
    """
    budget, protected = Budget.checked(epsilon, delta), Unit.parse(unit)
    zone, most, limit = None if tz is None else time_zone(tz).key, None, None
    if person_epsilon is not None:
        if protected is not Unit.PERSON_DAY:
            raise InputError("--person-epsilon goes with --unit person-day. Leave it out.")
        whole = Budget.checked(person_epsilon, delta, "--person-epsilon")
        most, limit = whole.epsilon, _limit(whole)
    check_file(Path(ledger))
    allowance = Allowance(
        budget.epsilon, budget.delta, protected, zone, _limit(budget), most, limit
    )
    return Balance.of(Ledger.create(Path(ledger), allowance), epsilon_of_rho)


def budget_show(ledger: str | os.PathLike[str]) -> Balance:
    """Shows what a ledger has spent, on what, and what is left (confidential).

    Args:
        ledger: The ledger's file.

    Example:
        >>> _ = crowdveil.budget_init("new.ledger", epsilon=1)
        >>> crowdveil.budget_show("new.ledger").epsilon_whole_period
        0.0
    """
    return Balance.of(Ledger(Path(ledger)), epsilon_of_rho)


def _limit(budget: Budget) -> Fraction:
    return as_typed(budget.epsilon) if budget.is_pure else budget.amount
