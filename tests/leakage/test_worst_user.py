import math

import numpy as np
import pytest
from builders import fix, grids, rmse, table, town, townsfolk
from scipy import linalg, sparse, stats

import crowdveil
from crowdveil import InputError
from crowdveil.leakage import crowd_model
from crowdveil.leakage.crowd_model import CrowdModel
from crowdveil.leakage.sensors import sensor_from
from crowdveil.leakage.user_sensor import UserSensor
from crowdveil.leakage.water_filling import WaterFilling
from crowdveil.leakage.whereabouts import Whereabouts

pytestmark = pytest.mark.usefixtures("seeded")

STEPS = 6
BASIS = stats.ortho_group.rvs(4, random_state=0)
VARIANCE, PERSISTENCE = np.array([0.1, 2, 5, 9]), np.array([0.3, -0.4, 0.9, 0.6])
MODEL = CrowdModel(np.zeros((1, 4)), np.zeros(4, int), [BASIS], VARIANCE, PERSISTENCE, VARIANCE)
PEOPLE = np.array([[0.5, 0.1, 0, 0], [0.3, 0.3, 0.05, 0.05], [0, 0, 0.02, 0.03]])
WHEREABOUTS = Whereabouts(sparse.csr_array(PEOPLE), sparse.csr_array(PEOPLE))


def all_steps(plan):
    """The sensor of the whole period as one matrix, for noise of unit variance."""
    units = np.eye(STEPS * 4, dtype=np.int64).reshape(-1, STEPS, 4)
    return np.array([plan.sensor().read(unit).ravel() for unit in units]).T / plan.noise_scale


def true_bits(columns, shares, rng):
    """Samples whose mean is the information in one of the columns plus noise."""
    place = rng.choice(len(shares), 100_000, p=shares)
    readings = columns[place] + rng.standard_normal((len(place), columns.shape[1]))
    odds = np.exp(-((readings[:, None] - columns) ** 2).sum(axis=2) / 2)
    return np.log2(odds[np.arange(len(place)), place] / (odds @ shares))


def test_the_filter_and_the_bits_match_one_big_gaussian():
    made = UserSensor.for_rmse(MODEL, WHEREABOUTS, 0.7)
    plan = sensor_from({**MODEL.arrays(), **made.arrays()})
    lags = np.abs(np.subtract.outer(range(STEPS), range(STEPS)))
    prior = np.block([[BASIS * VARIANCE * PERSISTENCE**n @ BASIS.T for n in row] for row in lags])
    sensor = all_steps(plan)
    outputs = sensor @ prior @ sensor.T + np.eye(len(sensor))
    gain = prior @ sensor.T @ linalg.inv(outputs)

    exact_bits = np.log2(linalg.det(outputs)) / 2
    assert exact_bits - 1e-9 <= plan.bits(STEPS) <= 1.001 * exact_bits
    errors = (prior - gain @ sensor @ prior).diagonal()[-4:]
    assert plan.cell_variance == pytest.approx(errors, rel=1e-3)
    assert errors.mean() == pytest.approx(0.7**2, rel=0.02)
    noisy = np.random.default_rng(0).integers(-300_000, 300_000, (STEPS, plan.width))
    expected = gain @ noisy.ravel() / plan.noise_scale
    assert plan.track(noisy, np.zeros((STEPS, 4)))[-1] == pytest.approx(expected[-4:], abs=0.01)


@pytest.mark.parametrize("for_users", [False, True])
def test_a_persons_bound_lies_above_their_true_leakage(for_users):
    """Given everyone else, a step's readings are one of five columns plus noise."""
    people, rng = WHEREABOUTS, np.random.default_rng(0)
    plan = UserSensor.for_rmse(MODEL, people, 1) if for_users else WaterFilling.for_rmse(MODEL, 1)
    columns = plan.sensor(opening=False).read(np.eye(5, 4)) / plan.noise_scale
    bounds = plan.person_bits(people, 2) - plan.person_bits(people, 1)
    for shares, bound in zip(PEOPLE, bounds, strict=True):
        bits = true_bits(columns, np.append(shares, 1 - shares.sum()), rng)
        assert 0.7 * bound < bits.mean() < bound + 5 * bits.std() / math.sqrt(len(bits))


