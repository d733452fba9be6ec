import numpy as np
import pytest
from builders import rmse
from gravity_city import CELLS, city_trips, published, truth_of, with_route
from scipy import stats

from crowdveil.estimate.shrinking import Reading, shrunk

pytestmark = pytest.mark.usefixtures("seeded")

EVEN = city_trips([3] * 6000)
UNEVEN = city_trips(np.ceil(np.random.default_rng(1).lognormal(1, 1.3, 1500)).astype(int))
CENTRE, CORNER, FAR_CORNER = 14, 5, 35


@pytest.mark.parametrize("laplace", [False, True])
def test_shrinking_is_nearly_as_good_as_knowing_the_law(laplace):
    rng, noise = np.random.default_rng(0), stats.laplace(0, 2**0.5) if laplace else stats.norm(0, 2)
    priors = np.array([0.1, 1, 4, 15])
    laws = stats.gamma(priors / (scale := 0.09 * priors + 1), scale=scale)
    truth = laws.rvs((3000, 4), rng)
    noisy = truth + noise.rvs(truth.shape, rng)
    nodes = laws.ppf((np.arange(200)[:, None] + 0.5) / 200)[:, None]
    best = np.average(nodes + 0 * noisy, 0, noise.pdf(noisy - nodes))
    mean, variance = shrunk(priors + 0 * noisy, Reading(noisy, 2, laplace))
    assert rmse(mean, truth) < 1.01 * rmse(best, truth)
    assert variance.mean() == pytest.approx(rmse(mean, truth) ** 2, rel=0.1)


@pytest.mark.parametrize("trips", [EVEN, UNEVEN], ids=["even", "uneven"])
def test_pairs_beat_the_best_threshold_and_their_intervals_hold(trips):
    made, count, low, high = published(trips)
    truth, rng = truth_of(trips), np.random.default_rng(0)
    rank, rivals = np.arange(trips.shape[1]) - np.searchsorted(trips[0], trips[0]), []
    for cap in (1, 2, 3, 5, 10, 20, 40):
        noisy = truth_of(trips[:, rank < cap]) + rng.laplace(0, cap, truth.shape)
        rivals += [rmse(noisy * (noisy > cut * cap), truth) for cut in range(6)]
    assert rmse(count, truth) < 0.9 * min(rivals)
    assert 0.85 < ((low <= truth) & (truth <= high))[count >= 3].mean() < 0.98
    assert (truth <= high)[count < 1].mean() > 0.9
    assert made.total().count == pytest.approx(truth.sum(), rel=0.12)


@pytest.mark.parametrize("hours", [96, 12])
def test_without_noise_the_flows_are_exact(hours):
    _, count, *_ = published(EVEN, hours, epsilon=1e6)
    assert np.abs(count - truth_of(EVEN, hours)).max() < 0.2


def test_a_route_of_occasional_riders_is_not_scaled_up_with_the_heavy_ones():
    made, count, *_ = published(with_route(UNEVEN, 300, CORNER, FAR_CORNER, 10))
    assert made.manifest["scale_factor"] > 1.15
    assert count[0, CORNER, FAR_CORNER] == pytest.approx(300, rel=0.1)
    assert count[0, FAR_CORNER, CORNER] < 5


def test_a_route_and_a_closure_on_one_day_stay_on_that_day():
    closed = (EVEN[1] // 24 == 1) & (EVEN[2:] == CENTRE).any(axis=0)
    trips = with_route(EVEN[:, ~closed], 300, CORNER, FAR_CORNER, 60)
    (_, count, *_), truth = published(trips, 24), truth_of(trips, 24)
    assert count[:, CORNER, FAR_CORNER] == pytest.approx([0, 0, 300, 0], abs=45)
    leaving, usual = count[:, CENTRE].sum(axis=1), truth[0, CENTRE].sum()
    assert leaving == pytest.approx(truth[:, CENTRE].sum(axis=1), abs=0.2 * usual)


@pytest.mark.slow
@pytest.mark.parametrize("hours", [96, 24])
def test_the_intervals_of_sums_hold_where_no_model_fits(hours):
    rng, trips = np.random.default_rng(2), EVEN.copy()
    trips[3] = (trips[2] * 7 + trips[1] // 24) % CELLS
    (made, count, *_), truth, held = published(trips, hours), truth_of(trips, hours), []
    for _ in range(150):
        origins, to = (rng.permutation(CELLS)[: rng.choice([1, 5, 30, CELLS])] for _ in range(2))
        step = rng.integers(len(truth))
        times, block = f"2024-05-{13 + step}T00:00", np.ix_(origins, to)
        total = made.total(origins.tolist(), times, to=to.tolist())
        assert total.count == pytest.approx(count[step][block].sum(), abs=0.01)
        held.append(total.low <= truth[step][block].sum() <= total.high)
    assert np.mean(held) > 0.85


def test_nobody_gives_no_rows():
    made, count, *_ = published(city_trips([1] * 3), allow_empty=True)
    assert made.manifest["too_little_data"]
    assert not count.any()
