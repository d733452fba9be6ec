import itertools

import numpy as np
import pytest
from finite_oracle import (
    Fixed,
    counts_of,
    information,
    joint_law,
    paths_of,
    random_model,
)

from crowdveil.leakage.finite import measuring
from crowdveil.leakage.finite.blahut import Myopic, Tilted, find_tilt
from crowdveil.leakage.finite.bounds import lower_bound
from crowdveil.leakage.finite.chains import count_vectors, rank
from crowdveil.leakage.finite.eopdpr import Eopdpr, measure_eopdpr
from crowdveil.leakage.finite.fitting import fit_movement
from crowdveil.leakage.finite.laplace import Dmlm
from crowdveil.leakage.finite.measuring import measure
from crowdveil.leakage.finite.parsing import parse_model

SHAPES = [([1], 3), ([2], 2), ([1, 1], 2), ([2, 1], 2)]  # the groups' sizes, and the places


def some_policy(model, rng, steps):
    prices, vectors = rng.uniform(0.5, 3, steps), len(model.counts)
    match rng.integers(3):
        case 0:
            return Tilted(model, prices, find_tilt(model, model.chain.start, prices[0]))
        case 1:
            return Myopic(model, prices)
    return Fixed(model, prices, rng.dirichlet(np.full(vectors, 0.3), vectors))


def within_chance(figure, truth, steps=1):
    return abs(figure.mean - truth / steps) <= 5 * figure.error + 1e-9


@pytest.mark.parametrize(("people", "places"), [(0, 3), (1, 5), (4, 3), (3, 6), (40, 2)])
def test_count_vectors_are_all_there_and_numbered(people, places):
    vectors = count_vectors(people, places)
    every = {v for v in itertools.product(range(people + 1), repeat=places) if sum(v) == people}
    assert set(map(tuple, vectors.tolist())) == every
    assert rank(vectors).tolist() == list(range(len(every)))


def test_the_chain_on_counts_is_that_of_the_people():
    fields = random_model(np.random.default_rng(0), [3, 1], 3)
    model = parse_model(fields)
    expected = np.zeros((len(model.counts),) * 2)
    for places, chance in paths_of(fields, 2):
        expected[counts_of(places, model)] += chance
    pairs = model.chain.predict(np.diag(model.chain.start))
    assert pytest.approx(expected) == model.law_of_counts(model.law_of_counts(pairs).T).T


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_both_ways_of_measuring_agree_with_brute_force(seed, monkeypatch):
    rng, steps = np.random.default_rng(seed), 3
    fields = random_model(rng, *SHAPES[seed % len(SHAPES)])
    policy = some_policy(parse_model(fields), rng, steps)
    rows = joint_law(fields, policy)
    firsts = np.cumsum([0] + [group["people"] for group in fields["groups"]])[:-1]
    aggregate = information(rows, lambda _, counts, __: counts)
    users = [information(rows, lambda places, *_, m=m: places[m]) for m in firsts]
    distortion = sum(row[3] * policy.model.distortion[row[1], row[2]].sum() for row in rows)
    assert information(rows, lambda places, *_: places) == pytest.approx(aggregate)  # joint

    exact = measure(policy, rng)
    monkeypatch.setattr(measuring, "_MOST_BRANCHES", 1)
    for scores in (exact, measure(policy, rng, share=0.05)):
        assert (scores.aggregate.error == 0) == (scores is exact)
        figures = [scores.distortion, scores.aggregate, *scores.users]
        for figure, truth in zip(figures, [distortion, aggregate, *users], strict=True):
            assert within_chance(figure, truth, steps)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_leakage_lies_above_the_bounds_and_users_sum_to_less_than_the_aggregate(seed):
    rng = np.random.default_rng(100 + seed)
    model = parse_model(random_model(rng, *[*SHAPES, ([3], 3), ([1, 1, 1], 2)][seed % 6]))
    policy = some_policy(model, rng, steps=1 + seed % 3)
    scores = measure(policy, rng)
    assert scores.aggregate.error == 0
    assert model.people * scores.average_user.mean <= scores.aggregate.mean + 1e-9
    for objective in ("aggregate", "worst-user", "average-user"):
        bound = lower_bound(model, objective, len(policy.prices), scores.distortion.mean, 1)
        assert 0 <= bound <= scores.of(objective).mean + 1e-9


