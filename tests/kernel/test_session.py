from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest
from builders import fix, town
from scipy import stats
from sessions import in_session

from crowdveil import InputError
from crowdveil.kernel import Budget, Price, Rule, Session, clamped_total
from crowdveil.model.area import unpack
from crowdveil.model.measurement import Measurement
from crowdveil.model.unit import Unit

NOBODY = clamped_total(np.zeros(0), 0, 16)


@pytest.mark.parametrize("delta", [0, 1e-6])
def test_shares_never_cost_more_than_the_budget(delta):
    budget = Budget(0.7, delta)

    def spend(session):
        noises = [session.measure(name, NOBODY, Fraction(1, 3)).noise for name in "abc"]
        with pytest.raises(ValueError, match="overspend"):
            session.measure("d", NOBODY, Fraction(1, 1000))
        return sum((16**2 / 2 if delta else 16) / noise.parameter for noise in noises)

    spent = in_session(spend, price=Price.of(budget, Unit.PERSON))
    assert 0.99999 * budget.amount <= spent <= budget.amount


def test_a_price_that_forgets_that_days_are_pooled_is_not_honoured():
    def pool_the_days(session):
        (rows,) = session.contributions(*unpack(town()), Rule.LAST)
        session.measure("stays", rows.capped(5).sum(rows.axes[1]), Fraction(1))

    budget, rows = Budget(1, 1e-6), [fix("a", 1, 1)]
    in_session(pool_the_days, rows, Price.of(budget, Unit.PERSON_DAY, [2], 1))
    with pytest.raises(ValueError, match="cost a person more than is stated"):
        in_session(pool_the_days, rows, Price.of(budget, Unit.PERSON_DAY, [2]))


def test_a_run_that_states_a_guarantee_sees_no_rows():
    with pytest.raises(ValueError, match="sees no rows"):
        in_session(lambda session: session.unprotected(*unpack(town())), [fix("a", 1, 1)])


@pytest.mark.parametrize(("delta", "stay_pure"), [(0, True), (1e-6, False), (1e-6, True)])
@pytest.mark.parametrize("epsilon", [0.01, 1, 30, 3000])
def test_an_empty_input_passes_once_in_200_runs_at_most(epsilon, delta, stay_pure):
    """From the exact law of each look's noise, and the least noise that passes it."""
    price, noises = Price.of(Budget(epsilon, delta), Unit.PERSON).or_pure(), {}

    def passes(look, drawn):
        class Fixed:
            key = None

            def measure(self, name, exact, sensitivity, noise):
                noises[name] = noise
                return Measurement(name, exact + drawn * (name == look), noise, sensitivity)

        with suppress(InputError):
            session = Session(price, [], Fixed(), False, lambda: 1)
            return session.require_someone(lambda: NOBODY, stay_pure=stay_pure)

    assert not passes(None, 0)
    chance = 0
    for look, noise in list(noises.items()):
        low, least = 0, 10**9
        while least - low > 1:
            middle = (low + least) // 2
            low, least = (low, middle) if passes(look, middle) else (middle, least)
        if noise.distribution == "discrete_laplace":
            chance += stats.dlaplace(1 / noise.scale).sf(least - 1)
        else:
            values = np.arange(-(reach := int(12 * noise.scale) + 2), reach + 1)
            weights = np.exp(-0.5 * (values / noise.scale) ** 2)
            chance += weights[values >= least].sum() / weights.sum()
    assert chance <= 1 / 200
    assert chance > 1 / 300 or epsilon > 1
