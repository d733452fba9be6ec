"""Where Zhang et al. are wrong, as docs/methods/papers.md lists it. The attack's row is in
test_attacks.py."""

import itertools
import math

import numpy as np
import pytest
from finite_oracle import Fixed, counts_of, flipping, information, joint_law, paths_of
from scipy import optimize, special, stats

import crowdveil
from crowdveil.leakage.finite.laplace import Dmlm
from crowdveil.leakage.finite.measuring import measure
from crowdveil.leakage.finite.parsing import parse_model
from crowdveil.leakage.finite.policy import Situation
from crowdveil.leakage.track.lattice import metres

PAIR = flipping(0.1, people=2)
NOISY = 0.7 * np.eye(3) + 0.1


def scores(table, steps):
    return measure(Fixed(parse_model(PAIR), np.ones(steps), table), np.random.default_rng(0))


@pytest.mark.parametrize(("first", "chance"), [(0, 0.800244), (1, 0.41), (2, 0.019756)])
def test_the_counts_of_unlike_people_are_not_markov(first, chance):
    model = parse_model(flipping(0.1, 0.9))
    now, at_first_place = Situation.first(model), model.counts[:, 0]
    for seen in (first, 1):
        now = now.after(np.array([0]), (at_first_place == seen)[None].astype(float))
    assert now.law[0, at_first_place == 0] == pytest.approx(chance, abs=1e-6)


def test_the_lemmas_call_raw_counts_private():
    totals = [steps * scores(np.eye(3), steps).worst_user.mean for steps in (1, 2, 3)]
    assert np.diff(totals, prepend=0) == pytest.approx([0.5, 0.340039, 0.340039], abs=1e-6)

    # Theirs: after the first step, the person and the counts move independently.
    counts, person = parse_model(PAIR).chain.kernels[0], np.array(PAIR["groups"][0]["transition"])
    rows = []
    for u, o in itertools.product(*(itertools.product(range(n), repeat=3) for n in (2, 3))):
        chance = 0.25 * (o[0] - u[0] in (0, 1))
        rows.append((u, o, o, chance * person[u[:-1], u[1:]].prod() * counts[o[:-1], o[1:]].prod()))
    assert terms_of_their_sum(rows, lambda u: u, 3) == pytest.approx([0.5, 0, 0], abs=1e-9)


def terms_of_their_sum(rows, path_of, steps):
    """I(U_t, U_{t−1}; R_t | earlier releases)"""
    return [
        information(
            rows,
            lambda places, *_, t=t: path_of(places)[max(t - 1, 0) : t + 1],
            lambda *outcome, t=t: outcome[2][t],
            lambda *outcome, t=t: outcome[2][:t],
        )
        for t in range(steps)
    ]


def test_their_sum_is_only_a_lower_bound():
    true = scores(NOISY, 4)
    assert 4 * true.worst_user.mean == pytest.approx(0.668890, abs=1e-6)
    assert 4 * true.aggregate.mean == pytest.approx(1.963590, abs=1e-6)
    rows = joint_law(PAIR, Fixed(parse_model(PAIR), np.ones(4), NOISY))
    assert sum(terms_of_their_sum(rows, lambda places: places[0], 4)) == pytest.approx(
        0.651820, abs=1e-6
    )


@pytest.mark.parametrize("seed", range(5))
def test_seeing_the_previous_counts_never_helps_the_aggregate(seed):
    """Averaging them out keeps the law of the counts and the release, and so the distortion."""
    model, rng = parse_model(PAIR), np.random.default_rng(seed)
    first, second = rng.dirichlet(np.ones(3), 3), rng.dirichlet(np.full(3, 0.5), (3, 3, 3))
    pairs = np.zeros((3, 3))
    for places, chance in paths_of(PAIR, 2):
        pairs[counts_of(places, model)] += chance
    before = np.einsum("ab,ar->abr", pairs, first)
    averaged = np.einsum("abr,abrs->brs", before, second) / before.sum(axis=0)[..., None]

    def leakage(table):
        joint = before[..., None] * table
        rows = [(None, index[:2], index[2:], chance) for index, chance in np.ndenumerate(joint)]
        return information(rows, lambda _, counts, __: counts)

    assert leakage(averaged) < leakage(second)


def test_the_law_of_a_release_needs_the_belief():
    model = parse_model(PAIR)
    now = Situation.first(model)
    channel = Fixed(model, np.ones(1), NOISY).channel(now)
    assert np.broadcast_to(channel.table, (3, 3, 3)).sum() == pytest.approx(3**2)  # equation 5
    assert channel.outputs(now.law)[0] == pytest.approx([0.275, 0.45, 0.275])


def test_an_alphabet_of_observed_counts_fits_no_randomness_at_all():
    week = np.random.default_rng(0).multinomial(20, np.full(10, 0.1), 168)
    assert len(np.unique(week, axis=0)) == 168  # So each has one successor: 0 bits a step.
    assert stats.multinomial(20, np.full(10, 0.1)).entropy() / math.log(2) == pytest.approx(
        20.6, abs=0.05
    )
    crowd = {"people": 20, "start": [0.1] * 10, "transition": [[0.1] * 10] * 10}
    with pytest.raises(crowdveil.InputError, match=r"10,015,005.*city-scale"):
        crowdveil.solve({"groups": [crowd]}, distortion=5)


def test_their_distortion_of_laplace_noise_is_the_squared_norm():
    ratio = optimize.brentq(lambda ratio: 2 * 10 * ratio / (1 - ratio) ** 2 - 5, 0, 0.9)
    model = parse_model({"groups": [{"people": 1, "start": [0.1] * 10, "transition": np.eye(10)}]})
    now = Situation.first(model)
    channel = Dmlm(model, np.array([-math.log(ratio)])).channel(now)
    # The law of the squared length, by convolution.
    sizes = np.arange(-20, 21)
    one = np.bincount(sizes**2, stats.dlaplace.pmf(sizes, -math.log(ratio)))
    squared = np.polynomial.polynomial.polypow(one, 10)
    length = squared @ np.sqrt(np.arange(len(squared)))
    assert channel.distortion(now.law, model.distortion) == pytest.approx(length)
    assert length == pytest.approx(2.057, abs=0.001)
    noise = channel.emit(np.zeros(100_000, int), np.random.default_rng(0).random) - model.counts[0]
    assert (noise**2).sum(axis=1).mean() == pytest.approx(5, rel=0.03)


def test_a_person_who_moves_changes_the_counts_by_two():
    model = parse_model(PAIR)
    channel = Dmlm(model, np.array([0.7])).channel(Situation.first(model))
    (likelihood,) = channel.likelihood(np.array([[2, 0]]))
    assert -np.diff(np.log(likelihood)) == pytest.approx([2 * 0.7] * 2)


def test_frequencies_find_leakage_where_there_is_none():
    rng = np.random.default_rng(0)
    places, releases = rng.integers(10, size=1000), rng.integers(-5, 6, (1000, 10))
    rows = [(place, None, tuple(r), 1e-3) for place, r in zip(places, releases, strict=True)]
    assert information(rows, lambda place, *_: place) == pytest.approx(3.318, abs=0.01)
    assert scores(special.softmax(np.ones((3, 3)), axis=1), 3).worst_user.mean == 0


def test_a_hundredth_of_a_degree_is_a_kilometre():
    assert metres(np.array([37.77, -122.4]), np.array([37.78, -122.4])) == pytest.approx(
        1112, abs=1
    )
