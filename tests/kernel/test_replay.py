from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from builders import START, fix, table, town, town_zones, townsfolk
from hypothesis import given, settings
from hypothesis import strategies as st
from replay import LeakError, check_neighbours

from crowdveil.kernel.accounting import Budget
from crowdveil.kernel.bounds import CappedUnits, Units
from crowdveil.kernel.session import Spending
from crowdveil.statistics.counts import CappedCounts

# The clocks go back in Paris on the second day, which has 25 hours.
PARIS = ZoneInfo("Europe/Paris")
AUTUMN = datetime(2024, 10, 26, tzinfo=PARIS).astimezone(START.tzinfo)
AUTUMN_DAYS = {"start": "2024-10-26", "end": "2024-10-29", "tz": "Europe/Paris"}

# The unit that differs: always in the empty cell, always on the move, or anything at all.
visits = st.one_of(
    st.just([(quarter / 4, 5) for quarter in range(-8, 300)]),
    st.just([(hour + 0.5, hour % 6) for hour in range(73)]),
    st.lists(st.tuples(st.floats(-2, 75), st.integers(0, 8)), min_size=1, max_size=80),
)


@settings(max_examples=40)
@given(
    visits=visits,
    people=st.sampled_from([3, 40, 150]),
    every=st.sampled_from(["1h", "30m", "7h", "1d"]),
    unit=st.sampled_from(["person", "person-day"]),
    delta=st.sampled_from([0, 1e-6]),
    epsilon=st.sampled_from([0.3, 1, 6]),
    max_steps=st.sampled_from([None, None, 1, 5, 24, 500]),
    adding=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_only_noise_separates_neighbours(visits, people, every, adding, seed, **options):
    others = townsfolk(people, range(73), seed, AUTUMN)
    # The id sorts first and the rows come first, so anything that hangs on order would shift.
    own = [fix("a target", hour, cell, AUTUMN) for hour, cell in visits]
    by_day = options["unit"] == "person-day"
    kept = [row for row in own if by_day and row["time"].astimezone(PARIS).day != 27]
    pair = (own + others, kept + others)[:: -1 if adding else 1]
    check_neighbours(*pair, town(every=every, **AUTUMN_DAYS), seed=seed, **options)


def homebody(hours=range(48)):
    return [fix("a target", hour + 0.5, 5) for hour in hours]


@pytest.mark.parametrize("delta", [0, 1e-6])
def test_someone_who_stays_put_reaches_each_sensitivity(delta):
    """So the bounds are tight, and the test above would notice one that was too low."""
    others = townsfolk(100)
    changes = check_neighbours(homebody() + others, others, town(), epsilon=1, delta=delta)
    expected = {"sizes", "totals", "habits", "counts"} | ({"lengths"} if delta else set())
    assert {measurement.name for measurement, *_ in changes} == expected
    for measurement, l1, squared in changes:
        limit = measurement.sensitivity
        assert (squared / limit.l2_squared if delta else l1 / limit.l1) > 0.9


@pytest.mark.parametrize("delta", [0, 1e-6])
@pytest.mark.parametrize("days", [2, 10])
def test_the_whole_period_figure_covers_all_of_a_person(days, delta):
    hours = range(24 * days)
    others, area = townsfolk(30, hours), town(end=f"2024-05-{13 + days}")
    options = {"epsilon": 1, "delta": delta, "unit": "person-day"}
    assert check_neighbours(homebody(hours) + others, others, area, whole_person=True, **options)


@pytest.mark.parametrize("kind", ["hexagons", "zones"])
def test_other_grids(kind, tmp_path):
    grid = "h3:8" if kind == "hexagons" else town_zones(tmp_path / "zones.geojson", "abc")
    others = townsfolk(40)
    assert check_neighbours(homebody() + others, others, town(grid=grid), epsilon=1, max_steps=9)


def test_an_id_that_changes_how_ids_are_stored_does_not_change_which_steps_are_kept():
    others = townsfolk(40)
    untidy = [{**row, "person": " a target "} for row in homebody()]
    assert check_neighbours(untidy + others, others, town(), epsilon=1, max_steps=4)


@pytest.mark.parametrize(
    ("mechanism", "unit"),
    [("pamdrm-agg", "person"), ("pamdrm-agg", "person-day"), ("pamdrm-user", "person-day")],
)
@pytest.mark.parametrize("whole_person", [False, True])
def test_least_leakage(mechanism, unit, whole_person):
    hours = range(-120, 48)
    others = townsfolk(60, hours)
    own = [fix("a target", hour + 0.5, hour % 6) for hour in range(48)]
    kept = own[24:] if unit == "person-day" and not whole_person else []
    options = {"mechanism": mechanism, "prior_is_public": True, "rmse": 1, "unit": unit}
    changes = check_neighbours(
        own + others,
        kept + others,
        town(),
        whole_person=whole_person,
        prior=table(others),
        **options,
    )
    assert changes[0][2] > 0


def no_cap(patch):
    patch.setattr(Units, "capped", lambda units, *_: CappedUnits(units._presence, units._pooling))


def unbounded_habits(patch):
    habits = CappedUnits.habits
    patch.setattr(CappedUnits, "habits", lambda kept, _, weight: habits(kept, 10**6, weight))


def skipped_zeros(patch):
    measure = Spending.measure

    def skipping(spending, name, exact, *rest):
        measured = measure(spending, name, exact, *rest)
        if name == "counts":
            spending.measurements[name] = replace(measured, noisy=measured.noisy * (exact > 0))
        return measured

    patch.setattr(Spending, "measure", skipping)


def too_little_noise(patch):
    noise = Budget.noise
    patch.setattr(Budget, "noise", lambda budget, share, most: noise(budget, share * 21 / 20, most))


def cap_from_the_data(patch):
    choose = CappedCounts._choose_cap

    def peeking(mechanism, units, spending):
        longest = int(np.flatnonzero(units.sizes(mechanism.most_steps)[0]).max())
        return replace(choose(mechanism, units, spending), cap=longest)

    patch.setattr(CappedCounts, "_choose_cap", peeking)


def exact_scale_factor(patch):
    choose = CappedCounts._choose_cap

    def peeking(mechanism, units, spending):
        factor = 1 + units._presence.counts().sum() / 1e5
        return replace(choose(mechanism, units, spending), scale_factor=factor)

    patch.setattr(CappedCounts, "_choose_cap", peeking)


@pytest.mark.parametrize(
    ("breakage", "leak"),
    [
        (no_cap, "beyond its sensitivity"),
        (unbounded_habits, "habits moved beyond"),
        (skipped_zeros, "files differ"),
        (too_little_noise, "too little noise"),
        (cap_from_the_data, "calls differ"),
        (exact_scale_factor, "files differ"),
    ],
)
def test_broken_mechanisms_are_caught(breakage, leak, monkeypatch):
    others = townsfolk(100)
    arguments = homebody() + others, others, town()
    check_neighbours(*arguments, epsilon=1, max_steps=30)
    breakage(monkeypatch)
    with pytest.raises(LeakError, match=leak):
        check_neighbours(*arguments, epsilon=1, max_steps=30)


def test_a_whole_period_figure_that_ignores_pooling_is_caught(monkeypatch):
    monkeypatch.setattr("crowdveil.model.pooling.Pooling.spans_per_pool", [1] * 7)
    others, area = townsfolk(30, range(168)), town(end="2024-05-20")
    with pytest.raises(LeakError, match="whole period"):
        check_neighbours(
            homebody(range(168)) + others,
            others,
            area,
            whole_person=True,
            epsilon=1,
            unit="person-day",
        )
