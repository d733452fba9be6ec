"""A mechanism that takes no ε judges by its prior whether anyone is there."""

from fractions import Fraction

from crowdveil.kernel import Price, Rule, Session
from crowdveil.model.arrays import Ints
from crowdveil.model.grid import Grid
from crowdveil.model.period import Period
from crowdveil.model.unit import Unit

_CLARITY = 12  # the prior's crowd, in standard deviations of the noise


def rho_to_see(expected: float) -> Fraction:
    """What it costs to tell a third of the prior's busiest step from nobody."""
    return Fraction(_CLARITY**2, 2 * max(round(expected), 1) ** 2)


def check_price(expected: float) -> Price:
    """Of a run that is not DP, and adds noise only to that number."""
    rho = rho_to_see(expected)
    priced = Price.in_rho(rho, rho, Unit.PERSON, 1e-6)
    return Price(priced.unit, priced.budget, rho, rho, private=False)


def checked_counts(session: Session, grid: Grid, period: Period) -> Ints:
    (rows,) = session.contributions(grid, period, Rule.LAST)
    session.require_someone(rows.units, Fraction(1))
    return session.unprotected(grid, period).counts()
