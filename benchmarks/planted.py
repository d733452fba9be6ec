"""Maps with a known cluster, and how the methods for hot spots are scored on them."""

from dataclasses import dataclass

import numpy as np

import crowdveil

METHODS = ("bayes", "profile", "pscluster", "eventtree", "edgelasso")
EPSILONS = (0.1, 0.2, 0.4, 0.6, 1.0)
PENALTIES = {
    "eventtree": (0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 2.5, 3.0),
    "edgelasso": (0.1, 0.2, 0.3, 0.45, 0.7),
}


@dataclass
class Planted:
    counts: np.ndarray
    expected: object
    epsilon: float | None
    truth: np.ndarray
    neighbours: np.ndarray | None = None
    population: np.ndarray | None = None

    def find(self, method, **options):
        return crowdveil.find_hotspots(
            self.counts,
            self.expected,
            epsilon=self.epsilon,
            neighbours=self.neighbours,
            population=self.population,
            method=method,
            **{"replicates": 0, "seed": 0, **options},
        )

    def score(self, method, penalty=None):
        found = self.find(method, penalty=penalty, max_clusters=1 if method in PENALTIES else 5)
        return f_measure(found[0].cells if found else [], self.truth)


def f_measure(found, truth):
    return 2 * len(set(found) & set(truth)) / (len(found) + len(truth))


def tuned_penalty(method, maps):
    """The baselines get the penalty that does best on other maps of the same kind."""
    if method not in PENALTIES:
        return None
    return max(PENALTIES[method], key=lambda cost: sum(each.score(method, cost) for each in maps))


def random_walk(rng, side, size):
    place = rng.integers(side, size=2)
    cells = {place[0] * side + place[1]}
    while len(cells) < size:
        place[rng.integers(2)] += rng.choice([-1, 1])
        place = place.clip(0, side - 1)
        cells.add(place[0] * side + place[1])
    return np.array(sorted(cells))


def plant(rng, expected, cells, risk, epsilon):
    mean = expected.copy()
    mean.flat[cells] *= risk
    return Planted(
        rng.poisson(mean) + rng.laplace(0, 1 / epsilon, mean.shape), expected, epsilon, cells
    )
