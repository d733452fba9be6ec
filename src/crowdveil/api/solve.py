"""`solve`: the mechanism that leaks least for a finite model."""

import logging
import os
from pathlib import Path
from typing import Unpack

from crowdveil.leakage.finite.model_file import Model
from crowdveil.leakage.finite.page import convergence_page
from crowdveil.leakage.finite.request import LEARNED, TrainingRequest, check_files, checked_problem
from crowdveil.leakage.finite.solution import Solution, solution_of
from crowdveil.leakage.finite.solvers import solve_problem
from crowdveil.model.output import write_page
from crowdveil.pages.look import Look, Looks

_log = logging.getLogger(__name__)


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
    **looks: Unpack[Looks],
) -> Solution:
    """Finds the mechanism that leaks least at a given distortion, and measures its leakage.

    Args:
        model: A JSON file, or in Python its contents as a dictionary.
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

    Example:
        >>> moves = [[0.9, 0.1], [0.2, 0.8]]
        >>> model = {"groups": [{"people": 3, "start": [0.5, 0.5], "transition": moves}]}
        >>> solution = crowdveil.solve(model, distortion=0.5, steps=3, solver="greedy", seed=0)
        >>> round(solution.distortion, 1)
        0.5
        >>> sum(solution.policy.step([2, 1]))
        3
    """
    check_files(model, {"--output": output, "--checkpoint": checkpoint, "--plot": plot})
    look = Look.taken_from(looks)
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
    problem = checked_problem(model, objective, distortion, steps, each_step, seed)
    if solver in LEARNED:
        from crowdveil.learn.solving import solve_by_learning

        solved, history = solve_by_learning(problem, solver, training)
    else:
        solved, history = solve_problem(problem, solver), None
    solution = solution_of(problem, solved, history)
    if output is not None:
        solution.policy.save(output)
    if plot is not None and history is None:
        _log.warning("Nothing was trained, so there is no plot.")
    elif plot is not None:
        write_page(Path(plot), convergence_page(history, problem, solved, look), confidential=False)
    return solution
