"""Time and memory, each in a process of its own. Run these on an idle machine."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from fractions import Fraction

import duckdb
import numpy as np
import pyarrow.parquet as pq

import crowdveil
from benchmarks.cases import CAB_BOX, CITY_BOX, Case
from benchmarks.figure import Figure
from crowdveil.kernel.noise import noise_source
from crowdveil.kernel.randomness import Randomness
from crowdveil.kernel.samplers import draw, gaussian_noise, laplace_noise

FIXES = 60_000_000
_RUNS = 3


def frequent_fixes(data):
    """Copies of the cab week, each shifted a little: about 50 fixes for a person and a step."""
    file = data.work / "frequent.parquet"
    if not file.exists():
        with duckdb.connect() as database:
            database.register("week", data.cab_week.traces)
            database.sql(
                f"""SELECT person || '-' || copy AS person, time,
                    lat + copy * 1e-4 AS lat, lon - copy * 1e-4 AS lon
                FROM week, range(19) AS copies(copy) LIMIT {FIXES}"""
            ).to_parquet(str(file))
    return _whole_release(Case(file, CAB_BOX, "2008-05-19", "2008-05-26"))


def hourly_fixes(data):
    """407,000 simulated people with about one fix a step, so that hardly any rows merge."""
    file = data.work / "hourly.parquet"
    if not file.exists():
        crowdveil.simulate(people=407_000, days=7, output=file)
    return _whole_release(Case(file, CITY_BOX, "2024-05-06", "2024-05-13"))


def cabs_as_text(data):
    """All 11 million fixes in one CSV file, with ISO times."""
    file = data.work / "cabs.csv"
    if not file.exists():
        duckdb.sql(
            "SELECT * REPLACE (make_timestamp(epoch_us(time)) AS time) FROM read_parquet(?)",
            params=[str(data.cabs)],
        ).to_csv(str(file))
    return _whole_release(Case(file, CAB_BOX, "2008-05-17", "2008-06-11"), "read_csv", most=2.5)


def check_ins(data):
    """139,000 fixes, where starting up takes the time."""
    file, case = data.work / "check_ins.parquet", data.check_ins
    pq.write_table(case.traces, file)
    least, _ = _measure(lambda _: ["-c", "import duckdb, numpy, pyarrow.parquet, scipy.special"])
    seconds, _ = command("release", file, *flags(case.options), "--epsilon=1")
    yield Figure("seconds", seconds)
    yield Figure("times the imports", seconds / least, at_most=4)


def fine_grid(data):
    """Ten million cell-steps, where estimating and writing take the time."""
    file = data.work / "fine.parquet"
    crowdveil.simulate(people=20_000, days=7, output=file)
    area = Case(file, CITY_BOX, "2024-05-06", "2024-05-13").options | {"grid": "64m"}
    seconds, gigabytes = command("release", file, *flags(area), "--epsilon=4", "--unit=person-day")
    yield Figure("seconds", seconds, at_most=120)
    yield Figure("GB", gigabytes, at_most=4)


def noise(_):
    gaussian = gaussian_noise(Fraction(500))
    rate = _rate(lambda size: draw(gaussian, size, Randomness()), 10_000_000)
    laplace = _rate(lambda size: draw(laplace_noise(Fraction(24)), size, Randomness()), 10_000_000)
    vetted = _rate(
        lambda size: noise_source("opendp").measure("", np.zeros(size, np.int64), None, gaussian),
        200_000,
    )
    yield Figure("million Gaussian draws a second", rate / 1e6, at_least=2)
    yield Figure("million Laplace draws a second", laplace / 1e6, at_least=2)
    yield Figure("million Gaussian draws a second by OpenDP", vetted / 1e6)
    yield Figure("times OpenDP's rate", rate / vetted, at_least=10)


def demo(_):
    yield Figure("seconds", command("demo")[0], at_most=30)


def _whole_release(case, reader="read_parquet", most=2.0):
    counts = f"SELECT step, cell, count(*) FROM ({case.presence_sql(f'{reader}($1)')}) GROUP BY ALL"
    script = "import duckdb, sys; duckdb.execute(sys.argv[1], sys.argv[2:]).fetchnumpy()"
    plain_seconds, plain_gigabytes = _measure(lambda _: ["-c", script, counts, case.traces])
    area = flags(case.options)
    yield Figure("seconds of the plain query", plain_seconds)
    yield Figure("GB of the plain query", plain_gigabytes)
    for unit in ("person", "person-day"):
        seconds, gigabytes = command("release", case.traces, *area, "--epsilon=1", f"--unit={unit}")
        yield Figure(f"seconds per {unit}", seconds)
        yield Figure(f"times the plain query per {unit}", seconds / plain_seconds, at_most=most)
        yield Figure(f"GB per {unit}", gigabytes, at_most=2)


def flags(options):
    return [f"--{name}={value}" for name, value in options.items()]


def command(*arguments, runs=_RUNS):
    return _measure(lambda scratch: ["-m", "crowdveil", *arguments, "-o", scratch], runs)


def _measure(arguments, runs=_RUNS):
    """The median time and the peak memory of Python run with `arguments(a scratch folder)`."""
    seconds, peak = [], 0
    # A child starts with its parent's peak memory, so a small go-between starts the real one.
    go_between = (
        "import resource, subprocess, sys;"
        "subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as scratch:
            line = [sys.executable, "-c", go_between, *map(os.fspath, arguments(scratch))]
            began = time.perf_counter()
            finished = subprocess.run(line, capture_output=True, text=True, check=False)
            seconds.append(time.perf_counter() - began)
        if finished.returncode:
            sys.exit(finished.stderr)
        peak = max(peak, int(finished.stdout) * (1 if sys.platform == "darwin" else 1024))
    return statistics.median(seconds), peak / 1e9


def _rate(sample, size):
    sample(1000)
    began = time.perf_counter()
    sample(size)
    return size / (time.perf_counter() - began)


ROWS = {
    "speed-frequent": frequent_fixes,
    "speed-hourly": hourly_fixes,
    "speed-csv": cabs_as_text,
    "speed-check-ins": check_ins,
    "speed-fine-grid": fine_grid,
    "noise": noise,
    "demo": demo,
}
