"""The six finite models on which solvers are compared, as `solve` reads them."""

import numpy as np

STEPS = 30


def _one_person(start, transition, distance):
    group = {"people": 1, "start": start.tolist(), "transition": transition.tolist()}
    return {"groups": [group], "distance": distance.tolist()}


def _groups(*groups):
    keys = ("people", "start", "transition")
    return {"groups": [dict(zip(keys, group, strict=True)) for group in groups]}


def _on_a_grid():
    points = np.column_stack(np.divmod(np.arange(16), 4))
    distance = np.linalg.norm(points[:, None] - points, axis=2)
    pull = 1 / (1 + distance)
    wander = _one_person(pull.sum(axis=1) / pull.sum(), pull / pull.sum(axis=1)[:, None], distance)
    cycle = [0, 1, 2, 3, 7, 6, 5, 9, 10, 11, 15, 14, 13, 12, 8, 4]
    route = 0.15 * np.eye(16) + 0.05 / 16
    route[cycle, np.roll(cycle, -1)] += 0.8
    return {"B": wander, "C": _one_person(np.full(16, 1 / 16), route, distance)}


MODELS = {
    "A": _one_person(np.full(2, 0.5), np.array([[0.9, 0.1], [0.1, 0.9]]), 1 - np.eye(2)),
    **_on_a_grid(),
    "D": _groups((1, [0.9, 0.1], [[0.9, 0.1]] * 2), (1, [0.8, 0.2], [[0.9, 0.1]] * 2)),
    "E": _groups((6, [1 / 3] * 3, [[0.8, 0.15, 0.05], [0.05, 0.8, 0.15], [0.15, 0.05, 0.8]])),
    "F": _groups(
        (2, [2 / 3, 1 / 6, 1 / 6], [[0.9, 0.05, 0.05], [0.2, 0.7, 0.1], [0.2, 0.1, 0.7]]),
        (2, [1 / 3] * 3, [[0.2, 0.7, 0.1], [0.1, 0.2, 0.7], [0.7, 0.1, 0.2]]),
    ),
}
