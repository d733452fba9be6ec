"""`bayes`: each cell's probability of lying in the cluster, and the set with the best expected F.

The prior of a connected set S is exp(bond·edges(S)) / (|S| Z(|S|)), where Z makes the sets of
each size share the same weight. So size k has a prior of 1/k, and compact shapes are favoured.
"""

import math
from functools import lru_cache

import numpy as np

from crowdveil.clusters.scan.chain import log_set_totals, sample_sets
from crowdveil.clusters.scan.evidence import Evidence, Ladder
from crowdveil.clusters.scan.graph import Graph
from crowdveil.clusters.scan.search import Find, Search
from crowdveil.clusters.scan.size_limit import heaviest_within
from crowdveil.model.arrays import Floats, Ints

_LADDER = Ladder(weakest=0.6, factor=1.2, most_rungs=24)
_HEATS = np.array([1.0, 0.78, 0.55])
_SWEEPS = 1800
_FEWEST_SWEEPS = 100
_LARGE = 200  # A sweep costs more as the cluster grows, so past this size there are fewer.
_FRAGMENT = 3
_SIZES_ESTIMATED = 40
_VISITS = 100_000
_SIZES_ALLOWED = 200  # Or three times the scan's cluster, if that is more.


def outline(
    evidence: Evidence, search: Search, start: Find, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """The cluster and every cell's probability, from chains that begin at the scan's find."""
    graph = search.graph
    weights = evidence.weights(_LADDER).T.copy()
    weights[start.others] = -np.inf  # Or a chain would dig a corridor to them.
    limit = min(search.limit, max(_SIZES_ALLOWED, 3 * len(start.cells)))
    moves = max(100, 3 * len(start.cells), round(2 * math.sqrt(graph.size)))
    sweeps = max(_FEWEST_SWEEPS, _SWEEPS * _LARGE // max(len(start.cells), _LARGE))
    members, sizes = sample_sets(
        graph.starts, graph.targets, weights, size_prior(graph, limit), bond(graph), start.cells,
        _HEATS, sweeps, moves, 4 * sweeps // 5, rng,
    )  # fmt: skip
    best = _best_expected_f(graph, members, sizes, limit)
    if _FRAGMENT * len(best) < len(start.cells):
        # The scan strung several places together. They are rivals only because a sample is one
        # set, so the probabilities are those given that the cluster lies here.
        here = np.add.reduceat(np.isin(members, best), np.cumsum(sizes) - sizes) > 0
        members, sizes = members[np.repeat(here, sizes)], sizes[here]
        best = _best_expected_f(graph, members, sizes, limit)
    return best, np.bincount(members, minlength=graph.size) / len(sizes)


def bond(graph: Graph) -> float:
    """The reward for an edge: 1 on squares, and less where cells have more neighbours."""
    return min(1.0, 4 / (graph.branching + 1))


def size_prior(graph: Graph, limit: int) -> Floats:
    """−log(k Z(k)) for k up to `limit`. It grows in a straight line past the sizes estimated."""
    known = _log_totals(graph)
    known = known + np.log(np.arange(1, len(known) + 1))
    half = len(known) // 2
    slope = max((known[-1] - known[-1 - half]) / max(half, 1), 0)
    further = known[-1] + slope * np.arange(1, limit - len(known) + 1)
    return -np.concatenate([[np.inf], known[:limit], further])


@lru_cache(maxsize=2)
def _log_totals(graph: Graph) -> Floats:
    sizes, rng = min(graph.size, _SIZES_ESTIMATED), np.random.default_rng(0)
    return log_set_totals(graph.starts, graph.targets, bond(graph), sizes, _VISITS, rng)


def _best_expected_f(graph: Graph, members: Ints, sizes: Ints, limit: int) -> Ints:
    """For sets of one size the expected F is a sum over cells, so the scan's search applies."""
    size_of_sample = np.repeat(sizes, sizes)

    def shares(size: int) -> Floats:
        each = 2 / (size + size_of_sample) / len(sizes)
        return np.asarray(np.bincount(members, each, graph.size), np.float64)

    typical = shares(int(np.median(sizes)))
    gains = np.where(typical > 0, typical / typical.max(), -np.inf)
    cuts = np.linspace(0.1, 0.8, 15)
    candidates = [heaviest_within(graph, gains - cut, limit)[1] for cut in cuts]
    by_size = {size: shares(size) for size in set(map(len, candidates))}
    return max(candidates, key=lambda cells: by_size[len(cells)][cells].sum())
