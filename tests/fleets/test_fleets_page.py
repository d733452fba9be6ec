"""The page of `correlate` and `entropy` in headless Chromium."""

import pytest
from builders import table, town, town_zones
from fleet_builders import buses, taxis
from playwright.sync_api import expect

import crowdveil

pytestmark = pytest.mark.slow

MORNING = {"end": "2024-05-13T12:00", "every": "4h"}
BOTH = table(taxis() + buses())
PIXEL = """(canvas, [x, y]) =>
    [...canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1).data]"""


def point_at(card, across, down):
    box = card.locator("canvas").bounding_box()
    card.locator("canvas").click(position={"x": across * box["width"], "y": down * box["height"]})


def test_the_maps_and_tables_show_the_published_numbers(show):
    result = crowdveil.correlate(BOTH, town(**MORNING), split="mode=taxi,bus", epsilon=1e4)
    page = show(result)
    heatmap, taxi_map = (page.locator(f"[data-layer='{layer}']") for layer in (2, 0))
    point_at(heatmap, 0.25, 0.75)
    expect(heatmap.locator(".tooltip")).to_have_text(
        f"Cell 0: {result.heatmap['score'][0].as_py():.2f}"
    )
    expect(page.locator("tr.chosen button")).to_have_text("Cell 0")
    # The busiest cell is in the south-west, and the empty one in the north-east.
    busiest, empty = (
        taxi_map.locator("canvas").evaluate(PIXEL, at) for at in ([0.25, 0.75], [0.75, 0.25])
    )
    assert max(busiest[:3]) < 100 < 240 < min(empty)
    expect(page.locator("#correlations td").nth(2)).to_have_text(f"{result.correlations[0]:.2f}")
    assert page.locator("canvas").count() == 3
    assert page.requested == []


@pytest.mark.parametrize("every", ["4h", "1d"])
def test_zones_and_a_single_step(show, every, tmp_path):
    names = ["<img src=x onerror=alert(1)>", "b", "c"]
    area = town(**MORNING | {"every": every}, grid=town_zones(tmp_path / "zones.geojson", names))
    result = crowdveil.entropy(BOTH, area, no_privacy=True)
    card, best = show(result).locator("[data-layer='0']"), result.places["entropy"][0].as_py()
    point_at(card, 0.25, 0.5)
    expect(card.locator(".tooltip")).to_have_text(f"{names[0]}: {best:.2f}")
