"""Fits how people move among a few places."""

import numpy as np

from crowdveil.leakage.finite.channels import normalised
from crowdveil.model.arrays import Floats, Ints

_IMAGINED = 2.0  # moves added to each row, spread as a model with a shorter memory expects


def fit_movement(paths: Ints, places: int, order: int = 1) -> tuple[Floats, Floats]:
    """The start and the transition, with `order` and `order` + 1 axes, from (people, steps).

    Nothing is left impossible, so a filter survives a move that the paths never made.
    """
    transition = np.full(places, 1 / places)
    start = np.ones(())
    for memory in range(order + 1):
        shape = (places,) * (memory + 1)
        windows = [
            paths[:, lag : paths.shape[1] - memory + lag].ravel() for lag in range(memory + 1)
        ]
        seen = np.bincount(np.ravel_multi_index(windows, shape), minlength=places ** (memory + 1))
        transition = normalised(seen.reshape(shape) + _IMAGINED * transition)
        if memory < order:
            start = start[..., None] * transition
    return start, transition
