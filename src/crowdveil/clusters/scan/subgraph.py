"""The connected set of greatest weight. The problem is NP-hard, and this is a heuristic.

Regions grow from the positive cells along the cheapest paths, Kruskal's rule joins them into a
forest, and the best part of a forest can be found exactly. That part then seeds another round.
"""

import numpy as np

from crowdveil.clusters.scan.compiled import compiled
from crowdveil.model.arrays import Floats, Ints, Mask

_ROUNDS = 4
_SLACK = 0.5


@compiled
def heaviest(
    starts: Ints, targets: Ints, weights: Floats, price: float
) -> tuple[float, Ints, Ints]:
    """A score, the heaviest connected set, and the cells of any other sets worth their `price`.

    Two sets are left apart where the corridor between them would cost more than `price`. The
    score is the weight of all the sets, less the price of each but the first. A cell of weight
    −inf is never used.
    """
    seeds = weights > 0
    score, cells, others = -np.inf, np.empty(0, np.int64), np.empty(0, np.int64)
    for _ in range(_ROUNDS):
        degree, joined = _forest(starts, targets, weights, seeds, price)
        found, chosen, rest = _best_part(weights, degree, joined, price)
        if found <= score + 1e-9:
            break
        score, cells, others = found, chosen, rest
        fresh = False
        for cell in cells:
            fresh |= not seeds[cell]
            seeds[cell] = True
        if not fresh:
            break
    return score, cells, others


@compiled
def _forest(
    starts: Ints, targets: Ints, weights: Floats, seeds: Mask, price: float
) -> tuple[Ints, Ints]:
    """For each cell, how many neighbours it has in the forest, and their exclusive or."""
    size = len(weights)
    degree, joined = np.zeros(size, np.int64), np.zeros(size, np.int64)
    region, parent = np.full(size, -1), np.full(size, -1)
    cost, prize = np.zeros(size), np.zeros(size)
    # The heap holds cells to grow from, and links between regions as (cell + 1)·size + cell.
    keys, items = np.empty(size + len(targets)), np.empty(size + len(targets), np.int64)
    count = 0
    for first in range(size):
        if not seeds[first] or region[first] >= 0:
            continue
        region[first], items[count], at = first, first, count
        count += 1
        while at < count:
            cell = items[at]
            keys[at], at = 0.0, at + 1
            prize[first] += weights[cell]
            for slot in range(starts[cell], starts[cell + 1]):
                other = targets[slot]
                if seeds[other] and region[other] < 0:
                    region[other], items[count] = first, other
                    count += 1
                    _join(degree, joined, cell, other)
    while count:
        item = items[0]
        count = _pop(keys, items, count)
        if item < size:
            own = _root(region, item)
            reach = min(price, prize[own] + _SLACK)  # A region goes as far as it can pay for.
            for slot in range(starts[item], starts[item + 1]):
                other = targets[slot]
                if region[other] < 0:
                    if cost[item] - weights[other] <= reach:
                        region[other], parent[other] = own, item
                        cost[other] = cost[item] - weights[other]
                        count = _push(keys, items, count, cost[other], other)
                elif _root(region, other) != own:
                    through = cost[item] + cost[other]
                    if through <= price:
                        count = _push(keys, items, count, through, (item + 1) * size + other)
            continue
        one, other = item // size - 1, item % size
        own, theirs = _root(region, one), _root(region, other)
        if own != theirs:
            region[own] = theirs
            spare = min(prize[own], prize[theirs]) - cost[one] - cost[other]
            prize[theirs] = max(prize[own], prize[theirs]) + max(spare, 0.0)
            _join(degree, joined, one, other)
            for cell in (one, other):
                while parent[cell] >= 0:
                    above, parent[cell] = parent[cell], -1
                    _join(degree, joined, cell, above)
                    cell = above
    return degree, joined


@compiled
def _best_part(
    weights: Floats, degree: Ints, joined: Ints, price: float
) -> tuple[float, Ints, Ints]:
    """Peels leaves off the forest, so that `joined` ends up holding each cell's parent."""
    size = len(weights)
    gain, order, count = weights.copy(), np.empty(size, np.int64), 0
    for cell in range(size):
        if degree[cell] == 0 and weights[cell] > 0:
            order[count], joined[cell] = cell, -1
            count += 1
    for cell in range(size):
        while degree[cell] == 1:
            above = joined[cell]
            # A branch is worth no more to its parent than the price of standing alone.
            gain[above] += min(max(gain[cell], 0.0), price)
            degree[cell], order[count] = 0, cell
            degree[above] -= 1
            joined[above] ^= cell
            count += 1
            if degree[above] == 0:
                order[count], joined[above] = above, -1
                count += 1
            cell = above
    top = 0
    for cell in range(size):
        if gain[cell] > gain[top]:
            top = cell
    if count == 0:
        return gain[top], np.full(1, top), order[:0]
    head, sums, kept = np.full(size, -1), np.zeros(size), np.empty(count, np.int64)
    taken, sets = 0, 0
    for at in range(count - 1, -1, -1):
        cell = order[at]
        if joined[cell] >= 0 and head[joined[cell]] >= 0 and gain[cell] > 0:
            head[cell] = head[joined[cell]]
        elif gain[cell] > price or cell == top:
            head[cell] = cell
            sets += 1
        else:
            continue
        sums[head[cell]] += weights[cell]
        kept[taken] = cell
        taken += 1
    best, score, first = head[top], -price * (sets - 1) if sets > 1 else 0.0, 0
    for cell in kept[:taken]:
        score += weights[cell]
        if sums[head[cell]] > sums[best]:
            best = head[cell]
    for at in range(taken):
        if head[kept[at]] == best:
            kept[first], kept[at] = kept[at], kept[first]
            first += 1
    return score, kept[:first].copy(), kept[first:taken].copy()


@compiled
def _join(degree: Ints, joined: Ints, one: int, other: int) -> None:
    degree[one] += 1
    degree[other] += 1
    joined[one] ^= other
    joined[other] ^= one


@compiled
def _root(region: Ints, cell: int) -> int:
    while region[cell] != cell:
        region[cell] = region[region[cell]]
        cell = region[cell]
    return cell


@compiled
def _push(keys: Floats, items: Ints, count: int, key: float, item: int) -> int:
    at = count
    while at and keys[(at - 1) // 2] > key:
        keys[at], items[at] = keys[(at - 1) // 2], items[(at - 1) // 2]
        at = (at - 1) // 2
    keys[at], items[at] = key, item
    return count + 1


@compiled
def _pop(keys: Floats, items: Ints, count: int) -> int:
    count -= 1
    at, child = 0, 1
    while child < count:
        child += child + 1 < count and keys[child + 1] < keys[child]
        if keys[child] >= keys[count]:
            break
        keys[at], items[at] = keys[child], items[child]
        at, child = child, 2 * child + 1
    keys[at], items[at] = keys[count], items[count]
    return count
