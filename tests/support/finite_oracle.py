"""Leakage by brute force: the joint law of everybody's paths and every history of releases.

It shares nothing with the filters but the mechanism under test.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from crowdveil.leakage.finite.channels import Dense
from crowdveil.leakage.finite.policy import Policy, Situation


def flipping(*flips, people=1):
    """Two places and a uniform start. A person of each group moves with its probability."""
    groups = [
        {"people": people, "start": [0.5, 0.5], "transition": [[1 - f, f], [f, 1 - f]]}
        for f in flips
    ]
    return {"groups": groups}


def random_model(rng, sizes, places):
    def law(*shape):
        return rng.dirichlet(np.full(places, 0.7), shape).tolist()

    return {"groups": [{"people": n, "start": law(), "transition": law(places)} for n in sizes]}


@dataclass(frozen=True, eq=False)
class Fixed(Policy):
    """The same table at every step."""

    table: np.ndarray

    def channel(self, now):
        return Dense(np.broadcast_to(self.table, (len(now.belief), *self.table.shape)))


def paths_of(fields, steps):
    """Every way that everyone can move, as places shaped (people, steps), with its chance."""
    alone = []
    for group in fields["groups"]:
        start, moves = np.array(group["start"]), np.array(group["transition"])
        paths = list(itertools.product(range(len(start)), repeat=steps))
        chances = [
            start[p[0]] * np.prod(moves[p[:-1], p[1:]]) if steps > 1 else start[p[0]] for p in paths
        ]
        alone += [list(zip(paths, chances, strict=True))] * group["people"]
    for everyone in itertools.product(*alone):
        yield np.array([path for path, _ in everyone]), np.prod([chance for _, chance in everyone])


def counts_of(places, model):
    """The index of the count vector at each step."""
    vectors = [tuple(vector) for vector in model.counts]
    return tuple(vectors.index(tuple(np.bincount(at, minlength=model.places))) for at in places.T)


def tables_of(policy):
    """The policy's table after every history of releases."""
    tables, waiting = {}, [((), Situation.first(policy.model))]
    for history, now in waiting:
        channel, releases = policy.channel(now), np.arange(len(policy.model.counts))[:, None]
        tables[history] = np.vstack([channel.rows(count) for count in releases])
        if len(history) + 1 < len(policy.prices):
            waiting += [((*history, r[0]), now.after(r, channel.likelihood(r))) for r in releases]
    return tables


def joint_law(fields, policy):
    """Rows of (everyone's places, counts, releases, chance)."""
    model, steps, tables = policy.model, len(policy.prices), tables_of(policy)
    rows = []
    for places, chance in paths_of(fields, steps):
        counts = counts_of(places, model)
        for releases in itertools.product(range(len(model.counts)), repeat=steps):
            drawn = [tables[releases[:t]][counts[t], releases[t]] for t in range(steps)]
            rows.append((tuple(map(tuple, places)), counts, releases, chance * np.prod(drawn)))
    return rows


def entropy(rows, view):
    law = defaultdict(float)
    for *outcome, chance in rows:
        law[view(*outcome)] += chance
    return -sum(chance * np.log2(chance) for chance in law.values() if chance > 0)


def information(rows, first, second=lambda places, counts, releases: releases, given=lambda *_: 0):
    """I(first; second | given), in bits. Each is a function of the places, counts and releases."""

    def of(*views):
        return entropy(rows, lambda *outcome: tuple(view(*outcome) for view in views))

    return of(first, given) + of(second, given) - of(first, second, given) - of(given)
