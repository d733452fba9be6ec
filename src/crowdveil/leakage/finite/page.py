"""The page that plots an actor-critic's training."""

import math

import numpy as np
import pyarrow as pa

from crowdveil.leakage.finite.policy_file import PROTECTION
from crowdveil.leakage.finite.solvers import Problem, Solved
from crowdveil.pages.look import Look
from crowdveil.pages.packing import packed
from crowdveil.pages.rendering import PAGE, render

_POINTS = 300


def convergence_page(history: pa.Table, problem: Problem, solved: Solved, look: Look) -> str:
    width = math.ceil(len(history) / _POINTS)
    point = np.arange(len(history)) // width

    def means(column: str) -> list[float]:
        return list(np.bincount(point, history[column].to_numpy()) / np.bincount(point))

    def chart(column: str, title: str, note: str, levels: dict[str, float]) -> dict[str, object]:
        return {
            "title": title,
            "note": note,
            "x": means("update"),
            "y": means(column),
            "levels": levels,
        }

    finished = {
        "Finished policy": solved.scores.of(problem.objective).mean,
        "Lower bound": solved.lower_bound,
    }
    target = {"Target": problem.target.distortion}
    charts = [
        chart("leakage_bits", "Leakage", "Bits a step, of the actions drawn in training", finished),
        chart("distortion", "Distortion", "A step, of the most likely actions", target),
        chart("multiplier", "Lagrange multiplier", "Bits for a unit of distortion", {}),
    ]
    return render(
        "leakage/assets/convergence.html",
        "leakage/assets/convergence.js",
        look,
        weak=PROTECTION,
        solver=solved.solver,
        objective=problem.objective,
        updates=len(history),
        width=width,
        charts=charts,
        facts=packed({"charts": charts}),
    )[PAGE]
