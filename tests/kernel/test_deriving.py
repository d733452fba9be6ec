"""Trips, homes and breakdowns, against plain Python and against trackintel."""

from collections import Counter, defaultdict
from datetime import timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow.csv
import pytest
from builders import START, fix, journey, table, town, town_zones

import crowdveil
from crowdveil.kernel import Rule, Source
from crowdveil.model.area import unpack
from crowdveil.model.definitions import Definitions
from crowdveil.model.unit import Unit
from crowdveil.read.options import ReadOptions

OUTSIDE = 6  # This cell and the next two lie north of the town.


def derived(traces, rule, area=None, unit="person", columns=None, engine="duckdb", **defined):
    definitions = Definitions(**defined)
    options = ReadOptions(
        columns or {}, label=definitions.column, journeys=rule.travels, trips=unit == "trip"
    )
    traces = table(traces) if isinstance(traces, list) else traces
    with Source(traces, options, engine, definitions=definitions, unit=Unit(unit)) as source:
        keys, counts = source.locate(*unpack(area or town()), rule).listed()
    return Counter(dict(zip(map(tuple, np.transpose(keys).tolist()), counts.tolist(), strict=True)))


def tallied(trips, rule):
    """From (start, origin, end, destination), in hours and cells."""
    keys = {
        Rule.TRIPS: lambda start, origin, end, to: (start, origin, to),
        Rule.DEPARTURES: lambda start, origin, end, to: (start, origin),
        Rule.ARRIVALS: lambda start, origin, end, to: (end, to),
    }
    found = (keys[rule](*trip) for trip in trips)
    return Counter(
        (int(hour), *cells, 0) for hour, *cells in found if 0 <= hour < 48 and max(cells) < OUTSIDE
    )


def wanderers(people=12, fixes=40):
    rng = np.random.default_rng(3)
    return {
        person: sorted(
            zip(rng.choice(5600, fixes, False) / 100 - 4, rng.integers(8, size=fixes), strict=True)
        )
        for person in range(people)
    }


TRAVELS = [Rule.TRIPS, Rule.DEPARTURES, Rule.ARRIVALS]


@pytest.mark.parametrize("rule", TRAVELS)
@pytest.mark.parametrize("form", ["table", "csv"])
def test_a_row_with_two_ends_is_a_trip(rule, form, tmp_path):
    trips = [(a, o, a + 1.5, d) for own in wanderers().values() for (a, o), (_, d) in pairwise(own)]
    trips += trips[:5]  # Copies count.
    rows = table([journey(number % 7, *trip) for number, trip in enumerate(trips)])
    if form == "csv":
        pyarrow.csv.write_csv(rows, tmp_path / "trips.csv")
        rows = tmp_path / "trips.csv"
    assert derived(rows, rule) == tallied(trips, rule)


def test_an_end_that_cannot_be_read_spoils_only_itself(caplog):
    rows = [
        journey(1, 1, 0, 2, 1) | {"end_lat": None},
        journey(1, 3, 2, 4, 3) | {"start_lat": None},
    ]
    rows += [journey(1, 5, 4, 6, 5) | {"end_time": None}]
    assert derived(rows, Rule.TRIPS) == {(5, 4, 5, 0): 1}
    assert derived(rows, Rule.DEPARTURES) == {(1, 0, 0): 1, (5, 4, 0): 1}
    assert derived(rows, Rule.ARRIVALS) == {(4, 3, 0): 1}
    assert "no readable place, and that make no flow or arrival: 1." in caplog.text
    assert "no readable time, and that make no arrival: 1." in caplog.text


def test_both_ends_are_read_on_the_local_clock_and_placed_in_zones(tmp_path):
    (path := tmp_path / "trips.csv").write_text(
        "rider,start_time,start_lat,start_lon,end_time,end_lat,end_lon\n"
        "a,13/05/2024 08:50,45.005,5.005,13/05/2024 09:10,45.005,5.025\n"
    )
    area = town(grid=town_zones(tmp_path / "zones.geojson", "abc"), tz="Asia/Tokyo")
    assert derived(path, Rule.TRIPS, area) == {(8, 0, 2, 0): 1}
    assert derived(path, Rule.ARRIVALS, area, "trip") == {(9, 2, 0): 1}


