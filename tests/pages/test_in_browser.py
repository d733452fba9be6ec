"""Every kind of page in headless Chromium. No request leaves it."""

import csv
import io
import json
import re
from datetime import timedelta
from decimal import ROUND_HALF_UP, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from browser import PHONE, Tab
from builders import START, fix, grids, journey, table, town, town_zones, townsfolk
from fleet_builders import buses, taxis
from playwright.sync_api import expect

import crowdveil
from crowdveil.kernel import rehearsal
from crowdveil.pages import flows, view
from crowdveil.pages import page as page_module

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("seeded")]

CROWD = [fix(f"fan {who}", hour, 4) for who in range(300) for hour in (30, 31)]
TRACES = table(townsfolk(400) + CROWD)
MARKUP = ["<img src=x onerror=alert(1)>", "</script><b>bold</b>", "=1+1 {{ 7 * 7 }} & Zoë"]
# The page's own sums, which the tests of the controls show to be the ones that it displays.
SUMS = """async ([number, blocks]) => {
    const { layers } = await import("pages/assets/release/view.js");
    return blocks.map((block) => layers[number].sum(...block));
}"""


@pytest.fixture(scope="module")
def shared_tabs(browser):
    tabs = Tab(browser), Tab(browser, **PHONE)
    yield tabs
    for each in tabs:
        each.close()


@pytest.fixture
def tab(shared_tabs):
    yield shared_tabs[0]
    assert (shared_tabs[0].problems, shared_tabs[0].requested) == ([], [])


@pytest.fixture
def phone(shared_tabs):
    return shared_tabs[1]


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("counts")
    with rehearsal(np.random.default_rng(1).bytes):
        made = crowdveil.release(TRACES, town(), epsilon=2, unit="person-day", output=folder)
    return made, folder


def shown(count):
    unit = Decimal("0.1" if count < 10 else "1")
    return f"{Decimal(str(count)).quantize(unit, ROUND_HALF_UP):,}".removesuffix(".0")


def click_map(page, across, down, selector=".map", **options):
    """At shares of the map's height from its middle. The town is about as wide as it is high."""
    box = page.locator(selector).first.bounding_box()
    side = min(box["width"], box["height"])
    spot = {"x": box["width"] / 2 + across * side, "y": box["height"] / 2 + down * side}
    page.locator(selector).first.click(position=spot, **options)


def downloaded(page, button):
    with page.expect_download() as waiting:
        page.click(button)
    return list(csv.DictReader(io.StringIO(waiting.value.path().read_text("utf-8-sig"))))


def test_a_reader_finds_compares_sums_downloads_and_links(tab, counts):
    release, folder = counts
    page, (count, low, high) = tab.open(folder), grids(release, "count", "low", "high")
    assert tab.faults() == []
    page.fill("#time", "30")
    expect(page.locator("#moment")).to_have_text("Tuesday 14 May 2024, 06:00")
    expect(page.locator("#places small").first).to_have_text("cell 4")
    click_map(page, 0, -0.25)  # the middle of the northern row
    said = f"about {shown(count[30, 4])}, likely {shown(low[30, 4])} to {shown(high[30, 4])}"
    expect(page.locator("#reading")).to_contain_text(said)

    page.locator("#search").press_sequentially("CELL 0")
    page.check("#row-tick-0")
    page.select_option("#from", "24")
    total = release.total([0, 4], "2024-05-14")
    together = page.locator("#sums tr").last
    figures = [int(n) for n in re.findall(r"\d+", together.inner_text().replace(",", ""))[:3]]
    assert figures == pytest.approx([total.count, total.low, total.high], abs=3)
    expect(page.locator("thead").last).to_contain_text("Person-hours")
    rows = downloaded(page, "#download-chart")
    for name, column in (("count", count), ("low", low), ("high", high)):
        assert [float(row[name]) for row in rows] == pytest.approx(column[24:, [4, 0]].T.ravel())

    page.fill("#search", "")
    page.click("#by-count")
    rows = downloaded(page, "#download-list")
    assert [int(row["cell"]) for row in rows] == list(count[24:].mean(axis=0).argsort())
    page.click(".leaflet-control-zoom-in")
    page.click("#copy-link")
    before = page.inner_text("#places"), page.inner_text("#sums")
    link, scale = page.url.partition("#")[2], page.inner_text(".leaflet-control-scale")
    tab.open(folder, f"#{link}")
    assert (page.inner_text("#places"), page.inner_text("#sums")) == before
    expect(page.locator(".leaflet-control-scale")).to_have_text(scale)
    tab.open(folder, "#place=nowhere&time=never&map=a/b&sort=__proto__")
    expect(page.locator("#reading")).to_contain_text("The whole area")


