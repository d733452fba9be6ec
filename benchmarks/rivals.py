"""Plain noise, OpenDP and PipelineDP, each given every advantage: all are tuned on the truth."""

import time
from dataclasses import dataclass

import dp_accounting
import numpy as np

from benchmarks.figure import REPEATS

EPSILON, DELTA = 1.0, 1e-6


@dataclass(frozen=True)
class Tuning:
    rmse: float
    gaussian: bool
    cap: int


def best_plain(case, unit, epsilon=EPSILON, whole=None, repeats=REPEATS):
    """The best kind of noise and cap, with Gaussian noise calibrated exactly.

    With `whole`, someone present on every day must also keep within that ε.
    """
    rng, units = np.random.default_rng(0), case.units(unit)
    sigma, scale = dp_accounting.get_sigma_gaussian(epsilon, DELTA), 1 / epsilon
    if whole and unit == "person-day":
        days = case.shape[0] * case.hours / 24
        sigma = max(sigma, days**0.5 * dp_accounting.get_sigma_gaussian(whole, DELTA))
        scale = max(scale, days / whole)
    ranks, tunings = [_ranks(units, rng) for _ in range(min(repeats, 3))], []
    for cap in np.unique(np.geomspace(1, np.bincount(units).max(), 20).round()).tolist():
        capped = np.resize([_counts(case, each < cap) for each in ranks], (repeats, *case.shape))
        gaussian = sigma * cap**0.5 < 1.42 * scale * cap
        if gaussian:
            noise = rng.normal(0, sigma * cap**0.5, capped.shape)
        else:  # In whole numbers, as OpenDP draws it, which is quieter.
            noise = np.subtract(*rng.geometric(-np.expm1(-1 / scale / cap), (2, *capped.shape)))
        tunings.append(Tuning(_best_threshold(case, capped + noise), gaussian, int(cap)))
    return min(tunings, key=lambda tuning: tuning.rmse)


def run_opendp(case, unit, tuning):
    """RMSE and seconds a release. OpenDP adds the noise to counts that its user has capped."""
    import opendp.prelude as dp

    dp.enable_features("contrib")
    integers = dp.vector_domain(dp.atom_domain(T="i64"))
    if tuning.gaussian:

        def make(scale):
            noise = dp.m.make_gaussian(integers, dp.l2_distance(T=float), scale)
            return dp.c.make_fix_delta(dp.c.make_zCDP_to_approxDP(noise), DELTA)

        add_noise = dp.binary_search_chain(make, tuning.cap**0.5, (EPSILON, DELTA), T=float)
    else:
        add_noise = dp.m.make_laplace(integers, dp.l1_distance(T="i64"), tuning.cap / EPSILON)
    rng, units = np.random.default_rng(), case.units(unit)
    return _timed(
        case, lambda: add_noise(_counts(case, _ranks(units, rng) < tuning.cap).ravel().tolist())
    )


def run_pipeline_dp(case, unit, tuning):
    """RMSE and seconds a release. PipelineDP caps the steps itself."""
    import pipeline_dp as dp

    _, step, cell = case.presence
    rows = list(zip(case.units(unit).tolist(), (step * case.shape[1] + cell).tolist(), strict=True))
    parameters = dp.AggregateParams(
        metrics=[dp.Metrics.COUNT],
        noise_kind=dp.NoiseKind.GAUSSIAN if tuning.gaussian else dp.NoiseKind.LAPLACE,
        max_partitions_contributed=tuning.cap,
        max_contributions_per_partition=1,
    )
    extractors = dp.DataExtractors(lambda row: row[0], lambda row: row[1], lambda row: 0)

    def release():
        accountant = dp.NaiveBudgetAccountant(EPSILON, DELTA)
        engine = dp.DPEngine(accountant, dp.LocalBackend())
        counts = engine.aggregate(rows, parameters, extractors, list(range(case.truth.size)))
        accountant.compute_budgets()
        return [metrics.count for _, metrics in sorted(counts)]

    return _timed(case, release)


def _timed(case, release):
    began = time.perf_counter()
    noisy = np.array([np.reshape(release(), case.shape) for _ in range(REPEATS)], float)
    seconds = (time.perf_counter() - began) / REPEATS
    return _best_threshold(case, noisy), seconds


def _ranks(units, rng):
    """Numbers each unit's steps from 0, in a random order."""
    order, ranks = np.argsort(units + rng.random(len(units))), np.empty(len(units), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(units[order], units[order])
    return ranks


def _counts(case, kept):
    _, step, cell = case.presence
    counts = np.bincount(step[kept] * case.shape[1] + cell[kept], minlength=case.truth.size)
    return counts.reshape(case.shape)


def _best_threshold(case, noisy):
    """Zeroing all below a threshold. The lowest only clamps, and the highest leaves all zeros."""
    values, truth = noisy.ravel(), np.broadcast_to(case.truth, noisy.shape).ravel()
    positive = np.flatnonzero(values > 0)
    order = positive[np.argsort(-values[positive])]
    # A threshold cannot part equal values, so only the ends of their runs count.
    gains = np.cumsum(truth[order] ** 2 - (values[order] - truth[order]) ** 2)
    best = gains[np.diff(values[order], append=0) != 0].max(initial=0)
    return float(np.sqrt((truth @ truth - best) / len(truth)))