@pytest.mark.parametrize("unit", ["person", "person-day", "trip"])
@pytest.mark.parametrize("rule", TRAVELS)
def test_an_id_joins_fixes_into_a_trip(rule, unit):
    rows, groups = [], defaultdict(list)
    for person, own in wanderers().items():
        for at, (hour, cell) in enumerate(own):
            ride = None if at % 5 == 4 else f"ride {at // 5}"
            rows.append(fix(person, hour, cell) | {"ride": ride})
            if ride:
                groups[person, ride, hour // 24 if unit == "person-day" else 0].append((hour, cell))
    trips = [(*own[0], *own[-1]) for own in groups.values()]
    columns = {"person": "person", "trip": "ride"}
    assert derived(rows[::-1], rule, unit=unit, columns=columns) == tallied(trips, rule)


@pytest.mark.parametrize("unit", ["person", "person-day"])
@pytest.mark.parametrize("rule", TRAVELS)
def test_with_no_least_stay_each_change_of_cell_is_a_trip(rule, unit):
    people = wanderers()
    rows = [fix(person, *each) for person, own in people.items() for each in own]
    trips = [
        (*one, *other)
        for own in people.values()
        for one, other in pairwise(own)
        if one[1] != other[1] and (unit == "person" or one[0] // 24 == other[0] // 24)
    ]
    assert derived(rows[::-1], rule, unit=unit, stay="0") == tallied(trips, rule)


def test_a_short_stop_is_no_stay():
    day = [(6, 0), (7.9, 0), (8.1, 1), (8.2, 1), (8.3, 2), (16.9, 2), (17.2, 1), (17.3, 0), (22, 0)]
    rows = [fix("a", *each) for each in day]
    assert derived(rows, Rule.TRIPS) == {(8, 0, 2, 0): 1, (17, 2, 0, 0): 1}
    assert derived(rows, Rule.TRIPS, stay="5m").total() == 4
    assert derived(rows, Rule.TRIPS, stay_radius="5km") == {}


@pytest.mark.slow
def test_stays_are_those_of_trackintel():
    trackintel = pytest.importorskip("trackintel")
    import geopandas

    rng, rows = np.random.default_rng(0), []
    for person in range(4):
        hour = 0
        while hour < 40:  # Near a cell's middle for a while, with a jitter of about 30 m.
            cell = rng.integers(6)
            for _ in range(rng.integers(1, 12)):
                row = fix(person, hour := hour + rng.uniform(0.01, 0.1), cell)
                rows.append(row | {x: row[x] + rng.normal(0, 3e-4) for x in ("lat", "lon")})
    frame = table(rows).to_pandas().rename(columns={"person": "user_id", "time": "tracked_at"})
    points = geopandas.points_from_xy(frame.lon, frame.lat, crs=4326)
    _, stays = trackintel.Positionfixes(frame, geometry=points).generate_staypoints(
        dist_threshold=100, time_threshold=15, gap_threshold=10**6, include_last=True
    )
    at = stays.geometry
    stays["cell"] = ((at.y - 45) // 0.01 * 3 + (at.x - 5) // 0.01).astype(int)
    hour = timedelta(hours=1)
    trips = [
        ((a.finished_at - START) / hour, a.cell, (b.started_at - START) / hour, b.cell)
        for a, b in pairwise(stays.sort_values(["user_id", "started_at"]).itertuples())
        if a.user_id == b.user_id
    ]
    assert len(trips) > 200
    for rule in (Rule.TRIPS, Rule.ARRIVALS):
        assert derived(rows, rule, stay_radius="100m") == tallied(trips, rule)


def test_single_fixes_are_not_taken_for_trips():
    with pytest.raises(crowdveil.InputError, match="one place and not two"):
        derived(table([fix(1, 1, 1)]).drop_columns("person"), Rule.TRIPS, unit="trip")


@pytest.mark.parametrize("night", ["20:00-06:00", "00:00-05:30"])
def test_homes_and_commutes(night):
    zone = ZoneInfo("America/Santiago")  # Its clocks go back on the 7th.
    start = START.replace(month=4, day=1, hour=3)
    area = town(start="2024-04-01", end="2024-04-15", every="1w", tz=zone.key)
    rng, rows, seen = np.random.default_rng(1), [], defaultdict(list)
    dusk, dawn = night.split("-")
    for person in range(30):
        for hour in np.sort(rng.uniform(0, 335, 50)):
            rows.append(row := fix(person, hour, cell := int(rng.integers(8)), start))
            now = row["time"].astimezone(zone).replace(tzinfo=None)
            clock, week = f"{now:%H:%M}", int(now.day >= 8)
            if dusk <= clock < dawn if dusk < dawn else not dawn <= clock < dusk:
                seen[person, week, "home"].append((cell, (now - timedelta(hours=12)).date(), hour))
            elif 9 <= now.hour < 17 and now.weekday() < 5:
                seen[person, week, "work"].append((cell, (now.date(), now.hour), hour))

    def best(own):
        def rank(cell):
            there = [(slot, hour) for where, slot, hour in own if where == cell]
            return len(dict(there)), cell < OUTSIDE, len(there), there[-1][1]

        return max({cell for cell, *_ in own}, key=rank, default=OUTSIDE)

    places = [
        (week, best(seen[person, week, "home"]), best(seen[person, week, "work"]))
        for person in range(30)
        for week in (0, 1)
    ]
    homes = Counter((week, home, 0) for week, home, _ in places if home < OUTSIDE)
    assert 30 < homes.total() < 60
    assert derived(rows, Rule.HOME, area, night=night) == homes
    commutes = Counter((*each, 0) for each in places if max(each) < OUTSIDE)
    assert derived(rows, Rule.COMMUTES, area, night=night) == commutes


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (Rule.LAST, {(0, 2, 2): 1}),
        (Rule.ANY, {(0, 1, 1): 1, (0, 2, 2): 1}),
        (Rule.EVERY, {(0, 1, 0): 2, (0, 1, 1): 1, (0, 2, 2): 1}),
        (Rule.HOME, {(0, 1, 1): 1}),
        (Rule.TRIPS, {(0, 1, 2, 2): 1}),
    ],
)
def test_a_contribution_has_the_value_of_its_last_row(rule, expected):
    day = [(0.1, 1, "bus"), (0.2, 1, "BUS"), (0.3, 1, "tram"), (0.4, 2, None)]
    rows = [fix("a", hour, cell) | {"mode": mode} for hour, cell, mode in day]
    assert derived(rows, rule, breakdown="mode=bus,tram", stay="0") == expected
