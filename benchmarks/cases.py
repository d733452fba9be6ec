"""The data sets and areas, read with plain DuckDB so that the truth owes nothing to crowdveil."""

import math
import sys
import tarfile
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

import crowdveil

CAB_BOX = (-122.53, 37.60, -122.35, 37.83)
CITY_BOX = (-5.1, 45.43, -4.9, 45.57)


@dataclass(frozen=True)
class Case:
    """Traces with the columns person, time, lat and lon, on a grid of degrees, in UTC."""

    traces: pa.Table | Path
    bbox: tuple[float, float, float, float]
    start: str
    end: str
    degrees: float = 0.01
    hours: float = 1

    @property
    def options(self):
        return {
            "bbox": ",".join(map(str, self.bbox)),
            "grid": f"{self.degrees}deg",
            "start": self.start,
            "end": self.end,
            "every": f"{self.hours}h" if self.hours >= 1 else f"{round(self.hours * 60)}m",
            "tz": "UTC",
        }

    @cached_property
    def area(self):
        return crowdveil.Area(**self.options)

    @property
    def shape(self):
        return self.area.steps, self.area.cells

    def presence_sql(self, source):
        """Each person's last cell in each step, as an analyst would ask for it."""
        west, south, east, north = self.bbox
        start, end = (
            int(datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()) * 10**6
            for day in (self.start, self.end)
        )
        size = round(self.degrees * 1e7)
        row = f"((lat * 1e7)::BIGINT - ({round(south * 1e7)})) // {size}"
        column = f"((lon * 1e7)::BIGINT - ({round(west * 1e7)})) // {size}"
        columns = math.ceil(round((east - west) / self.degrees, 6))
        return f"""
            SELECT person, (epoch_us(time) - {start}) // {round(self.hours * 3600e6)} AS step,
                arg_max({row} * {columns} + {column}, time) AS cell
            FROM {source}
            WHERE lat >= {south} AND lat < {north} AND lon >= {west} AND lon < {east}
                AND epoch_us(time) >= {start} AND epoch_us(time) < {end}
            GROUP BY ALL"""

    @cached_property
    def presence(self):
        """Arrays of person numbers, steps and cells."""
        with duckdb.connect() as database:
            database.register("traces", self.traces)
            rows = database.sql(
                f"""SELECT dense_rank() OVER (ORDER BY person) AS person, step, cell
                FROM ({self.presence_sql("traces")})"""
            ).fetchnumpy()
        return rows["person"], rows["step"], rows["cell"]

    @cached_property
    def truth(self):
        _, step, cell = self.presence
        counts = np.zeros(self.shape)
        np.add.at(counts, (step, cell), 1)
        return counts

    def units(self, unit):
        person, step, _ = self.presence
        day = step // round(24 / self.hours) if unit == "person-day" else 0
        return np.unique(person * 100_000 + day, return_inverse=True)[1]

    def during(self, start, days, hours=None):
        """With only the rows of these days."""
        first = datetime.fromisoformat(start).replace(tzinfo=UTC)
        last, time = first + timedelta(days), self.traces["time"]
        inside = pa.compute.and_(pa.compute.greater_equal(time, first), pa.compute.less(time, last))
        changes = {"start": start, "end": f"{last:%Y-%m-%d}", "hours": hours or self.hours}
        return replace(self, traces=self.traces.filter(inside), **changes)

    def with_first(self, people):
        ids = self.traces["person"].unique().sort()[:people]
        return replace(
            self, traces=self.traces.filter(pa.compute.is_in(self.traces["person"], ids))
        )

    def rmse(self, estimate):
        return math.sqrt(np.mean((estimate - self.truth) ** 2))

    def columns(self, release, *names):
        table = release.table
        return [table[name].to_numpy().reshape(self.shape) for name in names]


