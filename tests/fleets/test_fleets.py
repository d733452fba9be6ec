import json
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from builders import START, fix, table, town, town_options, town_zones
from fleet_builders import buses, fleet, taxis
from scipy import stats
from statsmodels.multivariate.cancorr import CanCorr

import crowdveil
from crowdveil import InputError
from crowdveil.simulation.city import BBOX
from crowdveil.simulation.traces import simulate_fixes

MORNING = {"end": "2024-05-13T12:00", "every": "4h"}
AREA, OPTIONS = town(**MORNING), town_options(**MORNING)
SPLIT = "mode=taxi,bus"
BOTH = table(taxis() + buses())
FEW = "--epsilon=1", "--allow-empty"

pytestmark = pytest.mark.usefixtures("seeded")


@pytest.fixture
def both(tmp_path):
    pyarrow.csv.write_csv(BOTH, tmp_path / "both.csv")
    return tmp_path / "both.csv"


def by_scipy(rows, cap):
    visits = defaultdict(Counter)
    for row in rows:
        step = int((row["time"] - START).total_seconds() // (4 * 3600))
        cell = 3 * int((row["lat"] - 45) * 100) + int((row["lon"] - 5) * 100)
        visits[step, cell][row["person"]] += 1
    expected = np.zeros((3, 6))
    for pair, counted in visits.items():
        expected[pair] = stats.entropy(np.minimum(list(counted.values()), cap))
    return expected


def values(result, column):
    return result.entropy[column].to_numpy().reshape(result.manifest["area"]["steps"], -1)


@pytest.mark.parametrize(
    ("options", "cap"),
    [({}, 1), ({"form": "visits"}, 10**6), ({"form": "visits", "max_visits": 2}, 2)],
)
def test_exact_entropy_agrees_with_scipy_and_ignores_repeated_rows(options, cap):
    rows = taxis()
    result = crowdveil.entropy(table(rows + rows[:200]), AREA, no_privacy=True, **options)
    expected = by_scipy(rows, cap)
    assert values(result, "entropy") == pytest.approx(expected, abs=1e-8)
    assert result.places["cell"].to_pylist() == np.argsort(-expected.mean(axis=0))[:5].tolist()


def test_the_exact_heatmap_agrees_with_statsmodels():
    options = {"no_privacy": True, "form": "visits", "components": 2, "ridge": 0}
    # Thirty cells, since CCA needs more observations than variables.
    rng = np.random.default_rng(0)
    rows = [
        row | {"lat": 45 + rng.beta(1, 2) * 0.05, "lon": 5 + rng.beta(1, 2) * 0.06}
        for row in taxis() + buses()
    ]
    result = crowdveil.correlate(
        table(rows), town(**MORNING, bbox="5,45,5.06,45.05"), split=SPLIT, **options
    )
    x, y = (values(result, name).T for name in ("entropy_a", "entropy_b"))
    oracle = CanCorr(y, x)
    products = ((x - x.mean(0)) @ oracle.x_cancoef) * ((y - y.mean(0)) @ oracle.y_cancoef)
    assert result.correlations == pytest.approx(oracle.cancorr[:2], abs=1e-8)
    assert result.heatmap["score"].to_numpy() == pytest.approx(
        30 * products[:, :2].sum(1), abs=1e-8
    )


def test_two_inputs_a_split_and_the_posters_json_give_the_same_heatmap(tmp_path):
    renamed = table(buses()).rename_columns(["a", "b", "c", "d", "e"])
    columns_b = "person=a,time=b,lat=c,lon=d"
    apart = crowdveil.correlate(table(taxis()), renamed, AREA, columns_b=columns_b, no_privacy=True)
    rows = [row | {"mode": f" {row['mode'].title()}"} for row in BOTH.to_pylist()]
    rows.append(fix("tram 1", 1, 5) | {"mode": "tram"})
    (file := tmp_path / "fleets.txt").write_text(json.dumps(rows, default=str))
    for traces in (BOTH, file):
        split = crowdveil.correlate(traces, AREA, split=SPLIT, no_privacy=True)
        assert split.heatmap.equals(apart.heatmap)
    assert values(apart, "entropy_b") == pytest.approx(by_scipy(buses(), 1))
    # The empty cell scores above zero, as both fleets are absent, but is no top place.
    assert apart.heatmap["score"][5].as_py() > 0
    assert apart.places["cell"].to_pylist()[0] == 0
    assert 5 not in apart.places["cell"].to_pylist()


@pytest.mark.parametrize("form", ["distinct", "visits"])
@pytest.mark.parametrize("delta", [0, 1e-6])
def test_with_hardly_any_noise_it_is_the_exact_entropy(form, delta):
    result = crowdveil.correlate(BOTH, AREA, split=SPLIT, epsilon=1e9, delta=delta, form=form)
    cap = 1 if form == "distinct" else 10
    assert values(result, "entropy_a") == pytest.approx(by_scipy(taxis(), cap), abs=0.01)
    assert values(result, "entropy_b") == pytest.approx(by_scipy(buses(), cap), abs=0.01)
    assert "no meaningful guarantee" in result.manifest["warnings"][-1]


def test_a_tight_cap_is_made_up_for():
    result = crowdveil.entropy(table(taxis(60)), AREA, epsilon=1e9, max_steps=2)
    assert values(result, "entropy") == pytest.approx(by_scipy(taxis(60), 1), abs=0.3)
    assert "multiplied" in result.manifest["warnings"][-1]


def test_a_sudden_crowd_is_kept_and_not_echoed():
    crowd = [fix(f"fan {number}", 7.5, 5) | {"mode": "taxi"} for number in range(300)]
    area = town(end="2024-05-13T12:00")
    found = values(crowdveil.entropy(table(taxis(150) + crowd), area, epsilon=10), "entropy")[:, 5]
    assert found[7] == pytest.approx(np.log(300), abs=0.5)
    assert np.delete(found, 7).mean() < 1.5


@pytest.mark.slow
def test_the_private_heatmap_of_a_simulated_city_ranks_cells_as_the_exact_one_does():
    batches = simulate_fixes(100_000, 1, seed=2)
    vehicles = pa.Table.from_batches(b for b in batches if b["mode"][0].as_py() != "resident")
    area = crowdveil.Area(
        bbox=BBOX, grid="1km", start="2024-05-06", end="2024-05-07", every="2h", tz="UTC"
    )
    exact = crowdveil.correlate(vehicles, area, split=SPLIT, no_privacy=True)
    noisy = crowdveil.correlate(vehicles, area, split=SPLIT, epsilon=4)
    assert stats.spearmanr(noisy.heatmap["score"], exact.heatmap["score"]).statistic > 0.85
    assert noisy.correlations == pytest.approx(exact.correlations, abs=0.05)
    assert (noisy.manifest["simulated"], noisy.manifest["too_little_data"]) == (True, False)


def test_the_folder(run, both, tmp_path):
    ran = run("correlate", both, "--split", SPLIT, *OPTIONS, *FEW, "-o", tmp_path / "out")
    files = {file.name: file.read_bytes() for file in (tmp_path / "out").iterdir()}
    assert " ".join(sorted(files)) == (
        "entropy.parquet heatmap.parquet manifest.json measurements.parquet places.csv report.html"
    )
    assert pq.read_schema(tmp_path / "out/heatmap.parquet").names == ["cell", "lat", "lon", "score"]
    manifest = json.loads(files["manifest.json"])
    assert (manifest["format_version"], manifest["privacy"]["epsilon"]) == (1, 1)
    assert sum(manifest["budget_split"].values()) == pytest.approx(1)
    assert manifest["too_little_data"]
    assert b'id="too-little-data"' in files["report.html"]
    assert "Rows used" in ran.err
    assert not any(b"both.csv" in content for content in [*files.values(), ran.out.encode()])
    again = run("entropy", both, *OPTIONS, "--epsilon=1", "-o", tmp_path / "out")
    assert (again.status, "already exists" in again.err) == (2, True)


def test_the_exact_version_is_marked_everywhere(run, both, tmp_path):
    ran = run("correlate", both, both, *OPTIONS, "--no-privacy", "-o", tmp_path / "out")
    manifest = json.loads((tmp_path / "out/manifest.json").read_bytes())
    assert (manifest["confidential"], manifest["privacy"]) == (True, None)
    assert 'id="confidential"' in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "do not publish" in ran.out
    assert "Correlations" not in ran.out


def test_the_ledger(run, both, tmp_path):
    run("budget", "init", ledger := tmp_path / "ledger", "--epsilon=1", "--unit=person")

    def correlate(traces, folder, *more):
        asked = ["--split", SPLIT, *OPTIONS, "--ledger", ledger, "--name=monday", *more]
        return run("correlate", traces, *asked, "-o", tmp_path / folder)

    assert "no differential-privacy guarantee" in correlate(both, "exact", "--no-privacy").err
    assert correlate(both, "first", *FEW).status == 0
    both.rename(away := tmp_path / "away.csv")
    for folder in ("first", "copy"):
        repeat = correlate(both, folder, *FEW)
        assert (repeat.status, "not read" in repeat.err) == (0, True)
    for file in (tmp_path / "first").iterdir():
        assert file.read_bytes() == (tmp_path / "copy" / file.name).read_bytes()
    away.rename(both)
    assert correlate(both, "over", "--epsilon=1", "--fresh").status == 3
    more = run(
        "entropy", both, *OPTIONS, "--epsilon=0.1", "--ledger", ledger, "-o", tmp_path / "over"
    )
    assert (more.status, (tmp_path / "over").exists()) == (3, False)


@pytest.mark.parametrize("options", [{"delta": 0}, {"form": "visits"}, {"epsilon": 1e9}])
def test_an_empty_fleet_under_a_ledger_gives_finite_noise(options, run, tmp_path):
    ledger, options = tmp_path / "ledger", {"epsilon": 1, "delta": 1e-6} | options
    run("budget", "init", ledger, "--epsilon=1e9", f"--delta={options['delta']}", "--unit=person")
    result = crowdveil.correlate(
        table(taxis()),
        BOTH.slice(0, 0),
        AREA,
        components=3,
        ledger=ledger,
        allow_empty=True,
        **options,
    )
    assert np.isfinite([*result.heatmap["score"].to_numpy(), *result.correlations]).all()
    assert "fleet B" in result.manifest["warnings"][0]


def test_components_above_the_rank_are_zero_and_noted():
    early = table(taxis(hours=range(4)) + buses())
    results = [
        crowdveil.correlate(early, AREA, split=SPLIT, no_privacy=True, components=components)
        for components in (1, 3)
    ]
    assert results[1].correlations == pytest.approx([*results[0].correlations, 0, 0])
    assert results[1].heatmap["score"].to_numpy() == pytest.approx(
        results[0].heatmap["score"].to_numpy()
    )
    assert "only 1 of the 3" in results[1].manifest["warnings"][0]


def test_fleets_that_avoid_each_other_are_not_said_to_meet():
    apart = table(taxis() + fleet("bus", 20, [0, 1, 2, 4, 8, 12]))
    (warning,) = crowdveil.correlate(apart, AREA, split=SPLIT, no_privacy=True).manifest["warnings"]
    assert "no higher than chance" in warning  # Six cells are too few to show an opposition.


def test_names_stay_text_in_the_page_and_the_spreadsheet(tmp_path):
    hostile = "</script><b>'x"
    rows = table(taxis() + [row | {"mode": hostile} for row in buses()])
    zones = town_zones(tmp_path / "zones.geojson", ["a", "=cmd()", "<img src=x>"])
    area, split = town(**MORNING, grid=zones), f"mode=taxi,{hostile}"
    crowdveil.correlate(rows, area, split=split, no_privacy=True, output=tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "&lt;/script&gt;&lt;b&gt;" in page
    assert hostile not in page
    assert "<img" not in page
    assert "'=cmd()" in (tmp_path / "out/places.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "mode=taxi,tram"}, "no row of the fleet 'tram'.*'bus', 'taxi'"),
        ({"split": "mode=car,tram"}, "no row of the fleet 'car'"),
        ({"split": "mode"}, "never taken from the data"),
        ({"split": "mode=bus,BUS"}, "two of its values"),
        ({"split": "kind=taxi,bus"}, "kind"),
        ({"split": None}, "two inputs"),
        ({"traces_b": BOTH}, "two inputs"),
        ({"split": None, "traces_b": table([fix("far", 1, 8)])}, r"none\. Fleet B: (?!.*Fleet A)"),
        ({"split": None, "traces_b": "missing.csv"}, "^Fleet B: "),
        ({"split": None, "traces_a": BOTH.drop("lat"), "traces_b": BOTH}, "^Fleet A: "),
        ({"columns_b": "person=1"}, "second input"),
        ({"epsilon": None}, "Missing --epsilon"),
        ({"no_privacy": True}, "takes no --epsilon"),
        ({"components": 4}, "from 1 to 3, the number of steps"),
        ({"ridge": float("nan")}, "--ridge"),
        ({"form": "shannon"}, "distinct or visits"),
        ({"max_visits": 3}, "goes with --form visits"),
        ({"form": "visits", "max_visits": 1001}, "from 1 to 1,000"),
        ({"max_steps": 0}, "--max-steps"),
        ({"epsilon": 1e-4, "delta": 0}, "Raise --epsilon"),
        (
            {
                "unit": "person-day",
                "area": town(every="24h", tz="Asia/Tokyo", start="2024-05-13T05:00"),
            },
            "midnight",
        ),
        ({"area": town(grid="1deg")}, "one cell"),
        ({"area": town(every="1m")}, "2,000 steps"),
        (
            {"traces_a": table(taxis() + buses(1)), "epsilon": None, "no_privacy": True},
            "fleet bus is zero everywhere",
        ),
    ],
)
def test_refusals_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        crowdveil.correlate(
            **{"traces_a": BOTH, "area": AREA, "split": SPLIT, "epsilon": 1} | options
        )


def test_each_word_on_two_inputs_names_its_fleet(caplog):
    with caplog.at_level("INFO", "crowdveil"):
        crowdveil.correlate(table(taxis()), table([*buses(), fix(None, 1, 1)]), AREA, epsilon=50)
    on_rows = [text[:13] for text in caplog.messages if "Rows" in text]
    assert on_rows == ["Fleet A: Rows", "Fleet B: Rows", "Fleet B: Rows"]
    assert not any("Fleet" in text for text in caplog.messages if "little data" in text)


@pytest.mark.parametrize(
    ("column", "options", "noun"),
    [
        ("mmsi", {}, "vessel"),
        ("who", {"columns": "person=who"}, "vehicle"),
        ("trip_id", {"unit": "trip"}, "trip"),
    ],
)
def test_what_is_protected_is_named_everywhere(column, options, noun, tmp_path):
    rows = BOTH.rename_columns({"person": column})
    result = crowdveil.entropy(rows, AREA, epsilon=9, output=tmp_path, **options)
    assert (result.manifest["noun"], result.manifest["privacy"]["protects"]) == (noun, column)
    for text in (" ".join(repr(result).split()), (tmp_path / "report.html").read_text("utf-8")):
        assert f"Each {noun}, which is one value of {column}" in text
        assert f"per {noun}" in text


def test_results_that_the_first_version_stored_still_open(tmp_path):
    """The sample was made from 3,000 taxis and 2,000 buses, and must never be made again."""
    ledger = shutil.copy(Path(__file__).parents[1] / "fleet_samples" / "1.ledger", tmp_path)
    asked = {"ledger": ledger, "name": "monday", "epsilon": 1}
    result = crowdveil.correlate("missing.csv", AREA, split=SPLIT, **asked)
    assert values(result, "entropy_a")[:, 0] == pytest.approx(np.log(3000), abs=0.1)
    assert crowdveil.entropy("missing.csv", AREA, **asked).places["cell"][0].as_py() == 0
    assert 4990 < crowdveil.query("missing.csv", AREA, relative_error=0.1, **asked).answer < 5010
