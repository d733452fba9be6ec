import numpy as np
import pytest
from builders import fix, grids, rmse, table, town, town_options, townsfolk
from scipy import linalg, stats

import crowdveil
from crowdveil import InputError
from crowdveil.leakage import crowd_model
from crowdveil.leakage.crowd_model import CrowdModel
from crowdveil.leakage.water_filling import WaterFilling

pytestmark = pytest.mark.usefixtures("seeded")

ROWS = townsfolk(150, range(-24 * 14, 48))
TRACES = table(ROWS)
PUBLIC = {"mechanism": "pamdrm-agg", "prior": TRACES, "prior_is_public": True}


def test_the_filter_and_the_bits_match_one_big_gaussian():
    """All steps at once, by conditioning and by determinants, with the sensor as it is rounded."""
    steps, basis = 5, stats.ortho_group.rvs(4, random_state=0)
    variance, persistence = np.array([0.1, 2, 5, 9]), np.array([0.3, -0.4, 0.9, 0.6])
    model = CrowdModel(np.zeros((1, 4)), np.zeros(4, int), [basis], variance, persistence, variance)
    plan = WaterFilling.for_rmse(model, 0.7)
    lags = np.abs(np.subtract.outer(range(steps), range(steps)))
    prior = np.block(
        [[basis * variance * persistence**lag @ basis.T for lag in row] for row in lags]
    )
    units = np.eye(steps * 4, dtype=np.int64).reshape(-1, steps, 4)
    sensor = np.array([plan.sensor().read(unit).ravel() for unit in units]).T / plan.noise_scale
    outputs = sensor @ prior @ sensor.T + np.eye(len(sensor))
    gain = prior @ sensor.T @ linalg.inv(outputs)

    assert plan.bits(steps) == pytest.approx(np.log2(linalg.det(outputs)) / 2, rel=1e-4)
    posterior = prior - gain @ sensor @ prior
    assert posterior.diagonal()[-4:].mean() == pytest.approx(0.7**2, rel=1e-4)
    noisy = np.random.default_rng(0).integers(-300_000, 300_000, (steps, 3))
    expected = gain @ noisy.ravel() / plan.noise_scale
    assert plan.track(noisy, np.zeros((steps, 4)))[-1] == pytest.approx(expected[-4:], abs=1e-3)
    effects = ((sensor * plan.noise_scale) ** 2).sum(axis=0).reshape(steps, 4).max(axis=1)
    of_unit, of_person = plan.sensor().sensitivities(np.array([0, 0, 1, 1, 1]))
    assert of_unit.l2_squared == max(effects[:2].sum(), effects[2:].sum())
    assert of_person.l2_squared == effects.sum()


@pytest.mark.parametrize("block_cells", [600, 50])
@pytest.mark.slow
def test_a_city_gets_its_error_with_fewer_bits_than_plain_noise(block_cells, monkeypatch, tmp_path):
    monkeypatch.setattr(crowd_model, "_BLOCK_CELLS", block_cells)
    traces = crowdveil.simulate(people=800, days=21, seed=2).table
    area = crowdveil.Area(
        bbox="-5.1,45.43,-4.9,45.57", grid="1km", start="2024-05-20", end="2024-05-27", tz="UTC"
    )
    options = {**PUBLIC, "prior": traces}
    release = crowdveil.release(traces, area, rmse=0.7, output=tmp_path / "out", **options)
    truth = crowdveil.aggregate(traces, area).to_numpy()
    count, low, high = grids(release, "count", "low", "high")
    assert rmse(count, truth) == pytest.approx(0.7, rel=0.1)
    assert np.mean((low <= truth) & (truth <= high)) > 0.87
    plain_bits = np.log2(1 + (truth - truth.mean(axis=0)).var(axis=0) / 0.7**2).sum() / 2
    manifest = release.manifest
    assert 0 < manifest["leakage"]["aggregate_bits_per_step"] < plain_bits / 2
    assert manifest["prior"]["start"].startswith("2024-05-06")
    assert "noisy" not in release.table.column_names
    total = crowdveil.open_release(tmp_path / "out").total(range(100, 140), "2024-05-21")
    assert total == release.total(range(100, 140), "2024-05-21")
    assert total.low <= truth[24:48, 100:140].sum() <= total.high


def test_rows_of_the_released_period_never_reach_the_model():
    def model(prior, **options):
        made = crowdveil.release(TRACES, town(), rmse=1, **{**PUBLIC, "prior": prior}, **options)
        return {name: part.tolist() for name, part in made._publication.model.items()}

    earlier = [row for row in ROWS if row["time"] < fix("", 0, 0)["time"]]
    assert model(TRACES) == model(table(earlier)) == model(table([*earlier, fix("x", 0, 5)]))
    assert model(TRACES, prior_end="2024-05-12") != model(TRACES)
    assert model(TRACES, prior_start="2024-05-03") != model(TRACES)


