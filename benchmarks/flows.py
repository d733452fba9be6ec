"""Flows: accuracy beside OpenDP and InfTDA, changes that no model expects, and scale."""

import multiprocessing
import resource
import tarfile
import tempfile
import time
from dataclasses import dataclass, replace
from functools import cached_property
from unittest import mock

import dp_accounting
import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

import crowdveil
from benchmarks.cases import CAB_BOX
from benchmarks.figure import Figure

EPSILON, DELTA, RUNS = 1.0, 1e-6, 5
DAY = 86_400


@dataclass(frozen=True)
class Trips:
    """Rows of person, second, origin and destination on a grid of degrees, in UTC."""

    rows: pd.DataFrame
    bbox: tuple[float, float, float, float]
    degrees: float
    start: str
    end: str

    @classmethod
    def located(cls, sql, bbox, degrees, start, end):
        """From a query with person, second, lat, lon, end_lat and end_lon."""
        rows, empty = duckdb.sql(sql).df(), cls(None, bbox, degrees, start, end)
        inside = rows.second.between(*empty.seconds, inclusive="left")
        for name, prefix in (("origin", ""), ("destination", "end_")):
            column, row = (
                (np.rint(rows[prefix + axis] * 1e7) - round(edge * 1e7)) // round(degrees * 1e7)
                for axis, edge in (("lon", bbox[0]), ("lat", bbox[1]))
            )
            inside &= column.between(0, empty.shape[1] - 1) & row.between(0, empty.shape[0] - 1)
            rows[name] = (row * empty.shape[1] + column).fillna(-1).astype(int)
        rows["person"] = pd.factorize(rows.person)[0]
        return replace(empty, rows=rows.loc[inside, ["person", "second", "origin", "destination"]])

    @property
    def seconds(self):
        return [pd.Timestamp(day).value // 10**9 for day in (self.start, self.end)]

    @property
    def shape(self):
        west, south, east, north = self.bbox
        return round((north - south) / self.degrees), round((east - west) / self.degrees)

    @cached_property
    def centres(self):
        row, column = np.divmod(np.arange(np.prod(self.shape)), self.shape[1])
        return self.bbox[1] + (row + 0.5) * self.degrees, self.bbox[0] + (
            column + 0.5
        ) * self.degrees

    @cached_property
    def kilometres(self):
        lat, lon = self.centres
        points = 111.2 * (lat + 1j * lon * np.cos(np.radians(lat.mean())))
        return abs(points[:, None] - points)

    @cached_property
    def truth(self):
        return self.counted(self.rows)

    def counted(self, rows):
        cells = len(self.centres[0])
        pairs = rows.origin * cells + rows.destination
        return np.bincount(pairs, minlength=cells**2).reshape(cells, cells)

    def capped(self, unit, cap, rng, on_a_pair=None):
        rows = self.rows.sample(frac=1, random_state=rng)
        if unit == "trip":
            return rows
        rows["day"] = rows.second // DAY * (unit == "person-day")
        if on_a_pair:
            rows = rows[
                rows.groupby(["person", "day", "origin", "destination"]).cumcount() < on_a_pair
            ]
        return rows[rows.groupby(["person", "day"]).cumcount() < cap]

    @property
    def table(self):
        columns = {"person": self.rows.person.to_numpy()}
        for prefix, cells in (("start", self.rows.origin), ("end", self.rows.destination)):
            lat, lon = (each[cells] for each in self.centres)
            moments = pa.array(self.rows.second.to_numpy(), pa.timestamp("s", "UTC"))
            columns |= {f"{prefix}_time": moments, f"{prefix}_lat": lat, f"{prefix}_lon": lon}
        return pa.table(columns)

    @property
    def area(self):
        span = {"start": self.start, "end": self.end, "tz": "UTC"}
        return {"bbox": self.bbox, "grid": f"{self.degrees}deg", **span}

    def published(self, unit, step=0, **area):
        """One step's counts and the ends of their intervals, and the manifest."""
        table = self.table.drop_columns(["person"] * (unit == "trip"))
        made = crowdveil.flows(table, self.area | area, epsilon=EPSILON, unit=unit)
        rows, dense = made.table.to_pandas(), np.zeros((3, *self.truth.shape))
        rows = rows[rows.time == np.sort(rows.time.unique())[step]]
        dense[:, rows.origin, rows.destination] = rows[["count", "low", "high"]].T
        return *dense, made.manifest

    def scores(self, estimate):
        """RMSE, the common part of commuters, and the earth mover's distance of trip lengths."""
        truth, order = self.truth, np.argsort(self.kilometres, axis=None)
        shares = [np.cumsum(each.ravel()[order]) / max(each.sum(), 1) for each in (estimate, truth)]
        return {
            "RMSE": np.sqrt(np.mean((estimate - truth) ** 2)),
            "common part": 2 * np.minimum(estimate, truth).sum() / (estimate + truth).sum(),
            "error in lengths, km": abs(shares[0] - shares[1])[:-1]
            @ np.diff(self.kilometres.ravel()[order]),
        }


def cab_fares(data):
    """A fare runs from the first to the last fix of a run of occupied fixes."""
    files = data.cabs.parent / "cabspottingdata" / "new_*.txt"
    sql = f"""SELECT person, min(second) AS second, arg_min(lat, second) AS lat,
            arg_min(lon, second) AS lon, arg_max(lat, second) AS end_lat,
            arg_max(lon, second) AS end_lon
        FROM (
            SELECT *, filename AS person,
                sum(1 - fare) OVER (PARTITION BY filename ORDER BY second) AS run
            FROM read_csv('{files}', delim = ' ', header = false, filename = true,
                columns = {{lat: DOUBLE, lon: DOUBLE, fare: INTEGER, second: BIGINT}})
            WHERE second < epoch(DATE '2008-05-27')
        ) WHERE fare = 1 GROUP BY person, run"""
    return Trips.located(sql, CAB_BOX, 0.01, "2008-05-19", "2008-05-26")


def bike_share(data):
    with tarfile.open(data.file("mibici/trips.tar.xz")) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)  # from 3.11.4
        tar.extractall(data.work)
    stations = f"read_csv('{data.file('mibici/nomenclatura_2024_12.csv')}', encoding = 'latin-1')"
    sql = f"""SELECT Usuario_Id AS person, epoch(Inicio_del_viaje)::BIGINT AS second,
            a.latitude AS lat, a.longitude AS lon, b.latitude AS end_lat, b.longitude AS end_lon
        FROM read_csv('{data.work / "mibici" / "*2015*.csv"}')
        JOIN {stations} AS a ON a.id = Origen_Id JOIN {stations} AS b ON b.id = Destino_Id"""
    return Trips.located(sql, (-103.41, 20.65, -103.32, 20.71), 0.005, "2015-01-01", "2016-01-01")


