"""Unusual days, in a town whose counts are known. The noise is seeded."""

from dataclasses import replace

import numpy as np
import pytest
from builders import rmse
from noisy_parts import estimated, grid_and_period, held, part, rates, total_holds

from crowdveil.estimate import chunks
from crowdveil.estimate.intervals import with_intervals
from crowdveil.estimate.neighbours import raster

SD = 10
STEPS = np.arange(120)


def around(lat, lon, degrees, grid="0.01deg"):
    lats, lons = grid_and_period(0, 1, grid)[0].centres()
    return np.maximum(np.abs(lats - lat), np.abs(lons - lon)) < degrees


def between(first, end):
    return (first <= STEPS) & (end > STEPS)


def check_follows(usual, changed, block, **options):
    rng, grid = np.random.default_rng(0), options.pop("grid", "0.01deg")
    truth = rng.poisson(np.where(block, changed, usual))
    estimate = estimated(part(rng, truth, sd=SD, **options), grid=grid)
    change, noise = (truth - usual)[block].sum(), SD * block.sum() ** 0.5
    assert abs(change) > 6 * noise
    assert abs((estimate.mean - truth)[block].sum()) < max(0.12 * abs(change), 3 * noise)
    assert held(estimate, truth, block) >= 0.75
    assert held(estimate, truth, ~block) >= 0.85
    assert rmse(estimate.mean[~block], truth[~block]) < 1.2 * rmse(usual[~block], truth[~block])


@pytest.mark.parametrize(
    ("steps", "where", "times", "plus"),
    [
        pytest.param((48, 72), (0.045, 0.045, 0.015), 0, 0, id="a closed centre"),
        pytest.param((60, 66), (0.045, 0.045, 0.005), 0, 0, id="a closed square"),
        pytest.param((96, 120), (0, 0, 1), 0, 0, id="the data ends early"),
        pytest.param((72, 120), (0, 0, 1), 0.3, 0, id="a lockdown"),
        pytest.param((31, 45), (0.04, 0.06, 0.02), 2.5, 0, id="a busy district"),
        pytest.param((40, 41), (0.085, 0.015, 0.005), 1, 150, id="a flash mob"),
        pytest.param((40, 43), (0.045, 0.045, 0.005), 1, 50_000, id="a vast crowd"),
        pytest.param((80, 84), (0.075, 0.075, 0.025), 1, 40, id="a festival"),
        pytest.param((24, 72), (0.015, 0.085, 0.015), 1, 6, id="a thin camp"),
        pytest.param((10, 16), (0, 0, 1), 1, 5, id="people everywhere"),
    ],
)
def test_a_changed_block_is_followed_and_does_not_echo(steps, where, times, plus):
    usual, block = rates(5), np.outer(between(*steps), around(*where))
    check_follows(usual, times * usual + plus, block, sides=("totals", "habits"))


@pytest.mark.parametrize("options", [{"grid": "h3:8"}, {"laplace": True}, {"sides": ()}], ids=str)
def test_on_hexagons_and_with_other_measurements(options):
    grid = options.get("grid", "0.01deg")
    usual = rates(5, grid=grid)
    closed = np.outer(between(48, 72), around(0.045, 0.045, 0.015, grid))
    check_follows(usual, 0, closed, **options)
    crowded = np.outer(between(80, 84), around(0.08, 0.02, 0.012, grid))
    check_follows(usual, usual + 50, crowded, **options)


def test_a_parade_whose_single_steps_are_faint():
    usual, route = rates(5), np.zeros((120, 100), bool)
    route[np.arange(50, 60), np.arange(80, 90)] = True
    check_follows(usual, usual + 6 * SD, route)


def test_a_market_at_the_same_hour_each_day():
    usual, market = rates(5), np.outer(STEPS % 24 == 6, around(0.085, 0.015, 0.005))
    check_follows(usual, usual + 4 * SD, market)


@pytest.mark.slow
def test_a_sum_holds_though_its_change_is_too_faint_to_find():
    rng, steps = np.random.default_rng(0), between(48, 72)
    rows = np.arange(100) // 10 == np.arange(10)[:, None]
    faint = np.outer(steps, rows[::3].any(axis=0)) * 2 * SD / np.sqrt(24 * 10)
    holds = []
    for _ in range(8):
        truth = rng.poisson(rates(5) + faint)
        estimate = estimated(part(rng, truth, sd=SD, sides=("totals", "habits")))
        holds += [total_holds(estimate, truth, steps, each) for each in rows[::3]]
    assert np.mean(holds) >= 0.8


def test_people_who_lose_most_of_their_steps_gather():
    rng, cell = np.random.default_rng(0), around(0.085, 0.015, 0.005)
    others = rng.poisson(rates(5))
    truth, kept = (
        others + 120 * cell,
        rng.binomial(others, 0.5) + rng.binomial(120 * cell, [[0.1]] * 120),
    )
    measured = part(
        rng, truth, sd=2, factor=truth.sum() / kept.sum(), sides=("losses",), kept=kept, cap=2
    )
    estimate = estimated(measured)
    assert estimate.mean[:, cell].sum() == pytest.approx(truth[:, cell].sum(), rel=0.1)
    assert estimate.mean[:, ~cell].sum() == pytest.approx(truth[:, ~cell].sum(), rel=0.03)
    assert total_holds(estimate, truth, between(0, 120), cell)
    assert held(estimate, truth, np.s_[:, cell]) > 0.75


