"""True counts against a plain loop over the rows."""

from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import h3
import numpy as np
import pandas as pd
import polars as pl
import pyproj
import pytest
from builders import START, fix, grids, table, town, townsfolk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import crowdveil


def counted(rows, area):
    result = crowdveil.aggregate(table(rows), area).table.to_pylist()
    return {(row["time"].astimezone(UTC), row["cell"]): row["count"] for row in result}


def by_hand(rows, edges, cell_of):
    last = {}
    for row in rows:
        cell = cell_of(row["lat"], row["lon"])
        if cell is not None and edges[0] <= row["time"] < edges[-1]:
            key = row["person"], edges[bisect_right(edges, row["time"]) - 1]
            last[key] = max(last.get(key, (row["time"], cell)), (row["time"], cell))
    counts = {}
    for (_, step), (_, cell) in last.items():
        counts[step, cell] = counts.get((step, cell), 0) + 1
    return counts


def town_cell(lat, lon):
    north, east = Decimal(str(lat)) - 45, Decimal(str(lon)) - 5
    if 0 <= north < Decimal("0.02") and 0 <= east < Decimal("0.03"):
        return int(north * 100) * 3 + int(east * 100)
    return None


def walk_edges(start, end, minutes, zone):
    """Goes minute by minute, beginning a step at each new local day or when one is full."""
    edges, moment = [start], start
    while (moment := moment + timedelta(minutes=1)) < end:
        new_day = moment.astimezone(zone).date() != edges[-1].astimezone(zone).date()
        if new_day or moment - edges[-1] == timedelta(minutes=minutes):
            edges.append(moment)
    return [*edges, end]


@pytest.mark.slow
@settings(max_examples=40)
@given(
    fixes=st.lists(
        st.tuples(
            st.sampled_from("abc"), st.integers(-4, 300), st.integers(-1, 4), st.integers(-1, 6)
        ),
        max_size=60,
    ),
    every=st.sampled_from([("1h", 60), ("45m", 45), ("7h", 420), ("1d", 9999)]),
    clock=st.sampled_from(
        [
            ("UTC", "2024-05-13T06:30"),
            ("Europe/Paris", "2024-03-30"),
            ("Europe/Paris", "2024-10-26"),
            ("America/Santiago", "2024-09-07"),  # skips a midnight
            ("Australia/Lord_Howe", "2024-04-06"),  # goes back half an hour
        ]
    ),
)
def test_counts_match_a_loop_on_cell_edges_ties_and_clock_changes(fixes, every, clock):
    zone = ZoneInfo(clock[0])
    start = datetime.fromisoformat(clock[1]).replace(tzinfo=zone).astimezone(UTC)
    end = start + timedelta(hours=70)
    rows = [
        {
            "person": person,
            "time": start + timedelta(minutes=15 * quarter),
            "lat": round(45 + north / 200, 3),
            "lon": round(5 + east / 200, 3),
        }
        for person, quarter, north, east in [("z", 0, 0, 0), *fixes]
    ]
    area = town(start=clock[1], end=end, every=every[0], tz=clock[0])
    edges = walk_edges(start, end, every[1], zone)
    assert area.steps == len(edges) - 1
    assert counted(rows, area) == counted(rows[::-1], area) == by_hand(rows, edges, town_cell)


def test_hexagons_match_the_h3_library():
    rng = np.random.default_rng(0)
    rows = [
        {**row, "lat": rng.uniform(44.999, 45.021), "lon": rng.uniform(4.999, 5.031)}
        for row in townsfolk(60)
    ]

    def hexagon(lat, lon):
        return None if town_cell(lat, lon) is None else h3.latlng_to_cell(lat, lon, 9)

    edges = [START + timedelta(hours=hour) for hour in range(49)]
    assert counted(rows, town(grid="h3:9")) == by_hand(rows, edges, hexagon)


