"""Which runs of steps deserve a full search.

Replicates are screened in the same way, so a miss here costs power and never validity.
"""

import numpy as np

from crowdveil.clusters.scan.compiled import kernel
from crowdveil.clusters.scan.evidence import Evidence
from crowdveil.clusters.scan.search import Search
from crowdveil.model.arrays import Floats, Ints

_STRENGTHS = (0.6, 1.5, 4.0)  # standard deviations in each step
_KEPT = 4


def promising_windows(evidence: Evidence, search: Search, longest: int) -> list[slice]:
    graph, scores = search.graph, np.full((len(evidence.seen), longest), -np.inf)
    deviation = np.sqrt(evidence.variance + evidence.law.noise.variance)
    for strength in _STRENGTHS:
        weights = np.where(evidence.usable, _rough_ratios(evidence, strength * deviation), -np.inf)
        _raise_scores(graph.starts, graph.targets, weights, search.usual_cell_penalty, scores)
    best = np.argsort(-scores, axis=None, kind="stable")[:_KEPT]
    pairs = (divmod(int(at), longest) for at in best if scores.flat[at] > -np.inf)
    return [slice(first, first + more + 1) for first, more in pairs]


def _rough_ratios(evidence: Evidence, rise: Floats) -> Floats:
    """Under Gaussian noise, a shifted Poisson law with the right variance is near enough."""
    noise = evidence.law.noise
    if noise.laplace or evidence.law.gaussian:
        return evidence.log_ratios(rise)
    mean = evidence.mean + noise.variance
    ratios = (evidence.seen + noise.variance) * np.log1p(rise / mean) - rise
    return np.asarray(ratios * mean / (evidence.variance + noise.variance))


@kernel
def _raise_scores(
    starts: Ints, targets: Ints, weights: Floats, penalty: float, scores: Floats
) -> None:
    """A window scores its heaviest patch of adjoining cells that each repay their penalty."""
    steps, size = weights.shape
    sums, queue, met = np.empty(size), np.empty(size, np.int64), np.empty(size, np.bool_)
    for first in range(steps):
        sums[:] = -penalty
        for more in range(min(scores.shape[1], steps - first)):
            best = scores[first, more]
            for cell in range(size):
                sums[cell] += weights[first + more, cell]
                met[cell] = sums[cell] <= 0
                best = max(best, sums[cell])
            for cell in range(size):
                if met[cell]:
                    continue
                queue[0], met[cell], at, count, patch = cell, True, 0, 1, 0.0
                while at < count:
                    patch += sums[queue[at]]
                    for slot in range(starts[queue[at]], starts[queue[at] + 1]):
                        if not met[targets[slot]]:
                            queue[count], met[targets[slot]] = targets[slot], True
                            count += 1
                    at += 1
                best = max(best, patch)
            scores[first, more] = best
