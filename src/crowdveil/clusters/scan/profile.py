"""`profile`: for each strength of cluster, the connected set of greatest penalised likelihood."""

import math
from dataclasses import replace

import numpy as np

from crowdveil.clusters.scan.evidence import Evidence, Ladder, kulldorff_ratio
from crowdveil.clusters.scan.search import Find, Search
from crowdveil.clusters.scan.size_limit import heaviest_within
from crowdveil.model.arrays import Floats, Ints

_LADDER = Ladder(weakest=0.8, factor=1.4, most_rungs=14)
_MOST_CLIMBS = 10
_FEW_CELLS = 50
_LOW_RATES = (0.3, 0.55, 0.8, 1.0)


def profile(evidence: Evidence, search: Search) -> Find:
    weights = evidence.weights(_LADDER)
    weights -= search.cell_penalty
    results = [_heaviest(row, search) for row in weights]
    # A weak rung makes corridors cheap. So rungs compete on all the clusters that they explain,
    # and the winner's best cluster is then outlined at the rung that suits it alone.
    _, cells, others = max(results, key=lambda result: result[0])
    if len(others):
        _, cells, others = results[int(weights[:, cells].sum(axis=1).argmax())]
    if evidence.total is None:
        find = Find(float(weights[:, cells].sum(axis=1).max()), cells, others)
        alone = search.is_plain and all(
            score < search.cluster_price or (not len(rest) and find.overlaps(found))
            for score, found, rest in results
        )
        return replace(find, alone=alone)
    starts = [(cells, others)] if len(others) else [result[1:] for result in results]
    return _climb(evidence, evidence.total, search, starts)


def _heaviest(weights: Floats, search: Search) -> tuple[float, Ints, Ints]:
    return heaviest_within(search.graph, weights, search.limit, search.cluster_price)


def _climb(
    evidence: Evidence, total: float, search: Search, starts: list[tuple[Ints, Ints]]
) -> Find:
    """Kulldorff's ratio, raised by fitting the two rates and the set in turn."""
    cases, expected = evidence.seen, evidence.mean

    def scored(cells: Ints, others: Ints) -> Find:
        ratio = kulldorff_ratio(cases[cells].sum(), expected[cells].sum(), total)
        return Find(ratio - search.cell_penalty * len(cells), cells, others)

    if search.penalty == 0 or search.graph.size <= _FEW_CELLS:
        # The best set may then be all but a cold spot, which no rung finds.
        gains = np.where(evidence.free, cases - search.cell_penalty, -np.inf)
        tilted = (gains - rate * expected for rate in _LOW_RATES)
        starts = starts + [_heaviest(weights, search)[1:] for weights in tilted]
    best = max((scored(*start) for start in starts), key=lambda find: find.score)
    for _ in range(_MOST_CLIMBS):
        held, due = cases[best.cells].sum(), expected[best.cells].sum()
        if not due < held < total:
            break
        inside, outside = held / due, (total - held) / (total - due)
        weights = cases * math.log(inside / outside) - expected * (inside - outside)
        weights = np.where(evidence.free, weights - search.cell_penalty, -np.inf)
        found = scored(*_heaviest(weights, search)[1:])
        if found.score <= best.score:
            break
        best = found
    return best
