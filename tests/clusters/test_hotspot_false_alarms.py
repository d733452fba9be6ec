"""Series in which nothing happens, though they have weekends, habits and people who stay put."""

import numpy as np
import pyarrow as pa
import pytest
from builders import fix, table, town, townsfolk
from graphs import grid_pairs

import crowdveil

pytestmark = pytest.mark.usefixtures("seeded")

TEST = {"method": "profile", "max_clusters": 1, "replicates": 19, "seed": 0}
MONDAY, HOURS = np.datetime64("2024-05-06T00:00:00"), 3
WEEKS = 12  # At a rate of 5%, three alarms in so many weeks are rare.


def week(rng, days=7):
    """On 6 × 6 cells: offices, homes, and a park that is full at noon on weekends."""
    day, clock = np.divmod(np.arange(days * 8), 8)
    by_day, weekend = ((clock > 2) & (clock < 6))[:, None], (day % 7 >= 5)[:, None]
    row = np.arange(36) // 6
    offices, homes = 60 * (row < 2) * (by_day & ~weekend), 30 * (row >= 2) * (~by_day | weekend)
    return rng.poisson(4 + offices + homes + 60 * np.isin(range(36), [28, 29]) * (by_day & weekend))


def search(counts, rng, sigma=10):
    step, cell = np.divmod(np.arange(counts.size), 36)
    times = MONDAY + step * np.timedelta64(HOURS, "h")
    rows = {"cell": cell, "time": times, "count": rng.normal(counts.ravel(), sigma)}
    found = crowdveil.hotspots(pa.table(rows), sigma=sigma, neighbours=grid_pairs(6, 6), **TEST)
    return found.clusters[0]


def test_an_ordinary_weekend_is_no_hot_spot(caplog):
    rng = np.random.default_rng(0)
    assert sum(search(week(rng), rng).p_value <= 0.05 for _ in range(WEEKS)) < 3
    assert caplog.text == ""


def test_on_a_lone_saturday_full_homes_are_no_hot_spot(caplog):
    rng = np.random.default_rng(0)
    counts = week(rng, days=6)
    counts[:, 28:30] = counts[:, 26:28]  # Nothing could tell the park from a crowd.
    assert search(counts, rng).p_value > 0.05
    assert "no like day" in caplog.text


def test_a_crowd_on_one_weekend_day_is_set_against_the_other():
    rng = np.random.default_rng(0)
    counts = week(rng)
    counts[43:46, 28:30] += 150
    best = search(counts, rng)
    assert (best.cells, best.p_value, best.start.day, best.start.hour) == ([28, 29], 0.05, 11, 9)
    assert best.expected == pytest.approx(6 * 94, rel=0.15)


def test_a_day_that_is_busier_or_quieter_everywhere_is_no_hot_spot():
    rng = np.random.default_rng(0)
    weather = (np.repeat(rng.uniform(0.4, 1.3, 7), 8)[:, None] for _ in range(WEEKS))
    assert sum(search(week(rng) * each, rng, 3).p_value <= 0.05 for each in weather) < 3


@pytest.mark.slow
def test_people_who_stay_put_raise_no_alarm():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(WEEKS):
        places = enumerate(rng.integers(6, size=90))
        rows = [
            fix(f"{n}", n % 3 * 24 + hour + 0.5, cell) for n, cell in places for hour in range(24)
        ]
        made = crowdveil.release(
            table(rows), town(end="2024-05-16"), epsilon=100, unit="person-day", max_steps=24
        )
        alarms += crowdveil.hotspots(made, **TEST).clusters[0].p_value <= 0.05
    assert alarms < 3


def test_each_appended_part_has_its_own_noise_and_cap():
    rare = [row for row in townsfolk(600, range(48)) if row["time"].hour in (9, 15)]
    traces = table(rare + townsfolk(600, range(48, 96)))
    first = crowdveil.release(traces, town(), epsilon=4, unit="person-day")
    later = town(start="2024-05-15", end="2024-05-17")
    both = crowdveil.release(traces, later, append=first, epsilon=4, unit="person-day")
    found = crowdveil.hotspots(both, **TEST)
    assert found.clusters[0].p_value > 0.05
    (noises,) = (line for line in repr(found).splitlines() if line.startswith("  Noise"))
    assert len(noises.split("; ")) == 2
