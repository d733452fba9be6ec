"""The solvers of `solve` that need the `learn` extra, and their options."""

import math
import os
from dataclasses import dataclass, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from crowdveil.leakage.finite.policy import Policy
from crowdveil.leakage.finite.solvers import Problem, Solved, solve_problem
from crowdveil.model.errors import InputError

ACTOR_CRITICS = ("a2c", "a3c")
LEARNED = (*ACTOR_CRITICS, "adversarial")
_MOST = {"updates": 10_000_000, "workers": 64}
_TAKEN_BY = {"updates": LEARNED, "workers": ("a3c",)}


@dataclass(frozen=True, kw_only=True)
class TrainingRequest:
    """The arguments of `solve` with the same names."""

    preset: str | None
    updates: int | None
    workers: int | None
    time_limit: float | None
    checkpoint: str | os.PathLike[str] | None
    resume: bool
    plot: str | os.PathLike[str] | None

    def check(self, solver: str) -> None:
        for field in fields(self):
            value, takers = getattr(self, field.name), _TAKEN_BY.get(field.name, ACTOR_CRITICS)
            if value is not None and value is not False and solver not in takers:
                raise InputError(
                    f"--{field.name.replace('_', '-')} goes with --solver {' or '.join(takers)}. "
                    "Leave it out, or use that."
                )
        if self.preset not in (None, "tuned", "paper"):
            raise InputError(f"--preset must be tuned or paper, not {self.preset!r}.")
        for name, most in _MOST.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and 1 <= int(value) <= most):
                raise InputError(
                    f"--{name} must be a whole number from 1 to {most:,}, not {value!r}."
                )
        limit = self.time_limit
        if limit is not None and not (isinstance(limit, Real) and 0 < limit <= math.inf):
            raise InputError(f"--time-limit must be a positive number of seconds, not {limit!r}.")
        if self.resume and self.checkpoint is None:
            raise InputError("--resume needs the --checkpoint to resume from.")
        if self.checkpoint is not None and not self.resume and Path(self.checkpoint).exists():
            raise InputError(
                f"{self.checkpoint} already exists. Add --resume to go on from it, or name a new "
                "--checkpoint."
            )
        if self.plot is not None and Path(self.plot).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--plot writes a web page, so name it *.html, not {self.plot}.")


def solve_by_learning(
    problem: Problem, name: str, request: TrainingRequest
) -> tuple[Solved, pa.Table | None]:
    """Also the actor-critic's history, unless the target needed no training."""
    if name not in ACTOR_CRITICS:
        from crowdveil.learn.finite_adversarial import solve_adversarial

        return solve_problem(problem, name, lambda p: solve_adversarial(p, request.updates)), None
    from crowdveil.learn.training import COLUMNS, Options, Training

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
