"""Hot spots on the data sets of other scan statistics."""

import json
import re
import tarfile
from collections import defaultdict
from functools import cache
from itertools import product

import numpy as np

import crowdveil
from benchmarks.figure import Figure
from benchmarks.planted import METHODS, Planted, tuned_penalty
from crowdveil.clusters.scan.baselines import Proportional
from crowdveil.clusters.scan.evidence import kulldorff_ratio
from crowdveil.clusters.scan.graph import Graph
from crowdveil.clusters.scan.options import Options, added_noise

PUBLISHED = {
    11.6713: [85, 86, 88, 89, 90, 92, 93],
    14.083511: [1, 2, 3, *range(11, 18), *range(35, 41), *range(43, 54), 55],
    20.8014: [1, 2, 13, 15, 27, 35, 37, 38, 43, 46, 47, 49, 51, 52, 53],
}
_COUNTY_MAPS = 50
_NULL_MAPS = 200
_WATER_RESULTS = {
    "Graph-GHTP": "graph_GHTP_BWSN_Result.txt",
    "EventTree": "eventTree_BWSN_Result.txt",
    "the fused lasso": "genFusedLasso_BWSN_Result_1.0_.txt",
}


def leukaemia(data):
    cases = data.file("ny_leukemia/flexscan_ny_cases_ex.txt")
    neighbours = data.file("ny_leukemia/flexscan_ny_w.txt")
    search = {"max_size": 15, "penalty": 0, "max_clusters": 1, "replicates": 199, "seed": 0}
    (best,) = crowdveil.hotspots(cases, neighbours=neighbours, **search).clusters
    yield Figure("log-likelihood ratio", best.log_likelihood_ratio, at_least=20.8014)
    yield Figure("tracts", len(best.cells), at_most=15)
    yield Figure("p-value", best.p_value)
    cas, pop, geo = (
        data.file(f"ny_leukemia/satscan_ny_{name}.txt") for name in ("cases", "pop", "coords")
    )
    best = crowdveil.hotspots(cas, population=pop, coordinates=geo, seed=0).clusters[0]
    yield Figure("tracts by default", len(best.cells), at_most=26)
    yield Figure("p-value by default", best.p_value, at_most=0.05)
    rows = np.loadtxt(cases)
    for published, tracts in PUBLISHED.items():
        _, held, due = rows[np.array(tracts) - 1].sum(axis=0)
        gap = abs(kulldorff_ratio(held, due, rows[:, 1].sum()) - published)
        yield Figure(f"distance from the published {published}", gap, at_most=1e-4)


def northeast(data):
    """Power is at level 0.05, against maps with no cluster. bayes shares profile's test."""
    folder, rng = data.file("northeast_us"), np.random.default_rng(0)
    people = np.loadtxt(folder / "neastdata.csv", delimiter=",", skiprows=1, usecols=3)
    pairs = np.loadtxt(folder / "edges.csv", delimiter=",", skiprows=1, dtype=int) - 1
    truths = json.loads((folder / "true_hotspots.json").read_text())

    def maps(rows, epsilon, truth=None):
        noisy = rows + rng.laplace(0, 1 / epsilon, rows.shape) if epsilon else rows * 1.0
        return [Planted(row, None, epsilon, truth, pairs, people) for row in noisy]

    @cache
    def critical(method, penalty, epsilon):
        nulls = maps(rng.multinomial(600, people / people.sum(), _NULL_MAPS), epsilon)
        return np.quantile([_statistic(each, method, penalty) for each in nulls], 0.95)

    for name, epsilon in product(("rural04", "mixed04", "urban04", "a"), (None, 1)):
        rows = np.loadtxt(folder / f"{name}_first1000.csv.gz", delimiter=",")
        truth, case = np.array(truths[name]) - 1, f"{name}, {'ε = 1' if epsilon else 'exact'}"
        training, tested = (
            maps(rows[-15:], epsilon, truth),
            maps(rows[:_COUNTY_MAPS], epsilon, truth),
        )
        for method in METHODS:
            penalty = tuned_penalty(method, training)
            score = np.mean([each.score(method, penalty) for each in tested])
            yield Figure(f"F of {method}, {case}", score)
            if method != "bayes":
                bar = critical(method, penalty, epsilon)
                power = np.mean([_statistic(each, method, penalty) > bar for each in tested])
                yield Figure(f"% power of {method}, {case}", 100 * power)


def _statistic(planted, method, penalty):
    """What a p-value ranks. All maps here share one null law, so they can share replicates."""
    options, counts = (
        Options(method, None, penalty, 0, 0, 1, None, None, None),
        planted.counts[None],
    )
    noise = added_noise(counts, planted.epsilon, None)
    background = options.background(counts, Proportional(planted.population[None]), [noise], str)
    scan = options.scan(Graph.of_pairs(counts.size, planted.neighbours), slice(0, 1))
    return scan.best(background.series(counts))[1].score


def water(data):
    """Readings of 0 or 1, with 2% to 10% flipped. The baseline is estimated from each map."""
    with tarfile.open(data.file("bwsn_water/bwsn.tar.xz")) as tar:
        texts = {each.name: tar.extractfile(each).read().decode() for each in tar if each.isfile()}
    tested = [_network(text) for name, text in sorted(texts.items()) if "testGraphs" in name]
    rng, training = np.random.default_rng(0), []
    for text in (text for name, text in sorted(texts.items()) if "trainingGraphs" in name):
        training.append(each := _network(text))
        each.counts = np.abs(each.counts - (rng.random(len(each.counts)) < 0.06))
    for method in METHODS:
        penalty = tuned_penalty(method, training)
        yield Figure(f"F of {method}", np.mean([each.score(method, penalty) for each in tested]))
        if method not in ("bayes", "pscluster"):
            yield Figure(f"% power of {method}", 100 * _power(method, penalty, tested))
    for method, file in _WATER_RESULTS.items():
        by_score = defaultdict(list)
        (text,) = (text for name, text in texts.items() if name.endswith(f"/{file}"))
        for fields in (line.split(",") for line in text.splitlines()):
            by_score[fields[1]].append(float(fields[6]))
        yield Figure(
            f"published F of {method}, with its best score", max(map(np.mean, by_score.values()))
        )


def _power(method, penalty, maps):
    found = (
        each.find(method, penalty=penalty, max_clusters=1, replicates=19, seed=seed)
        for seed, each in enumerate(maps)
    )
    return np.mean([bool(clusters) and clusters[0].p_value <= 0.05 for clusters in found])


def _network(text):
    nodes, edges, true = (
        np.loadtxt(section.splitlines())
        for section in re.findall(r"(?s)SECTION[234].*?\n.*?\n(.*?)END", text)
    )
    counts = nodes[np.argsort(nodes[:, 0]), 2]
    return Planted(counts, None, None, np.unique(true[:, :2]).astype(int), edges[:, :2].astype(int))


ROWS = {"hot-leukaemia": leukaemia, "hot-northeast": northeast, "hot-water": water}
