"""`find_hotspots` on arrays."""

import os
import subprocess
import sys

import numpy as np
import pytest
from graphs import connected_sets, f_measure, grid_pairs, is_connected, random_pairs
from scipy import optimize, special, stats

import crowdveil
from crowdveil import InputError

METHODS = ["bayes", "profile", "pscluster", "eventtree", "edgelasso"]
HOOK = [26, 27, 28, 40, 52, 53]
QUICK = {"method": "profile", "replicates": 0}


def planted(risks, epsilon=1.0, expected=5.0, side=12, seed=0):
    rng, mean = np.random.default_rng(seed), expected * np.ones((side, side))
    for risk, cells in risks.items():
        mean.flat[cells] *= risk
    return rng.poisson(mean) + (rng.laplace(0, 1 / epsilon, mean.shape) if epsilon else 0.0)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_and_tests_a_cluster(method):
    (found,) = crowdveil.find_hotspots(
        planted({6: HOOK}), 5, epsilon=1, method=method, replicates=19, seed=0,
        penalty=2.5 if method == "eventtree" else None,
    )  # fmt: skip
    assert found.cells == HOOK or (method == "pscluster" and f_measure(found.cells, HOOK) > 0.8)
    assert found.relative_risk == pytest.approx(6, rel=0.2)
    assert found.p_value == 0.05
    assert (found.probabilities is None) == (method != "bayes")


def test_probabilities_show_doubt_and_a_seed_repeats_them():
    noisy = planted({5: HOOK}, epsilon=0.2)
    one, other = (
        crowdveil.find_hotspots(noisy, 5, epsilon=0.2, replicates=9, seed=3)[0] for _ in "ab"
    )
    assert one.probabilities[HOOK].mean() > 0.7
    assert np.delete(one.probabilities, HOOK).mean() < 0.05
    assert ((one.probabilities > 0.1) & (one.probabilities < 0.9)).any()
    assert (one.probabilities == other.probabilities).all()
    assert repr(one) == repr(other)


def test_the_ratio_and_the_risk_are_the_likelihoods_maximum():
    noisy, counts = planted({4: HOOK}, epsilon=0.4), np.arange(200)
    found = crowdveil.find_hotspots(noisy, 5, epsilon=0.4, **QUICK)[0]
    noise = np.exp(-0.4 * np.abs(noisy.flat[found.cells][:, None] - counts))

    def loss(risk):
        return -np.log(noise @ stats.poisson.pmf(counts, 5 * risk)).sum()

    best = optimize.minimize_scalar(loss, bounds=(1, 10))
    assert found.relative_risk == pytest.approx(best.x, rel=0.005)
    assert found.log_likelihood_ratio == pytest.approx(loss(1) - best.fun, abs=0.005)
    assert found.p_value is None


@pytest.mark.parametrize("limit", [3, 11])
def test_with_no_penalty_it_is_kulldorffs_scan_over_all_connected_sets(limit):
    rng = np.random.default_rng(limit)
    pairs = random_pairs(rng, 12, 4)
    sets = connected_sets(12, pairs)
    sets = sets[sets.sum(axis=1) <= limit]
    for _ in range(15):
        people = rng.uniform(1, 9, 12)
        cases = rng.poisson(people * rng.gamma(3, 0.5, 12))
        total, expected = cases.sum(), people * cases.sum() / people.sum()
        held, due = sets @ cases, sets @ expected
        ratios = special.xlogy(held, held / due) + special.rel_entr(total - held, total - due)
        search = {"epsilon": None, "neighbours": pairs, "max_size": limit, "penalty": 0, **QUICK}
        scaled = crowdveil.find_hotspots(cases, expected, **search)[0]
        assert scaled.log_likelihood_ratio == pytest.approx(ratios[held > due].max())
        assert (
            crowdveil.find_hotspots(cases, None, population=people, **search)[0].cells
            == scaled.cells
        )


@pytest.mark.parametrize("method", ["bayes", "profile"])
@pytest.mark.parametrize("expected", [5, None])
def test_clusters_a_few_cells_apart_are_not_joined(method, expected):
    weaker = [80, 81, 92, 93]
    noisy = planted({8: HOOK, 6: weaker})
    found = crowdveil.find_hotspots(noisy, expected, epsilon=1, method=method, replicates=0, seed=0)
    assert [each.cells for each in found] == [HOOK, weaker]
    assert found[0].expected == pytest.approx(30, rel=0.1)
    assert len(crowdveil.find_hotspots(noisy, expected, epsilon=1, max_clusters=1, **QUICK)) == 1


