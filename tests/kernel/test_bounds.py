"""Each bound against brute force: what removing a unit, or a person, really does to its sum."""

import math
from collections import Counter

import numpy as np
import pytest
from builders import fix, town
from hypothesis import given, settings
from hypothesis import strategies as st
from sessions import in_session

from crowdveil.kernel import Budget, Price, Rule, Sensor, clamped_total, moments, stacked
from crowdveil.model.area import unpack
from crowdveil.model.axis import Axis
from crowdveil.model.unit import Unit

GRID, PERIOD = unpack(town(every="6h", end="2024-05-16"))
POOL = Axis.by_step("pool", np.repeat([0, 0, 1], 4))
BAND = Axis.by_step("band", np.tile([0, 0, 1, 1], 3))
EDGES = np.array([1, 2, 5, 20])
BY_DAY = Price.of(Budget(1, 1e-6), Unit.PERSON_DAY, [3], 1)
MATRICES = np.random.default_rng(0).integers(-9, 9, (2, 4, 6))
SENSOR = Sensor(4, [(np.arange(6), np.arange(4), *MATRICES)])
RULES = [rule for rule in Rule if not (rule.travels or rule.dwells)]  # See test_deriving.


def every_sum(session, rule, cap):
    (rows,) = session.contributions(GRID, PERIOD, rule)
    step, cell, part = rows.axes
    kept = rows.capped(cap)
    weighted = kept.weighted([step, cell], [2], [8])
    by_step = kept.weighted([step], [2], [8])
    each, weights = [cap] * part.size, [5, 3][: part.size]
    sums = {
        "units": rows.units(),
        "units by part": rows.units(part),
        "people": rows.people(),
        "sizes": rows.histogram(POOL, EDGES, spread=np.array([[4, 0], [3, 1], [2, 2], [0, 4]])),
        "norms by part": rows.histogram(part, EDGES, [cell], 2),
        "counts": kept.sum(step, cell),
        "totals": kept.sum(step),
        "pooled": kept.sum(POOL, BAND, cell),
        "over all days": kept.sum(cell),
        "lengths": kept.sizes_by_norm(POOL, EDGES, [BAND, cell]),
        "weighted": weighted.sum(step, cell),
        "weighted totals": weighted.sum(step),
        "weighted twice": weighted.weighted([BAND, cell], [3], [4]).sum(POOL, BAND, cell),
        "weighted by step": by_step.sum(step),
        "its lengths": by_step.sizes_by_norm(POOL, EDGES, [BAND, cell]),
        "losses": rows.less(weighted).weighted([], [9], [1], 1).sum(POOL, cell),
        "in L1": rows.weighted([cell], each, weights, 1, part).sum(part, cell),
        "in L2": rows.weighted([cell], each, weights, 2, part).sum(part, cell),
        "entropy": rows.entropy((part, step, cell), cap, 4, 1024),
    }
    lost = rows.less(weighted).parted([cell], 2, 2)
    lost = lost.weighted([cell], [2, 32], [4, 1], 2, layer := lost.axes[-2])
    for name, limit in (("roomy", 9), ("tight", 1)):
        sums[name] = lost.sum_with([POOL, layer, cell], weighted, [POOL, BAND, cell], limit, 4)
    sums["stacked"] = stacked([sums["totals"], sums["units"]])
    if rule is Rule.LAST and part.size == 1:
        sums["sensor"] = rows.through(SENSOR)
    return sums


def rows_of(person, visits):
    return [
        fix(person, hour + copy / 1000, cell) | {"mode": mode}
        for hour, cell, mode, copies in visits
        for copy in range(copies)
    ]


