"""Markov chains over connected sets, and the constants of their prior.

A set S with rung r has weight exp(bond·edges(S) + size_prior[|S|] + Σ weights[cell, r]).
"""

import math

import numpy as np

from crowdveil.clusters.scan.compiled import compiled
from crowdveil.model.arrays import Floats, Ints, Mask


@compiled
def sample_sets(
    starts: Ints,
    targets: Ints,
    weights: Floats,
    size_prior: Floats,
    bond: float,
    first: Ints,
    heats: Floats,
    sweeps: int,
    moves: int,
    samples: int,
    rng: np.random.Generator,
) -> tuple[Ints, Ints]:
    """Parallel tempering. Gives the sampled sets' cells, end to end, and their sizes.

    Chain t raises the likelihood to the power `heats[t]`, and the first, at 1, is sampled.
    """
    (size, rungs), chains, limit = weights.shape, len(heats), len(size_prior) - 1
    inside, members = np.zeros((chains, size), np.bool_), np.empty((chains, limit), np.int64)
    held, rung, energy = np.full(chains, len(first)), np.zeros(chains, np.int64), np.zeros(chains)
    state = np.empty(chains, np.int64)  # Chains swap their states by swapping these.
    for chain in range(chains):
        state[chain] = chain
        for at in range(len(first)):
            members[chain, at], inside[chain, first[at]] = first[at], True
    marks, queue = np.zeros(size + 1, np.int64), np.empty(limit, np.int64)
    totals, odds = np.empty(rungs), np.empty(rungs)
    cells, sizes = np.empty(samples * limit, np.int64), np.empty(samples, np.int64)
    gap, taken, written = max(1, 4 * sweeps // (5 * samples)), 0, 0
    for sweep in range(sweeps):
        for chain in range(chains):
            own, heat = state[chain], heats[chain]
            if sweep:
                held[own] = _move(
                    starts, targets, weights[:, rung[own]], heat, size_prior, bond, inside[own],
                    members[own], held[own], moves, marks, queue, rng,
                )  # fmt: skip
            totals[:] = 0.0
            for cell in members[own, : held[own]]:
                for step in range(rungs):
                    totals[step] += weights[cell, step]
            top, mass = -np.inf, 0.0
            for total in totals:
                top = max(top, total)
            for step in range(rungs):
                mass += math.exp(heat * (totals[step] - top))
                odds[step] = mass
            rung[own], mass = 0, mass * rng.random()
            while odds[rung[own]] < mass:
                rung[own] += 1
            energy[own] = totals[rung[own]]
        for chain in range(sweep % 2, chains - 1, 2):
            cold, hot = state[chain], state[chain + 1]
            change = (heats[chain] - heats[chain + 1]) * (energy[hot] - energy[cold])
            if rng.random() < math.exp(change):
                state[chain], state[chain + 1] = hot, cold
        if sweeps - 1 - sweep == gap * (samples - 1 - taken):
            sizes[taken] = held[state[0]]
            for cell in members[state[0], : sizes[taken]]:
                cells[written] = cell
                written += 1
            taken += 1
    return cells[:written], sizes[:taken]


@compiled
def _move(
    starts: Ints,
    targets: Ints,
    weights: Floats,
    heat: float,
    size_prior: Floats,
    bond: float,
    inside: Mask,
    members: Ints,
    held: int,
    moves: int,
    marks: Ints,
    queue: Ints,
    rng: np.random.Generator,
) -> int:
    """Metropolis-Hastings: add a member's neighbour, drop a member, or move a lone cell."""
    for _ in range(moves):
        # One draw picks the member, the kind of move and the neighbour.
        draw = rng.random() * held
        at = int(draw)
        cell, draw = members[at], 2 * (draw - at)
        adding = draw < 1
        if adding:
            degree = starts[cell + 1] - starts[cell]
            if degree == 0 or held == len(members):
                continue
            cell = targets[starts[cell] + int(draw * degree)]
            if inside[cell]:
                continue
        elif held == 1:
            other = int((draw - 1) * len(inside))
            if rng.random() < math.exp(heat * (weights[other] - weights[cell])):
                inside[cell] = False
                inside[other], members[0] = True, other
            continue
        links, reach = 0, 0.0
        for slot in range(starts[cell], starts[cell + 1]):
            other = targets[slot]
            if inside[other]:
                links += 1
                reach += 1 / (starts[other + 1] - starts[other])
        without = held if adding else held - 1
        gain = heat * weights[cell] + bond * links + size_prior[without + 1] - size_prior[without]
        odds = math.exp(gain) * without / ((without + 1) * reach)
        if adding:
            if rng.random() < odds:
                inside[cell], members[held] = True, cell
                held += 1
        elif rng.random() * odds < 1 and (
            links == 1 or _is_spare(starts, targets, inside, cell, marks, queue)
        ):
            held -= 1
            inside[cell], members[at] = False, members[held]
    return held


@compiled
def _is_spare(
    starts: Ints, targets: Ints, inside: Mask, cell: int, marks: Ints, queue: Ints
) -> bool:
    """Whether the set stays connected without `cell`. The last mark counts the calls."""
    marks[-1] += 2
    reached, wanted, missing = marks[-1], marks[-1] - 1, -1
    for slot in range(starts[cell], starts[cell + 1]):
        if inside[targets[slot]]:
            marks[targets[slot]], queue[0] = wanted, targets[slot]
            missing += 1
    marks[cell] = marks[queue[0]] = reached
    at, count = 0, 1
    while missing > 0 and at < count:
        for slot in range(starts[queue[at]], starts[queue[at] + 1]):
            other = targets[slot]
            if inside[other] and marks[other] != reached:
                missing -= marks[other] == wanted
                marks[other], queue[count] = reached, other
                count += 1
        at += 1
    return missing <= 0


@compiled
def log_set_totals(
    starts: Ints, targets: Ints, bond: float, limit: int, visits: int, rng: np.random.Generator
) -> Floats:
    """log Z(k) for k from 1, where Z(k) sums exp(bond·edges) over the connected sets of k cells.

    Wang and Landau's method: a chain without data is pushed away from each size that it visits,
    ever more gently, until it visits all sizes alike. Sizes that it cannot reach are left off.
    """
    size = len(starts) - 1
    inside, members = np.zeros(size, np.bool_), np.zeros(limit, np.int64)
    marks, queue, flat = np.zeros(size + 1, np.int64), np.empty(limit, np.int64), np.zeros(size)
    prior, logs = np.zeros(limit + 1), np.zeros(limit)
    inside[0], held, largest, rough = True, 1, 1, visits // 6
    for visit in range(visits):
        held = _move(
            starts, targets, flat, 1.0, prior, bond, inside, members, held, 16, marks, queue, rng
        )
        prior[held] -= 0.5 if visit < rough else 3 * limit / (visit - rough + 6 * limit)
        largest = max(largest, held)
        if 2 * visit >= visits:
            for at in range(limit):
                logs[at] += (prior[1] - prior[at + 1]) / (visits // 2)
    for at in range(largest):
        logs[at] += math.log(size)
    return logs[:largest]