@pytest.mark.parametrize("newcomers", [True, False])
def test_a_crowd_is_scaled_up_only_if_its_people_lose_steps(newcomers):
    rng, steps, cell = np.random.default_rng(0), between(60, 63), around(0.085, 0.015, 0.005)
    crowd, usual = 1000 * np.outer(steps, cell), rates(5)
    others = rng.poisson(usual if newcomers else usual * (1 - steps[:, None] * 2 / 3))
    truth = others + crowd
    kept = rng.binomial(others, 0.5) + (crowd if newcomers else rng.binomial(crowd, 0.5))
    estimate = estimated(part(rng, truth, sd=SD, factor=truth.sum() / kept.sum(), kept=kept))
    assert estimate.mean[crowd > 0].sum() == pytest.approx(3000, rel=0.1)
    assert total_holds(estimate, truth, steps, cell)


def test_small_pieces_in_32_bits_give_the_same_estimate(monkeypatch):
    rng, block = np.random.default_rng(0), np.outer(between(48, 72), around(0.045, 0.045, 0.015))
    truth = rng.poisson(rates(5) * ~block)
    measured = part(rng, truth, sd=SD, sides=("totals", "habits"))
    whole = with_intervals(estimated(measured))
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 1500)
    monkeypatch.setattr(chunks, "MOST_IN_64_BITS", 0)
    pieces = with_intervals(estimated(measured))
    assert pieces.count.dtype == np.float32
    assert rmse(pieces.count, whole.count) < 0.15 * rmse(whole.count, truth)


@pytest.mark.parametrize("grid", ["0.01deg", "700m", "h3:8"])
def test_the_raster_holds_each_cell_once_and_keeps_the_compass(grid):
    cells = grid_and_period(0, 1, grid)[0]
    places, (lat, lon) = raster(cells), cells.centres()
    rows, columns = np.nonzero(places >= 0)
    order = places[rows, columns]
    assert sorted(order) == list(range(cells.size))
    assert min(np.corrcoef(rows, lat[order])[0, 1], np.corrcoef(columns, lon[order])[0, 1]) > 0.98


@pytest.mark.slow
def test_a_lasting_crowd_far_below_the_noise_is_not_blown_up():
    rng, camp = np.random.default_rng(0), np.outer(between(30, 70), around(0.075, 0.025, 0.015))
    for _ in range(6):
        truth = rng.poisson(rates(5, people=50) + 16 * camp)
        estimate = estimated(part(rng, truth, sd=30, sides=("totals", "habits")))
        assert estimate.mean[camp].sum() == pytest.approx(truth[camp].sum(), rel=0.4)
        assert estimate.mean[~camp].sum() < 2 * truth[~camp].sum()


def test_a_sparse_day_under_laplace_noise_gains_nobody():
    rng = np.random.default_rng(0)
    truth = rng.poisson(rates(1, people=20, grid="0.005deg"))
    for _ in range(3):
        measured = part(rng, truth, sd=1.5, factor=2, sides=(), laplace=True)
        count = estimated(measured, grid="0.005deg").mean.sum()
        assert abs(count - truth.sum()) < 4 * 2 * 1.5 * truth.size**0.5


def test_a_slight_rise_of_the_whole_town_is_not_heaped_on_its_centre():
    rng, steps, centre = np.random.default_rng(0), between(48, 72), around(0.045, 0.045, 0.015)
    usual, errors = rates(5), []
    for _ in range(4):
        truth = rng.poisson(usual * (1 + 0.15 * steps[:, None]))
        estimate = estimated(part(rng, truth, sd=25, sides=("totals", "habits")))
        errors.append(estimate.mean[steps][:, centre].sum() / truth[steps][:, centre].sum() - 1)
    assert np.abs(errors).max() < 0.1


def test_busy_cells_are_empty_when_the_whole_town_is():
    rng, rush = np.random.default_rng(0), np.isin(np.arange(48) % 24, [7, 8, 9, 17, 18])
    truth = rng.poisson(np.outer(rush, rng.lognormal(4, 1, 100)) * rng.gamma(10, 0.1, (48, 100)))
    estimate = estimated(part(rng, truth, sd=4, sides=()))
    assert rmse(estimate.mean[~rush], 0) < 0.35 * 4
    assert held(estimate, truth, ~rush) > 0.97


@pytest.mark.parametrize(("people", "shows"), [(12, True), (2, False)])
def test_residents_too_few_in_each_cell_show_in_their_district(people, shows):
    rng, district = np.random.default_rng(0), around(0.075, 0.025, 0.025)
    others = rng.poisson(rates(5))
    truth = others + people * district
    kept = rng.binomial(others, 0.5) + rng.binomial(people * district, [[0.1]] * 120)
    factor = truth.sum() / kept.sum()
    estimate = estimated(
        part(rng, truth, sd=15, factor=factor, sides=("losses",), kept=kept, cap=2)
    )
    error = (estimate.mean - truth)[:, district].sum()
    assert abs(error) < 0.15 * people * district.sum() * 120 or not shows
    assert total_holds(estimate, truth, between(0, 120), district)
    assert total_holds(estimate, truth, between(24, 72), district)


def test_habits_are_not_scaled_up_for_people_who_stay_put_elsewhere():
    rng, cell = np.random.default_rng(0), around(0.085, 0.015, 0.005)
    others = rng.poisson(rates(5))
    sampled, truth = (part(rng, others + n * cell, sides=("habits",)) for n in (400, 2000))
    habits = truth.terms.caps.habits.model_copy(update={"scale_factor": 2.14, "scale_error": 0.1})
    terms = truth.terms.only_terms(caps=truth.terms.caps.model_copy(update={"habits": habits}))
    measurements = truth.measurements | {"habits": sampled.measurements["habits"]}
    estimate = estimated(replace(truth, terms=terms, measurements=measurements))
    assert estimate.mean[:, ~cell].sum() == pytest.approx(others[:, ~cell].sum(), rel=0.05)
    assert estimate.mean[:, cell].mean() == pytest.approx(2000, rel=0.05)
