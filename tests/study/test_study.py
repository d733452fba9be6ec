import math

import numpy as np
import pytest
from scipy import stats

import crowdveil
from crowdveil.study import collaborative as paper

DRAWS = 200_000


def outputs(value, **options):
    return paper.collaborative(
        np.full(DRAWS, value), relative_error=0.1, epsilon=1, rng=0, **options
    )


def test_an_event_of_the_papers_algorithm_is_impossible_for_a_neighbour():
    chance = (math.exp(-0.5) - math.exp(-0.605)) / (math.exp(-0.5) - math.exp(-1.5)) / 2
    assert chance == pytest.approx(0.078842, abs=5e-7)
    shares = [np.mean((outputs(x) > 105) & (outputs(x) < 106.05)) for x in (100, 101)]
    assert shares == [pytest.approx(chance, abs=0.003), 0]


def test_it_releases_zero_exactly_and_misses_its_error_38_times_in_100():
    assert not outputs(0).any()
    assert np.mean(np.abs(outputs(100) - 100) > 10) == pytest.approx(0.3775, abs=0.005)
    assert set(outputs(100, discrete=True)) == {90, 110}


def test_filtered_noise_has_the_law_of_the_papers_rejection_loop():
    drawn = np.random.default_rng(1).laplace(scale=0.5, size=DRAWS)
    passed = drawn[(np.abs(drawn) > 0.5) & (np.abs(drawn) < 1.5)]
    ours = paper.filtered_noise(np.zeros(20_000), epsilon=4, sensitivity=2, rng=2)
    assert stats.ks_2samp(ours, passed).pvalue > 0.01
    assert abs(paper.filtered_noise(0, epsilon=1e6, rng=2)) == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize(
    ("discrete", "law"), [(False, stats.laplace(0, 2)), (True, stats.dlaplace(0.5))]
)
def test_the_baselines_have_laplaces_law(discrete, law):
    zeros, shared, points = np.zeros(DRAWS), {"discrete": discrete, "rng": 3}, np.arange(-6, 7)
    for noise in (
        paper.plain(zeros, epsilon=1.5, sensitivity=3, **shared),
        paper.individual(zeros, epsilon=0.25, local_sensitivity=0.5, **shared),
        paper.personalised(zeros, epsilons=np.tile([0.5, 9], DRAWS // 2), **shared)[::2],
    ):
        assert (noise[:, None] <= points).mean(axis=0) == pytest.approx(law.cdf(points), abs=0.006)


@pytest.mark.parametrize("discrete", [False, True])
def test_the_audit_refutes_the_paper_and_not_the_plain_mechanism(discrete):
    shared = {"epsilon": 1, "discrete": discrete, "rng": np.random.default_rng(4)}
    mechanisms = [
        lambda x: paper.collaborative(x, relative_error=0.1, **shared),
        lambda x: paper.plain(x, **shared),
    ]
    audits = [crowdveil.audit_epsilon(one, (100, 101), epsilon=1, runs=2000) for one in mechanisms]
    assert [audit.refuted for audit in audits] == [True, False]


def test_bad_arguments_are_named():
    with pytest.raises(crowdveil.InputError, match="epsilon must be a positive"):
        paper.plain([1], epsilon=0)
    with pytest.raises(crowdveil.InputError, match="one for each value"):
        paper.personalised([1, 2], epsilons=[1, 2, 3])
