"""`hotspots` on releases, and its page."""

import json
from dataclasses import replace
from datetime import timedelta

import h3
import numpy as np
import pytest
from builders import START, fix, square, table, town, townsfolk, write_zones

import crowdveil
from crowdveil import InputError
from crowdveil.clusters.maps import adjacency
from crowdveil.clusters.scan.graph import lattice
from crowdveil.clusters.scan.other_steps import Calendar, OtherSteps
from crowdveil.model.area import unpack

pytestmark = pytest.mark.usefixtures("seeded")

CROWD = [
    fix(f"fan {cell} {fan}", hour + 0.5, cell)
    for cell in (4, 5)
    for fan in range(90)
    for hour in (30, 31)
]
TRACES = table(townsfolk(150, range(72)) + CROWD)
DAYS = {"end": "2024-05-16"}
QUICK = {"method": "profile", "replicates": 0}
FROM, TO = START + timedelta(hours=30), START + timedelta(hours=32)


def release(area=None, **options):
    return crowdveil.release(TRACES, area or town(**DAYS), epsilon=4, unit="person-day", **options)


@pytest.mark.parametrize("delta", [1e-6, 0])
def test_a_scan_over_time_finds_the_crowd(delta):
    found = crowdveil.hotspots(release(delta=delta), replicates=19, seed=0)
    best = found.clusters[0]
    assert (best.cells, best.start, best.end, best.p_value) == ([4, 5], FROM, TO, 0.05)
    assert best.observed - best.expected == pytest.approx(360, rel=0.25)
    assert all(other.p_value > 0.05 for other in found.clusters[1:])
    assert ("Gaussian" if delta else "Laplace") in repr(found)


def test_one_step_a_window_and_a_scan_inside_one():
    made = release()
    for when, end in (
        ({"at": FROM}, FROM + timedelta(hours=1)),
        ({"start": "2024-05-14T06:00", "end": "2024-05-14T08:00"}, TO),
        ({"at": "2024-05-14", "max_duration": 4}, TO),
    ):
        best = crowdveil.hotspots(made, **when, **QUICK).clusters[0]
        assert (best.cells, best.start, best.end) == ([4, 5], FROM, end)
    quiet = crowdveil.hotspots(made, at="2024-05-13T06:00", replicates=19, seed=0)
    assert all(cluster.p_value > 0.05 for cluster in quiet.clusters)
    with pytest.raises(InputError, match="does not match whole steps"):
        crowdveil.hotspots(made, at="2024-05-14T06:30")
    with pytest.raises(InputError, match="none is left to learn"):
        crowdveil.hotspots(made, start="2024-05-13")
    with pytest.raises(InputError, match="states its own noise"):
        crowdveil.hotspots(made, epsilon=1)


def test_only_the_noisy_counts_are_used():
    made = release()
    blank = replace(made._publication, estimates=None)
    assert repr(crowdveil.hotspots(crowdveil.Release(blank), **QUICK)) == repr(
        crowdveil.hotspots(made, **QUICK)
    )


def test_a_given_baseline_is_of_the_uncapped_counts():
    made = release(max_steps=6)
    assert made.manifest["scale_factor"] > 1.3
    best = crowdveil.hotspots(made, at=FROM, expected=20, **QUICK).clusters[0]
    assert best.expected == pytest.approx(20 * len(best.cells))


def test_a_release_without_noisy_counts_is_refused(run, tmp_path):
    crowdveil.release(
        TRACES, town(start="2024-05-15", **DAYS), mechanism="pamdrm-agg", prior=TRACES,
        prior_is_public=True, rmse=2, output=tmp_path / "out",
    )  # fmt: skip
    ran = run("hotspots", tmp_path / "out")
    assert ran.status == 2
    assert "does not measure each cell" in ran.err


def test_hexagons(tmp_path):
    area = town(grid="h3:8", **DAYS)
    grid = unpack(area)[0]
    ids = grid.ids().to_pylist()
    expected = [
        [a, b]
        for b, other in enumerate(ids)
        for a in range(b)
        if h3.are_neighbor_cells(ids[a], other)
    ]
    assert sorted(adjacency.of_grid(grid).pairs.tolist()) == sorted(expected)
    release(area, output=tmp_path / "out")
    found = {
        cell
        for each in crowdveil.hotspots(tmp_path / "out", **QUICK).clusters
        for cell in each.cells
    }
    assert found >= {h3.latlng_to_cell(45.015, lon, 8) for lon in (5.015, 5.025)}


def test_zones_adjoin_along_a_border_and_not_at_a_corner(tmp_path):
    corners = [(5 + column / 100, 45 + row / 100) for row in range(2) for column in range(3)]
    # The outlines miss each other by a few centimetres, as in many files.
    zones = [
        ({"name": f"z{at}"}, square(x, y, x + 0.0099995, y + 0.0099995))
        for at, (x, y) in enumerate(corners)
    ]
    area = town(grid=write_zones(tmp_path / "z.geojson", zones), bbox=None, **DAYS)
    assert len(adjacency.of_grid(unpack(area)[0]).pairs) == 7
    assert crowdveil.hotspots(release(area), **QUICK).clusters[0].cells == ["z4", "z5"]


def test_true_counts_and_events():
    exact = crowdveil.hotspots(crowdveil.aggregate(TRACES, town(**DAYS), count="events"), **QUICK)
    for found in (exact, crowdveil.hotspots(release(count="events"), **QUICK)):
        assert (sorted(found.clusters[0].cells), found.clusters[0].start) == ([4, 5], FROM)


def test_a_step_never_predicts_itself_and_unequal_caps_are_allowed_for():
    period, exposure = unpack(town(**DAYS))[1], np.repeat([1, 1, 0.5], 24)
    usual = np.outer((2 + np.sin(np.arange(72) * np.pi / 12)) * exposure, [300, 100, 50])
    crowded, present = usual.copy(), usual > 0
    crowded[30, 1] += 5000
    baseline = OtherSteps(
        crowded, Calendar.of(72, period, None), lattice(1, 3), exposure, 0 * exposure
    )
    predicted = baseline.predict(crowded, present)
    assert predicted[24:48] == pytest.approx(usual[24:48], rel=0.02)


def test_the_folder_says_when_and_the_page_says_it_in_words(tmp_path):
    crowdveil.hotspots(release(), replicates=19, seed=0, output=tmp_path)
    (feature, *_) = json.loads((tmp_path / "hotspots.geojson").read_text())["features"]
    assert feature["properties"]["start"] == "2024-05-14T06:00:00+00:00"
    page = (tmp_path / "report.html").read_text("utf-8")
    more = feature["properties"]["observed"] - feature["properties"]["expected"]
    assert f"About {more:.0f} more person-hours than usual" in page
    assert "Tue 2024-05-14 06:00 to 08:00 UTC" in page
    assert "about 1 search in 20 or fewer" in page
