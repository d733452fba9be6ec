"""The noise against its exact distribution. These use the OS's randomness, as releases do."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from crowdveil.kernel import samplers
from crowdveil.kernel.noise import noise_source
from crowdveil.kernel.randomness import Randomness
from crowdveil.kernel.samplers import draw, gaussian_noise, laplace_noise
from crowdveil.model.measurement import Sensitivity

FALSE_ALARM = 1e-9
DRAWS = 400_000


def noise_of(kind, scale):
    scale = Fraction(scale)
    return gaussian_noise(scale**2) if kind == "gaussian" else laplace_noise(scale)


def exact_distribution(kind, scale):
    values = np.arange(-int(45 * scale) - 5, int(45 * scale) + 6)
    weights = np.exp(-((values / scale) ** 2) / 2 if kind == "gaussian" else -abs(values) / scale)
    return values, weights / weights.sum()


def p_value(draws, kind, scale):
    """Chi-squared, over up to 60 bins that each expect at least 200 draws."""
    values, chances = exact_distribution(kind, scale)
    below, tail = np.cumsum(chances), 200 / len(draws)
    shares = [tail * 3, *np.linspace(0, 1, 60)[1:-1], 1 - tail * 3]
    ends = np.unique(np.searchsorted(below, shares)[:, None] - [0, 1])
    ends = ends[(below[ends] > tail) & (below[ends] < 1 - tail)]
    ends = ends[np.diff(below[ends], prepend=0) > tail]
    seen = np.bincount(np.searchsorted(values[ends], draws), minlength=len(ends) + 1)
    return stats.chisquare(seen, np.diff(below[ends], prepend=0, append=1) * len(draws)).pvalue


@pytest.mark.parametrize("kind", ["gaussian", "laplace"])
@pytest.mark.parametrize("scale", [0.45, 1, 2.7, 24, 1000.5, 70_000])
def test_draws_follow_the_exact_distribution_and_not_one_five_percent_off(kind, scale):
    draws = draw(noise_of(kind, scale), DRAWS, Randomness())
    assert p_value(draws, kind, scale) > FALSE_ALARM
    assert p_value(draws, kind, scale * 1.05) < FALSE_ALARM
    assert p_value(draws, kind, scale * 0.95) < FALSE_ALARM


@pytest.mark.parametrize(("kind", "limit"), [("gaussian", stats.norm), ("laplace", stats.laplace)])
def test_the_largest_scale_does_not_overflow(kind, limit):
    scale = 2**30 - 1000
    draws = draw(noise_of(kind, scale), 200_000, Randomness())
    assert stats.kstest(draws / scale, limit.cdf).pvalue > FALSE_ALARM
    assert stats.kstest(draws / scale / 1.05, limit.cdf).pvalue < FALSE_ALARM


@pytest.mark.parametrize("kind", ["gaussian", "laplace"])
def test_opendp_draws_the_same_distribution(kind):
    zeros = np.zeros(40_000, np.int64)
    vetted = noise_source("opendp").measure("zeros", zeros, Sensitivity(1, 1), noise_of(kind, 3))
    assert p_value(vetted.noisy, kind, 3) > FALSE_ALARM
    assert p_value(vetted.noisy, kind, 3.5) < FALSE_ALARM


def test_small_batches_are_exact_and_draws_are_independent():
    noise, randomness = noise_of("gaussian", 2), Randomness()
    draws = np.array([draw(noise, 4, randomness) for _ in range(3000)])
    assert p_value(draws.ravel(), "gaussian", 2) > FALSE_ALARM
    sizes = np.abs(draw(noise, DRAWS, randomness))
    assert stats.pearsonr(sizes[::2], sizes[1::2]).pvalue > FALSE_ALARM


def test_the_far_tail_is_as_heavy_as_it_should_be():
    lengths = samplers._geometric(3_000_000, Randomness())
    for length in (1, 4, 8, 11):
        longer = int((lengths >= length).sum())
        assert stats.binomtest(longer, len(lengths), math.exp(-length)).pvalue > FALSE_ALARM


@pytest.mark.parametrize("bound", [2, 3, 720, 4095, 4096])
def test_every_value_below_a_bound_comes_from_equally_many_words(bound):
    asked = []

    def every_word_once_then_zeros(size):
        asked.append(size // 2)
        return np.arange(2**16, dtype=np.uint16).tobytes() if len(asked) == 1 else bytes(size)

    tally = np.bincount(Randomness(every_word_once_then_zeros).below(bound, 2**16))
    tally[0] -= asked[1]  # the rejected words, drawn again
    assert len(tally) == bound
    assert len(set(tally)) == 1


@given(st.fractions(Fraction(1, 10**12), 10**9, max_denominator=10**12))
def test_noise_is_only_ever_rounded_up_and_barely(wanted):
    for make in (gaussian_noise, laplace_noise):
        noise = make(wanted)
        assert wanted <= noise.parameter <= wanted * (1 + 1e-6) + 2**-22
        assert len(draw(noise, 3, Randomness())) == 3


@pytest.mark.parametrize("kind", ["gaussian", "laplace"])
@pytest.mark.parametrize("scale", [0.3, 1, 1.5, 30])
def test_the_stated_variance_is_the_exact_one(kind, scale):
    values, chances = exact_distribution(kind, scale)
    assert noise_of(kind, scale).variance == pytest.approx(chances @ values**2, rel=1e-4)


def test_fractions_cannot_be_measured():
    with pytest.raises(TypeError, match="integers"):
        noise_source("builtin").measure("x", np.zeros(2), Sensitivity(1), noise_of("gaussian", 1))
