import json
import subprocess
import sys

import pandas as pd
import pytest
from builders import table, town_options, townsfolk

ROWS = townsfolk(30)
LEAST_LEAKAGE = {"mechanism": "pamdrm-agg", "epsilon": None, "prior": "earlier", "rmse": "1"}


@pytest.fixture
def traces(tmp_path):
    path = tmp_path / "traces.csv"
    table(ROWS).to_pandas().to_csv(path, index=False)
    with path.open("a") as file:
        file.write("x,never,45,5\nx,2024-05-13,0,0\nx,2024-05-13,0,0\n")
    return path


def test_release_keeps_facts_about_the_rows_on_standard_error(run, traces, tmp_path):
    terms = ["--epsilon=1", "--unit=person-day", "--allow-empty"]
    ran = run("release", traces, *town_options(), *terms, "-o", tmp_path / "r")
    assert ran.status == 0
    assert "unreadable time: 1; position 0, 0 (no fix): 2" in ran.err
    assert f"inside: {len(ROWS)}" in ran.err
    assert "ε = 1, δ = 1e-06 per person-day" in ran.out
    assert "inside" not in ran.out


@pytest.mark.slow
def test_opendp_can_draw_the_noise(run, traces, tmp_path, monkeypatch):
    arguments = ["release", traces, *town_options(), "--epsilon=1", "--sampler=opendp"]
    arguments += ["--allow-empty", "-o"]
    assert run(*arguments, tmp_path / "out").status == 0
    assert json.loads((tmp_path / "out/manifest.json").read_bytes())["sampler"] == "opendp"
    monkeypatch.setitem(sys.modules, "opendp", None)
    assert "pip install" in run(*arguments, tmp_path / "again").err


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_aggregate(ending, run, traces, tmp_path):
    output = tmp_path / f"true.{ending}"
    assert "do not publish" in run("aggregate", traces, *town_options(), "-o", output).out
    counts = getattr(pd, f"read_{ending}")(output)
    assert list(counts) == ["cell", "time", "lat", "lon", "count"]
    assert counts["count"].sum() == len(ROWS)


def test_inspect_and_plan(run, traces):
    shown = run("inspect", traces).out
    for fact in ("confidential", "split by commas", "person=person", "5.0050,45.0050", "time: 1"):
        assert fact in shown
    assert "outside the period" in run("inspect", traces, *town_options(end="2024-05-14")).out
    planned = run("plan", *town_options(), "--epsilon=1", "--max-steps=1").out
    assert "Smallest sudden crowd" in planned
    assert "This is Laplace noise" in planned


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bbox": None, "grid": "h3:16"}, "0 to 15"),
        ({"bbox": None, **LEAST_LEAKAGE}, "Missing --bbox"),
        ({"grid": None, "start": None, **LEAST_LEAKAGE}, "Missing --grid, --start"),
        ({"bbox": "5,45,6"}, "four numbers"),
        ({"bbox": "37,-122,38,-121"}, "west,south,east,north"),
        ({"bbox": "5,46,6,45"}, "south must be below north"),
        ({"bbox": "8,50,9,51"}, "No rows lie in the area"),
        ({"start": "2023-01-01", "end": "2023-01-02"}, "run from 2024-05-13"),
        ({"grid": "big"}, "neither a cell size"),
        ({"grid": "0m"}, "too fine"),
        ({"grid": "h3:16"}, "0 to 15"),
        ({"grid": "2m", "every": "5m"}, "the limit is 200 million"),
        ({"bbox": "-180,-80,180,80", "grid": "h3:15"}, "200 million"),
        ({"end": "2124-01-01", "every": "1m"}, "200 million"),
        ({"start": "13/05/2024"}, "not an ISO date"),
        ({"end": "2024-05-13"}, "must come after"),
        ({"every": "hourly"}, "not a step length"),
        ({"tz": "Mars/Olympus"}, "IANA"),
        ({"columns": "lat=breite"}, "no column 'breite'"),
        ({"columns": "who=person"}, "not understood"),
        ({"columns": "lat=lon"}, "serve twice"),
        ({"encoding": "runes"}, "--encoding"),
        ({"time-format": "%Q"}, "strptime"),
        ({"time-format": "%H %Z"}, "several zones"),
        ({"epsilon": None}, "Missing --epsilon"),
        ({"epsilon": "0"}, "positive number"),
        ({"epsilon": "-1"}, "positive number"),
        ({"epsilon": "nan"}, "positive number"),
        ({"epsilon": "inf"}, "positive number"),
        ({"epsilon": "one"}, "--epsilon"),
        ({"delta": "1"}, "--delta"),
        ({"unit": "year"}, "person-day"),
        ({"unit": "person-day", "every": "2d"}, "crosses midnight"),
        ({"unit": "person-day", "every": "24h", "start": "2024-05-13T06:00"}, "crosses midnight"),
        ({"max-steps": "0"}, "--max-steps"),
        ({"mechanism": "magic"}, "must be one of dp, pamdrm-agg"),
        ({"rmse": "1"}, "--rmse goes with"),
        ({"seed": "1"}, "No such option"),
    ],
    ids=str,
)
def test_bad_options_exit_2_with_the_cause_and_write_nothing(changes, message, run, traces):
    options = town_options(**{"epsilon": "1", **changes})
    ran = run("release", traces, *options, "-o", traces.parent / "out")
    assert ran.status == 2
    assert message in ran.err
    assert list(traces.parent.iterdir()) == [traces]


@pytest.mark.slow
def test_a_real_process_fails_without_a_traceback(tmp_path):
    command = [sys.executable, "-m", "crowdveil", "inspect", str(tmp_path / "none.csv")]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ran.returncode == 2
    assert ran.stderr.startswith("Error: There is no file")


@pytest.mark.slow
def test_a_real_process_does_not_import_pandas(traces):
    script = "import atexit, sys, crowdveil.cli\n"
    script += "atexit.register(lambda: print('pandas' in sys.modules)); crowdveil.cli.main()"
    words = ["aggregate", traces, *town_options(), "-o", traces.with_suffix(".parquet")]
    assert subprocess.check_output([sys.executable, "-c", script, *words]).split()[-1] == b"False"
