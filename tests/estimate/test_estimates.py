"""The estimator against the truth of a simulated city, with seeded noise."""

import numpy as np
import pyarrow as pa
import pytest
from builders import fix, grids, rmse, table, town, townsfolk
from scipy import fft, stats

import crowdveil
from crowdveil import InputError
from crowdveil.estimate.departures import hartley
from crowdveil.estimate.intervals import count_interval, nonnegative

pytestmark = pytest.mark.usefixtures("seeded")


@pytest.fixture(scope="module")
def city():
    simulation = crowdveil.simulate(people=1500, days=7, seed=3)
    traces, area = simulation.table, simulation.area("1km")
    return traces, area, crowdveil.aggregate(traces, area).to_numpy()


@pytest.mark.parametrize(
    ("options", "gain"),
    [
        ({"unit": "person-day"}, 3.5),
        ({"unit": "person"}, 2),
        ({"unit": "person-day", "delta": 0}, 2.5),
        ({"unit": "person-day", "max_steps": 24}, 3),
        ({"unit": "person-day", "max_steps": 6}, 2),
    ],
    ids=str,
)
@pytest.mark.slow
def test_estimates_beat_noise_and_zeros_and_intervals_hold(city, options, gain):
    traces, area, truth = city
    release = crowdveil.release(traces, area, epsilon=1, **options)
    count, low, high, noisy = grids(release, "count", "low", "high", "noisy")
    assert ((low >= 0) & (low <= count) & (count <= high)).all()
    assert gain * rmse(count, truth) < min(rmse(0, truth), rmse(np.maximum(noisy, 0), truth))
    held = (low <= truth) & (truth <= high)
    assert held.mean() > 0.87
    assert 0.83 < held[:, truth.mean(axis=0) >= 5].mean() < 0.99
    assert count.sum() == pytest.approx(truth.sum(), rel=0.08)
    assert not release.manifest["too_little_data"]


def test_a_cap_that_covers_every_step_gives_the_counts_the_whole_budget(city):
    traces, area, truth = city
    release = crowdveil.release(traces, area, epsilon=1, unit="person-day", max_steps=30)
    assert release.manifest["budget_split"]["counts"] > 0.99
    (noisy,) = grids(release, "noisy")
    planned = crowdveil.plan(area, epsilon=1, unit="person-day", max_steps=30).noise_sd
    assert planned == pytest.approx((24 / (2 * 0.024356)) ** 0.5, rel=0.02)
    assert np.std(noisy - truth) == pytest.approx(planned, rel=0.02)


def test_with_next_to_no_noise_the_estimate_is_the_truth(city):
    traces, area, truth = city
    (count,) = grids(crowdveil.release(traces, area, epsilon=1e8), "count")
    assert np.abs(count - truth).max() < 0.05


@pytest.mark.slow
def test_the_smallest_crowd_of_the_plan_shows_and_does_not_echo(city):
    traces, area, truth = city
    people = crowdveil.plan(area, epsilon=1, unit="person-day").smallest_crowd[3]
    stay = {"lat": 45.44, "lon": -4.95}
    crowd = [{**fix(str(n), hour - 168, 0), **stay} for n in range(people) for hour in (33, 34, 35)]
    cell = crowdveil.aggregate(table(crowd), area).to_numpy()[33].argmax()
    extra = []
    for _ in range(3):
        release = crowdveil.release([traces, table(crowd)], area, epsilon=1, unit="person-day")
        extra.append((grids(release, "count")[0] - truth)[:, cell].reshape(7, 24)[:, 9:12])
    by_day = np.median(np.mean(extra, axis=2), axis=0)
    assert 0.75 * people < by_day[1] < 1.35 * people
    assert np.abs(np.delete(by_day, 1)).max() < 0.05 * people


@pytest.mark.parametrize("delta", [0, 1e-6])
def test_too_few_people_give_zeros_a_warning_and_wide_intervals(delta):
    traces = table(townsfolk(4))
    release = crowdveil.release(traces, town(), epsilon=1, delta=delta, allow_empty=True)
    count, high = grids(release, "count", "high")
    truth = crowdveil.aggregate(traces, town()).to_numpy()
    assert not count.any()
    assert (truth <= high).mean() > 0.9
    assert release.manifest["too_little_data"]
    assert "too little data" in release.manifest["warnings"][0]
    assert release.total().high > truth.sum()


