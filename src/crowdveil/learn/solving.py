"""The solvers of `solve` that train a network."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from crowdveil.leakage.finite.policy import Policy
from crowdveil.leakage.finite.request import ACTOR_CRITICS, TrainingRequest
from crowdveil.leakage.finite.solvers import Problem, Solved, solve_problem
from crowdveil.learn.finite_adversarial import solve_adversarial
from crowdveil.learn.training import COLUMNS, Options, Training


def solve_by_learning(
    problem: Problem, name: str, request: TrainingRequest
) -> tuple[Solved, pa.Table | None]:
    """Also the actor-critic's history, unless the target needed no training."""
    if name not in ACTOR_CRITICS:
        return solve_problem(problem, name, lambda p: solve_adversarial(p, request.updates)), None
    given: dict[str, Any] = vars(request) | {
        "plot": None,
        "checkpoint": request.checkpoint and Path(request.checkpoint),
    }
    options = Options(**{key: value for key, value in given.items() if value is not None})
    history = None

    def train(problem: Problem) -> Policy:
        nonlocal history
        training = Training(problem, name, options)
        policy = training.run()
        columns = zip(COLUMNS.items(), training.history.T, strict=True)
        updates = {"update": np.arange(1, len(training.history) + 1)}
        history = pa.table(updates | {key: values.astype(kind) for (key, kind), values in columns})
        return policy

    return solve_problem(problem, name, train), history
