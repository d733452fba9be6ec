"""`solve`: the mechanism that leaks least for a finite model."""

import logging
import math
import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import pyarrow as pa

from crowdveil.api.learned_solving import LEARNED, TrainingRequest, solve_by_learning
from crowdveil.api.policies import Policy
from crowdveil.leakage.finite.calibration import MAX_STEPS, Target
from crowdveil.leakage.finite.model_file import Model, read_model
from crowdveil.leakage.finite.solvers import SOLVERS, Problem, Solved, solve_problem
from crowdveil.model.display import Facts
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_file, staged
from crowdveil.pages.convergence import convergence_page

_log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False, kw_only=True)
class Solution(Facts):
    """A mechanism and its true leakage under the model, which is not differential privacy.

    Figures are means over the steps, on fresh trajectories. Each `…_se` is a standard error, and
    is zero where every history was enumerated.
    """

    objective: str
    solver: str  # the one that `auto` chose
    steps: int
    distortion: float
    distortion_se: float
    aggregate_bits_per_step: float
    aggregate_bits_per_step_se: float
    worst_user_bits_per_step: float
    worst_user_bits_per_step_se: float
    average_user_bits_per_step: float
    average_user_bits_per_step_se: float
    joint_bits_per_step: float | None  # None for `eopdpr`, which sees who is where
    joint_bits_per_step_se: float | None
    lower_bound_bits_per_step: float  # for the objective, on online mechanisms of this distortion
    policy: Policy
    convergence: pa.Table | None = None  # of `a2c` and `a3c`: a row for each update

    def to_dict(self) -> dict[str, Any]:
        """Everything but the policy and the convergence, as `--json` prints it."""
        return {field.name: getattr(self, field.name) for field in fields(self)[:-2]}

    def _title(self) -> str:
        return f"{self.solver} for the {self.objective} objective, over {self.steps:,} steps"

    def _facts(self) -> dict[str, str]:
        def figure(name: str, unit: str = " bits a step") -> str:
            mean, error = getattr(self, name), getattr(self, f"{name}_se")
            return f"{mean:.4f}{f' ± {error:.4f}' if error >= 5e-5 else ''}{unit}"

        return {
            "Distortion": figure("distortion", " a step"),
            "Aggregate": figure("aggregate_bits_per_step"),
            "Worst user": figure("worst_user_bits_per_step"),
            "Average user": figure("average_user_bits_per_step"),
            "Lower bound": f"{math.floor(1e4 * self.lower_bound_bits_per_step) / 1e4:.4f} bits a "
            "step for this objective, for any mechanism that releases each step before it sees "
            "the next",
            "Note": "These figures hold under the model. They are not differential privacy.",
        }


def solve(
    model: Model,
    *,
    distortion: float,
    steps: int = 30,
    objective: str = "aggregate",
    solver: str = "auto",
    each_step: bool = False,
    seed: int | None = None,
    output: str | os.PathLike[str] | None = None,
    preset: str | None = None,
    updates: int | None = None,
    workers: int | None = None,
    time_limit: float | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    resume: bool = False,
    plot: str | os.PathLike[str] | None = None,
) -> Solution:
    """Finds the mechanism that leaks least at a given distortion, and measures its leakage.

    Args:
        model: A JSON file, or its contents as a dictionary.
        distortion: The expected distance between the true and the released counts at a step.
        steps: The horizon.
        objective: `"aggregate"`, `"worst-user"`, `"average-user"` or `"joint"`.
        solver: `"auto"`, `"tilted"`, `"greedy"`, `"myopic"`, `"gradient"`; the baselines
            `"eopdpr"` and `"dmlm"`; or, with the `learn` extra, `"a2c"`, `"a3c"` and
            `"adversarial"`.
        each_step: Meets the distortion at every step, and not only on average.
        seed: Makes the search and the figures repeatable. Running the policy never uses it.
        output: A file to save the policy in.
        preset: For `a2c` and `a3c`: `"tuned"` (the default), or `"paper"` for the published form.
        updates: The length of a learned solver's training, including any that is resumed.
        workers: The threads of `a3c`. With more than one, `seed` cannot make it repeatable.
        time_limit: Seconds after which `a2c` or `a3c` stops training early. 270 by default.
        checkpoint: A file in which they save their training as it goes.
        resume: Goes on from the `checkpoint`.
        plot: An HTML file to plot their convergence in.
    """
    names = ("auto", *SOLVERS, *LEARNED)
    if solver not in names:
        raise InputError(f"--solver must be one of {', '.join(names)}, not {solver!r}.")
    if not (isinstance(distortion, Real) and 0 <= distortion < math.inf):
        raise InputError(
            f"--distortion {distortion!r} cannot be met: it is a distance, so give a finite "
            "number from 0."
        )
    if not (isinstance(steps, Integral) and 1 <= steps <= MAX_STEPS):
        raise InputError(f"--steps must be a whole number from 1 to {MAX_STEPS:,}, not {steps!r}.")
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"--seed must be a whole number from 0, not {seed!r}.")
    _check_files(model, {"--output": output, "--checkpoint": checkpoint, "--plot": plot})
    training = TrainingRequest(
        preset=preset,
        updates=updates,
        workers=workers,
        time_limit=time_limit,
        checkpoint=checkpoint,
        resume=resume,
        plot=plot,
    )
    training.check(solver)
    finite, target = read_model(model), Target(float(distortion), int(steps), each_step)
    problem = Problem(finite, objective, target, secrets.randbits(64) if seed is None else seed)
    if solver in LEARNED:
        solved, history = solve_by_learning(problem, solver, training)
    else:
        solved, history = solve_problem(problem, solver), None
    solution = _solution(problem, solved, history)
    if output is not None:
        solution.policy.save(output)
    if plot is not None and history is None:
        _log.warning("Nothing was trained, so there is no plot.")
    elif plot is not None:
        with staged(Path(plot)) as draft:
            draft.write_text(convergence_page(history, problem, solved), encoding="utf-8")
    return solution


def _check_files(model: Model, outputs: Mapping[str, str | os.PathLike[str] | None]) -> None:
    taken = {} if isinstance(model, Mapping) else {Path(model).resolve(): "the model"}
    for option, name in outputs.items():
        if name is not None:
            check_file(Path(name))
            if (file := Path(name).resolve()) in taken:
                raise InputError(f"{name} is {taken[file]}. Give {option} another file.")
            taken[file] = f"the {option}"


def _solution(problem: Problem, solved: Solved, history: pa.Table | None) -> Solution:
    scores = solved.scores
    sees_only_counts = solved.solver != "eopdpr" or problem.model.people == 1
    figures = {
        "distortion": scores.distortion,
        "aggregate_bits_per_step": scores.aggregate,
        "worst_user_bits_per_step": scores.worst_user,
        "average_user_bits_per_step": scores.average_user,
        "joint_bits_per_step": scores.aggregate if sees_only_counts else None,
    }
    values: dict[str, Any] = {}
    for name, figure in figures.items():
        values |= {name: figure and figure.mean, f"{name}_se": figure and figure.error}
    return Solution(
        objective=problem.objective,
        solver=solved.solver,
        steps=problem.target.steps,
        **values,
        lower_bound_bits_per_step=solved.lower_bound,
        policy=Policy(solved.policy),
        convergence=history,
    )
