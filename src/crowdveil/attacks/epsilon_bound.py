"""A lower bound on ε, from a mechanism's outputs on two neighbouring inputs.

(ε, δ)-DP requires P(event | one) ≤ exp(ε) P(event | other) + δ of every event. A test is chosen on
the first runs and counted on the rest, so the bound is valid however it was chosen.

A test is one event, or one for each input. The inequality then holds for their mean rates too,
with twice the trials. Clopper-Pearson limits stay valid for the mean of unequal rates, since a
binomial has the heaviest tails of all such sums (Hoeffding).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from crowdveil.attacks.distinguishers import fit_distinguishers
from crowdveil.model.arrays import Floats

LEAST_RUNS = 40
_CHOOSING_SHARE = 0.25
_EDGES = 80
# There are thousands of intervals, so one must be far clearer than a tail to be believed.
_INTERVAL_RISK, _SHARP_TAIL_RISK = 1e-5, 1e-3
_LEAST_REPEATS = 8  # of a value under one input, and never under the other


@dataclass(frozen=True)
class Finding:
    lower_bound: float
    true_positive_rate: float
    false_positive_rate: float


@dataclass(frozen=True)
class _Event:
    """A score above `low`, and at or below `high`, points to the input numbered `likelier`."""

    likelier: int
    low: float
    high: float

    def count(self, scores: Floats) -> Floats:
        """Hits and false alarms, from scores shaped (2, runs)."""
        counts: Floats = ((self.low < scores) & (scores <= self.high)).sum(axis=1)
        return counts[[self.likelier, 1 - self.likelier]]


def bound_epsilon(outputs: Floats, delta: float, confidence: float) -> Finding:
    """`outputs` is shaped (2 inputs, runs, values). Runs must be independent."""
    risk, choosing = 1 - confidence, int(outputs.shape[1] * _CHOOSING_SHARE)
    candidates = [
        (promise, events, score)
        for score, held_out in fit_distinguishers(outputs[:, :choosing])
        for tests in (_best_tests, _repeated_value)
        for promise, events in tests(held_out, delta, risk)
    ]
    _, events, score = max(candidates, key=lambda candidate: candidate[0])
    scores = np.array([score(side[choosing:]) for side in outputs])
    hits, false_alarms = np.sum([event.count(scores) for event in events], axis=0)
    trials = scores.shape[1] * len(events)
    bound = float(log_ratio_bound(hits, false_alarms, trials, delta, risk))
    return Finding(max(bound, 0.0), float(hits / trials), float(false_alarms / trials))


def log_ratio_bound(
    hits: Floats, false_alarms: Floats, trials: int, delta: float, risk: float
) -> Floats:
    """log((TPR − δ)/FPR), with each rate at its Clopper-Pearson limit for half of the risk."""
    least = least_rate(hits, trials, risk / 2)
    most = 1 - least_rate(trials - false_alarms, trials, risk / 2)
    bound: Floats = np.log(np.maximum(least - delta, 1e-300) / most)
    return bound


def least_rate(count: Floats, trials: int, risk: float) -> Floats:
    limit = special.betaincinv(np.maximum(count, 1e-9), trials - count + 1, risk)
    return np.where(count > 0, limit, 0)


def _best_tests(scores: Floats, delta: float, risk: float) -> Iterator[tuple[float, list[_Event]]]:
    """The most promising test of each kind, with its bound on these scores, shaped (2, runs)."""
    runs = scores.shape[1]

    def best(hits: Floats, false_alarms: Floats, trials: int, allowed: float) -> tuple[float, int]:
        bounds = log_ratio_bound(hits, false_alarms, trials, delta, allowed)
        return float(bounds.max()), int(bounds.argmax())

    values = np.unique(np.quantile(scores, np.linspace(0, 1, _EDGES + 1), method="nearest"))
    cuts = values[:-1] / 2 + values[1:] / 2
    edges = np.r_[-np.inf, cuts, np.inf]
    below = (scores[:, :, None] <= edges).sum(axis=1).astype(np.float64)
    first, last = np.triu_indices(len(edges), 1)
    inside = below[:, last] - below[:, first]
    for one, other in ((0, 1), (1, 0)):
        promise, at = best(inside[one], inside[other], runs, _INTERVAL_RISK)
        yield promise, [_Event(one, edges[first[at]], edges[last[at]])]
    if not len(cuts):
        return
    # Smoothing keeps the choice of a tail from chasing a few lucky runs, but blurs a hard edge.
    width = max(float(scores.std(axis=1).mean()) * 0.35, 1e-100)
    smooth = special.ndtr((cuts - scores[:, :, None]) / width).sum(axis=1)
    for under, allowed in ((smooth, risk), (below[:, 1:-1], _SHARP_TAIL_RISK)):
        over, tops = runs - under[:, ::-1], cuts[::-1]
        for one, other in ((0, 1), (1, 0)):
            promise, at = best(under[one], under[other], runs, allowed)
            yield promise, [_Event(one, -np.inf, cuts[at])]
            promise, at = best(over[one], over[other], runs, allowed)
            yield promise, [_Event(one, tops[at], np.inf)]
            promise, at = best(
                under[one] + over[other], under[other] + over[one], 2 * runs, allowed
            )
            yield promise, [_Event(one, -np.inf, cuts[at]), _Event(other, tops[at], np.inf)]


def _repeated_value(
    scores: Floats, delta: float, risk: float
) -> Iterator[tuple[float, list[_Event]]]:
    """Among values that otherwise never repeat, one that does is no matter of luck."""
    for one, other in ((0, 1), (1, 0)):
        values, times = np.unique(scores[one], return_counts=True)
        times[np.isin(values, scores[other])] = 0
        if times.max() >= _LEAST_REPEATS and len(values) > scores.shape[1] / 2:
            value, more = values[times.argmax()], round(1 / _CHOOSING_SHARE) - 1
            promise = log_ratio_bound(
                more * times.max(), np.zeros(()), more * scores.shape[1], delta, risk
            )
            yield float(promise), [_Event(one, np.nextafter(value, -np.inf), value)]