def test_laplace_noise_against_a_sum_over_its_releases():
    fields = random_model(np.random.default_rng(1), [2, 1], 2)
    model, price = parse_model(fields), 1.3
    reach = np.array(list(itertools.product(range(-14, 18), repeat=2)))
    noise = reach - model.counts[:, None]
    table = np.tanh(price / 2) ** 2 * np.exp(-price * abs(noise).sum(axis=2))
    rows = [
        (tuple(places[:, 0]), count, release, chance * drawn)
        for places, chance in paths_of(fields, 1)
        for count in counts_of(places, model)
        for release, drawn in enumerate(table[count])
    ]
    scores = measure(Dmlm(model, np.array([price])), np.random.default_rng(0), share=0.3)
    assert scores.distortion.mean == pytest.approx(
        table[0] @ np.linalg.norm(noise[0], axis=1), 1e-5
    )
    assert within_chance(scores.aggregate, information(rows, lambda _, count, __: count))
    assert within_chance(scores.users[1], information(rows, lambda places, *_: places[2]))


def test_the_local_baseline_against_brute_force():
    fields, steps = random_model(np.random.default_rng(2), [2, 1], 2), 2
    model = parse_model(fields)
    policy, rows = Eopdpr(model, np.full(steps, 1.5)), []
    tables = [policy.tables[group] for group in (0, 0, 1)]
    for places, chance in paths_of(fields, steps):
        for own in np.array(list(itertools.product(range(2), repeat=6))).reshape(-1, 3, steps):
            drawn = [
                table[-1, true[0], sent[0]] * table[sent[0], true[1], sent[1]]
                for table, true, sent in zip(tables, places, own, strict=True)
            ]
            outcome = tuple(map(tuple, places)), counts_of(places, model), counts_of(own, model)
            rows.append((*outcome, chance * np.prod(drawn)))
    scores = measure_eopdpr(policy, np.random.default_rng(0), share=0.3)
    distortion = sum(row[3] * model.distortion[row[1], row[2]].mean() for row in rows)
    assert scores.distortion.mean == pytest.approx(distortion)
    assert within_chance(scores.aggregate, information(rows, lambda _, counts, __: counts), steps)
    for figure, person in zip(scores.users, (0, 2), strict=True):
        assert within_chance(figure, information(rows, lambda p, *_, m=person: p[m]), steps)


def test_second_order_movement_is_lifted():
    """Someone who swings between two places in pairs of steps gives away two bits in all."""
    swing = [[[0, 1], [0, 1]], [[1, 0], [1, 0]]]
    for start, bits in (([[0.25, 0.25], [0.25, 0.25]], 2), ([0.5, 0.5], 1)):
        model = parse_model({"groups": [{"people": 1, "start": start, "transition": swing}]})
        scores = measure(Fixed(model, np.ones(4), np.eye(2)), np.random.default_rng(0))
        assert 4 * scores.aggregate.mean == pytest.approx(bits)
        assert 4 * scores.worst_user.mean == pytest.approx(bits)


def test_fitting_recovers_a_second_order_chain_and_leaves_nothing_impossible():
    rng = np.random.default_rng(0)
    moves, paths = rng.dirichlet(np.full(3, 3.0), (3, 3)), np.zeros((400, 200), int)
    for step in range(2, 200):
        sums = moves[paths[:, step - 2], paths[:, step - 1]].cumsum(axis=1)
        paths[:, step] = (sums[:, :2] < rng.random((400, 1))).sum(axis=1)
    start, transition = fit_movement(paths, 4, order=2)
    assert transition[:3, :3, :3] == pytest.approx(moves, abs=0.04)
    assert transition.min() > 0
    assert start.shape == (4, 4)
    assert start.sum() == pytest.approx(1)