@pytest.mark.parametrize("grid", ["0.5deg", "h3:4"])
def test_a_box_across_the_antimeridian(grid):
    lons = [179.2, 179.9, 180, -180, -179.4, -179, 0, 178.9]
    rows = [{**fix(str(lon), 0, 0), "lat": -16.8, "lon": float(lon)} for lon in lons]
    area = town(bbox=(179, -17, -179, -16.5), grid=grid)
    counts = crowdveil.aggregate(table(rows), area).table
    assert sum(counts["count"].to_pylist()) == 5
    assert area.cells < 30
    if grid == "0.5deg":
        assert counts["lon"].to_pylist() == [179.25, 179.75, -179.75, -179.25]


@pytest.mark.parametrize("latitude", [0, 39.9, -70])
def test_a_kilometre_is_a_kilometre_on_the_ground(latitude):
    rows = [{**fix("a", 0, 0), "lat": float(latitude), "lon": 116.1}]
    area = town(bbox=(116, latitude - 0.05, 116.2, latitude + 0.05), grid="1km", every="2d")
    lat, lon = grids(crowdveil.release(table(rows), area, epsilon=1e4), "lat", "lon")
    (east, east_next), (north, north_next) = np.unique(lon)[:2], np.unique(lat)[5:7]
    globe = pyproj.Geod(ellps="WGS84")
    assert globe.inv(east, latitude, east_next, latitude)[2] == pytest.approx(1000, abs=0.1)
    assert globe.inv(east, north, east, north_next)[2] == pytest.approx(1000, abs=0.1)


def test_degree_grids_are_exact():
    assert town(bbox="-122.53,37.60,-122.35,37.83").cells == 18 * 23


def test_pandas_polars_and_arrow_agree():
    arrow = table(townsfolk(20))
    frame = arrow.to_pandas()
    mixed = frame.assign(note=[object()] * len(frame), person=frame["person"].astype("category"))
    naive = frame.assign(time=frame["time"].dt.tz_localize(None)).set_index("time")
    expected = crowdveil.aggregate(arrow, town()).to_numpy()
    assert expected.sum() == arrow.num_rows
    polars = pl.from_arrow(arrow)
    wide = polars.with_columns(pl.col("person").rank("dense").cast(pl.Int128) + 10**30)
    for traces in (frame, mixed, naive, polars, polars.lazy(), wide, [arrow[:99], frame[50:]]):
        assert (crowdveil.aggregate(traces, town()).to_numpy() == expected).all()


def test_one_id_is_one_person_whatever_its_type():
    frames = [pd.DataFrame([fix(person, 0, 0), fix(None, 0, 1)]) for person in (7, 7.0, "7", " 7")]
    frames[0] = frames[0].dropna().astype({"person": int})
    assert crowdveil.aggregate(frames, town()).to_numpy().sum() == 1
    assert crowdveil.inspect(table([fix("Zo\u00eb", 0, 0), fix("Zoe\u0308", 0, 0)])).people == 1
    assert crowdveil.inspect(pd.DataFrame([fix(b"\xff", 0, 0), fix(b"\xfe", 0, 0)])).people == 2
    assert crowdveil.inspect(frames[2]).dropped == {"no person id": 1}
    assert crowdveil.inspect(table([fix(person, 0, 0) for person in ("7", "07", "NA")])).people == 3


@pytest.mark.parametrize(("unit", "units_each"), [("person", 1), ("person-day", 2)])
def test_the_cap_keeps_exactly_its_steps_and_picks_them_evenly(unit, units_each, seeded):
    rows = [fix(f"p{person}", hour, 0) for person in range(600) for hour in range(48)]
    release = crowdveil.release(table(rows), town(), epsilon=1e8, unit=unit, max_steps=6)
    noisy, count = grids(release, "noisy", "count")
    assert noisy.sum() == 600 * 6 * units_each
    assert stats.chisquare(noisy[:, 0]).pvalue > 1e-7
    assert release.manifest["scale_factor"] == pytest.approx(8 / units_each, rel=1e-3)
    assert count.sum() == pytest.approx(len(rows), rel=0.01)
