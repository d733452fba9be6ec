"""Trips in a city of 36 cells, drawn from a known law."""

from datetime import timedelta

import numpy as np
import pyarrow as pa
from builders import START

import crowdveil

CELLS, DAYS = 36, 4
ROW, COLUMN = np.divmod(np.arange(CELLS), 6)
AREA = {"bbox": "5,45,5.06,45.06", "grid": "0.01deg", "start": "2024-05-13", "tz": "UTC"}
AREA["end"] = f"2024-05-{13 + DAYS}"


def city_trips(sizes, seed=0):
    """Columns of person, hour, origin and destination, for people with so many trips each."""
    rng = np.random.default_rng(seed)
    mass = np.exp(-np.hypot(ROW - 2, COLUMN - 2) / 1.2 + rng.normal(0, 0.4, CELLS))
    apart = np.hypot(ROW[:, None] - ROW, COLUMN[:, None] - COLUMN)
    law = np.outer(mass, mass) * np.exp(-apart / 1.5 + rng.normal(0, 0.2, apart.shape))
    person = np.repeat(np.arange(len(sizes)), sizes)
    pairs = rng.choice(CELLS**2, len(person), p=law.ravel() / law.sum())
    return np.array([person, rng.integers(24 * DAYS, size=len(person)), *np.divmod(pairs, CELLS)])


def with_route(trips, riders, origin, destination, hour):
    new = np.broadcast_arrays(10**6 + np.arange(riders), hour, origin, destination)
    return np.hstack([trips, new])


def as_table(trips):
    person, hour, *ends = trips
    seconds = int((START + timedelta(minutes=30)).timestamp()) + 3600 * hour
    columns = {"person": person}
    for name, cells in zip(("start", "end"), ends, strict=True):
        columns[f"{name}_time"] = pa.array(seconds, pa.timestamp("s", "UTC"))
        columns[f"{name}_lat"] = 45.005 + ROW[cells] / 100
        columns[f"{name}_lon"] = 5.005 + COLUMN[cells] / 100
    return pa.table(columns)


def truth_of(trips, hours=24 * DAYS):
    truth = np.zeros((24 * DAYS // hours, CELLS, CELLS))
    np.add.at(truth, (trips[1] // hours, trips[2], trips[3]), 1)
    return truth


def published(trips, hours=24 * DAYS, **options):
    """The release, and its counts, lows and highs by step, origin and destination."""
    made = crowdveil.flows(
        as_table(trips), AREA | {"every": f"{hours}h"}, **{"epsilon": 1} | options
    )
    rows, dense = made.table, np.zeros((3, 24 * DAYS // hours, CELLS, CELLS))
    dense[2] = made.manifest["unlisted_high"]
    step = (rows["time"].to_numpy() - np.datetime64("2024-05-13")) // np.timedelta64(hours, "h")
    keys = step, rows["origin"].to_numpy(), rows["destination"].to_numpy()
    dense[:, *keys] = [rows[name].to_numpy() for name in ("count", "low", "high")]
    return made, *dense
