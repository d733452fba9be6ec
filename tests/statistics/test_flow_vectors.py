from collections import Counter

import numpy as np
import pytest
from gravity_city import AREA, COLUMN, ROW, as_table, city_trips, published, truth_of
from replay import Recorder, check_without_page

import crowdveil
from crowdveil.kernel import rehearsal

UNEVEN = np.ceil(np.random.default_rng(1).lognormal(1, 1.3, 1500)).astype(int)


def test_the_vector_is_the_pairs_the_ends_and_the_distances():
    trips = city_trips([2] * 300)
    with rehearsal(recorder := Recorder(0)):
        vector = published(trips, max_steps=2, allow_empty=True)[0].manifest["caps"]["vectors"]
    views, truth = vector["period"]["views"], truth_of(trips)[0]
    exact = recorder.calls[-1][0].ravel() / vector["period"]["weights"][0]
    metres = 1112 * np.hypot(np.subtract(*ROW[trips[2:]]), 0.7067 * np.subtract(*COLUMN[trips[2:]]))
    bands = Counter(np.searchsorted(ends := vector["period"]["band_ends"], metres**2).tolist())
    distances = np.array([bands[band] for band in range(len(ends) + 1)])
    sums = truth.ravel(), truth.sum(axis=1), truth.sum(axis=0), distances
    expected = [times * each for times, each in zip(views.values(), sums, strict=True)]
    assert exact.tolist() == np.concatenate(expected).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("delta", [0, 1e-6])
@pytest.mark.parametrize("size", [1, 400])
def test_light_or_heavy_a_unit_stays_within_the_bound_of_both_kinds(delta, size):
    others = city_trips(UNEVEN * (8 if delta else 1))
    own = np.broadcast_arrays(10**6, np.arange(size) % 96, 35, 35)
    pair = as_table(np.hstack([others, own])), as_table(others)
    changes = check_without_page(*pair, AREA, command=crowdveil.flows, epsilon=1, delta=delta)
    period, l1, squared = changes[-1]
    assert period.noisy.shape[-2] == 2
    reached = squared / period.sensitivity.l2_squared if delta else l1 / period.sensitivity.l1
    assert reached > (0.4 if size > 1 else 0)


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", [1, 30])
def test_a_person_on_every_day_of_a_month_costs_no_more_than_pooled_weeks(epsilon):
    others = city_trips([30] * 400)
    own = np.broadcast_arrays(10**6, np.arange(24 * 28), 35, 35)
    pair = as_table(np.hstack([others, own])), as_table(others)
    options = {"command": crowdveil.flows, "epsilon": epsilon, "unit": "person-day"}
    area = AREA | {"end": "2024-06-10", "every": "2w"}
    assert check_without_page(*pair, area, whole_person=True, allow_empty=True, **options)


@pytest.mark.usefixtures("seeded")
def test_few_units_with_many_trips_are_counted_in_full():
    trips = city_trips(np.random.default_rng(0).integers(60, 200, 220))
    total = published(trips, allow_empty=True)[0].total()
    assert total.count == pytest.approx(trips.shape[1], rel=0.35)
    assert total.low <= trips.shape[1] <= total.high
