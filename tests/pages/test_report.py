"""The page in headless Chromium. Every request is answered or stopped before it leaves."""

import re
from urllib.parse import urlparse

import pytest
from builders import fix, grids, table, town, town_zones, townsfolk
from playwright.sync_api import expect

import crowdveil
from crowdveil.pages import view

pytestmark = pytest.mark.usefixtures("seeded")

TRACES = table(townsfolk(600))


def series(page, chart):
    """The low, high and count that a chart draws."""
    return page.evaluate(f"document.getElementById('{chart}').data.map(trace => trace.y)")


def test_the_map_the_slider_and_the_charts_show_the_published_numbers(show):
    release = crowdveil.release(TRACES, town(), epsilon=1, unit="person-day")
    page, columns = show(release), grids(release, "low", "high", "count")
    canvas = page.locator("#map")
    box = canvas.bounding_box()
    canvas.click(position={"x": 0.5 * box["width"], "y": 0.3 * box["height"]})
    expect(page.locator("#cell-name")).to_have_text("Cell 4")  # the middle of the northern row
    for drawn, column in zip(series(page, "cell-chart"), columns, strict=True):
        assert drawn == pytest.approx(column[:, 4], abs=0.051)
    assert series(page, "total-chart")[2] == pytest.approx(columns[2].sum(axis=1), abs=0.051)

    page.locator("#time").fill("30")
    expect(page.locator("#moment")).to_have_text("Tuesday 14 May 2024, 06:00")
    expect(page.locator("#busiest button").first).to_have_text(f"Cell {columns[2][30].argmax()}")
    picture = canvas.screenshot()
    page.locator("#play").click()
    expect(page.locator("#moment")).not_to_contain_text("06:00")
    assert canvas.screenshot() != picture

    expect(page.locator("#privacy")).to_contain_text("For one day of one person (ε = 1)")
    expect(page.locator("#privacy")).to_contain_text("in the whole period (ε = 1.")
    expect(page.locator("#too-little-data, #simulated")).to_have_count(0)
    assert page.requested == []


def test_the_interval_of_the_peak_allows_for_its_being_the_highest(tmp_path):
    """Of a steady crowd, the highest total is often too high for its own interval."""
    steady = table([fix(str(who), hour, who % 5) for who in range(300) for hour in range(48)])
    held = 0
    for number in range(10):
        release = crowdveil.release(steady, town(), epsilon=4, unit="person-day")
        release.save(folder := tmp_path / str(number))
        text = (folder / "report.html").read_text(encoding="utf-8")
        figures = re.search(r'id="peak".*?<b>(\d+)</b>.*?likely (\d+) to (\d+)', text).groups()
        highest, low, high = map(int, figures)
        assert highest == pytest.approx(grids(release, "count")[0].sum(axis=1).max(), abs=0.5)
        assert high - low < 100
        held += low <= 300 <= high
    assert held >= 9


def test_tiles_are_asked_for_only_once_the_reader_turns_them_on(show):
    page = show(crowdveil.release(TRACES, town(grid="h3:8"), epsilon=1))
    assert page.requested == []
    page.locator("#base-map").check()
    expect(page.locator("#credit")).to_contain_text("could not be loaded")
    assert {urlparse(url).hostname for url in page.requested} == {"tile.openstreetmap.org"}


def test_zone_names_stay_text(show, tmp_path):
    names = ["<img src=x onerror=alert(1)>", "</script><b>bold</b>", "{{ 7 * 7 }} & Zoë"]
    area = town(grid=town_zones(tmp_path / "zones.geojson", names))
    page = show(crowdveil.release(TRACES, area, epsilon=10))
    assert sorted(page.locator("#busiest button").all_text_contents()) == sorted(names)
    page.get_by_role("button", name=names[1]).click()
    expect(page.locator("#cell-name")).to_have_text(names[1])
    page.locator("#map").hover()
    expect(page.locator("#tooltip")).to_contain_text(names[1])
    expect(page.locator("img, #busiest b")).to_have_count(0)


def test_too_little_simulated_data_says_both(show):
    city = crowdveil.simulate(people=3, days=1)
    page = show(crowdveil.release(city.table, city.area("4km", "1d"), epsilon=1))
    expect(page.locator("#too-little-data")).to_be_visible()
    expect(page.locator("#simulated")).to_be_visible()


def test_a_large_release_is_cut_down_and_says_so(show, monkeypatch):
    monkeypatch.setattr(view, "_MOST_CELLS", 4)
    monkeypatch.setattr(view, "_MOST_VALUES", 40)
    release = crowdveil.release(TRACES, town(), epsilon=1)
    page = show(release)
    expect(page.locator("#reduced")).to_contain_text("4 busiest cells as means of 5 steps")
    totals = grids(release, "count")[0].sum(axis=1)
    assert series(page, "total-chart")[2][-1] == pytest.approx(totals[45:].mean(), abs=0.051)


def test_least_leakage_states_bits_beside_epsilon(show):
    traces = table(townsfolk(80, range(-96, 48)))
    options = {"mechanism": "pamdrm-agg", "prior": traces, "prior_is_public": True, "rmse": 1}
    figures = show(crowdveil.release(traces, town(), **options)).locator(".figures")
    expect(figures).to_contain_text("bits")
    expect(figures).to_contain_text("Worst-case privacy")
