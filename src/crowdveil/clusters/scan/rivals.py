"""`eventtree` and `edgelasso`, which see standardised counts and not their likelihood."""

import math

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from crowdveil.clusters.scan.compiled import compiled
from crowdveil.clusters.scan.evidence import Evidence
from crowdveil.clusters.scan.search import Find, Search
from crowdveil.clusters.scan.size_limit import heaviest_within, projected
from crowdveil.model.arrays import Floats, Ints

_EDGE_COST = 1.0
_FUSION = 0.4
_ITERATIONS = 300
_LEVELS = 12


def eventtree(evidence: Evidence, search: Search) -> Find:
    """Rozenshtein et al.'s prize-collecting tree: z-scores as prizes, and one cost an edge."""
    cost = _EDGE_COST if search.penalty is None else search.penalty
    score, cells, _ = heaviest_within(search.graph, evidence.z_scores - cost, search.limit)
    return Find(score, cells)


def edgelasso(evidence: Evidence, search: Search) -> Find:
    """Sharpnack et al.'s fused lasso, then the connected part of a level set with the best z."""
    graph, free = search.graph, evidence.free
    z, pairs = np.where(free, evidence.z_scores, 0), graph.pairs[free[graph.pairs].all(axis=1)]
    fusion = _FUSION if search.penalty is None else search.penalty
    smooth = np.where(free, fused(z, pairs, fusion, max(graph.degrees.max(), 1)), -np.inf)
    top, best = smooth.max(), Find(-np.inf, np.array([smooth.argmax()]))
    for level in np.linspace(top, min(top, 0), _LEVELS, endpoint=False):
        above = smooth >= level
        links = pairs[above[pairs].all(axis=1)].T
        matrix = sparse.coo_array((np.ones(links.shape[1]), links), shape=(graph.size,) * 2)
        parts = csgraph.connected_components(matrix, directed=False)[1]
        scores = np.bincount(parts, np.where(above, z, -np.inf)) / np.sqrt(np.bincount(parts))
        members = parts == scores.argmax()
        cells = np.flatnonzero(members)
        if len(cells) > search.limit:
            cells = projected(graph, np.where(members, z, -np.inf), search.limit)
        score = float(z[cells].sum()) / math.sqrt(len(cells))
        best = Find(score, cells) if score > best.score else best
    return best


@compiled
def fused(values: Floats, pairs: Ints, fusion: float, most_neighbours: int) -> Floats:
    """Minimises ½‖values − β‖² + fusion·Σ|β_u − β_v|, by accelerated steps on the dual."""
    flows, ahead, smooth = np.zeros(len(pairs)), np.zeros(len(pairs)), np.empty(len(values))
    for iteration in range(_ITERATIONS):
        for cell in range(len(values)):
            smooth[cell] = values[cell]
        for edge in range(len(pairs)):
            smooth[pairs[edge, 0]] -= ahead[edge]
            smooth[pairs[edge, 1]] += ahead[edge]
        for edge in range(len(pairs)):
            slope = smooth[pairs[edge, 0]] - smooth[pairs[edge, 1]]
            flow = min(max(ahead[edge] + slope / (2 * most_neighbours), -fusion), fusion)
            ahead[edge] = flow + iteration / (iteration + 3) * (flow - flows[edge])
            flows[edge] = flow
    return smooth
