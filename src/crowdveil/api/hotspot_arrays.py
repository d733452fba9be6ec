"""`find_hotspots`: clusters in an array of counts."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from crowdveil.analysis.clusters.baselines import Baseline, Given, Proportional
from crowdveil.analysis.clusters.detection import Cluster, detect
from crowdveil.analysis.clusters.graph import Graph, lattice
from crowdveil.analysis.clusters.options import (
    Options,
    added_noise,
    checked_sizes,
    from_expected,
    refuse_too_large,
)
from crowdveil.model.arrays import Floats
from crowdveil.model.display import Facts
from crowdveil.model.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Hotspot(Facts):
    """A connected cluster of cells whose counts are above their baseline.

    Attributes:
        cells: Flat indices from `find_hotspots`; values of the `cell` column from `hotspots`.
        relative_risk: The fitted mean over the expected one. Where the baseline is a share of
            the total, it is the rate inside over the rate outside.
        log_likelihood_ratio: At that risk, with no penalty.
        p_value: How often a map without clusters has one as strong anywhere. None if there were
            no replicates.
        observed: The sum of the counts, with their noise.
        expected: The sum of the baseline.
        probabilities: From `bayes`: for every cell of the map, in order, the probability that it
            lies in this cluster, given that there is one.
        start: The first step, where the counts have times.
        end: The first step after the cluster.
    """

    cells: list[Any]
    relative_risk: float
    log_likelihood_ratio: float
    p_value: float | None
    observed: float
    expected: float
    probabilities: Floats | None = None
    start: datetime | int | None = None
    end: datetime | int | None = None

    def _title(self) -> str:
        return f"Hot spot of {len(self.cells):,} cell{'s' * (len(self.cells) > 1)}"

    def _facts(self) -> dict[str, str]:
        facts = {"Cells": ", ".join(map(str, self.cells[:30])) + ", …" * (len(self.cells) > 30)}
        if self.start is not None:
            facts["When"] = f"{self.start} to {self.end}"
        return facts | {
            "Count": f"{self.observed:,.1f}, where {self.expected:,.1f} was expected",
            "Relative risk": f"{self.relative_risk:,.2f}",
            "Log-likelihood ratio": f"{self.log_likelihood_ratio:,.2f}",
            "p-value": "not tested" if self.p_value is None else f"{self.p_value:.3g}",
        }


def find_hotspots(
    noisy: ArrayLike,
    expected: ArrayLike | None,
    *,
    epsilon: float | None,
    neighbours: ArrayLike | None = None,
    method: str = "bayes",
    max_size: int | None = None,
    penalty: float | None = None,
    replicates: int = 999,
    seed: int | None = None,
    population: ArrayLike | None = None,
    sigma: float | None = None,
    model: str | None = None,
    dispersion: float | None = None,
    variance: ArrayLike | None = None,
    effect: str | None = None,
    max_clusters: int = 5,
) -> list[Hotspot]:
    """Finds disjoint connected clusters of raised counts, best first. It spends no budget.

    The best cluster is given even if chance explains it, so look at its `p_value`.

    Args:
        noisy: Counts: 2-D, with four neighbours a cell, or 1-D with `neighbours`. NaN is missing.
        expected: A number or an array. None shares out the total, evenly or by `population`.
        epsilon: The counts have Laplace noise of scale 1/ε. None if they are exact.
        neighbours: Pairs of flat indices, from 0.
        method: `"bayes"`, `"profile"`, `"pscluster"`, `"eventtree"` or `"edgelasso"`.
        max_size: The most cells in a cluster.
        penalty: The log-likelihood that each cell must repay; 0 for a plain scan statistic.
            For `eventtree` and `edgelasso`, the cost of an edge.
        replicates: Simulated maps for the p-values, or 0 for none.
        seed: Makes the result repeatable.
        population: An array that the expected counts are in proportion to.
        sigma: The counts have Gaussian noise of this scale instead.
        model: How true counts vary: `"poisson"`, `"overdispersed"` or `"gaussian"`.
        dispersion: α in the variance m + αm². `"overdispersed"` estimates it if it is left out.
        variance: Of Gaussian counts, a number or an array. Their mean if left out.
        effect: A cluster multiplies the means (`"ratio"`), adds to them (`"extra"`), or
            `"either"`.
        max_clusters: The most clusters to give.
    """
    options = Options(
        method, max_size, penalty, replicates, seed, max_clusters, model, dispersion, effect
    )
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
    background = options.background(counts, baseline, noise, name, spread)
    found = detect(np.nan_to_num(counts), background, options.scan(graph, slice(0, 1)))
    return [hotspot_of(cluster) for cluster in found.clusters]


def hotspot_of(cluster: Cluster, scale: float = 1.0) -> Hotspot:
    return Hotspot(
        cluster.cells.tolist(),
        float(cluster.relative_risk),
        cluster.log_likelihood_ratio,
        cluster.p_value,
        scale * float(cluster.observed[cluster.cells].sum()),
        scale * float(cluster.expected[cluster.cells].sum()),
        cluster.chances,
    )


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