def test_raw_priors_must_be_declared_public_and_are_said_to_be_readable(tmp_path):
    with pytest.raises(InputError, match="--prior-is-public"):
        crowdveil.release(TRACES, town(), mechanism="pamdrm-agg", prior=TRACES, rmse=1)
    release = crowdveil.release(TRACES, town(), rmse=1, output=tmp_path / "out", **PUBLIC)
    assert not release.manifest["prior"]["protected"]
    for file in ("manifest.json", "report.html"):
        page = (tmp_path / "out" / file).read_text(encoding="utf-8")
        assert "can be read back" in page
        assert "no meaningful differential-privacy guarantee" in page


@pytest.mark.parametrize(("epsilon", "protected"), [(3, True), (1000, False)])
def test_an_earlier_release_as_the_prior(epsilon, protected, tmp_path):
    weeks = town(start="2024-04-29", end="2024-05-13")
    crowdveil.release(TRACES, weeks, epsilon=epsilon, unit="person-day", output=tmp_path / "old")
    options = {"mechanism": "pamdrm-agg", "prior": tmp_path / "old", "distortion": 6**0.5}
    release = crowdveil.release(TRACES, town(), **options)
    truth = crowdveil.aggregate(TRACES, town()).to_numpy()
    assert rmse(*grids(release, "count"), truth) == pytest.approx(1, rel=0.15)
    assert release.manifest["prior"]["protected"] is protected
    assert release.manifest["prior"]["privacy"]["epsilon"] == epsilon
    with pytest.raises(InputError, match="must end by --start"):
        crowdveil.release(TRACES, town(start="2024-05-12"), **options)
    with pytest.raises(InputError, match="same cells and steps"):
        crowdveil.release(TRACES, town(bbox="5.001,45,5.031,45.02"), **options)


def test_a_release_of_events_is_no_prior_for_people():
    week = town(start="2024-05-06", end="2024-05-13")
    events = crowdveil.release(TRACES, week, count="events", epsilon=5)
    with pytest.raises(InputError, match="counts events"):
        crowdveil.release(TRACES, town(), mechanism="pamdrm-agg", prior=events, rmse=1)


def test_the_curator_alone_is_told_the_true_error(run, tmp_path):
    unforeseen = [fix(f"fan {number}", hour, 5) for number in range(60) for hour in (20, 21)]
    for name, rows in {"usual": ROWS, "unusual": ROWS + unforeseen}.items():
        file = tmp_path / f"{name}.csv"
        table(rows).to_pandas().to_csv(file, index=False)
        leakage = ["--mechanism=pamdrm-agg", "--prior", file, "--prior-is-public", "--rmse=1"]
        ran = run("release", file, *town_options(), *leakage, "-o", tmp_path / name)
        assert "true RMSE" in ran.err
        assert ("above the target" in ran.err) == (name == "unusual")
        assert "RMSE" not in ran.out
        assert "bits a step" in ran.out
        assert "Worst case" in ran.out


def test_python_shows_the_true_error_without_any_logging_set_up(caplog):
    with caplog.at_level("WARNING", "crowdveil"):
        crowdveil.release(TRACES, town(), rmse=1, **PUBLIC)
    assert "true RMSE" in caplog.text


def test_a_target_that_the_prior_alone_meets_measures_nothing(tmp_path):
    release = crowdveil.release(TRACES, town(), rmse=100, output=tmp_path / "out", **PUBLIC)
    assert release.manifest["privacy"]["epsilon"] == 0
    assert "nothing was measured" in release.manifest["warnings"][0]
    assert crowdveil.open_release(tmp_path / "out").total() == release.total()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rmse": None}, "either --rmse or --distortion"),
        ({"rmse": float("nan")}, "--rmse must be"),
        ({"prior": None}, "Missing --prior"),
        ({"epsilon": 1}, "--epsilon goes with"),
        ({"delta": 0}, "cannot be 0"),
        ({"prior_end": "2024-05-14"}, "before the release"),
        ({"prior": table(townsfolk(2))}, "no rows in the area before"),
        ({"prior_start": "2024-05-12T22:00"}, "longer prior"),
    ],
)
def test_refusals(changes, cause):
    with pytest.raises(InputError, match=cause):
        crowdveil.release(TRACES, town(), **{**PUBLIC, "rmse": 1, **changes})
