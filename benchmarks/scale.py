"""Ten times the rows in the same memory. Run these on an idle machine, with 20 GB of free disk."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.cases import CITY_BOX, Case
from benchmarks.figure import Figure
from benchmarks.speed import command, flags

SMALL, LARGE = 50_000_000, 500_000_000
START, END = "2024-05-06", "2024-05-13"
_FIRST_SECOND, _WEEK = 1_714_953_600, 7 * 86_400
_FILE_ROWS = 5_000_000


def write_fixes(folder, rows, fixes_each):
    """People with text ids, near a home of their own, in files of 5 million rows in time order."""
    west, south, east, north = CITY_BOX

    def write(number):
        rng, people = np.random.default_rng(number), _FILE_ROWS // fixes_each
        ids = pa.array([f"person-{number}-{own}" for own in range(people)])
        row = np.arange(_FILE_ROWS)
        person = (row % people).astype(np.int32)
        home = rng.normal(0.5, 0.12, (2, people))[:, person]
        x, y = (home + 0.1 * rng.random((2, _FILE_ROWS), np.float32)).clip(0, 0.999)
        columns = {
            "person": pa.DictionaryArray.from_arrays(person, ids),
            "time": pa.array(_FIRST_SECOND + row * _WEEK // _FILE_ROWS, pa.timestamp("s", "UTC")),
            "lat": (south + y * (north - south)).round(4),
            "lon": (west + x * (east - west)).round(4),
        }
        pq.write_table(pa.table(columns), folder / f"{number}.parquet", store_schema=False)

    folder.mkdir(exist_ok=True)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, range(len(list(folder.iterdir())), rows // _FILE_ROWS)))
    return Case(folder, CITY_BOX, START, END)


def growth(fixes_each):
    def measure(data):
        seconds = {}
        with tempfile.TemporaryDirectory(dir=data.work) as folder:
            for rows in (SMALL, LARGE):
                area = flags(write_fixes(Path(folder), rows, fixes_each).options)
                options = [*area, "--epsilon=1", "--unit=person-day", "--max-steps=12"]
                seconds[rows], gigabytes = command("release", folder, *options, runs=1)
                yield Figure(f"seconds for {rows // 10**6} million", seconds[rows])
                yield Figure(f"GB for {rows // 10**6} million", gigabytes, at_most=4)
        ratio = seconds[LARGE] / seconds[SMALL] / (LARGE / SMALL)
        yield Figure("growth of the time over growth of the rows", ratio, at_most=1.2)

    return measure


ROWS = {"scale-hourly": growth(fixes_each=150), "scale-frequent": growth(fixes_each=5000)}
