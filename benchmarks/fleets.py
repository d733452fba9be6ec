"""The correlation heatmap: accuracy under noise, agreement with other libraries, and speed."""

import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import stats

import crowdveil
from benchmarks.cases import CAB_BOX, CITY_BOX
from benchmarks.figure import Figure
from benchmarks.speed import command
from crowdveil.simulation.traces import simulate_fixes

_RUNS = 10
_SPLIT = "mode=taxi,bus"
_DAY = {"bbox": CITY_BOX, "grid": "500m", "start": "2024-05-06", "end": "2024-05-07", "tz": "UTC"}


def city(_):
    """20,000 vehicles on 32×32 cells, for a day in 12 steps."""
    vehicles, area = _vehicles(400_000), crowdveil.Area(**_DAY, every="2h")
    apart = [vehicles.filter(pc.field("mode") == mode) for mode in ("taxi", "bus")]
    exact = _scores(*apart, area, no_privacy=True)
    of_visits = _scores(*apart, area, no_privacy=True, form="visits")
    for epsilon, target in ((1, 0.7), (4, 0.85)):
        runs = [_scores(*apart, area, epsilon=epsilon) for _ in range(_RUNS)]
        found = _agreement(runs, exact)
        yield Figure(f"ε = {epsilon}, two inputs", found.mean(), at_least=target)
        yield Figure(f"ε = {epsilon}, two inputs, worst run", found.min(), at_least=target)
        against = _agreement(runs, of_visits).mean()
        yield Figure(
            f"ε = {epsilon}, against the exact entropy of visits", against, at_least=target
        )
        runs = [_scores(vehicles, area, split=_SPLIT, epsilon=epsilon) for _ in range(_RUNS)]
        yield Figure(f"ε = {epsilon}, one input", _agreement(runs, exact).mean(), at_least=target)


def city_variants(_):
    """The same city with other options, and with a tenth of the vehicles."""
    area = crowdveil.Area(**_DAY, every="2h")
    large, small = _vehicles(400_000), _vehicles(40_000)
    for name, vehicles, method, privacy in (
        ("--components 3", large, {"components": 3}, {}),
        ("--delta 0", large, {}, {"delta": 0}),
        ("--form visits", large, {"form": "visits"}, {}),
        ("2,000 vehicles", small, {}, {}),
    ):
        yield from _compared(name, vehicles, area, {"split": _SPLIT, **method}, privacy)


def cabs(data):
    """The cab week, with a fare against without. Every cab is in both fleets."""
    fixes = duckdb.sql(
        """SELECT parse_filename(filename, true) AS person, to_timestamp(second) AS time, lat, lon,
            fare
        FROM read_csv(?, delim = ' ', header = false, filename = true,
            columns = {lat: DOUBLE, lon: DOUBLE, fare: INTEGER, second: BIGINT})
        WHERE time BETWEEN '2008-05-19 00:00Z' AND '2008-05-26 00:00Z'""",
        params=[str(data.cabs.with_name("cabspottingdata") / "new_*.txt")],
    ).to_arrow_table()
    area = crowdveil.Area(
        bbox=CAB_BOX, grid="0.01deg", start="2008-05-19", end="2008-05-26", tz="UTC"
    )
    for unit in ("person", "person-day"):
        yield from _compared(f"per {unit}", fixes, area, {"split": "fare=1,0"}, {"unit": unit})


