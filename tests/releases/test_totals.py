import numpy as np
import pyarrow.csv
import pytest
from builders import grids, journey, square, table, town, town_zones, townsfolk, write_zones

import crowdveil
from crowdveil.kernel import rehearsal


@pytest.fixture(scope="module")
def made():
    with rehearsal(np.random.default_rng(0).bytes):
        return crowdveil.release(table(townsfolk(200)), town(), epsilon=2, unit="person-day")


@pytest.fixture
def columns(tmp_path):
    return town_zones(tmp_path / "zones.geojson", ["west", "=middle", "east"])


def test_a_table_by_district_and_day(made, columns, run, tmp_path):
    made.save(tmp_path / "release")
    out = tmp_path / "totals.csv"
    assert (
        run("totals", tmp_path / "release", "--grid", columns, "--every=1d", "-o", out).status == 0
    )
    rows = pyarrow.csv.read_csv(out)
    assert rows.column_names == ["cell", "time", "count", "low", "high", "unit"]
    assert rows["cell"].to_pylist() == ["west", "'=middle", "east"] * 2
    assert set(rows["unit"].to_pylist()) == {"person-hours"}
    (counts,) = grids(made, "count")
    expected = counts.reshape(2, 24, 2, 3).sum(axis=(1, 2)).ravel()
    assert rows["count"].to_numpy() == pytest.approx(expected)
    last = made.total([2, 5], "2024-05-14")
    assert (rows["low"][5].as_py(), rows["high"][5].as_py()) == (last.low, last.high)


@pytest.mark.parametrize(
    ("options", "rows", "unit"),
    [
        ({"grid": "all"}, 48, "people"),
        ({"every": "all"}, 6, "person-hours"),
        ({"grid": "0.02deg", "every": "12h"}, 8, "person-hours"),
    ],
)
def test_what_is_left_out_stays_as_it_is(made, options, rows, unit, caplog):
    found = crowdveil.totals(made, **options)
    assert (len(found.table), found.unit) == (rows, unit)
    assert found.table["count"].to_numpy().sum() == pytest.approx(made.total().count)
    assert not caplog.text


def test_zones_that_do_not_fit_the_cells_are_told(made, tmp_path, caplog):
    shapes = {"half": square(5, 45, 5.006, 45.01), "speck": square(5.011, 45, 5.012, 45.001)}
    zones = write_zones(tmp_path / "z.geojson", [({"id": k}, v) for k, v in shapes.items()])
    assert crowdveil.totals(made, grid=zones, every="all").table["cell"].to_pylist() == ["half"]
    assert "differ by over a fifth" in caplog.text
    assert "Zones left out" in caplog.text


def test_steps_are_not_split(made):
    with pytest.raises(crowdveil.InputError, match="whole steps"):
        crowdveil.totals(made, every="90m")


def test_flows_between_districts(columns):
    rows = [journey("a", 1, 0, 2, 2), journey("a", 5, 3, 6, 5), journey("b", 30, 1, 31, 4)]
    exact = crowdveil.flows(table(rows), town(every="1h"), no_privacy=True)
    found = crowdveil.totals(exact, grid=columns, every="1d")
    assert (found.unit, found.confidential, len(found.table)) == ("trips", True, 18)
    listed = [row for row in found.table.to_pylist() if row["count"]]
    assert [(r["origin"], r["destination"], r["time"].day, r["high"]) for r in listed] == [
        ("west", "east", 13, 2),
        ("=middle", "=middle", 14, 1),
    ]
