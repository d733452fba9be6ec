import json
from unittest import mock

import numpy as np
import pytest
from builders import fix, grids, rmse, table, town, town_options, townsfolk

import crowdveil
from crowdveil import InputError
from crowdveil.leakage import small_group
from crowdveil.leakage.finite import blahut, bounds, gradient, measuring
from crowdveil.leakage.finite.running import Runner

MOVES = np.array([[0.8, 0.15, 0.05], [0.05, 0.8, 0.15], [0.15, 0.05, 0.8]])
CELLS = [4, 0, 2]
TEN_DAYS = {"end": "2024-05-23"}


def walkers(people, hours, seed=0):
    rng, rows = np.random.default_rng(seed), []
    for person in range(people):
        place = rng.integers(3)
        for hour in hours:
            place = rng.choice(3, p=MOVES[place])
            rows.append(fix(f"walker {person}", hour, CELLS[place]))
    return rows


PRIOR, ROWS = table(walkers(10, range(-336, 0))), walkers(3, range(240), seed=1)
EXACT = {"mechanism": "pamdrm-agg", "exact": True, "prior": PRIOR, "prior_is_public": True}


@pytest.fixture(autouse=True)
def quick_and_repeatable(monkeypatch):
    monkeypatch.setattr(measuring, "_MOST_STEPS", 2000)
    monkeypatch.setattr(bounds, "_ENTRIES_A_TRIAL", 1e3)
    monkeypatch.setattr(bounds, "_BLOCK_ENTRIES", 1)
    monkeypatch.setattr(blahut, "rounds_for", lambda vectors: 40)  # as for large models
    monkeypatch.setattr(gradient, "_UPDATES", 30)
    monkeypatch.setattr(small_group, "system_uniforms", np.random.default_rng(0).random)
    monkeypatch.setattr(small_group.secrets, "randbits", lambda bits: 0)


@pytest.mark.slow
@pytest.mark.parametrize("mechanism", ["pamdrm-agg", "pamdrm-user"])
def test_a_small_group_gets_its_distortion_and_is_told_that_it_is_not_dp(mechanism, tmp_path):
    area, folder = town(**TEN_DAYS), tmp_path / "out"
    options = {**EXACT, "mechanism": mechanism, "distortion": 0.5}
    release = crowdveil.release(table(ROWS), area, output=folder, **options)
    truth = crowdveil.aggregate(table(ROWS), area).to_numpy()
    count, low, high = grids(release, "count", "low", "high")
    assert np.linalg.norm(count - truth, axis=1).mean() == pytest.approx(0.5, rel=0.25)
    assert np.mean((low <= truth) & (truth <= high)) > 0.87
    manifest = json.loads((folder / "manifest.json").read_bytes())
    assert manifest["privacy"] is None
    assert (manifest["exact"]["people"], sorted(manifest["exact"]["places"])) == (3, [0, 2, 4])
    leakage = manifest["leakage"]
    assert 0 < 3 * leakage["worst_user_bits_per_step"] < leakage["aggregate_bits_per_step"]
    for text in (
        manifest["warnings"][0],
        (folder / "report.html").read_text("utf-8"),
        repr(release),
    ):
        assert "not differentially private" in text
        assert "head count" in text
    opened = crowdveil.open_release(folder)
    assert opened.table == release.table
    totals = [
        (opened.total(c, f"2024-05-{13 + d}"), truth[24 * d :][:24, c].sum())
        for d in range(10)
        for c in CELLS
    ]
    assert np.mean([total.low <= true <= total.high for total, true in totals]) >= 0.8
    assert max(total.high - total.low for total, _ in totals) < 30


@pytest.mark.slow
def test_an_rmse_allows_for_the_cells_that_are_not_followed():
    area, options = town(**TEN_DAYS), {**EXACT, "places": 1}
    release = crowdveil.release(table(ROWS), area, rmse=0.45, **options)
    truth = crowdveil.aggregate(table(ROWS), area).to_numpy()
    assert rmse(*grids(release, "count"), truth) == pytest.approx(0.45, abs=0.04)
    with pytest.raises(InputError, match=r"cannot be met.*--places"):
        crowdveil.release(table(ROWS), area, rmse=0.05, **options)


@pytest.mark.slow
def test_only_the_head_count_and_the_draws_depend_on_the_traces(tmp_path):
    """Other people in cells that the prior never saw give the same files, if the draws are."""
    strangers = [fix(f"x{person}", hour, 1 + 2 * person) for person in range(3) for hour in (0, 9)]

    def files(rows, name):
        with mock.patch.object(Runner, "step", return_value=np.array([[1, 1, 0, 1]])):
            crowdveil.release(table(rows), town(), distortion=0.5, output=tmp_path / name, **EXACT)
        return {file.name: file.read_bytes() for file in (tmp_path / name).iterdir()}

    assert files(ROWS, "walkers") == files(strangers, "strangers")


@pytest.mark.parametrize(
    ("rows", "changes", "cause"),
    [
        (townsfolk(60), {}, "too many states.*city-scale"),
        (townsfolk(60), {"places": 3}, "too many states.*city-scale"),
        (ROWS, {"sampler": "opendp"}, "--sampler is for"),
        (ROWS, {"places": 0}, "--places must be"),
        (ROWS, {"exact": False, "places": 2}, "--places goes with --exact"),
        (ROWS, {"mechanism": "dp", "prior": None, "prior_is_public": False}, "goes with"),
        (ROWS, {"prior_is_public": False}, "--prior-is-public"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(rows, changes, cause):
    with pytest.raises(InputError, match=cause):
        crowdveil.release(table(rows), town(), **{**EXACT, "distortion": 0.5, **changes})


@pytest.mark.slow
def test_a_model_is_fitted_from_traces_and_solved(run, tmp_path):
    table(walkers(20, range(240))).to_pandas().to_csv(traces := tmp_path / "t.csv", index=False)
    fit = ["fit-model", traces, *town_options(**TEN_DAYS), "-o", file := tmp_path / "model.json"]
    assert run(*fit, "--people=2").status == 0
    model = json.loads(file.read_bytes())
    order = [model["places"].index(cell) for cell in CELLS]
    fitted = np.array(model["groups"][0]["transition"])
    assert fitted[np.ix_(order, order)] == pytest.approx(MOVES, abs=0.04)
    assert model["places"][-1] == "elsewhere"
    assert run("solve", file, "--distortion=0.4", "--steps=2").status == 0
    assert run(*fit, "--people=1", "--order=2").status == 0
    assert run("solve", file, "--distortion=0.4", "--steps=2").status == 0
    assert "city-scale" in run(*fit, "--order=2").err


@pytest.mark.slow
def test_an_empty_input_is_refused_also_when_appending(seeded):
    one, options = walkers(1, range(72)), {**EXACT, "distortion": 0.5, "places": 1}
    with pytest.raises(InputError, match="cannot be told from none"):
        crowdveil.release(PRIOR, town(), **options)
    made = crowdveil.release(table(one), town(), **options)
    with pytest.raises(InputError, match="cannot be told from none"):
        crowdveil.release(PRIOR, {"end": "2024-05-16"}, append=made)
    longer = crowdveil.release(table(one), {"end": "2024-05-16"}, append=made)
    assert longer.manifest["area"]["steps"] == 72
