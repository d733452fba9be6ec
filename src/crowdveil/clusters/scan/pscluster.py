"""`pscluster`: Hu et al.'s EM for the risk, about projected gradient ascent for the set."""

import numpy as np

from crowdveil.clusters.scan.evidence import Evidence
from crowdveil.clusters.scan.search import Find, Search
from crowdveil.clusters.scan.size_limit import projected
from crowdveil.model.arrays import Floats, Ints

_ROUNDS = 5
_EM_STEPS = 8
_ASCENTS = 3
_SETTLED = 0.01
_SMALLEST_BUDGET = 3
_BUDGET_FACTOR = 1.6


def pscluster(evidence: Evidence, search: Search) -> Find:
    """The paper leaves the projections' size budget open, so a ladder of them is tried."""
    finds: list[Find] = []
    budget = _SMALLEST_BUDGET
    # A wide cluster may have no small part that stands out.
    tried_anyway = min(max(search.graph.size // 32, 12), 2000)
    while True:
        finds.append(_within_budget(evidence, search, min(budget, search.limit)))
        best = max(finds, key=lambda find: find.score)
        if budget >= search.limit or budget > max(4 * len(best.cells), tried_anyway):
            return best
        budget = round(budget * _BUDGET_FACTOR)


def _within_budget(evidence: Evidence, search: Search, budget: int) -> Find:
    """Algorithm 1, keeping the best iterate. It starts from a set, as q is 0/0 without one."""
    pattern = evidence.patterns[-1]
    cells = _project(evidence.z_scores, evidence, search, budget)
    best, strength = Find(-np.inf, cells), 0.0
    for _ in range(_ROUNDS):
        before, strength = strength, _em(evidence.within(cells), strength)
        gradient = evidence.log_ratios(strength * pattern)
        for found in (cells, cells := _ascend(gradient, cells, evidence, search, budget)):
            score = float(gradient[found].sum()) - search.cell_penalty * len(found)
            best = Find(score, found) if score > best.score else best
        if abs(strength - before) <= _SETTLED * strength:
            break
    return best


def _em(cluster: Evidence, strength: float) -> float:
    """q − 1 by equation 13, with the exact posterior mean in place of equation 10."""
    pattern = cluster.patterns[-1]
    weights = pattern / cluster.variance

    def fitted(counts: Floats) -> float:
        return max(float((weights * (counts - cluster.mean)).sum() / (weights * pattern).sum()), 0)

    if cluster.skew is not None:
        return fitted(cluster.seen)
    strength = strength or fitted(cluster.seen)
    for _ in range(_EM_STEPS):
        mean = cluster.mean + strength * pattern
        strength = fitted(cluster.law.evaluate(cluster.seen, mean, cluster.variance)[1])
    return strength


def _ascend(gradient: Floats, cells: Ints, evidence: Evidence, search: Search, budget: int) -> Ints:
    """Algorithm 2: a step along the gradient's head projection, then the tail projection."""
    head = _project(gradient, evidence, search, min(2 * budget, search.graph.size))
    step, point = np.zeros(len(gradient)), np.zeros(len(gradient))
    step[head], point[cells] = gradient[head], 1
    for _ in range(_ASCENTS):
        moved, before = point + step, cells
        cells = _project(moved, evidence, search, budget)
        point = np.zeros(len(gradient))
        point[cells] = np.clip(moved[cells], 0, 1)
        if set(cells) == set(before):
            break
    return cells


def _project(vector: Floats, evidence: Evidence, search: Search, budget: int) -> Ints:
    """The connected set within the budget that holds most of the vector's positive energy."""
    energy = np.maximum(vector, 0) ** 2
    # A slight charge keeps out cells that hold nothing.
    weights = np.where(evidence.free, energy - 1e-3 * energy[evidence.free].mean(), -np.inf)
    return projected(search.graph, weights, budget)
