"""The search, the sampler and the lasso against enumeration, and p-values against their law."""

import numpy as np
import pytest
from graphs import connected_sets, grid_pairs, is_connected, random_pairs
from scipy import optimize, special

from crowdveil.clusters.scan import bayes, significance
from crowdveil.clusters.scan.chain import sample_sets
from crowdveil.clusters.scan.graph import Graph
from crowdveil.clusters.scan.rivals import fused
from crowdveil.clusters.scan.size_limit import heaviest_within
from crowdveil.clusters.scan.subgraph import heaviest


@pytest.mark.parametrize("limit", [12, 5, 2])
def test_the_search_finds_the_best_on_tiny_graphs(limit):
    rng, shares = np.random.default_rng(limit), []
    for extra in (0, 3, 8, None):
        pairs = grid_pairs(3, 4) if extra is None else random_pairs(rng, 12, extra)
        graph, sets = Graph.of_pairs(12, pairs), connected_sets(12, pairs)
        sets = sets[sets.sum(axis=1) <= limit]
        for _ in range(100):
            weights = rng.normal(-0.5, 2, 12)
            score, cells, _ = heaviest_within(graph, weights, limit)
            assert is_connected(cells, pairs)
            assert len(set(cells)) == len(cells) <= limit
            assert score == pytest.approx(weights[cells].sum())
            shares.append(score / (sets @ weights).max())
    assert shares == pytest.approx(np.ones(400))


def test_the_search_for_large_graphs_is_nearly_always_the_best():
    rng, shares = np.random.default_rng(0), []
    for pairs in (grid_pairs(3, 4), random_pairs(rng, 12, 0), random_pairs(rng, 12, 5)):
        graph, sets = Graph.of_pairs(12, pairs), connected_sets(12, pairs)
        for weights in rng.normal(-0.5, 2, (200, 12)):
            score, cells, _ = heaviest(graph.starts, graph.targets, weights, np.inf)
            assert is_connected(cells, pairs)
            shares.append(score / (sets @ weights).max())
    assert np.mean(np.isclose(shares, 1)) > 0.95
    assert 0.995 < np.mean(shares) <= 1


def test_sets_stay_apart_if_the_corridor_costs_more_than_a_cluster():
    path = Graph.of_pairs(7, grid_pairs(1, 7))
    weights = np.array([30.0, 20, -3, -3, 1, -3, 40])
    score, cells, others = heaviest(path.starts, path.targets, weights, 7.0)
    assert (score, sorted(cells), list(others)) == (83, [0, 1], [6])
    score, cells, others = heaviest(path.starts, path.targets, weights, 9.0)
    assert (score, len(cells), len(others)) == (82, 7, 0)


@pytest.mark.parametrize("limit", [10, 4])
@pytest.mark.parametrize("extra", [1, 12])
def test_the_sampler_and_its_prior_match_enumeration(limit, extra):
    rng = np.random.default_rng(extra)
    pairs = np.vstack([random_pairs(rng, 8, extra), [8, 9]])  # The last two cells are an island.
    graph, sets = Graph.of_pairs(10, pairs), connected_sets(10, pairs)
    sets = sets[sets.sum(axis=1) <= limit]
    sizes, bonds = (
        sets.sum(axis=1),
        bayes.bond(graph) * sets[:, graph.pairs].all(axis=2).sum(axis=1),
    )
    totals = np.array([special.logsumexp(bonds[sizes == size]) for size in sizes])
    prior = bayes.size_prior(graph, limit)
    assert prior[sizes] == pytest.approx(-totals - np.log(sizes), abs=0.1)

    weights = rng.normal(0, 1.2, (10, 3))
    posterior = special.softmax(bonds + prior[sizes] + special.logsumexp(sets @ weights, axis=1))
    members, drawn = sample_sets(
        graph.starts, graph.targets, weights, prior, bayes.bond(graph), np.array([0]),
        np.array([1.0, 0.5]), 25_000, 20, 20_000, rng,
    )  # fmt: skip
    assert np.bincount(members, minlength=10) / len(drawn) == pytest.approx(
        posterior @ sets, abs=0.025
    )
    assert drawn.mean() == pytest.approx(posterior @ sizes, rel=0.03)


def test_the_lasso_matches_bounded_least_squares_on_its_dual():
    values, pairs = np.random.default_rng(0).normal(size=12), grid_pairs(3, 4)
    differences = (np.eye(12)[pairs[:, 0]] - np.eye(12)[pairs[:, 1]]).T
    flows = optimize.lsq_linear(differences, values, (-0.3, 0.3), tol=1e-12).x
    assert fused(values, pairs, 0.3, 4) == pytest.approx(values - differences @ flows, abs=1e-3)


def p_value(score, seed, replicates=99):
    seeds = np.random.SeedSequence(seed)
    (value,), used = significance.p_values([score], lambda rng: rng.random(), replicates, seeds, 1)
    return value, used


@pytest.mark.slow
def test_stopping_early_keeps_p_values_uniform():
    scores = (np.arange(400) + 0.5) / 400
    values, used = np.transpose([p_value(score, seed) for seed, score in enumerate(scores)])
    for level in (0.05, 0.25, 0.5):
        assert np.mean(values <= level) == pytest.approx(level, abs=0.03)
    assert (used[values <= 0.05] == 99).all()
    assert used.mean() < 25


def test_ties_count_against_a_cluster_and_threads_change_nothing(monkeypatch):
    assert significance.p_values([1.0], lambda _: 1 - 1e-13, 99, np.random.SeedSequence(), 1) == (
        [1],
        5,
    )
    results = set()
    for threads in (1, 3):
        monkeypatch.setattr(significance.numba.config, "NUMBA_NUM_THREADS", threads)
        results.add(p_value(0.9, seed=1))
    assert len(results) == 1