@dataclass
class Data:
    folder: Path
    work: Path

    def file(self, name):
        if not (self.folder / name).exists():
            sys.exit(f"{self.folder / name} is missing. Give the data sets: make bench DATA=folder")
        return self.folder / name

    @cached_property
    def cabs(self):
        """All the cabs' fixes as one Parquet file."""
        parquet = self.work / "cabs.parquet"
        if not parquet.exists():
            for part in (1, 2):
                with tarfile.open(
                    self.file(f"cabspotting/cabspottingdata-part{part}.tar.xz")
                ) as tar:
                    tar.extraction_filter = getattr(tarfile, "data_filter", None)  # from 3.11.4
                    tar.extractall(self.work)
            duckdb.sql(
                """SELECT parse_filename(filename, true) AS person, to_timestamp(second) AS time,
                    lat, lon
                FROM read_csv(?, delim = ' ', header = false, filename = true,
                    columns = {lat: DOUBLE, lon: DOUBLE, fare: INTEGER, second: BIGINT})""",
                params=[str(self.work / "cabspottingdata" / "new_*.txt")],
            ).to_parquet(str(parquet))
        return parquet

    def cab_days(self, start, end):
        fixes = _query(
            "FROM read_parquet(?) WHERE time >= ? AND time < ?",
            self.cabs,
            f"{start} 00:00Z",
            f"{end} 00:00Z",
        )
        return Case(fixes, CAB_BOX, start, end)

    @cached_property
    def cab_week(self):
        return self.cab_days("2008-05-19", "2008-05-26")

    @cached_property
    def check_ins(self):
        fixes = _query(
            """FROM read_csv(?, delim = '\t', header = false, columns = {
                person: VARCHAR, time: TIMESTAMPTZ, lat: DOUBLE, lon: DOUBLE, venue: VARCHAR})""",
            self.file("gowalla_nyc/gowalla_events.csv.gz"),
        )
        return Case(fixes, (-74.05, 40.66, -73.89, 40.82), "2010-04-20", "2010-10-17", hours=24)

    @cached_property
    def vessels(self):
        fixes = _query(
            "SELECT mmsi AS person, time, lat, lon FROM read_csv(?)",
            self.file("ais_ny_harbor/ny_harbor_vessels_2020-12-01_07.csv.gz"),
        )
        return Case(fixes, (-74.3, 40.4, -73.7, 40.9), "2020-12-01", "2020-12-08", degrees=0.05)

    @cached_property
    def bikes(self):
        fixes = _query(
            """SELECT bikeid AS person, starttime AS time, "start station latitude" AS lat,
                "start station longitude" AS lon
            FROM read_csv(?)""",
            self.file("citibike/JC-202101-citibike-tripdata.csv.gz"),
        )
        return Case(fixes, (-74.09, 40.70, -74.02, 40.76), "2021-01-01", "2021-02-01", hours=6)

    @cached_property
    def mibici(self):
        """The bike-share days: each trip's start is a fix, and its clock is taken as UTC."""
        with tarfile.open(self.file("mibici/trips.tar.xz")) as tar:
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(self.work)
        fixes = _query(
            """SELECT Usuario_Id AS person, Inicio_del_viaje AT TIME ZONE 'UTC' AS time,
                latitude AS lat, longitude AS lon
            FROM read_csv(?) JOIN read_csv(?, encoding = 'latin-1') ON Origen_Id = id""",
            self.work / "mibici" / "*_2015_*.csv",
            self.file("mibici/nomenclatura_2024_12.csv"),
        )
        return Case(fixes, (-103.41, 20.65, -103.32, 20.71), "2015-01-01", "2016-01-01", 0.005, 24)

    @cached_property
    def fare_cards(self):
        """Simulated: 20,000 cards tap in at 40 stations, to work and back on most of two days."""
        rng, cards = np.random.default_rng(0), 20_000
        places, busyness = rng.random((40, 2)), rng.lognormal(0, 1, 40)
        ends = rng.choice(40, (cards, 2), p=busyness / busyness.sum())
        card, day, leg = np.nonzero(rng.random((cards, 2, 1)) < [0.7, 0.55])
        hour = np.clip(rng.normal(8 + 9.5 * leg, 1.5), 0, 23.9)
        seconds = 1_714_953_600 + (24 * day + hour) * 3600
        lat, lon = (places[ends[card, leg]] * [0.14, 0.2] + CITY_BOX[1::-1]).T
        time = pa.array(seconds.astype(int), pa.timestamp("s", "UTC"))
        fixes = pa.table({"person": card, "time": time, "lat": lat, "lon": lon})
        return Case(fixes, CITY_BOX, "2024-05-06", "2024-05-08", 0.02, 24)

    @cached_property
    def commuters(self):
        fixes = crowdveil.simulate(people=10_000, days=7, seed=5).table
        return Case(fixes, CITY_BOX, "2024-05-06", "2024-05-13")


def _query(sql, *values):
    return duckdb.sql(sql, params=list(map(str, values))).to_arrow_table()