@pytest.mark.parametrize("method", METHODS)
def test_results_are_connected_and_disjoint_on_any_graph(method):
    rng = np.random.default_rng(1)
    for trial in range({"bayes": 3, "pscluster": 3}.get(method, 20)):
        size, limit = int(rng.integers(1, 70)), [None, 1, 4][trial % 3]
        pairs = random_pairs(rng, size, size // 2)
        pairs = pairs[rng.random(len(pairs)) < 0.8]  # Islands.
        noisy = rng.poisson(rng.choice([4, 30], size, p=[0.6, 0.4])) + rng.laplace(0, 2, size)
        noisy[1:][rng.random(size - 1) < 0.1] = np.nan
        found = crowdveil.find_hotspots(
            noisy, rng.choice([0, 2, 4, 6], size), epsilon=0.5, neighbours=pairs, method=method,
            max_size=limit, replicates=0, max_clusters=3, seed=0,
        )  # fmt: skip
        cells = [cell for each in found for cell in each.cells]
        assert len(cells) == len(set(cells))
        assert not np.isnan(noisy[cells]).any()
        for each in found:
            assert is_connected(each.cells, pairs)
            assert len(each.cells) <= (limit or size)


@pytest.mark.parametrize("expected", [5, None])
def test_p_values_of_noise_alone_are_uniform(expected):
    test = {"epsilon": 0.2, "method": "profile", "replicates": 19}
    maps = (planted({}, 0.2, side=7, seed=seed) for seed in range(80))
    values = [
        crowdveil.find_hotspots(noisy, expected, seed=seed, **test)[0].p_value
        for seed, noisy in enumerate(maps)
    ]
    assert np.mean(np.array(values) <= 0.05) < 0.1
    assert np.mean(np.array(values) <= 0.5) == pytest.approx(0.5, abs=0.15)


def test_overdispersion_is_a_false_alarm_unless_it_is_modelled():
    counts = np.random.default_rng(0).negative_binomial(3, 3 / 43, (12, 12))
    test = {"epsilon": None, "method": "profile", "replicates": 19, "seed": 0, "max_clusters": 1}
    assert crowdveil.find_hotspots(counts, 40, **test)[0].p_value == 0.05
    assert crowdveil.find_hotspots(counts, 40, model="overdispersed", **test)[0].p_value > 0.1
    assert crowdveil.find_hotspots(counts, 40, dispersion=1 / 3, **test)[0].p_value > 0.1


def test_gaussian_counts_under_gaussian_noise_have_the_closed_form():
    values = np.random.default_rng(0).normal(100, 5, (12, 12))
    values.flat[HOOK] += 40
    (found,) = crowdveil.find_hotspots(values, 100, epsilon=None, sigma=3, variance=16, **QUICK)
    assert found.cells == HOOK
    excess = (values.flat[HOOK] - 100).sum()
    assert found.log_likelihood_ratio == pytest.approx(excess**2 / (2 * 6 * 25), rel=1e-4)


def test_a_crowd_where_nobody_is_expected(caplog):
    expected = np.full((12, 12), 5.0)
    expected.flat[HOOK] = 0
    noisy = planted({}, expected=expected)
    noisy.flat[HOOK] += 30
    assert (
        f_measure(crowdveil.find_hotspots(noisy, expected, epsilon=1, **QUICK)[0].cells, HOOK) == 0
    )
    assert "Cell 26 has an expected count or a population of 0" in caplog.text
    assert (
        crowdveil.find_hotspots(noisy, expected, epsilon=1, effect="extra", **QUICK)[0].cells
        == HOOK
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("count", "expected"), [(0, 5), (0, None), (5, None), (0, 0)])
def test_a_map_with_nothing_above_its_baseline_has_no_cluster(method, count, expected):
    counts = np.full((3, 3), count)
    assert crowdveil.find_hotspots(counts, expected, epsilon=None, method=method) == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"noisy": [1, 2, 3]}, "1-D counts need neighbours"),
        ({"noisy": np.ones((2, 2, 2))}, "shape"),
        ({"noisy": [["a"]]}, "array of numbers"),
        ({"noisy": [[np.nan]]}, "every value is missing"),
        ({"noisy": [[1, np.inf]]}, "Cell 1 has a count of inf"),
        ({"noisy": [[1, -2.5]], "epsilon": None}, "If noise was added"),
        ({"expected": [[1, 0, 1], [1, 1, 1]], "epsilon": None}, "Cell 1 has an expected count or"),
        ({"expected": -1}, "not negative"),
        ({"expected": np.nan}, "but not an expected count"),
        ({"expected": np.ones((3, 2))}, "one for each cell"),
        ({"population": np.ones(6)}, "not both"),
        ({"neighbours": grid_pairs(2, 3) + 1}, "names cell 6.*count from 0"),
        ({"neighbours": [0, 1, 2]}, "pairs of indices"),
        ({"epsilon": 0}, "epsilon must be a number"),
        ({"sigma": 2}, "not both"),
        ({"method": "best"}, "Choose from: bayes"),
        ({"max_size": 0}, "max_size must be a whole number"),
        ({"replicates": 9.5}, "replicates must be a whole number"),
        ({"penalty": -1}, "penalty must be"),
        ({"model": "poisson", "dispersion": 1}, "no dispersion"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        crowdveil.find_hotspots(
            **{"noisy": np.ones((2, 3)), "expected": 1, "epsilon": 1, **changes}
        )


@pytest.mark.slow
def test_it_runs_where_no_cache_can_be_written():
    # With this locator alone, Numba finds no folder for a module's cache.
    unwritable = {**os.environ, "NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    script = "from crowdveil.clusters.scan.size_limit import _hash; print(_hash(0) != 0)"
    assert subprocess.check_output([sys.executable, "-c", script], env=unwritable) == b"True\n"


def test_a_cluster_may_hold_most_of_a_small_maps_people():
    search = {"neighbours": grid_pairs(1, 4), "population": [12, 34, 25, 11], **QUICK}
    assert crowdveil.find_hotspots([3, 40, 45, 2], None, epsilon=None, **search)[0].cells == [1, 2]


def test_counts_that_were_clipped_at_zero_get_a_warning(caplog):
    noisy = planted({}, epsilon=0.1)
    crowdveil.find_hotspots(noisy.round(), 5, epsilon=0.1, **QUICK)
    assert caplog.text == ""
    crowdveil.find_hotspots(noisy.clip(0), 5, epsilon=0.1, **QUICK)
    assert "raised to 0" in caplog.text
