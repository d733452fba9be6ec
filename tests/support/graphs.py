"""Tiny graphs, and answers about them by enumeration."""

import itertools

import numpy as np


def random_pairs(rng, size, extra):
    """A random tree with `extra` more edges."""
    tree = [(cell, int(rng.integers(cell))) for cell in range(1, size)]
    return np.array(tree + rng.integers(size, size=(extra, 2)).tolist()).reshape(-1, 2)


def grid_pairs(rows, columns):
    cells = range(rows * columns)
    across = [(cell, cell + 1) for cell in cells if (cell + 1) % columns]
    return np.array(across + [(cell, cell + columns) for cell in cells[:-columns]])


def is_connected(cells, pairs):
    cells = set(map(int, cells))
    inside = [pair for pair in map(set, np.asarray(pairs).tolist()) if pair <= cells]
    reached = {min(cells)}
    while more := [pair for pair in inside if pair & reached and pair - reached]:
        reached = reached.union(*more)
    return reached == cells


def connected_sets(size, pairs):
    """As rows of a mask."""
    masks = np.array(list(itertools.product([False, True], repeat=size))[1:])
    links = np.eye(size)
    links[pairs[:, 0], pairs[:, 1]] = links[pairs[:, 1], pairs[:, 0]] = 1
    reached = np.eye(size, dtype=bool)[masks.argmax(axis=1)]
    for _ in range(size):
        reached = (reached @ links > 0) & masks
    return masks[(reached == masks).all(axis=1)]


def f_measure(found, truth):
    return 2 * len(set(found) & set(truth)) / (len(found) + len(truth))
