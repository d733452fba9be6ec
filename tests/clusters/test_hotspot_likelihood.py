"""The likelihood of a count plus noise, against SciPy and known values."""

import itertools

import numpy as np
import pytest
from scipy import integrate, special, stats

from crowdveil.clusters.scan.likelihood import AddedNoise, Law

WHOLE = np.arange(-6000, 6001)


def evaluate(law, seen, mean, variance=None):
    return [
        part[0] for part in law.evaluate(*np.array([[seen], [mean], [variance or mean]], float))
    ]


def log_noise(noise, values):
    if not noise.discrete:
        if noise.laplace:  # SciPy's logarithm of it underflows.
            return -np.log(2 * noise.scale) - np.abs(values) / noise.scale
        return stats.norm.logpdf(values, 0, noise.scale)
    if noise.laplace:
        return np.log(np.tanh(0.5 / noise.scale)) - np.abs(values) / noise.scale
    return -0.5 * (values / noise.scale) ** 2 - special.logsumexp(-0.5 * (WHOLE / noise.scale) ** 2)


@pytest.mark.parametrize(
    ("gaussian", "mean", "seen", "scale", "log_density", "count"),
    [
        (True, 5, 12, 2.5, -4.01441759278, 6.9690206882),
        (True, 5, 1000, 1, -993.193147181, 10),
        (True, 5, -10000, 10, -1003.47073227, 4.5),
        (True, 5, 7, 0.01, -2.12366148989, 6.99992000672),
        (False, 5, 12.3, 2.5, -4.09656189287, 7.2775147603),
        (False, 5, 1000, 1, -992.101738038, 13.5914091423),
        (False, 0.5, 0.4, 0.2, -1.41459967889, 0.1558458664),
    ],
)
def test_values_found_by_quadrature(gaussian, mean, seen, scale, log_density, count):
    found = evaluate(Law(AddedNoise(scale), gaussian), seen, mean)
    assert found == pytest.approx([log_density, count], rel=1e-9)


@pytest.mark.parametrize("laplace", [True, False])
@pytest.mark.parametrize("discrete", [True, False])
@pytest.mark.parametrize("dispersion", [0, 0.2, 5])
def test_whole_counts_match_a_plain_sum(laplace, discrete, dispersion):
    counts = np.arange(4000)
    for scale, mean in itertools.product([1e-3, 0.4, 1, 24], [1e-6, 0.3, 5, 300]):
        noise = AddedNoise(scale, laplace, discrete)
        size = 1 / (dispersion or 1)
        law = stats.nbinom(size, size / (size + mean)) if dispersion else stats.poisson(mean)
        prior = law.logpmf(counts)
        for seen in np.array([-90, 0, 4, 31, 900]) + (0 if discrete else 0.3):
            terms = prior + log_noise(noise, seen - counts)
            truth = [special.logsumexp(terms), special.softmax(terms) @ counts]
            found = evaluate(Law(noise, dispersion=dispersion), seen, mean)
            assert found == pytest.approx(truth, rel=1e-6, abs=1e-6), (scale, mean, seen)


@pytest.mark.parametrize("laplace", [True, False])
@pytest.mark.parametrize("discrete", [True, False])
def test_gaussian_counts_match_a_sum_or_an_integral(laplace, discrete):
    for scale, seen in itertools.product([0.5, 12], [-7.0, 9.5, 21]):
        noise = AddedNoise(scale, laplace, discrete)
        added = WHOLE if discrete else np.linspace(-60, 60, 24_001)
        terms = np.exp(stats.norm.logpdf(seen - added, 8, 3) + log_noise(noise, added))
        total = np.sum if discrete else lambda values, x=added: integrate.simpson(values, x=x)
        truth = [np.log(total(terms)), total(terms * (seen - added)) / total(terms)]
        assert evaluate(Law(noise, gaussian=True), seen, 8, 9) == pytest.approx(truth, rel=1e-6)


def test_exact_counts():
    assert evaluate(Law(AddedNoise()), 9, 5) == pytest.approx([stats.poisson.logpmf(9, 5), 9])
    overdispersed = evaluate(Law(AddedNoise(), dispersion=0.5), 9, 6)
    assert overdispersed[0] == pytest.approx(stats.nbinom.logpmf(9, 2, 0.25))


@pytest.mark.parametrize("laplace", [True, False])
@pytest.mark.parametrize("scale", [0.6, 14.0])
def test_replicates_follow_the_likelihood(laplace, scale):
    law, mean = Law(AddedNoise(scale, laplace, True), dispersion=0.3), np.full(100_000, 4.0)
    drawn = law.draw(np.random.default_rng(0), mean, mean)
    values = np.arange(-400.0, 400)
    chances = np.exp(law.evaluate(values, mean[:800], mean[:800])[0])
    assert chances.sum() == pytest.approx(1)
    below = np.searchsorted(np.sort(drawn), values, side="right") / len(drawn)
    assert np.abs(below - chances.cumsum()).max() < 0.006
    assert drawn.var() == pytest.approx(4 + 0.3 * 16 + law.noise.variance, rel=0.03)