def citi_bike(data):
    """The method was not tuned on it. A unit is a bike."""
    sql = f"""SELECT bikeid AS person, epoch(starttime)::BIGINT AS second,
            "start station latitude" AS lat, "start station longitude" AS lon,
            "end station latitude" AS end_lat, "end station longitude" AS end_lon
        FROM read_csv('{data.file("citibike/JC-202101-citibike-tripdata.csv.gz")}')"""
    return Trips.located(sql, (-74.09, 40.70, -74.02, 40.76), 0.005, "2021-01-01", "2021-02-01")


def opendp_flows(trips, unit, epsilon, whole=None):
    """Caps, OpenDP's Laplace or Gaussian noise, and a threshold, all chosen on the truth.

    With `whole`, the noise is also enough to keep a person within that ε over all the days.
    """
    import opendp.prelude as dp

    dp.enable_features("contrib")
    rng, shape, days = np.random.default_rng(0), trips.truth.shape, np.ptp(trips.seconds) / DAY
    b, sigma = 1 / epsilon, dp_accounting.get_sigma_gaussian(epsilon, DELTA)
    if whole:  # Pooled by week, as crowdveil's price is.
        b = max(b, days / whole)
        sigma = max(sigma, (7 * days) ** 0.5 * dp_accounting.get_sigma_gaussian(whole, DELTA))

    def thresholded(noisy):
        options = (noisy * (noisy > cut) for cut in np.geomspace(0.5, noisy.max(), 40))
        return min(options, key=lambda each: np.sum((each - trips.truth) ** 2))

    def tried(cap, on_a_pair):
        counts = trips.counted(trips.capped(unit, cap, rng, on_a_pair))
        scale = sigma * (cap * on_a_pair) ** 0.5 if on_a_pair else b * cap
        noisy = counts + (rng.normal if on_a_pair else rng.laplace)(0, scale, shape)
        return np.sum((thresholded(noisy) - trips.truth) ** 2), bool(on_a_pair), scale, counts

    caps = [1] if unit == "trip" else np.unique(np.geomspace(1, 400, 14).astype(int)).tolist()
    tunings = (
        tried(cap, each) for cap in caps for each in (None, 1, 2, 5, 15) if (each or 0) <= cap
    )
    _, gaussian, scale, counts = min(tunings, key=lambda tuning: tuning[0])
    integers = dp.vector_domain(dp.atom_domain(T="i64"))
    if gaussian:
        add_noise = dp.m.make_gaussian(integers, dp.l2_distance(T=float), scale)
    else:
        add_noise = dp.m.make_laplace(integers, dp.l1_distance(T="i64"), scale)
    return thresholded(np.reshape(add_noise(counts.ravel().tolist()), shape))


