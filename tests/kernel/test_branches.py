"""A price with δ > 0 may be spent on Laplace noise alone, within the same two ε."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from crowdveil.kernel import Budget, Price, Session, epsilon_of_rho, followed_by
from crowdveil.kernel.accounting import cost
from crowdveil.kernel.noise import noise_source
from crowdveil.kernel.samplers import laplace_noise
from crowdveil.kernel.session import TooFew
from crowdveil.kernel.sums import Sum
from crowdveil.model.measurement import Sensitivity
from crowdveil.model.unit import Unit

BUDGET = Budget(1, 1e-6)


def price(days):
    unit = Unit.PERSON_DAY if days > 1 else Unit.PERSON
    return Price.of(BUDGET, unit, [days], Fraction(23, 100)).or_pure(days)


def session(days=1):
    return Session(price(days), [], noise_source("builtin"), False, lambda: Fraction(1))


def count(days=1, value=0):
    return Sum(np.array([value]), Sensitivity(1, 1), Sensitivity(days, days))


@pytest.mark.parametrize("days", [1, 7])
@pytest.mark.parametrize("pure", [True, False])
def test_either_way_spends_its_whole_limit_and_no_more(days, pure):
    run = session(days)
    early = run.measure("early", count(days), Fraction(1, 10)).noise
    run.choose(run.budgets[0 if pure else 1])
    late = run.measure("late", count(days), run.left).noise
    stated = run.guarantee
    assert early.distribution == "discrete_laplace"
    assert (late.distribution == "discrete_laplace") == pure == (stated.rho is None)
    assert (stated.epsilon, stated.delta) == (1, 1e-6)
    assert stated.epsilon_whole_period == price(days).guarantee.epsilon_whole_period
    if pure:
        spent, limit = 1 / early.scale + 1 / late.scale, stated.epsilon_whole_period / days
    else:
        spent, limit = (early.scale**-2 + late.scale**-2) / 2, stated.rho
    assert 0.9999 * limit <= spent <= limit
    with pytest.raises(ValueError, match="overspend"):
        run.measure("more", count(days), Fraction(1, 10**6))


def test_a_person_is_held_to_the_pure_limit_too():
    run = session(7)
    run.choose(run.budgets[0])
    with pytest.raises(ValueError, match="cost a person more"):
        run.measure("eight days", count(8), Fraction(1))


def test_the_branch_is_closed_where_it_cannot_be_quieter():
    assert price(7).pure.budget.epsilon == pytest.approx(0.66, abs=0.01)
    assert Price.of(BUDGET, Unit.PERSON_DAY, [365]).or_pure(365).pure is None


@pytest.mark.parametrize("shifts", [[1], [3], [1, 2, 2]])
def test_laplace_noise_costs_no_more_rho_than_is_charged(shifts):
    noise, values = laplace_noise(Fraction(5, 2)), np.arange(-400, 401)
    charged = float(cost(noise, Sensitivity(sum(d * d for d in shifts)), pure=False))
    law = stats.dlaplace(1 / noise.scale)
    for order in (1.01, 2, 5, 30):
        logs = (order * law.logpmf(values) + (1 - order) * law.logpmf(values - d) for d in shifts)
        assert sum(map(np.logaddexp.reduce, logs)) / (order - 1) <= order * charged


def test_the_check_falls_back_on_gaussian_noise_within_its_share(seeded):
    many, few, none = session(), session(), session()
    many.require_someone(lambda: count(value=800))
    few.require_someone(lambda: count(value=170))
    with pytest.raises(TooFew):
        none.require_someone(count)
    assert (len(many.budgets), few.budgets) == (2, [BUDGET])
    assert many.left > few.left == none.left == Fraction(97, 100)


def test_the_check_stays_pure_for_four_times_its_share(seeded):
    few = session()
    few.require_someone(lambda: count(value=170), stay_pure=True)
    assert (few.budgets, few.left) == ([Budget(1, 0)], Fraction(88, 100))
    assert sum(1 / each.noise.scale for each in few.measurements.values()) <= 0.12 + 1e-9


def gaussian_delta(rho, epsilon):
    mu = (2 * rho) ** 0.5
    ends = stats.norm.logcdf([mu / 2 - epsilon / mu, -mu / 2 - epsilon / mu])
    return np.exp(ends[0]) - np.exp(epsilon + ends[1])


@pytest.mark.parametrize("days", [1, 7])
@pytest.mark.parametrize("appends", [1, 30, 1000])
def test_later_parts_are_composed_with_both_ways_of_the_first(days, appends):
    first, later = price(days).guarantee, Price.of(BUDGET, price(days).unit).guarantee
    pure = first.model_copy(update={"rho": None, "rho_whole_period": None})
    stated = followed_by(pure, *[later] * appends)
    epsilon, rho = stated.epsilon_whole_period, appends * later.rho
    assert gaussian_delta(rho, epsilon - first.epsilon_whole_period) <= 1e-6
    assert gaussian_delta(first.rho_whole_period + rho, epsilon) <= 1e-6
    assert epsilon <= 1.005 * (first.epsilon_whole_period + epsilon_of_rho(rho, 1e-6))
    assert (stated.rho, stated.rho_whole_period) == (None, None)
    assert stated.epsilon == (1 if days > 1 else epsilon)
