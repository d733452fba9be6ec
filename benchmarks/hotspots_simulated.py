"""Hot spots on simulated maps: accuracy, false alarms and speed."""

import statistics
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa

import crowdveil
from benchmarks.figure import Figure
from benchmarks.planted import EPSILONS, METHODS, plant, random_walk, tuned_penalty

NULL_MAPS = 1000
_FLAT = np.full((20, 20), 5.0)
_TARGETS = {"bayes": 0.87, "profile": 0.84, "pscluster": 0.75}


def hu(_):
    """A 20-cell random walk at 15, 20, 25 or 30 on a background of 5, 50 times each."""
    rng, scores = np.random.default_rng(2018), {method: [] for method in METHODS}

    def maps(epsilon, rounds):
        risks = np.repeat([3, 4, 5, 6], rounds)
        return [plant(rng, _FLAT, random_walk(rng, 20, 20), risk, epsilon) for risk in risks]

    for epsilon in EPSILONS:
        training, tested = maps(epsilon, 8), maps(epsilon, 50)
        for method in METHODS:
            penalty = tuned_penalty(method, training)
            scores[method].append(np.mean([each.score(method, penalty) for each in tested]))
    for method, means in scores.items():
        for epsilon, mean in zip(EPSILONS, means, strict=True):
            yield Figure(f"F of {method} at ε = {epsilon}", mean)
        yield Figure(f"F of {method}", np.mean(means), at_least=_TARGETS.get(method))


def other_shapes(_):
    """At ε = 0.4 and a risk of 4. The baselines keep their tuning for Hu et al.'s maps."""
    rng, cells = np.random.default_rng(1), np.arange(400).reshape(20, 20)
    shapes = {
        "a walk of 5": lambda: (_FLAT, random_walk(rng, 20, 5)),
        "a walk of 80": lambda: (_FLAT, random_walk(rng, 20, 80)),
        "a line of 16": lambda: (_FLAT, cells[rng.integers(20), 2:18]),
        "a ring of 28": lambda: (_FLAT, np.setdiff1d(cells[5:13, 5:13], cells[6:12, 6:12])),
        "an uneven background": lambda: (rng.lognormal(1.3, 1, (20, 20)), random_walk(rng, 20, 20)),
        "60 × 60 cells": lambda: (np.full((60, 60), 5.0), random_walk(rng, 60, 20)),
    }
    training = [plant(rng, _FLAT, random_walk(rng, 20, 20), 4, 0.4) for _ in range(20)]
    penalties = {method: tuned_penalty(method, training) for method in METHODS}
    for name, shape in shapes.items():
        maps = [plant(rng, *shape(), 4, 0.4) for _ in range(20)]
        for method, penalty in penalties.items():
            yield Figure(
                f"F of {method}, {name}", np.mean([m.score(method, penalty) for m in maps])
            )


def false_alarms(_):
    """With 19 replicates, p ≤ 0.05 means that none matched, and the first match ends the test."""
    rng = np.random.default_rng(5)
    for epsilon in EPSILONS:
        for name, expected in (("given", 5), ("estimated", None)):
            alarms = {"profile": 0, "bayes": 0}
            for _ in range(NULL_MAPS):
                noisy = rng.poisson(_FLAT) + rng.laplace(0, 1 / epsilon, _FLAT.shape)
                test = {"epsilon": epsilon, "replicates": 19, "seed": int(rng.integers(2**62))}
                # With one seed, bayes never has a smaller p-value than profile.
                for method in alarms:
                    if not _alarm(crowdveil.find_hotspots(noisy, expected, method=method, **test)):
                        break
                    alarms[method] += 1
            for method, count in alarms.items():
                yield _rate(f"{method}, ε = {epsilon}, baseline {name}", count)


def false_alarms_over_time(_):
    """Five days of six steps on 6 × 6 uneven cells with a daily rhythm, scanned whole."""
    rng = np.random.default_rng(6)
    step, cell = np.divmod(np.arange(30 * 36), 36)
    times = np.datetime64("2024-05-06T00:00:00") + step * np.timedelta64(4, "h")
    pairs = [(at, at + 1) for at in range(36) if (at + 1) % 6] + [(at, at + 6) for at in range(30)]
    for epsilon in (0.1, 1.0):
        alarms = 0
        for _ in range(NULL_MAPS):
            mean = rng.lognormal(1.3, 1, 36)[cell] * (1 + 0.6 * np.sin(step * np.pi / 3))
            noisy = rng.poisson(mean) + rng.laplace(0, 1 / epsilon, len(mean))
            found = crowdveil.hotspots(
                pa.table({"cell": cell, "time": times, "count": noisy}),
                epsilon=epsilon,
                neighbours=pairs,
                method="profile",
                max_clusters=1,
                replicates=19,
                seed=int(rng.integers(2**62)),
            )
            alarms += _alarm(found.clusters)
        yield _rate(f"ε = {epsilon}, baseline from other days", alarms)


def speed(_):
    """One call with no replicates, on a map with a cluster. The largest has its own process."""
    yield Figure("ms at 20 × 20", 1000 * _seconds(20, 200), at_most=5)
    yield Figure("seconds at 100 × 100", _seconds(100, 20), at_most=0.1)
    script = (
        "import resource; from benchmarks.hotspots_simulated import _seconds; _seconds(20, 1); "
        "print(_seconds(1000, 1), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)"
    )
    seconds, gigabytes = subprocess.check_output([sys.executable, "-c", script]).split()
    yield Figure("seconds at 1000 × 1000", seconds, at_most=20)
    yield Figure("GB at 1000 × 1000", gigabytes, at_most=1)


def _seconds(side, runs):
    rng, times = np.random.default_rng(0), []
    for run in range(runs):
        cells, epsilon = (
            random_walk(rng, side, min(side * side // 20, 500)),
            EPSILONS[(run + 2) % 5],
        )
        planted, start = (
            plant(rng, np.full((side, side), 5.0), cells, 4, epsilon),
            time.perf_counter(),
        )
        planted.find("profile")
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _alarm(clusters):
    return bool(clusters) and clusters[0].p_value <= 0.05


def _rate(name, alarms):
    return Figure(f"% false alarms, {name}", 100 * alarms / NULL_MAPS, at_least=3, at_most=7)


ROWS = {
    "hot-hu": hu,
    "hot-shapes": other_shapes,
    "hot-false-alarms": false_alarms,
    "hot-false-alarms-time": false_alarms_over_time,
    "hot-speed": speed,
}