def inf_tda_flows(trips, unit):
    """On a tree that refines destinations and origins in turn, with the best of a few caps.

    It takes the number of trips to be public, so its counts are scaled up to the true total.
    """
    from InfTDA import differential_privacy, mechanism

    def taking_lists(**terms):  # OpenDP cannot take the read-only arrays that pandas 3 gives it.
        add_noise = differential_privacy.make_gaussian_noise(**terms)
        return lambda counts: add_noise(counts.tolist())

    origin, destination = (each.ravel() for each in np.indices(trips.truth.shape))
    columns, rng = trips.shape[1], np.random.default_rng(0)
    zones = [cell // columns // 4 * columns + cell % columns // 4 for cell in (destination, origin)]
    index = pd.MultiIndex.from_arrays([*zones, destination, origin])

    def run(cap):
        counts = pd.Series(trips.counted(trips.capped(unit, cap, rng)).ravel(), index)
        with mock.patch.object(mechanism, "make_gaussian_noise", taking_lists):
            noisy = mechanism.inf_tda(counts, (EPSILON, DELTA), cap)
        flows = np.zeros(trips.truth.shape)
        flows[tuple(noisy.index.get_level_values(level) for level in (3, 2))] = noisy
        return flows * trips.truth.sum() / flows.sum()

    caps = {"trip": [1], "person-day": [1, 3, 10], "person": [1, 10, 40]}[unit]
    return min(map(run, caps), key=lambda flows: trips.scores(flows)["RMSE"])


def accuracy(load, targets):
    def measure(data):
        trips = load(data)
        for unit, target in targets.items():
            runs = [trips.published(unit) for _ in range(RUNS)]
            scores = pd.DataFrame(trips.scores(count) for count, *_ in runs).mean()
            for name, value in scores.items():
                yield Figure(f"{unit}: {name}", value, at_most=target if name == "RMSE" else None)
            held = [((a <= trips.truth) & (trips.truth <= b))[n >= 3].mean() for n, a, b, _ in runs]
            yield Figure(f"{unit}: intervals that hold, from 3 trips", np.mean(held), at_least=0.85)
            peers = {
                "OpenDP": opendp_flows(trips, unit, EPSILON),
                "InfTDA": inf_tda_flows(trips, unit),
            }
            if unit == "person-day":
                whole = runs[0][3]["privacy"]["epsilon_whole_period"]
                yield Figure(f"{unit}: ε for the whole period", whole)
                peers["OpenDP at that ε"] = opendp_flows(trips, unit, EPSILON, whole)
            for peer, flows in peers.items():
                for name, value in trips.scores(flows).items():
                    yield Figure(f"{unit}: {name}, {peer}", value)

    return measure


def changes(data):
    """Among the cab week's fares, per person-day: as a share of the change, what shows of it."""
    trips, rng = cab_fares(data), np.random.default_rng(0)
    (start, end), rows = trips.seconds, trips.rows
    closed, *_, origin, destination = np.argsort(-trips.truth.sum(axis=1))[3:31]
    days = {
        "": (start, end, {}),
        " on one day": (start + 3 * DAY, start + 4 * DAY, {"step": 3, "every": "1d"}),
    }
    for when, (first, last, options) in days.items():
        riders = {"person": np.arange(800) + 10**6, "second": rng.integers(first, last, 800)}
        route = pd.DataFrame(riders | {"origin": origin, "destination": destination})
        during = rows.second.between(first, last, inclusive="left")
        usual = trips.counted(rows[during])
        gone = during & ((rows.origin == closed) | (rows.destination == closed))
        busier, quieter = (
            replace(trips, rows=each) for each in (pd.concat([rows, route]), rows[~gone])
        )
        shown = [
            busier.published("person-day", **options)[0][origin, destination] for _ in range(RUNS)
        ]
        share = (np.mean(shown) - usual[origin, destination]) / 800
        yield Figure(f"a new route of 800 trips{when}", share, 0.8, 1.2)
        left = np.mean(
            [quieter.published("person-day", **options)[0][closed].sum() for _ in range(RUNS)]
        )
        yield Figure(
            f"a cell of {usual[closed].sum():,} trips closed{when}",
            1 - left / usual[closed].sum(),
            0.8,
        )


def _timed(file, area, folder):
    began, cpu = time.perf_counter(), time.process_time()
    crowdveil.flows(file, area, epsilon=EPSILON, output=folder)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return time.perf_counter() - began, time.process_time() - cpu, memory


def scale(data):
    """10 million trips of 500,000 people between 5,000 cells, from a Parquet file to a folder."""
    rng, size = np.random.default_rng(0), 10_000_000
    person = rng.integers(500_000, size=size)
    places = rng.normal([25, 50], [10, 20], (500_000, 2))[person]
    ends = [(places + rng.laplace(0, spread, (size, 2))).clip(0, [49, 99]) for spread in (1, 6)]
    origin, destination = (each.astype(int) @ [100, 1] for each in ends)
    trips = Trips(None, (5, 45, 5.5, 45.25), 0.005, "2024-05-06", "2024-05-13")
    rows = {"person": person, "second": rng.integers(*trips.seconds, size)}
    trips = replace(trips, rows=pd.DataFrame(rows | {"origin": origin, "destination": destination}))
    pyarrow.parquet.write_table(trips.table, file := data.work / "trips.parquet")
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        seconds, cpu, memory = pool.apply(_timed, (file, trips.area, f"{folder}/flows"))
    yield Figure("seconds", seconds, at_most=120)
    yield Figure("CPU seconds", cpu)
    yield Figure("peak GB", memory, at_most=4)


ROWS = {
    "flows-cabs": accuracy(cab_fares, {"person-day": 1.95, "person": 4.3, "trip": 0.54}),
    "flows-bikes": accuracy(bike_share, {"person-day": 5.4, "person": 31}),
    "flows-citi-bike": accuracy(citi_bike, {"person-day": None, "person": None, "trip": None}),
    "flows-changes": changes,
    "flows-scale": scale,
}
