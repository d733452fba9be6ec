from fractions import Fraction

import numpy as np
import opendp.prelude as opendp
import pytest
from builders import town

import crowdveil
from crowdveil.kernel import Budget, epsilon_of_rho
from crowdveil.model.rounding import figure_above, float_above
from crowdveil.pages.wording import guessing_limit


def rho_within(epsilon, delta):
    return float(Budget(epsilon, delta).amount)


def opendp_epsilon(rho, delta):
    opendp.enable_features("contrib")
    space = opendp.atom_domain(T=float, nan=False), opendp.absolute_distance(T=float)
    gaussian = opendp.m.make_gaussian(*space, scale=(2 * rho) ** -0.5)
    return opendp.c.make_fix_delta(opendp.c.make_zCDP_to_approxDP(gaussian), delta).map(1.0)[0]


@pytest.mark.parametrize("epsilon", [0.05, 1, 8, 100])
@pytest.mark.parametrize("delta", [1e-3, 1e-6, 1e-12])
def test_the_budget_in_zcdp_is_what_opendp_allows(epsilon, delta):
    rho = rho_within(epsilon, delta)
    assert 0.999 * epsilon <= opendp_epsilon(rho, delta) <= epsilon * (1 + 1e-9)
    assert epsilon_of_rho(rho, delta) <= epsilon


@pytest.mark.parametrize(("epsilon", "shift"), [(1, 1), (0.3, 2), (5, 1)])
def test_delta_holds_by_enumerating_the_discrete_gaussian(epsilon, shift):
    noise = Budget(epsilon, 1e-6).forecast(Fraction(1), shift, shift**2)
    chances = np.exp(-(np.arange(-2000, 2001) ** 2) / (2 * float(noise.parameter)))
    chances /= chances.sum()
    delta = np.maximum(chances - np.exp(epsilon) * np.roll(chances, shift), 0).sum()
    assert 1e-8 < delta <= 1e-6


@pytest.mark.slow
def test_the_conversion_is_that_of_dp_accounting():
    """Ledgers hold limits that it converted, and a run at the same ε must still fit exactly."""
    import dp_accounting

    for rho, delta in [(1e-5, 1e-6), (0.0243, 1e-6), (3, 1e-3), (500, 1e-12)]:
        accountant = dp_accounting.rdp.RdpAccountant(list(1 + np.geomspace(0.011, 1e7, 1500)))
        accountant.compose(dp_accounting.ZCDpEvent(rho))
        assert epsilon_of_rho(rho, delta) == pytest.approx(accountant.get_epsilon(delta), rel=1e-13)
    assert rho_within(1, 1e-6) == 0.02435593410595655


def test_the_whole_period_adds_up_days_and_squares_pooled_ones():
    def whole(**options):
        week = town(end="2024-05-20")
        return crowdveil.plan(week, epsilon=1, **options).epsilon_whole_period

    rho = rho_within(1, 1e-6)
    assert whole(unit="person") == 1
    assert whole(unit="person-day", delta=0) == 7
    assert whole(unit="person-day", max_steps=24) == pytest.approx(
        opendp_epsilon(7 * rho, 1e-6), rel=1e-3
    )
    # Sizes, lengths and habits take 23% and pool the seven days.
    pooled = opendp_epsilon((0.77 * 7 + 0.23 * 49) * rho, 1e-6)
    assert whole(unit="person-day") == pytest.approx(pooled, rel=1e-3)


def test_stated_losses_round_up():
    assert float_above(Fraction(1, 3)) > Fraction(1, 3)
    assert [figure_above(loss) for loss in (1.0, 0.1, 2.8501, 1234.5, 0.0)] == [
        "1",
        "0.1",
        "2.86",
        "1,240",
        "0",
    ]
    assert "74 times" in guessing_limit(1, 1e-6)  # e / (1 + e) is 73.1%
    assert "nearly every time" in guessing_limit(1e6, 0)
