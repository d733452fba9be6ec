from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from builders import START, TOWN, fix, table, town_zones, townsfolk
from replay import LeakError, check_without_page

import crowdveil
from crowdveil import InputError
from crowdveil.kernel import Outline
from crowdveil.kernel.randomness import Randomness
from crowdveil.kernel.samplers import draw, gaussian_noise, laplace_noise
from crowdveil.model.measurement import Measurement, Noise, Sensitivity
from crowdveil.statistics.extents import clear_of_noise


def crowd(people, lat=45.0, lon=5.0, spread=0.03, days=3, rows=12):
    rng, size = np.random.default_rng(people), people * rows
    seconds = int(START.timestamp()) + rng.integers(days * 86400, size=size)
    east = (lon + rng.normal(0, spread, size) + 180) % 360 - 180
    north = lat + rng.normal(0, spread, size)
    return pa.table({"person": np.arange(size) // rows, "time": seconds, "lat": north, "lon": east})


def share_inside(traces, release):
    west, south, east, north = release.manifest["area"]["bbox"]
    lat, lon = traces["lat"].to_numpy(), traces["lon"].to_numpy()
    return np.mean((south <= lat) & (lat < north) & ((lon - west) % 360 < (east - west) % 360))


@pytest.mark.slow
def test_traces_and_epsilon_are_enough(run, tmp_path, seeded):
    traces = crowd(1000)
    traces.to_pandas().to_csv(file := tmp_path / "traces.csv", index=False)
    with file.open("a") as rows:
        rows.write("hermit,1000000000,-33.9,18.4\n" * 500)
    ran = run("release", file, "--epsilon", 1, "-o", tmp_path / "out")
    assert ran.status == 0
    assert "--bbox, --grid, --start, --end, --every, with 2" in ran.out
    made = crowdveil.open_release(tmp_path / "out")
    manifest = made.manifest
    assert (manifest["area"]["start"][:10], manifest["area"]["end"][:10]) == (
        "2024-05-13",
        "2024-05-16",
    )
    assert share_inside(traces, made) > 0.97
    assert np.abs(np.array(manifest["area"]["bbox"]) - [5, 45, 5, 45]).max() < 0.2
    split = manifest["budget_split"]
    assert sum(split.values()) == pytest.approx(1)
    of_area = sum(share for name, share in split.items() if name.startswith("area/"))
    assert of_area == pytest.approx(manifest["area_choice"]["budget_share"])
    assert "area, cell size, period and step were chosen" in (
        tmp_path / "out/report.html"
    ).read_text("utf-8")


@pytest.mark.parametrize(
    ("lat", "lon", "spread"),
    [(-17, 179.99, 0.05), (0.01, 0.01, 0.02), (52.2, -0.1, 0.002), (40, -100, 4), (89.9, 20, 0.01)],
    ids=["antimeridian", "equator", "campus", "continent", "pole"],
)
def test_the_box_fits_the_crowd_wherever_it_is(lat, lon, spread, seeded):
    traces = crowd(5000, lat, lon, spread, days=1, rows=4)
    made = crowdveil.release(traces, {"every": "1d"}, epsilon=1)
    west, south, east, north = made.manifest["area"]["bbox"]
    assert share_inside(traces, made) > 0.9
    assert max((east - west) % 360, north - south) < 12 * spread


@pytest.mark.slow
def test_people_too_thinly_spread_to_stand_out_are_still_covered(seeded):
    rng = np.random.default_rng(0)
    north, east, days = rng.random((3, 2000)) * [[1], [1], [90]]
    seconds = (START.timestamp() + days * 86400).astype(int)
    traces = pa.table(
        {"person": range(2000), "time": seconds, "lat": north + 48.7, "lon": east + 2.2}
    )
    area = {"every": "1d", "grid": "50km"}
    made = [crowdveil.release(traces, area, epsilon=1) for _ in range(3)]
    assert np.mean([share_inside(traces, each) for each in made]) > 0.85
    assert all(60 < each.manifest["area"]["steps"] <= 95 for each in made)


@pytest.mark.parametrize("given", [["grid", "start"], ["bbox", "start", "end"], ["end"]])
def test_whatever_is_given_is_kept(given, seeded):
    area = {"every": "12h", "tz": "Asia/Kolkata"} | {name: TOWN[name] for name in given}
    manifest = crowdveil.release(crowd(1500, 45.01, 5.015, 0.004), area, epsilon=1).manifest
    assert set(manifest["area_choice"]["chosen"]) == set(TOWN) - set(given)
    assert manifest["area"]["start"] == "2024-05-13T00:00:00+05:30"
    assert manifest["area"]["end"] == f"2024-05-{15 if 'end' in given else 16}T00:00:00+05:30"
    assert "bbox" not in given or manifest["area"]["bbox"] == [5, 45, 5.03, 45.02]
    assert (manifest["area"]["grid"] == "0.01deg") == ("grid" in given)


def test_zones_need_only_their_days(tmp_path, seeded):
    zones = {"grid": town_zones(tmp_path / "zones.geojson", "abc"), "every": "1d", "tz": "UTC"}
    made = crowdveil.release(crowd(900, 45.01, 5.015, 0.004), zones, epsilon=1, count="events")
    assert made.manifest["area_choice"]["chosen"] == ["start", "end"]
    assert (made.manifest["area"]["cells"], made.manifest["area"]["steps"]) == (3, 3)


def test_too_few_people_are_asked_for_the_area(seeded):
    with pytest.raises(InputError, match=r"too few people to choose .*--grid"):
        crowdveil.release(table(townsfolk(20)), epsilon=1, allow_empty=True)


def test_a_hundred_and_fifty_people_get_one_step_that_shows_them(seeded):
    made = crowdveil.release(traces := crowd(150, 45.4, 5.4, days=7), epsilon=1)
    assert made.manifest["area"]["every"] == "all"
    assert share_inside(traces, made) > 0.9
    assert not made.manifest["too_little_data"]


@pytest.mark.parametrize(
    ("days", "rows", "steps"), [(2, 40, {"1h"}), (100, 4, {"1d"}), (700, 2, {"1w"})]
)
@pytest.mark.slow
def test_sparser_traces_get_longer_steps_and_no_days_beyond_them(days, rows, steps, seeded):
    made = crowdveil.release(crowd(4000, days=days, rows=rows), {"tz": "UTC"}, epsilon=1)
    area = made.manifest["area"]
    assert area["every"] in steps
    assert 0.9 * days <= (datetime.fromisoformat(area["end"]) - START).days <= 1.01 * days


def test_many_people_with_one_row_keep_laplace_noise(seeded):
    made = crowdveil.release(crowd(8000, days=1, rows=1), {"every": "1d"}, epsilon=1)
    assert {each["distribution"] for each in made.manifest["noise"].values()} == {
        "discrete_laplace"
    }


@pytest.mark.slow
def test_a_ledger_pays_for_a_refusal_only_what_it_used(tmp_path, seeded):
    crowdveil.budget_init(ledger := tmp_path / "ledger", epsilon=1)
    with pytest.raises(InputError, match="cannot be told from none"):
        crowdveil.release(table(townsfolk(20)), epsilon=1, ledger=ledger)
    balance = crowdveil.budget_show(ledger)
    assert balance.spent / balance.limit == pytest.approx(0.03)
    with pytest.raises(InputError, match="Give --start and --end"):
        crowdveil.release(crowd(1000), {"tz": "UTC"}, epsilon=0.1, unit="person-day", ledger=ledger)
    options = {"area": {"every": "1d"}, "epsilon": 0.98, "ledger": ledger, "name": "a"}
    assert (
        crowdveil.release(crowd(1000), **options).table
        == crowdveil.release(crowd(1000), **options).table
    )


@pytest.mark.parametrize(
    "noise", [gaussian_noise(400), laplace_noise(20)], ids=["gauss", "laplace"]
)
def test_noise_alone_seldom_passes_for_people(noise: Noise):
    rows = draw(noise, 300 * 200, Randomness(np.random.default_rng(0).bytes)).reshape(300, 200)
    votes = (Measurement("", row, noise, Sensitivity(1)) for row in rows)
    assert np.mean([clear_of_noise(each, chance=0.02).any() for each in votes]) < 0.05


@pytest.mark.slow
def test_nothing_tells_of_the_area_until_the_ledger_has_it(tmp_path, monkeypatch, caplog, seeded):
    crowdveil.budget_init(ledger := tmp_path / "ledger", epsilon=1)
    caplog.set_level("INFO", "crowdveil")
    options = {"area": {"every": "1d"}, "epsilon": 1, "ledger": ledger}
    with monkeypatch.context() as patch:
        patch.setattr("crowdveil.ledger.book.Ledger.finish", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            crowdveil.release(crowd(1000), **options)
    assert not caplog.messages
    crowdveil.release(crowd(1000), **options)
    assert "Rows used" in caplog.text


OTHERS = townsfolk(60, range(0, 48, 3))
AREA = {"every": "6h", "tz": "UTC"}


def traveller(day, rows):
    """Far from everyone on the first day, in place and in time, and elsewhere on the second."""
    lat, lon, start = [(-60, -170, START - timedelta(days=900)), (45.3, 5.4, START)][day]
    return [{**fix("a target", hour, 0, start), "lat": lat, "lon": lon} for hour in range(rows)]


@pytest.mark.parametrize(("unit", "delta"), [("person", 0), ("person-day", 1e-6)])
@pytest.mark.slow
def test_only_noise_separates_neighbours(unit, delta):
    kept = traveller(1, 5) if unit == "person-day" else []
    options = {"epsilon": 60, "delta": delta, "unit": unit}
    changes = check_without_page(traveller(0, 20) + kept + OTHERS, kept + OTHERS, AREA, **options)
    votes, _, squared = changes[1]
    assert (votes.name, squared) == ("area/lat/middle", votes.sensitivity.l2_squared)


@pytest.mark.slow
def test_the_whole_period_figure_covers_days_outside_the_chosen_period():
    own = traveller(0, 500) + [fix("a target", hour, 1) for hour in range(48)]
    options = {"epsilon": 60, "unit": "person-day", "whole_person": True}
    assert check_without_page(own + OTHERS, OTHERS, AREA, **options)


def test_a_vote_that_is_taken_not_to_move_is_caught(monkeypatch):
    latitudes = Outline.latitudes
    monkeypatch.setattr(
        Outline, "latitudes", lambda *terms: replace(latitudes(*terms), of_unit=Sensitivity(1, 1))
    )
    kept = traveller(1, 5) + OTHERS
    with pytest.raises(LeakError, match="beyond its sensitivity"):
        check_without_page(traveller(0, 20) + kept, kept, AREA, epsilon=60, unit="person-day")
