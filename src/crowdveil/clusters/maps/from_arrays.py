"""Counts in an array, with their neighbours and baseline."""

import numpy as np
from numpy.typing import ArrayLike

from crowdveil.clusters.scan.baselines import Baseline, Given, Proportional
from crowdveil.clusters.scan.detection import Detection, detect
from crowdveil.clusters.scan.graph import Graph, lattice
from crowdveil.clusters.scan.options import (
    Options,
    added_noise,
    checked_sizes,
    from_expected,
    refuse_too_large,
)
from crowdveil.model.arrays import Floats
from crowdveil.model.errors import InputError


def search_array(
    noisy: ArrayLike,
    options: Options,
    *,
    expected: ArrayLike | None,
    population: ArrayLike | None,
    variance: ArrayLike | None,
    neighbours: ArrayLike | None,
    epsilon: float | None,
    sigma: float | None,
) -> Detection:
    array = _numbers(noisy, "noisy")
    refuse_too_large(1, array.size)
    graph, counts, name = _graph(array, neighbours), array.reshape(1, -1), "Cell {}".format

    def sizes(values: ArrayLike, argument: str, what: str) -> Floats:
        given = _numbers(values, argument)
        if given.shape not in ((), array.shape, (array.size,)):
            raise InputError(
                f"{argument} has the shape {given.shape}, and the counts have {array.shape}. Give "
                "one number, or one for each cell."
            )
        return checked_sizes(given.reshape(1, -1) * np.ones_like(counts), counts, what, name)

    noise = added_noise(counts, epsilon, sigma)
    baseline: Baseline
    if expected is None:
        people = 1 if population is None else population
        baseline = Proportional(sizes(people, "population", "a population"))
    elif population is not None:
        raise InputError("Give expected counts or a population, not both. Pass None as expected.")
    else:
        mean = sizes(expected, "expected", "an expected count")
        baseline = from_expected(counts, mean, noise) if variance is None else Given(mean)
    spread = None if variance is None else sizes(variance, "variance", "a variance")
    background = options.background(counts, baseline, [noise], name, spread)
    return detect(np.nan_to_num(counts), background, options.scan(graph, slice(0, 1)))


def _numbers(values: ArrayLike, argument: str) -> Floats:
    try:
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(np.ma.asarray(values, np.float64), np.nan)
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{argument} must be an array of numbers: {error}") from None


def _graph(counts: Floats, neighbours: ArrayLike | None) -> Graph:
    if counts.ndim not in (1, 2) or not counts.size:
        raise InputError(
            f"The counts have the shape {counts.shape}. Give a 2-D map, or a 1-D array with "
            "neighbours. For counts over time, use crowdveil.hotspots."
        )
    if neighbours is None:
        if counts.ndim == 1:
            raise InputError("1-D counts need neighbours: pairs of indices, counted from 0.")
        return lattice(*counts.shape)
    listed = list(neighbours) if isinstance(neighbours, set | zip) else neighbours
    pairs = _numbers(listed, "neighbours")
    if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
        raise InputError(f"neighbours has the shape {pairs.shape}. Give pairs of indices.")
    if (wrong := ~((pairs >= 0) & (pairs < counts.size) & (pairs == np.rint(pairs)))).any():
        raise InputError(
            f"neighbours names cell {pairs[wrong][0]:g}, but the cells are 0 to "
            f"{counts.size - 1}. Indices count from 0."
        )
    return Graph.of_pairs(counts.size, pairs.reshape(-1, 2).astype(np.int64))
