from collections import Counter
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from builders import fix, grids, table, town, town_options, town_zones, townsfolk
from hypothesis import given, settings
from hypothesis import strategies as st
from replay import LeakError, check_without_page

import crowdveil
from crowdveil.kernel import Contributions
from crowdveil.model.measurement import Measurement, Noise, Sensitivity
from crowdveil.statistics.cap_choice import occupied

OTHERS = townsfolk(150)


def pile(size, hour=3, cell=5):
    return [fix("a target", hour + number / (size + 1), cell) for number in range(size)]


def test_every_row_inside_is_an_event(run, tmp_path):
    rng = np.random.default_rng(0)
    events = list(zip(*rng.integers([9, 52, 8], size=(3000, 3)).T.tolist(), strict=True))
    rows = [fix(f"p{person}", hour + 0.5, cell) for person, hour, cell in events]
    table(rows).to_pandas().to_csv(file := tmp_path / "events.csv", index=False)
    ran = run("aggregate", file, *town_options(), "--count=events", "-o", tmp_path / "true.csv")
    counts = pd.read_csv(tmp_path / "true.csv", parse_dates=["time"])
    hours = (counts["time"].dt.day - 13) * 24 + counts["time"].dt.hour
    inside = [event for event in events if event[1] < 48 and event[2] < 6]
    found = dict(zip(zip(hours, counts["cell"], strict=True), counts["count"], strict=True))
    assert found == Counter(event[1:] for event in inside)
    assert f"time and place: {len(inside) - len(set(inside))}." in ran.err
    assert "Events in a step" in ran.err


@pytest.mark.parametrize(("unit", "kept"), [("person", 6), ("person-day", 12)])
def test_the_cap_samples_each_units_events_uniformly(unit, kept, seeded):
    own = [(1, 0)] * 10 + [(2, 1)] * 5 + [(3, 2)] * 5 + [(30, 0)] * 10 + [(31, 1)] * 5
    own += [(32, 2)] * 5
    rows = [fix(f"p{person}", hour, cell) for person in range(500) for hour, cell in own]
    options = {"count": "events", "epsilon": 1e9, "unit": unit, "max_steps": 6}
    made = crowdveil.release(table(rows), town(), **options)
    (noisy,) = grids(made, "noisy")
    assert noisy.sum() == 500 * kept
    assert noisy.sum(axis=0)[:3] / noisy.sum() == pytest.approx([0.5, 0.25, 0.25], abs=0.03)
    assert noisy.sum() * made.manifest["scale_factor"] == pytest.approx(len(rows), rel=0.005)
    assert made.total().low <= len(rows) <= made.total().high


def test_without_noise_nothing_is_dropped(tmp_path, seeded):
    rows, area = table(pile(300) + OTHERS), town(grid=town_zones(tmp_path / "z.json", "abc"))
    made = crowdveil.release(rows, area, count="events", epsilon=1e9, output=tmp_path / "out")
    truth = crowdveil.aggregate(rows, area, count="events").to_numpy()
    assert (grids(made, "noisy")[0] == truth).all()
    assert crowdveil.open_release(tmp_path / "out").manifest["counted"] == "events"
    assert "events per person" in repr(made)
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "Where the events happened" in page
    assert "Present on average" not in page
    assert "who were last seen" not in page


@pytest.mark.slow
@settings(max_examples=6)
@given(
    own=st.one_of(
        st.just(pile(200)),
        st.just([fix("a target", 3, 5)] * 50),
        st.lists(st.tuples(st.floats(0, 23.9), st.integers(0, 7)), min_size=1, max_size=80).map(
            lambda visits: [fix("a target", *visit) for visit in visits]
        ),
    ),
    every=st.sampled_from(["1h", "1d"]),
    unit=st.sampled_from(["person", "person-day"]),
    delta=st.sampled_from([0, 1e-6]),
    epsilon=st.sampled_from([1, 5]),
    max_steps=st.sampled_from([None, None, 1, 7]),
    seed=st.integers(0, 1000),
)
def test_only_noise_separates_neighbours(own, every, **options):
    kept = pile(30, hour=30) if options["unit"] == "person-day" else []
    pair = own + kept + OTHERS, kept + OTHERS
    check_without_page(*pair, town(every=every), count="events", **options)


