"""Where the learned solvers begin: Laplace noise that meets the target."""

from dataclasses import replace
from typing import TypeVar

from crowdveil.domain.arrays import Floats
from crowdveil.domain.errors import InputError
from crowdveil.leakage.finite.calibration import calibrated, find_price
from crowdveil.leakage.finite.channels import kernel_of, normalised
from crowdveil.leakage.finite.learned import Steered
from crowdveil.leakage.finite.measuring import Figure
from crowdveil.leakage.finite.model import FiniteModel
from crowdveil.leakage.finite.solvers import Problem

SomePolicy = TypeVar("SomePolicy", bound=Steered)

MAX_VECTORS = 300  # Each episode has a table of this size squared at every step.


def check_learnable(problem: Problem, name: str) -> None:
    vectors = len(problem.model.counts)
    if vectors > MAX_VECTORS:
        raise InputError(
            f"{name} takes at most {MAX_VECTORS} count vectors, and this model has {vectors:,}. "
            "Use --solver tilted, or fewer people or places."
        )
    if problem.target.distortion == 0:
        raise InputError(
            f"At --distortion 0 there is nothing for {name} to learn. Use --solver greedy."
        )


def laplace_price(model: FiniteModel, law: Floats, target: float) -> float:
    def distortion_at(price: float) -> Figure:
        table = normalised(kernel_of(-price * model.distortion))
        return Figure(float(law @ (table * model.distortion).sum(axis=1)), 0.01 * target)

    return find_price(model, distortion_at, target, 1 / (model.distortion.mean() + 1e-9))


def on_target(policy: SomePolicy, problem: Problem) -> SomePolicy:
    """Training leaves the price near the right one. This settles it, with the networks fixed."""
    guess = float(policy.prices[0])
    return calibrated(lambda p: replace(policy, prices=p), problem.target, guess, problem.seed)
