"""Record and replay for `entropy` and `correlate`, and the bound on a place's entropy."""

import itertools
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from builders import fix, table, town, town_zones
from fleet_builders import buses, taxis
from hypothesis import given, settings
from hypothesis import strategies as st
from replay import LeakError, Recorder, check_neighbours
from scipy import special

import crowdveil
from crowdveil.fleets import measuring
from crowdveil.kernel import Contributions, Price, rehearsal, stacked

HOURS = range(0, 48, 5)
OTHERS = taxis(12, hours=HOURS) + buses(8, hours=HOURS)
AREA = town(every="6h")


def publish(rows, area, layout="split", allow_empty=True, **options):
    options |= {"area": area, "allow_empty": allow_empty}
    if layout == "entropy":
        return crowdveil.entropy(rows, **options)
    if layout == "split":
        return crowdveil.correlate(rows, split="mode=taxi,bus", **options)
    first = [row for row in rows.to_pylist() if row["mode"] == "taxi"]
    # The second operator knows the same vehicles by other ids.
    second = [r | {"person": r["person"] + "!"} for r in rows.to_pylist() if r["mode"] == "bus"]
    return crowdveil.correlate(table(first), table(second), **options)


def target(visits):
    return [fix("a target", hour, cell) | {"mode": mode} for hour, cell, mode in visits]


EVERYWHERE = list(itertools.product(range(0, 48, 3), range(6), ["taxi", "bus", "BUS"]))
PARKED = list(itertools.product(np.arange(0, 48, 0.5), [5], ["taxi", "bus"]))
anything = st.tuples(st.floats(-2, 50), st.integers(0, 8), st.sampled_from(["taxi", "bus", "tram"]))


