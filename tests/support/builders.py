"""Small inputs, and ways to look at outputs."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

import crowdveil

START = datetime(2024, 5, 13, tzinfo=UTC)
WEEK_BEFORE = START - timedelta(days=7)
TOWN = {"bbox": "5,45,5.03,45.02", "grid": "0.01deg", "start": "2024-05-13", "end": "2024-05-15"}


def town(**changes):
    """Three columns and two rows of cells, hourly for two days."""
    return crowdveil.Area(**{**TOWN, "tz": "UTC", **changes})


def town_options(**changes):
    return [
        f"--{name}={value}" for name, value in {**TOWN, "tz": "UTC", **changes}.items() if value
    ]


def fix(person, hour, cell, start=START):
    """A fix in the middle of one of the town's cells."""
    row, column = divmod(int(cell), 3)
    moment = start + timedelta(hours=float(hour))
    return {
        "person": person,
        "time": moment,
        "lat": 45.005 + row / 100,
        "lon": 5.005 + column / 100,
    }


def journey(person, leaves, origin, arrives, destination, start=START):
    """A row of a table of trips."""
    ends = {"start": fix(0, leaves, origin, start), "end": fix(0, arrives, destination, start)}
    fields = ("time", "lat", "lon")
    return {"person": person} | {f"{end}_{x}": at[x] for end, at in ends.items() for x in fields}


def townsfolk(people, hours=range(48), seed=0, start=START):
    """Each has a favourite cell, and is seen in a share of the hours that differs between them."""
    rng = np.random.default_rng(seed)
    rows = []
    for person in range(people):
        favourite, eagerness = rng.choice(5, p=[0.4, 0.3, 0.15, 0.1, 0.05]), rng.uniform(0.2, 0.9)
        for hour in hours:
            if rng.random() < eagerness:
                cell = favourite if rng.random() < 0.6 else rng.integers(5)
                rows.append(fix(f"person {person}", hour + rng.random(), cell, start))
    return rows


def table(rows):
    return pa.Table.from_pylist(rows)


def grids(release, *names):
    """Columns of a release, shaped (steps, cells)."""
    area, rows = release.manifest["area"], release.table
    return [rows[name].to_numpy().reshape(area["steps"], area["cells"]) for name in names]


def rmse(estimate, truth):
    return float(np.sqrt(np.mean((estimate - truth) ** 2)))


def square(west, south, east, north):
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    return {"type": "Polygon", "coordinates": [ring]}


def write_zones(path, zones):
    """`zones` is pairs of properties and a geometry."""
    features = [
        {"type": "Feature", "properties": properties, "geometry": geometry}
        for properties, geometry in zones
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def town_zones(path, names):
    """One zone for each of the town's three columns."""
    columns = [square(5 + number / 100, 45, 5.01 + number / 100, 45.02) for number in range(3)]
    return write_zones(path, zip(({"name": name} for name in names), columns, strict=True))