@pytest.mark.parametrize("block_cells", [600, 50])
@pytest.mark.slow
def test_the_worst_bound_falls_at_the_same_error(block_cells, monkeypatch, tmp_path):
    monkeypatch.setattr(crowd_model, "_BLOCK_CELLS", block_cells)
    traces = crowdveil.simulate(people=400, days=17, seed=2).table
    area = crowdveil.Area(
        bbox="-5.1,45.43,-4.9,45.57", grid="1500m", start="2024-05-20", end="2024-05-23", tz="UTC"
    )
    options = {"prior": traces, "prior_is_public": True, "rmse": 0.7}
    crowd = crowdveil.release(traces, area, mechanism="pamdrm-agg", **options)
    users = crowdveil.release(
        traces, area, mechanism="pamdrm-user", output=tmp_path / "o", **options
    )
    truth = crowdveil.aggregate(traces, area).to_numpy()
    count, low, high = grids(users, "count", "low", "high")
    assert rmse(count, truth) == pytest.approx(rmse(*grids(crowd, "count"), truth), rel=0.06)
    assert np.mean((low <= truth) & (truth <= high)) > 0.87
    before, after = (release.manifest["leakage"] for release in (crowd, users))
    assert after["worst_user_bits_per_step"] < 0.9 * before["worst_user_bits_per_step"]
    assert after["aggregate_bits_per_step"] > before["aggregate_bits_per_step"]
    assert after["worst_user_of"] == "prior"
    assert crowdveil.open_release(tmp_path / "o").total(range(30)) == users.total(range(30))


@pytest.mark.parametrize(
    ("ids_last_a_day", "hours", "period"),
    [
        (True, range(24), {"end": "2024-05-14"}),
        (False, (8, 9), {"start": "2024-05-13T08:00", "end": "2024-05-13T10:00"}),
    ],
)
def test_the_bound_is_not_thinned_by_steps_unlike_the_released_ones(ids_last_a_day, hours, period):
    rng = np.random.default_rng(0)
    rows = [
        fix(f"{person} {day * ids_last_a_day}", 24 * day + hour, rng.integers(6))
        for person in range(30)
        for day in range(-14, 1)
        for hour in hours
    ]
    options = {"mechanism": "pamdrm-agg", "prior": table(rows), "prior_is_public": True}
    release = crowdveil.release(table(rows), town(**period), rmse=0.3, **options)
    plan = sensor_from(release._publication.model)
    columns = plan.sensor(opening=False).read(np.eye(6)) / plan.noise_scale
    true = true_bits(columns, np.full(6, 1 / 6), rng).mean()
    assert 0 < true <= release.manifest["leakage"]["worst_user_bits_per_step"]


def test_a_release_as_the_prior_shows_nobody_and_gives_the_bound_for_anyone():
    traces = table(townsfolk(150, range(-24 * 7, 48)))
    earlier = crowdveil.release(traces, town(start="2024-05-06", end="2024-05-13"), epsilon=50)
    with pytest.raises(InputError, match="how each person moves"):
        crowdveil.release(traces, town(), mechanism="pamdrm-user", prior=earlier, rmse=1)
    made = crowdveil.release(traces, town(), mechanism="pamdrm-agg", prior=earlier, rmse=1).manifest
    assert made["leakage"]["worst_user_of"] == "anyone"
    of_anyone = made["privacy"]["rho_whole_period"] / (48 * math.log(2))
    assert made["leakage"]["worst_user_bits_per_step"] == pytest.approx(of_anyone)
