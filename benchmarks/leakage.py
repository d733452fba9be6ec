"""`pamdrm-agg` on the third cab week, with the two weeks before it as the prior."""

import numpy as np

import crowdveil
from benchmarks.accuracy import sums_held
from benchmarks.figure import REPEATS, Figure

RMSE = 0.6


def least_leakage(data, *, private_prior):
    earlier = data.cab_days("2008-05-19", "2008-06-02")
    case, rng = data.cab_days("2008-06-02", "2008-06-09"), np.random.default_rng(0)
    scores = []
    for _ in range(REPEATS):
        prior = earlier.traces
        if private_prior:
            prior = crowdveil.release(prior, earlier.area, epsilon=1, unit="person-day")
        release = crowdveil.release(
            case.traces,
            case.area,
            mechanism="pamdrm-agg",
            prior=prior,
            prior_is_public=not private_prior,
            rmse=RMSE,
            unit="person-day",
        )
        count, low, high = case.columns(release, "count", "low", "high")
        manifest = release.manifest
        scores.append(
            [
                case.rmse(count),
                manifest["leakage"]["aggregate_bits_per_step"],
                manifest["privacy"]["epsilon"],
                np.mean((low <= case.truth) & (case.truth <= high)),
                sums_held(case, release, rng),
            ]
        )
    rmse, bits, epsilon, held, sums = np.mean(scores, axis=0)
    yield Figure("true RMSE", rmse, at_least=0.9 * RMSE, at_most=1.1 * RMSE)
    yield Figure("bits a step", bits, at_most=None if private_prior else 45)
    yield Figure("worst-case ε a day", epsilon)
    yield Figure("% of intervals that hold the truth", 100 * held, at_least=87)
    yield Figure("% of sums' intervals that hold the truth", 100 * sums, at_least=87)


ROWS = {
    "least-leakage": lambda data: least_leakage(data, private_prior=False),
    "least-leakage-private-prior": lambda data: least_leakage(data, private_prior=True),
}