def test_the_scale_factor_makes_up_for_a_tight_cap():
    release = crowdveil.release(table(townsfolk(500)), town(), epsilon=5, max_steps=10)
    assert release.manifest["scale_factor"] == pytest.approx(2.6, rel=0.1)


@pytest.mark.parametrize("grid", ["0.03deg", "0.01deg"])
@pytest.mark.parametrize("every", ["5m", "7h", "1d", "36h", "9d"])
def test_tiny_and_uneven_shapes(grid, every):
    traces, area = table(townsfolk(300)), town(grid=grid, every=every, start="2024-05-13T02:00")
    release = crowdveil.release(traces, area, epsilon=20)
    truth = crowdveil.aggregate(traces, area).to_numpy()
    assert rmse(*grids(release, "count"), truth) < 0.6 * rmse(0, truth)


@pytest.mark.slow
def test_sums_have_valid_intervals_narrower_than_the_summed_ones(city):
    traces, area, truth = city
    rng, held, narrowing = np.random.default_rng(0), [], []
    for _ in range(2):
        release = crowdveil.release(traces, area, epsilon=1, unit="person-day")
        count, low, high = grids(release, "count", "low", "high")
        for _ in range(100):
            corner, day = rng.integers(13) * 16 + rng.integers(13), rng.integers(7)
            cells = (corner + 16 * np.arange(3)[:, None] + np.arange(3)).ravel()
            block = np.s_[24 * day : 24 * day + 24, cells]
            total = release.total(cells, f"2024-05-{6 + day:02}")
            assert total.count == pytest.approx(count[block].sum(), abs=1e-3)
            held.append(total.low <= truth[block].sum() <= total.high)
            narrowing.append((total.high - total.low) / (high - low)[block].sum())
    assert np.mean(held) > 0.85
    assert np.median(narrowing) < 0.8


def test_ways_to_name_cells_and_times():
    area = town(tz="Asia/Tokyo")
    release = crowdveil.release(table(townsfolk(50)), area, epsilon=1e6)
    (count,), times = grids(release, "count"), release.table["time"]
    for cells, when, block in [
        (None, None, np.s_[:]),
        (3, "2024-05-14", np.s_[24:, 3]),
        ([1, 1, "2"], ("2024-05-13T20:00", "2024-05-14"), np.s_[20:24, 1:3]),
        (range(2), ["2024-05-13T03:00Z", times[6 * 30].as_py()], np.s_[[12, 30], :2]),
        (np.int64(0), times.to_numpy()[-12:], np.s_[-2:, 0]),
        (None, pa.scalar(times[-1].as_py()).as_py().date(), np.s_[24:]),
    ]:
        assert release.total(cells, when).count == pytest.approx(count[block].sum(), abs=1e-3)
    with pytest.raises(InputError, match="no cell 6"):
        release.total([6])
    for when in (
        "2024-05-13T10:30",
        "2024-05-15",
        "2024-05-15T00:00",
        ("2024-05-12", "2024-05-14"),
    ):
        with pytest.raises(InputError, match="whole steps"):
            release.total(times=when)


@pytest.mark.parametrize("steps", [1, 2, 7, 24])
def test_hartley_is_the_fourier_transform_in_real_numbers(steps):
    series = np.random.default_rng(0).normal(size=(steps, 3))
    spectrum = fft.fft(series, axis=0, norm="ortho")
    assert hartley(series) == pytest.approx(spectrum.real - spectrum.imag)


@pytest.mark.parametrize("span", [None, 24])
def test_making_counts_nonnegative_adds_nobody(span):
    series = np.random.default_rng(0).normal([0.5, 3, -2], 2, (200, 3))
    counts = nonnegative(series, span)
    assert counts.min() == 0
    assert counts.sum(axis=0) == pytest.approx(np.maximum(series.sum(axis=0), 0), abs=0.5)


@pytest.mark.parametrize("mean", [0.02, 0.5, 3, 20, 500])
def test_intervals_hold_nine_tenths_of_a_poisson_count(mean):
    low, high = count_interval(np.array(mean), np.array(mean))
    assert 0.87 < stats.poisson.cdf(high, mean) - stats.poisson.cdf(low - 1, mean) < 0.99
