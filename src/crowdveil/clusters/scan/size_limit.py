"""The heaviest connected set of at most so many cells."""

import numpy as np

from crowdveil.clusters.scan.compiled import compiled
from crowdveil.clusters.scan.graph import Graph
from crowdveil.clusters.scan.subgraph import heaviest
from crowdveil.model.arrays import Floats, Ints

_HALVINGS = 8
_BEAM_WORK = 1000  # The beam's width times the limit.
_WIDEST = 64
_TINY = 30  # On so few cells the beam is cheap and all but exhaustive, so it always runs.
_MOST_GROWTH = 500


def heaviest_within(
    graph: Graph, weights: Floats, limit: int, price: float = np.inf
) -> tuple[float, Ints, Ints]:
    """As `heaviest`, which it is where that fits."""
    score, cells, others = heaviest(graph.starts, graph.targets, weights, price)
    fits = len(cells) <= limit
    if fits and (len(others) or graph.size > _TINY):
        return score, cells, others
    candidates = [cells if fits else projected(graph, weights, limit)]
    if limit <= _BEAM_WORK // 4:
        width = min(_WIDEST, _BEAM_WORK // limit)
        tops = np.argsort(-weights, kind="stable")[:width].reshape(-1, 1)
        candidates.append(_beam(graph.starts, graph.targets, weights, tops, width, limit))
    cells = max(candidates, key=lambda found: weights[found].sum())
    return float(weights[cells].sum()), cells, others[:0]


def projected(graph: Graph, weights: Floats, limit: int) -> Ints:
    """Charges each cell the least toll that makes the set fit, then fills what room is left."""
    low, high = 0.0, float(weights.max())
    best = np.array([weights.argmax()])
    for _ in range(_HALVINGS):
        toll = (low + high) / 2 if low else high / 4
        _, cells, _ = heaviest(graph.starts, graph.targets, weights - toll, np.inf)
        if len(cells) > limit:
            low = toll
            continue
        high = toll
        if weights[cells].sum() > weights[best].sum():
            best = cells
        if len(cells) == limit:
            break
    most = min(limit, len(best) + _MOST_GROWTH)
    return _beam(graph.starts, graph.targets, weights, best.reshape(1, -1), 1, most)


@compiled
def _beam(
    starts: Ints, targets: Ints, weights: Floats, first: Ints, width: int, limit: int
) -> Ints:
    """Grows the rows of `first` a cell at a time, keeping the `width` heaviest distinct sets."""
    sets, grown = np.empty((width, limit), np.int64), np.empty((width, limit), np.int64)
    sums, count, held = np.zeros(width), len(first), first.shape[1]
    hashes = np.zeros(width, np.int64)
    for row in range(count):
        for at in range(held):
            sets[row, at] = first[row, at]
            sums[row] += weights[first[row, at]]
            hashes[row] ^= _hash(first[row, at])
    best, best_sum = sets[0, :held].copy(), sums[0]
    seen, visit = np.zeros(len(weights), np.int64), 0
    rows, added = np.empty(width, np.int64), np.empty(width, np.int64)
    while held < limit:
        next_sums, next_hashes = np.full(width, -np.inf), np.zeros(width, np.int64)
        for row in range(count):
            visit += 1
            for cell in sets[row, :held]:
                seen[cell] = visit
            for cell in sets[row, :held]:
                for other in targets[starts[cell] : starts[cell + 1]]:
                    total = sums[row] + weights[other]
                    if seen[other] == visit or total <= next_sums[-1]:
                        continue
                    seen[other], code = visit, hashes[row] ^ _hash(other)
                    known = False
                    for kept in next_hashes:
                        known |= kept == code
                    if known:
                        continue
                    at = width - 1
                    while at and next_sums[at - 1] < total:
                        next_sums[at], next_hashes[at] = next_sums[at - 1], next_hashes[at - 1]
                        rows[at], added[at] = rows[at - 1], added[at - 1]
                        at -= 1
                    next_sums[at], next_hashes[at], rows[at], added[at] = total, code, row, other
        count = 0
        while count < width and next_sums[count] > -np.inf:
            for at in range(held):
                grown[count, at] = sets[rows[count], at]
            grown[count, held] = added[count]
            count += 1
        if count == 0:
            break
        sets, grown, sums, hashes, held = grown, sets, next_sums, next_hashes, held + 1
        if sums[0] > best_sum:
            best, best_sum = sets[0, :held].copy(), sums[0]
    return best


@compiled
def _hash(cell: int) -> int:
    mixed = (cell + 1) * 0x1E3779B97F4A7C15
    return (mixed ^ (mixed >> 31)) * 0x3F58476D1CE4E5B9