@pytest.mark.slow
@settings(max_examples=8)
@given(
    visits=st.one_of(st.just(EVERYWHERE), st.just(PARKED), st.lists(anything, max_size=60)),
    unit=st.sampled_from(["person", "person-day"]),
    delta=st.sampled_from([0, 1e-6]),
    epsilon=st.sampled_from([1, 50]),
    max_steps=st.sampled_from([None, None, 3, 500]),
    layout=st.sampled_from(["split", "two", "entropy"]),
    form=st.sampled_from(["distinct", "visits"]),
    allow_empty=st.sampled_from([True, True, False]),
    adding=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_only_noise_separates_neighbours(visits, adding, **options):
    own = target(visits)
    kept = [row for row in own if options["unit"] == "person-day" and row["time"].day != 14]
    pair = (own + OTHERS, kept + OTHERS)[:: -1 if adding else 1]
    check_neighbours(*pair, AREA, command=publish, **options)


@pytest.mark.parametrize("layout", ["split", "two"])
@pytest.mark.parametrize("delta", [0, 1e-6])
def test_a_vehicle_in_both_fleets_reaches_each_sensitivity(layout, delta):
    """So the bounds are tight, and one that was too low would be noticed."""
    options = {"epsilon": 1, "delta": delta, "layout": layout, "command": publish}
    changes = check_neighbours(target(EVERYWHERE) + OTHERS, OTHERS, AREA, **options)
    assert [made.name for made, *_ in changes] == ["sizes", "counts", "lengths", "stays"]
    reached = [
        squared / made.sensitivity.l2_squared if delta else l1 / made.sensitivity.l1
        for made, l1, squared in changes
    ]
    assert min(reached[:3]) > 0.9


@pytest.mark.parametrize("layout", ["split", "two"])
def test_joining_lone_vehicles_reaches_the_entropys_sensitivity(layout):
    lone = [row | {"person": "lone " + row["mode"].lower()} for row in target(EVERYWHERE)]
    options = {"epsilon": 1, "form": "visits", "max_steps": 96, "layout": layout}
    ((made, _, squared),) = check_neighbours(
        target(EVERYWHERE) + lone, lone, AREA, command=publish, **options
    )
    assert squared / made.sensitivity.l2_squared > (0.99 if layout == "split" else 0.49)


@pytest.mark.parametrize("delta", [0, 1e-6])
def test_the_whole_period_figure_covers_all_of_a_vehicle(delta):
    options = {"epsilon": 1, "delta": delta, "unit": "person-day", "command": publish}
    assert check_neighbours(target(PARKED) + OTHERS, OTHERS, AREA, whole_person=True, **options)


def test_zones(tmp_path):
    area = town(every="6h", grid=town_zones(tmp_path / "zones.geojson", "abc"))
    assert check_neighbours(target(PARKED) + OTHERS, OTHERS, area, epsilon=1, command=publish)


@pytest.mark.parametrize("allow_empty", [False, True])
def test_with_a_ledger_a_fleet_of_one_and_a_fleet_of_none_look_alike(allow_empty, run, tmp_path):
    def charged(rows, area, **options):
        ledger = tmp_path / f"ledger-{len(rows)}"
        run("budget", "init", ledger, "--epsilon=1", "--unit=person")
        return publish(rows, area, ledger=ledger, **options)

    others = taxis(5)
    assert check_neighbours(
        target(PARKED) + others, others, AREA, epsilon=1, command=charged, allow_empty=allow_empty
    )


def fleets_apart(patch):
    """A vehicle in both fleets gets each fleet's whole room."""
    weighted = Contributions.weighted

    def generous(rows, over, limits, *rest):
        due, given = (weighted(rows, over, [n * one for one in limits], *rest) for n in (1, 2))
        return SimpleNamespace(sum=lambda *by: replace(due.sum(*by), exact=given.sum(*by).exact))

    patch.setattr(Contributions, "weighted", generous)


def inputs_apart(patch):
    patch.setattr(measuring, "stacked", lambda sums: replace(sums[0], exact=stacked(sums).exact))


def exact_scale_factor(patch):
    seen = []
    patch.setattr(measuring, "stacked", lambda sums: seen.append(stacked(sums)) or seen[-1])
    patch.setattr(measuring, "scale_factor", lambda *_: 1 + seen[-1].exact.sum() / 1e5)


def too_little_noise(patch):
    honest = Price.of

    def larger(*given):
        price = honest(*given)
        return replace(price, of_unit=price.of_unit * 21 / 20, of_person=price.of_person * 21 / 20)

    patch.setattr(Price, "of", larger)


def no_sampling(patch):
    entropy = Contributions.entropy

    def of_all(rows, axes, cap, *rest):
        return replace(entropy(rows, axes, cap, *rest), exact=entropy(rows, axes, 999, *rest).exact)

    patch.setattr(Contributions, "entropy", of_all)


@pytest.mark.parametrize(
    ("breakage", "options", "leak"),
    [
        (fleets_apart, {}, "counts moved beyond"),
        (inputs_apart, {"layout": "two"}, "sizes moved beyond"),
        (exact_scale_factor, {}, "files differ"),
        (too_little_noise, {}, "too little noise"),
        (no_sampling, {"form": "visits", "max_steps": 2}, "entropy moved beyond"),
    ],
)
def test_broken_mechanisms_are_caught(breakage, options, leak, monkeypatch):
    breakage(monkeypatch)
    with pytest.raises(LeakError, match=leak):
        check_neighbours(
            target(EVERYWHERE) + OTHERS, OTHERS, AREA, epsilon=1, command=publish, **options
        )


def entropy(total, own):
    """From the number of fixes and Σ c ln c."""
    return np.log(total) - own / total


def entropy_change(cap):
    """In nats: the most that the kernel says one vehicle can move one place's entropy by."""
    options = {"form": "visits", "max_steps": 1, "max_visits": cap, "allow_empty": True}
    with rehearsal(recorder := Recorder(0)):
        crowdveil.entropy(table(OTHERS[:1]), town(every="2d"), epsilon=1, **options)
    ((_, made),) = recorder.calls
    return made.sensitivity.l1 / measuring.ENTROPY_WEIGHT


@pytest.mark.parametrize("cap", [1, 2, 3, 5])
def test_the_entropys_bound_holds_for_every_small_place(cap):
    largest = 0
    for size in range(1, 9):
        others = np.array(list(itertools.combinations_with_replacement(range(1, cap + 1), size)))
        total, own = others.sum(axis=1), special.xlogy(others, others).sum(axis=1)
        for joining in range(1, cap + 1):
            after = entropy(total + joining, own + special.xlogy(joining, joining))
            largest = max(largest, np.abs(after - entropy(total, own)).max())
    assert largest == pytest.approx(math.log(2))
    assert largest < entropy_change(cap) < largest + 0.002


def test_the_entropys_bound_holds_up_to_the_largest_cap():
    """A rise is at most ln 2, and the largest fall is for a busy vehicle among single visits."""
    singles = np.arange(1, 3000)

    def largest_fall(cap):
        return (np.log(singles) - entropy(singles + cap, special.xlogy(cap, cap))).max()

    def published(cap):  # by To, Nguyen and Shahabi
        return max(math.log(2), math.log(cap) - math.log(math.log(cap)) - 1)

    assert all(largest_fall(cap) <= published(cap) for cap in range(2, 1001))
    for cap in (14, 15, 100, 1000):
        assert published(cap) < entropy_change(cap) < published(cap) + 0.002
    assert largest_fall(1000) > 0.85 * published(1000)
