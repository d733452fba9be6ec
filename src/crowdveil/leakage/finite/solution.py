"""What `solve` gives."""

import math
from dataclasses import dataclass, fields
from typing import Any

import pyarrow as pa

from crowdveil.leakage.finite.policy_file import PROTECTION, Policy
from crowdveil.leakage.finite.solvers import Problem, Solved
from crowdveil.model.display import Facts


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
        return PROTECTION

    def _facts(self) -> dict[str, str]:
        def figure(name: str, unit: str = " bits a step") -> str:
            mean, error = getattr(self, name), getattr(self, f"{name}_se")
            return f"{mean:.4f}{f' ± {error:.4f}' if error >= 5e-5 else ''}{unit}"

        return {
            "Solver": f"{self.solver} for the {self.objective} objective, over "
            f"{self.steps:,} steps",
            "Distortion": figure("distortion", " a step"),
            "Aggregate": figure("aggregate_bits_per_step"),
            "Worst user": figure("worst_user_bits_per_step"),
            "Average user": figure("average_user_bits_per_step"),
            "Lower bound": f"{math.floor(1e4 * self.lower_bound_bits_per_step) / 1e4:.4f} bits a "
            "step for this objective, for any mechanism that releases each step before it sees "
            "the next",
        }


def solution_of(problem: Problem, solved: Solved, history: pa.Table | None) -> Solution:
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
