"""The kind of noise and the bound follow the data, inside the guarantee that was priced."""

import numpy as np
import pyarrow as pa
import pytest
from builders import START, fix, grids, table, town
from replay import check_without_page

import crowdveil

WEEK = {"end": "2024-05-20"}


def visits(sizes, steps, hours=1):
    """Each person is seen in so many of the steps, in any of the town's cells."""
    rng = np.random.default_rng(0)
    person, step = np.nonzero(rng.random((len(sizes), steps)).argsort() < np.c_[sizes])
    row, column = np.divmod(rng.integers(6, size=len(step)), 3)
    time = int(START.timestamp()) + step * hours * 3600
    places = {"lat": 45.005 + row / 100, "lon": 5.005 + column / 100}
    return pa.table({"person": person, "time": time, **places})


def kinds(made):
    return {name: each["distribution"][9:] for name, each in made.manifest["noise"].items()}


def test_daily_counts_take_laplace_noise_at_the_weeks_price(seeded):
    area, terms = town(every="1d", **WEEK), {"epsilon": 1, "unit": "person-day"}
    made = crowdveil.release(visits([5] * 1500, 7, 24), area, **terms)
    privacy, noise = made.manifest["privacy"], made.manifest["noise"]
    assert (privacy["epsilon"], privacy["delta"], privacy["rho"]) == (1, 1e-6, None)
    assert {name.split()[0] for name in noise} == {"units", "counts"}
    daily = sum(each["l1_sensitivity"] / each["scale"] for each in noise.values())
    assert 7 * daily == pytest.approx(privacy["epsilon_whole_period"], rel=1e-5)
    assert 7 * daily <= privacy["epsilon_whole_period"] < 4.65
    planned = crowdveil.plan(area, **terms)
    assert planned.epsilon_whole_period == privacy["epsilon_whole_period"]
    assert planned.noise_sd == pytest.approx(2**0.5 * noise["counts"]["scale"], rel=0.06)
    assert all(" 7 in place of 4." in repr(each) for each in (made, planned))


@pytest.mark.parametrize(("size", "kind"), [(2, "laplace"), (40, "gaussian")])
def test_the_sizes_choose_the_kind_where_public_facts_do_not(size, kind, seeded):
    made = crowdveil.release(visits([size] * 1500, 48), town(), epsilon=1)
    assert (kinds(made)["sizes"], kinds(made)["counts"]) == ("laplace", kind)
    assert (made.manifest["privacy"]["rho"] is None) == (kind == "laplace")
    assert sum(made.manifest["budget_split"].values()) == pytest.approx(1)


def test_a_ledger_and_appended_days_stay_gaussian(tmp_path, seeded):
    traces, area = visits([2] * 1500, 3, 24), town(every="1d")
    terms = {"epsilon": 1, "unit": "person-day"}
    crowdveil.budget_init(ledger := tmp_path / "ledger", **terms)
    charged = crowdveil.release(traces, area, ledger=ledger, **terms)
    assert set(kinds(charged).values()) == {"gaussian"}
    first = crowdveil.release(traces, area, **terms)
    longer = crowdveil.release(traces, {"end": "2024-05-16"}, append=first)
    assert (kinds(longer)["counts"], kinds(longer)["counts/2"]) == ("laplace", "gaussian")
    before, after = (each.manifest["privacy"]["epsilon_whole_period"] for each in (first, longer))
    assert after == pytest.approx(before + 1, rel=0.005)


UNEVEN = np.random.default_rng(0).lognormal(2.2, 1.1, 2000).clip(1, 168).astype(int)