def test_the_whole_period_figure_covers_all_of_a_person():
    own = pile(99) + pile(99, hour=27)
    options = {"count": "events", "epsilon": 5, "unit": "person-day", "whole_person": True}
    assert check_without_page(own + OTHERS, OTHERS, town(), **options)


@pytest.mark.parametrize("max_steps", [None, 9])
def test_a_pile_reaches_the_sensitivity(max_steps):
    options = {"count": "events", "epsilon": 5, "max_steps": max_steps}
    counts, _, squared = check_without_page(pile(200) + OTHERS, OTHERS, town(), **options)[-1]
    assert squared > 0.9 * counts.sensitivity.l2_squared
    assert squared == 81 if max_steps else squared < counts.sensitivity.l1**2 / 4


def as_if_they_were_steps(patch):
    capped = Contributions.capped
    patch.setattr(Contributions, "capped", lambda *terms: replace(capped(*terms), _in_step=1))


def unlimited_piles(patch):
    weighted = Contributions.weighted

    def only_in_name(rows, over, limits, *rest, **named):
        whole = weighted(rows, over, [10**6], *rest, **named)
        return replace(weighted(rows, over, limits, *rest, **named), _rows=whole._rows)

    patch.setattr(Contributions, "weighted", only_in_name)


@pytest.mark.parametrize(("breakage", "cap"), [(as_if_they_were_steps, 9), (unlimited_piles, None)])
def test_broken_mechanisms_are_caught(breakage, cap, monkeypatch):
    breakage(monkeypatch)
    with pytest.raises(LeakError, match="beyond its sensitivity"):
        check_without_page(
            pile(200) + OTHERS, OTHERS, town(), count="events", epsilon=5, max_steps=cap
        )


def test_the_plan_states_the_noise_of_the_release(seeded):
    options = {"count": "events", "epsilon": 1, "max_steps": 4}
    area, rows = town(every="1d"), table(townsfolk(600, range(0, 48, 5)))
    noise = crowdveil.release(rows, area, **options).manifest["noise"]["counts"]
    assert 0.85 < noise["scale"] * 2**0.5 / crowdveil.plan(area, **options).noise_sd <= 1
    assert "one event in each unit" in repr(crowdveil.plan(area, count="events", epsilon=1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": "trips"}, "one of people, events"),
        ({"count": "events", "epsilon": 1, "max_steps": 10**9}, "at most 100,000"),
        ({"count": "events", "epsilon": 1e-4, "max_steps": 10**5}, "over a billion"),
        ({"count": "events", "mechanism": "pamdrm-agg"}, "goes with --mechanism dp"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(crowdveil.InputError, match=message):
        crowdveil.release("no such file", town(), **options)


def test_the_largest_cap_gives_a_release():
    made = crowdveil.release(
        table(townsfolk(50, range(96))),
        town(end="2024-05-17"),
        count="events",
        epsilon=1,
        max_steps=100_000,
        allow_empty=True,
    )
    assert made.manifest["caps"]["most_counted"] == 100_000


def test_habits_whose_noise_cannot_be_drawn_are_left_out():
    rows, area = table(townsfolk(50, range(96))), town(end="2024-05-17")
    terms = {"epsilon": 3e-3, "max_steps": 50_000, "unit": "person-day", "allow_empty": True}
    assert crowdveil.release(rows, area, count="events", **terms).manifest["caps"]["max_steps"]


@pytest.mark.parametrize(("at", "height", "bins"), [(20, 45, 8), (7, 45, 11), (20, 60, 24)])
def test_a_lone_bin_of_huge_units_must_be_clearer_than_a_tail(at, height, bins):
    noisy = np.r_[[60] * 5, [0] * 25][None]
    noisy[0, at] = height
    noise = Noise("discrete_gaussian", Fraction(100))
    assert occupied(Measurement("sizes", noisy, noise, Sensitivity(1))) == bins