def by_mode():
    rows = [each | {"mode": "ab"[len(each["person"]) % 2]} for each in TRACES.to_pylist()]
    return crowdveil.release(table(rows), town(), epsilon=2, by="mode=a,b")


def appended():
    first = crowdveil.release(TRACES, town(end="2024-05-14"), epsilon=2, unit="person-day")
    return crowdveil.release(TRACES, {"end": "2024-05-15"}, append=first)


def with_residents():
    """Too few in each of the first cells for their losses to show there alone."""
    rng = np.random.default_rng(0)
    people = np.repeat(np.arange(1500), rng.lognormal(1.2, 0.8, 1500).astype(int))
    rows = [fix(f"p{n}", rng.integers(48), rng.integers(6)) for n in people]
    places = [{"lat": 45.0005, "lon": 5.0005 + n % 6 / 1000} for n in range(36)]
    rows += [fix(f"r{n}", hour, 0) | at for n, at in enumerate(places) for hour in range(48)]
    made = crowdveil.release(table(rows), town(grid="0.001deg"), epsilon=1, max_steps=12)
    assert made.manifest["caps"]["habits"]["losses"]
    return made


@pytest.mark.parametrize(
    ("make", "stride"),
    [
        (lambda: crowdveil.release(TRACES, town(), epsilon=2, unit="person-day"), 4),
        (lambda: crowdveil.release(TRACES, town(), epsilon=3, max_steps=4), 1),
        (lambda: crowdveil.release(TRACES, town(), epsilon=3, delta=0, count="events"), 1),
        (by_mode, 1),
        (appended, 4),
        (with_residents, 1),
    ],
    ids=["days", "capped", "pure events", "by", "appended", "losses"],
)
def test_the_pages_sums_are_those_of_the_release(tab, tmp_path, monkeypatch, make, stride):
    monkeypatch.setattr(view, "_MOST_FRAMES", 48 // stride)
    (release := make()).save(tmp_path)
    page, rng, blocks = tab.open(tmp_path), np.random.default_rng(0), []
    for size in [2, 3, 4, 5, 6] * 4:
        frames = np.sort(rng.choice(48 // stride + 1, 2, replace=False)).tolist()
        blocks.append([rng.choice(6, size, replace=False).tolist(), *frames])
    values = [None, "a"] if make is by_mode else [None]
    for layer, value in enumerate(values):
        for (cells, *ends), found in zip(blocks, page.evaluate(SUMS, [layer, blocks]), strict=True):
            times = tuple(START + timedelta(hours=stride * end) for end in ends)
            total = release.total(cells, times, value)
            assert found["count"] == pytest.approx(total.count, abs=0.01)
            slack = 1.5 + 0.04 * (total.high - total.low)
            assert [found["low"], found["high"]] == pytest.approx(
                [total.low, total.high], abs=slack
            )


def test_sums_from_a_model_are_no_narrower_than_the_releases(tab, tmp_path):
    traces = table(townsfolk(80, range(-96, 48)))
    options = {"mechanism": "pamdrm-agg", "prior": traces, "prior_is_public": True, "rmse": 1}
    release = crowdveil.release(traces, town(), output=tmp_path, **options)
    page, blocks = tab.open(tmp_path), [[[0, 1], 0, 48], [[5], 3, 9], [[2, 5], 7, 8]]
    for (cells, *ends), found in zip(blocks, page.evaluate(SUMS, [0, blocks]), strict=True):
        total = release.total(cells, tuple(START + timedelta(hours=end) for end in ends))
        assert found["low"] <= total.low <= total.high <= found["high"]
    expect(page.locator("#privacy")).to_contain_text("bits a step")


def test_numbers_are_rounded_once(tab, counts, tmp_path):
    counts[0].save(folder := tmp_path / "release")
    rows = pq.read_table(folder / "counts.parquet")
    values = pa.array([34.468, 34.5, 3.449, 0.049, 9.96, 1234567.499] * 48)
    rows = rows.set_column(rows.column_names.index("count"), "count", values)
    pq.write_table(rows, folder / "counts.parquet")
    page = tab.open(
        crowdveil.report(folder, tmp_path / "page.html"), "#time=2024-05-13T05:00%2B00:00"
    )
    estimates = page.locator("#places td:nth-child(2)")
    expect(estimates).to_have_text(["1,234,567", "35", "34", "10", "3.4", "0"])


def test_the_keyboard_chooses_a_place_and_zooming_keeps_it_in_view(tab, counts):
    page = tab.open(counts[1])
    page.keyboard.press("Tab")
    expect(page.locator(".map")).to_be_focused()
    page.keyboard.press("Shift+ArrowDown")
    expect(page.locator(".map-frame .tooltip")).to_contain_text("likely")
    page.keyboard.press("Enter")
    expect(page.locator("#sums small").first).to_have_text("cell 1")
    page.click("#row-name-0")  # in a corner
    for _ in range(5):
        page.click(".leaflet-control-zoom-in")
    page.click("#choose-seen")
    expect(page.locator("#sums th small")).to_have_text(["cell 0"])


def test_on_a_phone_the_map_is_large_and_follows_two_fingers(phone, counts):
    page = phone.open(counts[1])
    assert phone.faults() == []
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(16, 21, 24)"
    assert page.locator(".map").bounding_box()["y"] < 400
    page.locator(".map").scroll_into_view_if_needed()
    box, scale = page.locator(".map").bounding_box(), page.inner_text(".leaflet-control-scale")
    assert box["width"] * box["height"] > 375 * 700 / 2
    touch, y = page.context.new_cdp_session(page), box["y"] + box["height"] / 2
    for kind, gap in [("Start", 20), ("Move", 60), ("Move", 150), ("End", 0)]:
        points = [{"x": 187 + side * gap, "y": y} for side in (-1, 1) if gap]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    expect(page.locator(".leaflet-control-scale")).not_to_have_text(scale)


def test_on_paper_nothing_is_cut_off(phone, counts):
    page = phone.open(counts[1])
    page.emulate_media(media="print")
    edges = page.locator("table:visible, svg:visible, canvas:visible").evaluate_all(
        "all => all.map((each) => each.getBoundingClientRect().right)"
    )
    ink = page.evaluate("getComputedStyle(document.body).color")
    page.emulate_media(media="screen")
    assert (max(edges) <= 375, ink) == (True, "rgb(27, 37, 41)")


def test_tiles_are_asked_for_only_by_a_reader_and_never_from_a_file(tab, counts):
    page, status = tab.open(counts[1]), tab.page.locator(".streets [role=status]")
    page.click(".streets input")
    expect(status).to_contain_text("opened as a file")
    assert tab.requested == []
    site = "https://council.test/report.html"
    page.route(site, lambda route: route.fulfill(path=counts[1] / "report.html"))
    page.goto(site)
    page.wait_for_selector("body[data-ready]")
    assert tab.requested == []
    with page.expect_request("https://tile.openstreetmap.org/**") as asking:
        page.click(".streets input")
    assert asking.value.headers["referer"] == "https://council.test/"
    expect(status).to_contain_text("could not be loaded")
    page.goto("about:blank")
    assert {url.split("/")[2] for url in tab.requested} == {"tile.openstreetmap.org"}
    tab.requested.clear()


def test_users_text_stays_text(tab, tmp_path):
    area = town(grid=town_zones(tmp_path / "zones.geojson", MARKUP))
    looks = {"title": MARKUP[0], "publisher": MARKUP[1], "basemap": tmp_path / "zones.geojson"}
    crowdveil.release(TRACES, area, epsilon=9, noun="<b>x", output=tmp_path / "out", **looks)
    page = tab.open(tmp_path / "out")
    expect(page.locator("h1, #publisher")).to_have_text([MARKUP[1], MARKUP[0]])
    assert sorted(page.locator("#places button").all_text_contents()) == sorted(MARKUP)
    click_map(page, 0, 0)
    expect(page.locator(".map-frame .tooltip")).to_contain_text(MARKUP[1])
    expect(page.locator(".keys")).to_have_text(MARKUP[1])
    expect(page.locator("img, b:text-is('bold'), b:text-is('x')")).to_have_count(0)
    assert {row["name"] for row in downloaded(page, "#download-list")} == {
        *MARKUP[:2],
        "'" + MARKUP[2],
    }


def test_a_large_release_is_cut_down_and_says_so(tab, tmp_path, monkeypatch):
    monkeypatch.setattr(view, "MOST_CELLS", 4)
    monkeypatch.setattr(view, "_MOST_VALUES", 40)
    release = crowdveil.release(TRACES, town(grid="h3:8"), epsilon=2, output=tmp_path)
    page = tab.open(tmp_path)
    expect(page.locator("#reduced")).to_contain_text("busiest 4 places and 6 hours at a time")
    for frame, row in enumerate(downloaded(page, "#download-chart")):
        total = release.total(times=tuple(START + timedelta(hours=6 * (frame + n)) for n in (0, 1)))
        count, low, high = (6 * float(row[name]) for name in ("count", "low", "high"))
        assert count == pytest.approx(total.count, abs=0.01)
        assert [low, high] == pytest.approx(
            [total.low, total.high], abs=(total.high - total.low) / 3
        )
    assert frame == 7


def test_flows_between_stations(tab, phone, tmp_path):
    stations = "".join(
        f"s{n},Stop {n},{fix(0, 0, n)['lat']},{fix(0, 0, n)['lon']}\n" for n in range(6)
    )
    (lookup := tmp_path / "stations.csv").write_text("id,name,lat,lon\n" + stations)
    routes = [(0, 4)] * 6 + [(0, 2)] * 3 + [(1, 0)] * 2
    rows = [
        {"person": who, "time": fix(0, who % 48, 0)["time"], "from": f"s{a}", "to": f"s{b}"}
        | {"kind": "ab"[who % 3 == 0]}
        for who, (a, b) in enumerate(routes * 100)
    ]
    area = {
        "lookup": lookup,
        "start": "2024-05-13",
        "end": "2024-05-15",
        "every": "1d",
        "tz": "UTC",
    }
    options = {"columns": "origin=from,destination=to", "by": "kind=a", "output": tmp_path / "out"}
    made = crowdveil.flows(table(rows), area, epsilon=5, **options)
    page, most = tab.open(tmp_path / "out"), made.total("s0", to="s4")
    expect(page.locator("#summary")).to_contain_text("largest flow was from “Stop 0” to “Stop 4”")
    picture = page.locator(".map canvas").last.evaluate("canvas => canvas.toDataURL()")
    page.click("#row-name-0")
    assert page.locator(".map canvas").last.evaluate("canvas => canvas.toDataURL()") != picture
    figures = [shown(most.count), f"{shown(most.low)} to {shown(most.high)}"]
    first = page.locator("#flows-0 tr").first.locator("button, td:not(.text)")
    expect(first).to_have_text(["Stop 4", *figures])
    expect(page.locator("#flows-1 button").first).to_have_text("Stop 1")
    for label, total in [
        ("Trips leaving", made.total("s0")),
        ("Trips arriving: a", made.total(by="a", to="s0")),
    ]:
        page.select_option("#layer", label=label)
        said = f"about {shown(total.count)}, likely {shown(total.low)} to {shown(total.high)}"
        expect(page.locator("#reading")).to_contain_text(said)
    page.fill("#time", "1")
    row = downloaded(page, "#download-flows")[0]
    day = made.total(row["origin"], "2024-05-14", "a", to=row["destination"])
    assert float(row["count"]) == pytest.approx(day.count)
    phone.open(tmp_path / "out", "#place=s0&place=s1")
    assert phone.faults() == []


def test_a_page_that_is_too_large_keeps_each_places_largest_flows(tab, tmp_path, monkeypatch):
    trips = {(a, b): 1 + 10 * (a + b) for a in range(2) for b in range(6)} | {(5, 4): 1}
    pairs = [pair for pair, many in trips.items() for _ in range(many)]
    rows = [journey(who, who % 40, a, 41, b) for who, (a, b) in enumerate(pairs)]
    monkeypatch.setattr(flows, "_MOST_ROWS", 10)
    monkeypatch.setattr(flows, "_OWN_PAIRS", 1)
    made = crowdveil.flows(table(rows), town(every="1h"), no_privacy=True)
    sizes = iter([page_module._MOST_BYTES + 1])  # The first try does not fit.
    pack = page_module.packed
    monkeypatch.setattr(page_module, "packed", lambda facts: "x" * next(sizes, 0) or pack(facts))
    made.save(tmp_path)
    page = tab.open(tmp_path, "#place=5")
    expect(page.locator("#reduced")).to_contain_text("2 hours at a time and only the larger flows")
    expect(page.locator("#flows-0 small")).to_have_text(["cell 4"])
    expect(page.locator("#sums b").first).to_have_text("1")


def test_exact_flows_say_that_nobody_is_protected(tab, tmp_path):
    rows = [journey(who, 1, who % 2, 2, 5) for who in range(7)]
    crowdveil.flows(table(rows), town(every="all"), no_privacy=True, output=tmp_path)
    page = tab.open(tmp_path)
    expect(page.locator("#confidential")).to_be_visible()
    expect(page.locator("#reading")).to_have_text("The whole area: 7")
    expect(page.locator("#flows-0 td:nth-child(3)")).to_have_text(["4", "3"])
    assert "noise was added" not in page.inner_text("body")


def test_hot_spots(phone, counts, tmp_path):
    crowdveil.hotspots(counts[1], replicates=19, seed=0, output=tmp_path)
    page = phone.open(tmp_path)
    assert phone.faults() == []
    page.select_option("#layer", "probability")
    click_map(page, 0, -0.25)
    expect(page.locator(".map-frame .tooltip")).to_contain_text("100% in the cluster")
    (tmp_path / "search.json").unlink()  # as an earlier version left the folder
    page = phone.open(crowdveil.report(tmp_path, tmp_path / "again.html"))
    best = json.loads((tmp_path / "hotspots.geojson").read_bytes())["features"][0]["properties"]
    expect(page.locator(".story").first).to_contain_text(f"usual: {shown(best['observed'])},")


def test_the_heatmap_of_two_fleets(tab, phone, tmp_path):
    area = town(end="2024-05-13T12:00", every="4h")
    options = {"split": "mode=taxi,bus", "epsilon": 1e4, "output": tmp_path}
    result = crowdveil.correlate(table(taxis() + buses()), area, **options)
    page = tab.open(tmp_path)
    click_map(page, -0.3, 0.25)
    score = result.heatmap["score"][0].as_py()
    expect(page.locator(".tooltip").first).to_contain_text(f": {score:.2f}")
    expect(page.locator("tr.chosen small")).to_have_text("id 0")
    pixel = """(canvas, [x, y]) =>
        [...canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1).data]"""
    canvas = page.locator("[data-layer='0'] canvas").first
    # The busiest cell is in the south-west, and the empty one in the north-east.
    busiest, empty = (canvas.evaluate(pixel, at) for at in ([0.3, 0.75], [0.7, 0.25]))
    assert max(busiest[:3]) < 120 < 200 < min(empty)
    phone.open(tmp_path)
    assert phone.faults() == []


def test_the_owners_page_of_a_trace(phone, tmp_path):
    prior, walk = (
        table([fix("me", at + n / 12, n // 6 % 6) for n in range(60)]) for at in (-24, 0)
    )
    crowdveil.obfuscate(walk, prior=prior, distortion="1km", page=tmp_path / "me.html")
    page = phone.open(tmp_path / "me.html")
    expect(page.locator("#stretch")).to_have_text("2024-05-13 00:00 to 2024-05-13 04:55")
    assert (phone.faults(), page.locator(".streets").count()) == ([], 0)
