"""Record and replay for `entropy` and `correlate`, and the bound on a place's entropy."""

import itertools
import math
import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from builders import fix, table, town, town_zones
from crowdveil.traces.visits import Visits
from fleet_builders import buses, taxis
from hypothesis import given, settings
from hypothesis import strategies as st
from replay import LeakError, check_neighbours
from scipy import special

import crowdveil
from crowdveil.fleets import measuring as location_entropy
from crowdveil.fleets import request as fleet_request
from crowdveil.fleets.measuring import LocationEntropy, entropy_change
from crowdveil.kernel.accounting import Budget

HOURS = range(0, 48, 5)
OTHERS = taxis(12, hours=HOURS) + buses(8, hours=HOURS)
AREA = town(every="6h")


def publish(rows, area, source, options):
    options = dict(options)
    layout = options.pop("layout", "split")
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(fleet_request, "noise_source", lambda sampler: source)
        options |= {"area": area, "output": folder}
        if layout == "entropy":
            result = crowdveil.entropy(table(rows), **options)
        elif layout == "split":
            result = crowdveil.correlate(table(rows), split="mode=taxi,bus", **options)
        else:
            first = [row for row in rows if row["mode"] == "taxi"]
            # The second operator knows the same vehicles by other ids.
            second = [row | {"person": row["person"] + "!"} for row in rows if row["mode"] == "bus"]
            result = crowdveil.correlate(table(first), table(second), **options)
        files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
    return result.manifest, files | {"printed": repr(result)}


def target(visits):
    return [fix("a target", hour, cell) | {"mode": mode} for hour, cell, mode in visits]


EVERYWHERE = list(itertools.product(range(0, 48, 3), range(6), ["taxi", "bus", "BUS"]))
PARKED = list(itertools.product(np.arange(0, 48, 0.5), [5], ["taxi", "bus"]))
anything = st.tuples(st.floats(-2, 50), st.integers(0, 8), st.sampled_from(["taxi", "bus", "tram"]))


@settings(max_examples=8)
@given(
    visits=st.one_of(st.just(EVERYWHERE), st.just(PARKED), st.lists(anything, max_size=60)),
    unit=st.sampled_from(["person", "person-day"]),
    delta=st.sampled_from([0, 1e-6]),
    epsilon=st.sampled_from([1, 50]),
    max_steps=st.sampled_from([None, None, 3, 500]),
    layout=st.sampled_from(["split", "two", "entropy"]),
    form=st.sampled_from(["distinct", "visits"]),
    adding=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_only_noise_separates_neighbours(visits, adding, **options):
    own = target(visits)
    kept = [row for row in own if options["unit"] == "person-day" and row["time"].day != 14]
    pair = (own + OTHERS, kept + OTHERS)[:: -1 if adding else 1]
    check_neighbours(*pair, AREA, publish=publish, **options)


@pytest.mark.parametrize("layout", ["split", "two"])
@pytest.mark.parametrize("delta", [0, 1e-6])
def test_a_vehicle_in_both_fleets_reaches_each_sensitivity(layout, delta):
    """So the bounds are tight, and one that was too low would be noticed."""
    options = {"epsilon": 1, "delta": delta, "layout": layout, "publish": publish}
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
        target(EVERYWHERE) + lone, lone, AREA, publish=publish, **options
    )
    assert squared / made.sensitivity.l2_squared > (0.99 if layout == "split" else 0.49)


@pytest.mark.parametrize("delta", [0, 1e-6])
def test_the_whole_period_figure_covers_all_of_a_vehicle(delta):
    options = {"epsilon": 1, "delta": delta, "unit": "person-day", "publish": publish}
    assert check_neighbours(target(PARKED) + OTHERS, OTHERS, AREA, whole_person=True, **options)


def test_zones(tmp_path):
    area = town(every="6h", grid=town_zones(tmp_path / "zones.geojson", "abc"))
    assert check_neighbours(target(PARKED) + OTHERS, OTHERS, area, epsilon=1, publish=publish)


def test_with_a_ledger_a_fleet_of_one_and_a_fleet_of_none_look_alike(run, tmp_path):
    def charged(rows, area, source, options):
        ledger = tmp_path / f"ledger-{len(rows)}"
        run("budget", "init", ledger, "--epsilon=1", "--unit=person")
        return publish(rows, area, source, options | {"ledger": ledger})

    others = taxis(5)
    assert check_neighbours(target(PARKED) + others, others, AREA, epsilon=1, publish=charged)


def fleets_apart(patch):
    made = Visits.__init__

    def forgetful(visits, unit, pair, fixes, shape, fleets_of_unit, hash_of_unit):
        made(visits, unit, pair, fixes, shape, np.ones_like(fleets_of_unit), hash_of_unit)

    patch.setattr(Visits, "__init__", forgetful)


def inputs_apart(patch):
    patch.setattr(fleet_request, "LocationEntropy", lambda *given: LocationEntropy(*given[:-1], 1))


def exact_scale_factor(patch):
    histogram, seen = location_entropy.histogram, []
    patch.setattr(location_entropy, "histogram", lambda n, r: histogram(seen.append(n) or n, r))
    patch.setattr(location_entropy, "scale_factor", lambda *_: 1 + seen[-1].sum() / 1e5)


def too_little_noise(patch):
    noise = Budget.noise
    patch.setattr(
        Budget, "noise", lambda own, share, most: noise(own, share * Fraction(21, 20), most)
    )


def no_sampling(patch):
    patch.setattr(Visits, "sampled", lambda visits, *_: visits)


@pytest.mark.parametrize(
    ("breakage", "options", "leak"),
    [
        (fleets_apart, {}, "counts moved beyond"),
        (inputs_apart, {"layout": "two"}, "counts moved beyond"),
        (exact_scale_factor, {}, "files differ"),
        (too_little_noise, {}, "too little noise"),
        (no_sampling, {"form": "visits", "max_steps": 2}, "entropy moved beyond"),
    ],
)
def test_broken_mechanisms_are_caught(breakage, options, leak, monkeypatch):
    breakage(monkeypatch)
    with pytest.raises(LeakError, match=leak):
        check_neighbours(
            target(EVERYWHERE) + OTHERS, OTHERS, AREA, epsilon=1, publish=publish, **options
        )


def entropy(total, own):
    """From the number of fixes and Σ c ln c."""
    return np.log(total) - own / total


@pytest.mark.parametrize("cap", [1, 2, 3, 5])
def test_the_entropys_bound_holds_for_every_small_place(cap):
    largest = 0
    for size in range(1, 9):
        others = np.array(list(itertools.combinations_with_replacement(range(1, cap + 1), size)))
        total, own = others.sum(axis=1), special.xlogy(others, others).sum(axis=1)
        for joining in range(1, cap + 1):
            after = entropy(total + joining, own + special.xlogy(joining, joining))
            largest = max(largest, np.abs(after - entropy(total, own)).max())
    assert largest == pytest.approx(entropy_change(cap)) == pytest.approx(math.log(2))


def test_the_entropys_bound_holds_up_to_the_largest_cap():
    """A rise is at most ln 2, and the largest fall is for a busy vehicle among single visits."""
    singles = np.arange(1, 3000)
    for cap in range(2, 1001):
        fall = (np.log(singles) - entropy(singles + cap, special.xlogy(cap, cap))).max()
        assert fall <= entropy_change(cap)
    assert fall > 0.85 * entropy_change(1000)