visit = st.tuples(st.floats(0, 71), st.integers(0, 5), st.sampled_from("ab"), st.integers(1, 6))
extremes = [
    [(hour, 0, "a", 6) for hour in range(0, 72, 6)],
    [(hour, hour // 3 % 6, "ab"[hour % 2], 1) for hour in range(0, 72, 3)],
]


@pytest.mark.slow
@settings(max_examples=14)
@given(
    own=st.one_of(st.sampled_from(extremes), st.lists(visit, min_size=1, max_size=25)),
    others=st.lists(st.lists(visit, min_size=1, max_size=8), min_size=1, max_size=3),
    rule=st.sampled_from(RULES),
    cap=st.integers(1, 7),
    labels=st.sampled_from([(), ("a", "b")]),
)
def test_no_neighbour_moves_a_sum_further_than_its_bound_says(own, others, rule, cap, labels):
    rest = [row for number, each in enumerate(others) for row in rows_of(f"p{number}", each)]
    target = rows_of("a target", own)
    day = target[0]["time"].day
    inputs = target + rest, [row for row in target if row["time"].day != day] + rest, rest
    whole, less_a_day, less_a_person = (
        in_session(lambda session: every_sum(session, rule, cap), rows, BY_DAY, labels=labels)
        for rows in inputs
    )
    for name, summed in whole.items():
        for other, limit in ((less_a_day, summed.of_unit), (less_a_person, summed.of_person)):
            change = summed.exact - other[name].exact
            assert (change**2).sum() <= limit.l2_squared, name
            assert limit.l1 is None or abs(change).sum() <= limit.l1, name


def test_someone_who_stays_put_reaches_the_bounds():
    """So they are tight, and the test above would notice one that was too low."""
    sums = in_session(lambda s: every_sum(s, Rule.LAST, 4), rows_of("a", extremes[0]), BY_DAY)
    for name in ("counts", "totals", "pooled", "over all days", "lengths", "units", "people"):
        assert (sums[name].exact ** 2).sum() == sums[name].of_person.l2_squared, name


@pytest.mark.parametrize("rule", RULES)
def test_sums_match_a_plain_loop(rule):
    rng = np.random.default_rng(1)
    visits = {
        person: [(rng.integers(72), rng.integers(6), "a", rng.integers(1, 4)) for _ in range(15)]
        for person in "abcde"
    }
    rows = [row for person, own in visits.items() for row in rows_of(person, own)] * 2
    by_step = {}
    for row in sorted(rows, key=lambda row: (row["time"], row["lat"], row["lon"])):
        step = int((row["time"].timestamp() - PERIOD.start) // 21600)
        cell = int((row["lat"] - 45) * 100) * 3 + int((row["lon"] - 5) * 100)
        by_step.setdefault((row["person"], step), []).append((cell, row["time"]))
    counted = {
        Rule.LAST: lambda seen: Counter([seen[-1][0]]),
        Rule.ANY: lambda seen: Counter({cell for cell, _ in seen}),
        Rule.EVERY: lambda seen: Counter(cell for cell, _ in seen),
        Rule.DISTINCT: lambda seen: Counter(cell for cell, _ in set(seen)),
    }[rule]
    own = np.zeros((5, 12, 6), int)
    for (person, step), seen in by_step.items():
        for cell, number in counted(seen).items():
            own["abcde".index(person), step, cell] = number
    stays = own.sum(axis=1)
    factors = [min(8, math.isqrt(8**2 * 40 // int((each**2).sum()))) for each in stays]

    def sums(session):
        (found,) = session.contributions(GRID, PERIOD, rule)
        step, cell, _ = found.axes
        return found.capped(10**4).sum(step, cell), found.weighted([cell], [40], [8]).sum(cell)

    counts, weighted = in_session(sums, rows)
    assert counts.exact.tolist() == own.sum(axis=0).tolist()
    assert weighted.exact.tolist() == (factors @ stays).tolist()


def test_a_second_sum_gets_the_room_that_the_first_leaves():
    """Three of six steps are lost. They take 6² of a room of 10², and 3 × 2 fits in 8²."""

    def both(session):
        (rows,) = session.contributions(GRID, PERIOD, Rule.LAST)
        kept, cell = rows.capped(3), rows.axes[1]
        lost = rows.less(kept).weighted([cell], [9], [2])
        return lost.sum_with(
            [POOL, cell], kept, [POOL, Axis.by_step("band", np.zeros(12, int)), cell], 4, 5
        )

    summed = in_session(both, rows_of("a", extremes[0][:6]))
    assert summed.exact[0, :, 0].tolist() == [6, 6]
    assert (summed.exact.sum(), summed.of_unit.l2_squared) == (12, 100)


def test_a_second_cap_leaves_the_first_as_it_was():
    def totals(session):
        (rows,) = session.contributions(GRID, PERIOD, Rule.LAST)
        caps = [rows.capped(cap) for cap in (2, 9)]
        return [kept.sum(kept.axes[0]).exact.sum() for kept in caps]

    assert in_session(totals, rows_of("a", extremes[0])) == [2, 9]


@settings(max_examples=30)
@given(
    columns=st.lists(st.tuples(*[st.floats(-30, 30)] * 3), min_size=2, max_size=2),
    ends=st.tuples(st.integers(-9, 0), st.integers(1, 9)),
)
def test_sums_of_arrays_keep_to_their_bounds(columns, ends):
    one, other = (np.array(column)[:, None] for column in columns)
    pairs = [(moments(one, 7), moments(each, 7)) for each in (other, other[:, :0])]
    pairs.append((clamped_total(one[0], *ends), clamped_total(np.zeros(0), *ends)))
    for summed, neighbour in pairs:
        change = summed.exact - neighbour.exact
        assert (change**2).sum() <= summed.of_unit.l2_squared
        assert abs(change).sum() <= summed.of_unit.l1
