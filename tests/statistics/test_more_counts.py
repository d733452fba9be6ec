"""Visitors, trips' ends, homes and breakdowns, from the traces to the release."""

from collections import Counter

import numpy as np
import pyarrow.csv
import pytest
from builders import fix, grids, journey, table, town, townsfolk

import crowdveil

pytestmark = pytest.mark.usefixtures("seeded")


def by_value(made, column="count"):
    area, rows = made.manifest["area"], made.table
    return rows[column].to_numpy().reshape(-1, area["steps"], area["cells"])


def test_visitors_count_in_every_cell_and_people_in_their_last():
    rows = townsfolk(30)
    seen = Counter(
        {
            (r["person"], r["time"].day - 13, round(r["lat"] * 300 + r["lon"] * 100 - 14002))
            for r in rows
        }
    )
    expected = np.zeros((2, 6))
    np.add.at(expected, tuple(np.array([key[1:] for key in seen]).T), 1)
    visitors = crowdveil.aggregate(table(rows), town(every="1d"), count="visitors").to_numpy()
    assert (visitors == expected).all()
    assert visitors.sum() > 2 * crowdveil.aggregate(table(rows), town(every="1d")).to_numpy().sum()


@pytest.mark.slow
@pytest.mark.parametrize("count", ["visitors", "departures", "arrivals", "homes"])
def test_a_release_is_near_the_truth_and_can_be_appended_to(count, tmp_path):
    rows = table(townsfolk(500, range(0, 72, 3)))
    options = {"night": "22:00-07:00"} if count == "homes" else {}
    options |= {"stay": "0"} if count in ("departures", "arrivals") else {}
    every = None if count == "homes" else "12h"
    crowdveil.release(
        rows, town(every=every), count=count, epsilon=8, output=tmp_path / "a", **options
    )
    made = crowdveil.release(rows, {"end": "2024-05-16"}, append=tmp_path / "a")
    truth = np.vstack(
        [
            crowdveil.aggregate(rows, town(every=every, **days), count=count, **options).to_numpy()
            for days in ({}, {"start": "2024-05-15", "end": "2024-05-16"})
        ]
    )
    assert len(truth) == (2 if count == "homes" else 6)
    (counts,) = grids(made, "count")
    assert np.abs(counts - truth).sum() < 0.1 * truth.sum()
    assert made.manifest["counted"] == count
    with pytest.raises(crowdveil.InputError, match="was made with"):
        crowdveil.release(rows, {"end": "2024-05-16"}, append=tmp_path / "a", night="21-5")


def test_homes_need_the_whole_person():
    with pytest.raises(crowdveil.InputError, match="need --unit person"):
        crowdveil.release(table(townsfolk(3)), town(), count="homes", epsilon=1, unit="person-day")


def test_an_arrival_after_midnight_counts_if_its_trip_started_in_the_period():
    rows = table([journey(1, -0.1, 0, 0.1, 1), journey(1, 23.9, 0, 24.1, 2)])
    for unit, expected in (("person", [(0, 1), (24, 2)]), ("person-day", [(24, 2)])):
        counts = crowdveil.aggregate(rows, town(), count="arrivals", unit=unit).to_numpy()
        assert list(zip(*counts.nonzero(), strict=True)) == expected


@pytest.mark.parametrize("form", ["table", "csv"])
def test_under_person_day_a_row_has_no_fix_on_another_day(form, tmp_path):
    """Midnight in Paris is at 22:00 UTC, and that in UTC does not matter."""
    rows = table([journey(1, 21.9, 0, 22.1, 1), journey(2, 23.9, 2, 24.1, 3)])
    if form == "csv":
        pyarrow.csv.write_csv(rows, tmp_path / "trips.csv")
        rows = tmp_path / "trips.csv"
    for unit, cells in (("person", [0, 1, 2, 3]), ("person-day", [0, 2, 3])):
        counts = crowdveil.aggregate(rows, town(tz="Europe/Paris"), unit=unit).to_numpy()
        assert counts.nonzero()[1].tolist() == cells


@pytest.fixture(scope="module")
def taxis_and_walkers():
    """The taxis are seen all the time, so a cap takes from them alone."""
    rng = np.random.default_rng(0)
    taxis = [
        fix(n, h + 0.5, rng.integers(6)) | {"mode": "taxi"} for n in range(250) for h in range(72)
    ]
    walkers = [
        fix(n, hour, rng.integers(3)) | {"mode": "walk"}
        for n in range(1000, 4000)
        for hour in rng.uniform(0, 72, 4)
    ]
    return table(taxis + walkers)


@pytest.mark.slow
def test_a_breakdown_adds_up_and_each_value_has_its_own_factor(taxis_and_walkers, tmp_path):
    rows, area, by = taxis_and_walkers, town(every="2h"), "mode=walk,taxi"
    crowdveil.release(rows, area, epsilon=4, max_steps=6, by=by, output=tmp_path / "a")
    made, exact = crowdveil.open_release(tmp_path / "a"), crowdveil.aggregate(rows, area, by=by)
    assert made.table["by"].unique().to_pylist() == ["walk", "taxi", "other"]
    assert made.total().count == pytest.approx(by_value(made).sum())
    assert (exact.to_numpy() == crowdveil.aggregate(rows, area).to_numpy()).all()
    for value in ("walk", "taxi", "other", None):
        total, truth = made.total(by=value), exact.to_numpy(value).sum()
        assert total.count == pytest.approx(truth, rel=0.12, abs=40)
        assert abs(total.count - truth) <= 2 * (total.high - total.low)
    assert set(crowdveil.totals(made, every="1d").table["by"].to_pylist()) == {
        "walk",
        "taxi",
        "other",
    }
    assert len(crowdveil.totals(made, every="1d", whole=True).table) == 12
    for counts in (made, exact):  # The walkers keep to half of the cells.
        found = crowdveil.hotspots(counts, at="2024-05-13T12:00", replicates=19, expected=50)
        assert "6 cells" in repr(found)

    crowdveil.release(rows, {"end": "2024-05-16"}, append=made, output=tmp_path / "b")
    longer = crowdveil.open_release(tmp_path / "b")
    for column in ("count", "high", "noisy"):
        assert (by_value(longer, column)[:, :24] == by_value(made, column)).all()
    assert longer.total(times="2024-05-15", by="taxi").count == pytest.approx(3000, rel=0.25)
    with pytest.raises(crowdveil.InputError, match="with --by mode=walk,taxi"):
        crowdveil.release(rows, {"end": "2024-05-16"}, append=made, by="mode=taxi")


def test_a_misspelt_value_is_told(caplog):
    rows = table([fix(1, 1, 1) | {"mode": "bus"}, fix(2, 1, 1) | {"mode": "tram"}])
    counts = crowdveil.aggregate(rows, town(), by="mode=bus,tarm")
    assert counts.table["by"].to_pylist() == ["bus", "other"]
    assert "values of --by: 'tarm'" in caplog.text


def test_a_breakdown_costs_no_more():
    plain, split = (crowdveil.plan(town(), epsilon=1, by=by) for by in (None, "mode=a,b,c"))
    assert (split.noise_sd, split.epsilon) == (plain.noise_sd, plain.epsilon)


def test_a_cap_on_visits_above_all_cells_and_steps_drops_nothing():
    made = crowdveil.release(
        table(townsfolk(600)), town(every="1d"), count="visitors", max_steps=40, epsilon=1
    )
    assert (made.manifest["caps"]["max_steps"], made.manifest["scale_factor"]) == (12, 1)
