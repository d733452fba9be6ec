"""Hot spots in releases."""

import time
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice, product

import duckdb
import numpy as np
import pyarrow as pa

import crowdveil
from benchmarks.cases import CAB_BOX, CITY_BOX, Case
from benchmarks.figure import Figure
from benchmarks.planted import f_measure

_RELEASES = 10
_QUIET_RELEASES = 100
_START = datetime(2008, 5, 19, tzinfo=UTC)
_WEEKS = (("2008-05-19", "2008-05-26"), ("2008-05-26", "2008-06-02"), ("2008-06-02", "2008-06-09"))
_DOWNTOWN = (-122.48, 37.73, -122.38, 37.83)


def crowd(data):
    """F is over cell-steps, so the hours must be right too."""
    rng, scores = np.random.default_rng(0), []
    for trial in range(_RELEASES):
        release, truth = _with_crowd(data.cab_week, rng, busy=trial % 2)
        tested = crowdveil.hotspots(release, method="profile", max_clusters=1, replicates=39)
        outlined = crowdveil.hotspots(release, max_clusters=1, replicates=0)
        fits = [f_measure(_cell_steps(each.clusters[0]), truth) for each in (outlined, tested)]
        scores.append([*fits, tested.clusters[0].p_value < 0.05, fits[0] >= 0.8])
    bayes, profile, significant, good = np.mean(scores, axis=0)
    yield Figure("F of bayes", bayes, at_least=0.8)
    yield Figure("F of profile", profile, at_least=0.8)
    yield Figure("% of releases with F ≥ 0.8", 100 * good)
    yield Figure("% of releases with p < 0.05", 100 * significant, at_least=95)


def crowd_speed(data):
    release, _ = _with_crowd(data.cab_week, np.random.default_rng(0), busy=True)
    crowdveil.hotspots(release, replicates=1)  # Compiles, if this is the first run.
    start = time.perf_counter()
    found = crowdveil.hotspots(release)
    yield Figure("seconds with 999 replicates", time.perf_counter() - start, at_most=15)
    yield Figure("p-value", found.clusters[0].p_value, at_most=0.05)


def quiet_releases(data):
    """Real weeks as they were, and the simulated city in a week without its crowd."""
    city = crowdveil.simulate(people=10_000, days=14, seed=5).table
    cases = {
        "simulated city": [Case(city, CITY_BOX, "2024-05-13", "2024-05-20", degrees=0.005)],
        "cabs": [data.cab_days(*week) for week in _WEEKS],
        "vessels": [data.vessels],
    }
    for (name, weeks), unit in product(cases.items(), ("person", "person-day")):
        alarms = 0
        for case in islice(cycle(weeks), _QUIET_RELEASES):
            release = crowdveil.release(
                case.traces, case.area, epsilon=1, unit=unit, allow_empty=True
            )
            found = crowdveil.hotspots(release, method="profile", max_clusters=1, replicates=19)
            alarms += any(cluster.p_value <= 0.05 for cluster in found.clusters)
        yield Figure(
            f"% false alarms, {name}, per {unit}", 100 * alarms / _QUIET_RELEASES, at_most=8
        )


def grid_sizes(data):
    """A day's pickups against their mean. As in the paper, ε protects one pickup."""
    pickups, rng = _pickups(data), np.random.default_rng(0)
    yield Figure("pickups", len(pickups))
    for side in (10, 25, 50, 100):
        area = crowdveil.Area(
            bbox=_DOWNTOWN, grid=f"{0.1 / side}deg", start="2008-05-23", end="2008-05-24",
            every="1d", tz="UTC",
        )  # fmt: skip
        exact = crowdveil.aggregate(pickups, area, count="events").to_numpy().reshape(side, side)
        truth = _cluster_cells(exact, exact.mean(), None)
        yield Figure(f"cells in the exact clusters, {side} × {side}", len(truth))
        for epsilon in (0.01, 0.03, 0.1, 0.3, 1):
            maps = exact + rng.laplace(0, 1 / epsilon, (5, side, side))
            score = np.mean(
                [f_measure(_cluster_cells(noisy, exact.mean(), epsilon), truth) for noisy in maps]
            )
            yield Figure(f"F at {side} × {side}, ε = {epsilon}", score)
        releases = (crowdveil.release(pickups, area, epsilon=1, count="events") for _ in range(5))
        search = {"expected": exact.mean(), "method": "profile", "replicates": 0}
        found = (_cells(crowdveil.hotspots(each, **search).clusters) for each in releases)
        score = np.mean([f_measure(cells, truth) for cells in found])
        yield Figure(f"F at {side} × {side}, a release at ε = 1 per cab", score)


def _cluster_cells(counts, expected, epsilon):
    return _cells(
        crowdveil.find_hotspots(counts, expected, epsilon=epsilon, method="profile", replicates=0)
    )


def _cells(clusters):
    return [cell for cluster in clusters for cell in cluster.cells]


def _pickups(data):
    files = data.cabs.parent / "cabspottingdata" / "new_*.txt"
    return duckdb.sql(
        """SELECT parse_filename(filename, true) AS person, to_timestamp(second) AS time, lat, lon
        FROM read_csv(?, delim = ' ', header = false, filename = true,
            columns = {lat: DOUBLE, lon: DOUBLE, fare: INTEGER, second: BIGINT})
        WHERE second >= epoch(DATE '2008-05-23') AND second < epoch(DATE '2008-05-24')
        QUALIFY fare > lag(fare) OVER (PARTITION BY filename ORDER BY second)""",
        params=[str(files)],
    ).to_arrow_table()


def _with_crowd(case, rng, busy):
    """60 more people in each of 6 adjoining cells for three hours, downtown or anywhere."""
    first = rng.choice(np.argsort(-case.truth.sum(axis=0))[: 15 if busy else None])
    places, step = [divmod(int(first), 18)], int(rng.integers(165))
    while len(places) < 6:
        row, column = np.add(
            places[rng.integers(len(places))], rng.permutation([0, rng.choice([-1, 1])])
        )
        if 0 <= row < 23 and 0 <= column < 18 and (row, column) not in places:
            places.append((row, column))
    visitors = [
        {
            "person": f"visitor {row} {column} {number}",
            "time": _START + timedelta(hours=step + hour, minutes=30),
            "lat": CAB_BOX[1] + (row + 0.5) * case.degrees,
            "lon": CAB_BOX[0] + (column + 0.5) * case.degrees,
        }
        for row, column in places
        for number in range(60)
        for hour in range(3)
    ]
    traces = pa.concat_tables([case.traces, pa.Table.from_pylist(visitors, case.traces.schema)])
    truth = [(step + hour, row * 18 + column) for row, column in places for hour in range(3)]
    return crowdveil.release(traces, case.area, epsilon=1, unit="person-day"), truth


def _cell_steps(cluster):
    steps = range(*((edge - _START) // timedelta(hours=1) for edge in (cluster.start, cluster.end)))
    return [(step, cell) for step in steps for cell in cluster.cells]


ROWS = {
    "hot-crowd": crowd,
    "hot-crowd-speed": crowd_speed,
    "hot-quiet-releases": quiet_releases,
    "hot-grid-sizes": grid_sizes,
}