def exactness(_):
    """The largest differences from SciPy's entropy and statsmodels' CCA, on 2,000 vehicles."""
    from statsmodels.multivariate.cancorr import CanCorr

    vehicles = _vehicles(40_000)
    area = crowdveil.Area(**_DAY | {"grid": "0.01deg", "start": "2024-05-06T06:00"}, every="2h")
    options = {"no_privacy": True, "form": "visits", "components": 3, "ridge": 0}
    result = crowdveil.correlate(vehicles, area, split=_SPLIT, **options)
    expected = np.zeros((2, area.steps, area.cells))
    with duckdb.connect() as database:
        database.register("vehicles", vehicles)
        for fleet, step, cell, visits in database.execute(
            """SELECT fleet, step, cell, list(visits) FROM (
                SELECT person, (mode = 'bus')::INT AS fleet,
                    (epoch_ms(time) - epoch_ms(TIMESTAMP '2024-05-06 06:00')) // 7200000 AS step,
                    ((lat * 1e7)::BIGINT - 454300000) // 100000 * 20
                        + ((lon * 1e7)::BIGINT + 51000000) // 100000 AS cell,
                    count(DISTINCT (time, lat, lon)) AS visits
                FROM vehicles WHERE time >= '2024-05-06 06:00Z'
                    AND lat >= 45.43 AND lat < 45.57 AND lon >= -5.1 AND lon < -4.9
                GROUP BY ALL
            ) GROUP BY ALL"""
        ).fetchall():
            expected[fleet, step, cell] = stats.entropy(visits)
    found = np.array([result.entropy[name] for name in ("entropy_a", "entropy_b")])
    yield Figure("entropy", np.abs(found - expected.reshape(2, -1)).max(), at_most=1e-8)
    x, y = (fleet.T - fleet.mean(axis=1) for fleet in expected)
    oracle = CanCorr(y, x)
    yield Figure(
        "correlations", np.abs(oracle.cancorr[:3] - result.correlations).max(), at_most=1e-8
    )
    scores = area.cells * (x @ oracle.x_cancoef * (y @ oracle.y_cancoef))[:, :3].sum(axis=1)
    yield Figure("scores", np.abs(scores - result.heatmap["score"].to_numpy()).max(), at_most=1e-8)


def poster_scale(data):
    """200 × 1,000 cells, 12 steps and 10 million fixes, of which hardly any merge."""
    from playwright.sync_api import sync_playwright

    from tests.support.browser import find_chromium

    file = data.work / "fleets.parquet"
    if not file.exists():
        pq.write_table(_ten_million_fixes(), file)
    area = {"bbox": (-5.1, 45.48, -4.9, 45.52), "grid": "0.0002deg", "every": "2h"}
    flags = [f"--{name}={str(value).strip('()')}" for name, value in (_DAY | area).items()]
    seconds, gigabytes = command("correlate", file, f"--split={_SPLIT}", *flags, "--epsilon=1")
    yield Figure("seconds", seconds, at_most=60)
    yield Figure("GB", gigabytes, at_most=2)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        crowdveil.correlate(
            file, crowdveil.Area(**_DAY | area), split=_SPLIT, epsilon=1, output=folder
        )
        report = Path(folder, "report.html")
        page = playwright.chromium.launch(executable_path=find_chromium()).new_page(offline=True)
        began = time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_selector("body[data-ready]")
        yield Figure("seconds to open the page", time.perf_counter() - began, at_most=3)
        yield Figure("MB of the page", report.stat().st_size / 1e6)


def _vehicles(people):
    """One in twenty of the simulated people drives a taxi or a bus."""
    batches = simulate_fixes(people, 1, seed=7)
    return pa.Table.from_batches(b for b in batches if b["mode"][0].as_py() != "resident")


def _ten_million_fixes():
    """Ten shifted copies of 20,000 vehicles' day, squeezed into a strip."""
    with duckdb.connect() as database:
        database.register("vehicles", _vehicles(400_000))
        return database.sql(
            """SELECT person || '-' || copy AS person, time, mode, simulated_by,
                45.5 + (lat - 45.5) / 3.7 + copy * 5e-5 AS lat,
                -5 + (lon + 5) * 0.98 + copy * 1e-4 AS lon
            FROM vehicles, range(10) AS copies(copy)"""
        ).to_arrow_table()


def _compared(name, traces, area, method, privacy):
    exact = _scores(traces, area, no_privacy=True, **method)
    for epsilon in (1, 4):
        runs = [
            _scores(traces, area, epsilon=epsilon, **method, **privacy) for _ in range(_RUNS // 2)
        ]
        yield Figure(f"ε = {epsilon}, {name}", _agreement(runs, exact).mean())


def _scores(*inputs, **options):
    return crowdveil.correlate(*inputs, **options).heatmap["score"].to_numpy()


def _agreement(runs, exact):
    return np.array([stats.spearmanr(run, exact).statistic for run in runs])


ROWS = {
    "correlate-city": city,
    "correlate-variants": city_variants,
    "correlate-cabs": cabs,
    "correlate-exact": exactness,
    "correlate-speed": poster_scale,
}