def test_weights_keep_every_step_and_the_losses_are_what_they_took(seeded):
    area, traces = town(grid="0.001deg", **WEEK), visits(UNEVEN, 168)
    made = crowdveil.release(traces, area, epsilon=1)
    caps, (noisy,) = made.manifest["caps"], grids(made, "noisy")
    assert (caps["max_steps"], caps["most_counted"]) == (168, 168)
    assert (noisy != noisy.round()).any()
    kept = np.minimum(UNEVEN, np.sqrt(UNEVEN * caps["most_squared"])).sum()
    assert made.manifest["scale_factor"] == pytest.approx(UNEVEN.sum() / kept, rel=0.15)
    assert made.manifest["noise"]["habits"]["shape"] == [1, 8 + len(caps["habits"]["losses"]), 600]
    assert caps["habits"]["losses"]
    sampled = crowdveil.release(traces, area, epsilon=1, max_steps=caps["most_squared"])
    assert sampled.manifest["caps"]["weight"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sizes", "unit", "whole_person"),
    [
        (UNEVEN, "person", False),
        ([8] * 2500, "person-day", False),
        ([8] * 2500, "person-day", True),
    ],
)
def test_only_noise_separates_neighbours_where_losses_are_measured(sizes, unit, whole_person):
    others = visits(sizes, 168).to_pylist()
    own = [fix(-1, 0, 5) | {"time": int(START.timestamp()) + 3600 * hour} for hour in range(168)]
    kept = own[24:] if unit == "person-day" and not whole_person else []
    pair, area = (table(own + others), table(kept + others)), town(grid="0.001deg", **WEEK)
    changes = check_without_page(*pair, area, epsilon=1, unit=unit, whole_person=whole_person)
    moved = {each.name: (each.sensitivity, l1, squared) for each, l1, squared in changes}
    limit, l1, squared = moved.get("losses") or moved["habits"]
    assert l1 > 0.9 * limit.l1 if "losses" in moved else squared > 0.9**2 * limit.l2_squared


def test_events_are_estimated_up_to_a_stated_limit(seeded):
    traces = visits([3] * 2000, 48)
    machine = traces.slice(0, 1).take([0] * 50_000)
    made = crowdveil.release(pa.concat_tables([traces, machine]), town(), count="events", epsilon=1)
    limit = made.manifest["caps"]["most_counted"]
    assert f"estimated up to {limit} events for each person" in repr(made)
    assert made.total().low <= 5997 + limit <= made.total().high < 8000


@pytest.mark.parametrize("terms", [{}, {"unit": "person-day"}, {"delta": 0}, {"count": "events"}])
def test_the_plan_finds_the_least_epsilon_for_an_error(terms):
    found = crowdveil.plan(town(), error=6, **terms)
    assert (
        found.noise_sd <= 6 < crowdveil.plan(town(), epsilon=found.epsilon * 0.98, **terms).noise_sd
    )


def test_the_plan_finds_the_finest_step_and_grid_for_an_error():
    found = crowdveil.plan(town(), error=10, epsilon=1, unit="person-day", people=220)
    assert (found.every, found.grid, found.area.steps) == ("6h", "500m", 8)
    assert crowdveil.plan(town(every="3h"), epsilon=1, unit="person-day").noise_sd > 10
    assert "no step reaches it" in repr(crowdveil.plan(town(), error=0.5, epsilon=1))
    for wrong in ({"error": 0}, {"error": 3, "people": 9}, {}):
        with pytest.raises(crowdveil.InputError):
            crowdveil.plan(town(), **wrong)


def test_residents_among_passers_by_show_in_full(seeded):
    """The bound leaves them a fraction of their steps. The rest is read from the losses."""
    hours = int(START.timestamp()) + 3600 * np.arange(168)
    person, time = np.repeat(np.arange(-100, 0), 168), np.tile(hours, 100)
    place = {"lat": np.full(len(time), 45.0105), "lon": np.full(len(time), 5.0105)}
    traces = pa.concat_tables(
        [visits(UNEVEN // 3 + 1, 168), pa.table({"person": person, "time": time, **place})]
    )
    made = crowdveil.release(traces, town(grid="0.001deg", **WEEK), epsilon=1)
    count, noisy = (
        each.reshape(168, -1)[:, 10 * 30 + 10] for each in grids(made, "count", "noisy")
    )
    assert made.manifest["caps"]["habits"]["losses"]
    assert noisy.mean() < 75
    assert count.mean() == pytest.approx(100, rel=0.15)


def test_a_thin_tail_of_heavy_units_is_in_the_total_of_events(seeded):
    sizes = np.random.default_rng(0).pareto(1.3, 3000).astype(int) + 1
    traces = visits(np.ones(3000), 48).take(np.repeat(np.arange(3000), sizes))
    made = crowdveil.release(traces, town(), count="events", epsilon=1)
    total, limit = made.total(), made.manifest["caps"]["most_counted"]
    assert "dropped" in made.manifest["noise"]
    assert total.low <= np.minimum(sizes, limit).sum() <= total.high
