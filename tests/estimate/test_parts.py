"""Appended parts, each with its own noise and scale factor."""

import numpy as np
import pytest
from builders import rmse
from noisy_parts import estimated, held, part, rates

LAST_DAY = np.s_[-24:]


@pytest.mark.parametrize(("sd", "factor"), [(10, 1), (20, 1), (8, 6)])
def test_people_who_are_seen_six_times_as_often_from_now_on(sd, factor):
    rng = np.random.default_rng(0)
    truth = rng.poisson(np.vstack([rates(6) / 6, rates(1)]))
    first = part(rng, truth[:-24], sd=10, sides=("totals", "habits"))
    estimate = estimated(first, part(rng, truth[LAST_DAY], 6, sd, factor))
    count = estimate.mean[LAST_DAY].sum()
    assert count == pytest.approx(24_000, rel=0.12)
    assert estimate.mean[:-24].sum() == pytest.approx(24_000, rel=0.1)
    assert held(estimate, truth, LAST_DAY) > 0.8


@pytest.mark.parametrize("sides", [(), ("totals", "habits")])
def test_a_noisy_part_borrows_from_a_quiet_one_and_does_not_spoil_it(sides):
    rng = np.random.default_rng(1)
    truth = rng.poisson(rates(6))
    quiet, noisy = part(rng, truth[:72], sd=2), part(rng, truth[72:], 3, sd=100, sides=sides)
    both, alone = estimated(quiet, noisy), estimated(quiet)
    assert rmse(both.mean[:72], truth[:72]) < 1.05 * rmse(alone.mean, truth[:72])
    assert rmse(both.mean[72:], truth[72:]) < 2 * rmse(rates(3), truth[72:])
    assert held(both, truth, np.s_[:72]) > 0.85
    assert held(both, truth, np.s_[72:]) > 0.85


def test_a_hundred_nightly_parts_of_all_kinds():
    rng = np.random.default_rng(2)
    truth = rng.poisson(rates(100))
    kinds = [(), ("totals",), ("totals", "habits")]
    parts = [
        part(rng, truth[24 * day :][:24], day, rng.uniform(10, 30), sides=kinds[day % 3])
        for day in range(100)
    ]
    estimate = estimated(*parts)
    assert rmse(estimate.mean, truth) < 1.1 * rmse(rates(100), truth)
    assert held(estimate, truth, LAST_DAY) > 0.85
