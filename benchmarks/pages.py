"""How large a page is, and how quickly it opens and follows its slider."""

import tempfile
import time
from pathlib import Path

import crowdveil
from benchmarks.figure import Figure

# The median time from a move of the slider until the browser has drawn it.
_SLIDING = """async () => {
    const [slider, times] = [document.getElementById("time"), []];
    for (let frame = 0; frame < 21; frame++) {
        const began = performance.now();
        slider.value = frame;
        slider.dispatchEvent(new Event("input"));
        await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        times.push(performance.now() - began);
    }
    return times.sort((a, b) => a - b)[10];
}"""


def large_pages(data):
    """A simulated week by the hour, on some 20,000 squares and on as many hexagons."""
    from playwright.sync_api import sync_playwright

    from tests.support.browser import find_chromium

    city = crowdveil.simulate(people=30_000, days=7, seed=1)
    traces = city.table
    for kind, grid in (("squares", "110m"), ("hexagons", "h3:10")):
        with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
            crowdveil.release(traces, city.area(grid), epsilon=8, unit="person-day", output=folder)
            report = Path(folder, "report.html")
            page = playwright.chromium.launch(executable_path=find_chromium()).new_page(
                offline=True
            )
            began = time.perf_counter()
            page.goto(report.as_uri())
            page.wait_for_selector("body[data-ready]")
            yield Figure(f"seconds to open, {kind}", time.perf_counter() - began, at_most=3)
            yield Figure(f"ms to follow the slider, {kind}", page.evaluate(_SLIDING), at_most=100)
            yield Figure(f"MB, {kind}", report.stat().st_size / 1e6, at_most=6)


ROWS = {"speed-pages": large_pages}
