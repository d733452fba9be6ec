"""`solve` on the six finite models, against the figures of a prototype."""

import math
import time
from functools import partial

from scipy import special

import crowdveil
from benchmarks.figure import Figure
from benchmarks.instances import MODELS, STEPS

# By model and distortion, in bits a step.
TILTED = {
    ("A", 0.05): 0.3084,
    ("A", 0.15): 0.1558,
    ("B", 1.0): 0.665,
    ("C", 0.4): 0.475,
    ("C", 0.8): 0.235,
    ("D", 0.15): 0.251,
    ("E", 0.6): 1.387,
    ("E", 1.2): 0.478,
    ("F", 1.0): 0.412,
}
TRAINED = {
    ("D", 0.15): 0.088,
    ("E", 0.6): 0.114,
    ("E", 1.2): 0.032,
    ("F", 0.5): 0.224,
    ("F", 1.0): 0.041,
}


def auto(data, objective):
    for_users = objective == "worst-user"
    for (name, target), reference in (TRAINED if for_users else TILTED).items():
        started = time.perf_counter()
        solution = crowdveil.solve(
            MODELS[name], distortion=target, steps=STEPS, objective=objective, seed=0
        )
        seconds, label = time.perf_counter() - started, f"{name} {target}:"
        figures, key = solution.to_dict(), f"{objective.replace('-', '_')}_bits_per_step"
        most = max(1.05 * reference, reference + 0.003) if for_users else 1.02 * reference
        bits, error = figures[key], figures[f"{key}_se"]
        yield Figure(f"{label} bits a step by {solution.solver}", bits, at_most=most)
        yield Figure(
            f"{label} lower bound",
            solution.lower_bound_bits_per_step,
            at_most=bits + 3 * error + 1e-9,
        )
        yield Figure(f"{label} distortion", solution.distortion, 0.98 * target, 1.02 * target)
        yield Figure(f"{label} seconds", seconds, at_most=120 if for_users else 20)


def closed_form(data):
    def entropy(chance):
        return (special.entr(chance) + special.entr(1 - chance)) / math.log(2)

    for target in (0.05, 0.15):
        later = entropy(0.1 + 0.8 * target) - entropy(target)
        expected = (1 - entropy(target) + (STEPS - 1) * later) / STEPS
        greedy = crowdveil.solve(
            MODELS["A"], distortion=target, steps=STEPS, solver="greedy", seed=0
        )
        miss = abs(greedy.aggregate_bits_per_step - expected)
        yield Figure(f"A {target}: greedy's distance from the closed form", miss, at_most=1e-4)


ROWS = {
    "solve-aggregate": partial(auto, objective="aggregate"),
    "solve-worst-user": partial(auto, objective="worst-user"),
    "solve-closed-form": closed_form,
}
