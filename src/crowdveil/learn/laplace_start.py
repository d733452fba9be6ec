"""Where the learned solvers begin: Laplace noise that meets the target."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from crowdveil.leakage.finite.calibration import calibrated
from crowdveil.leakage.finite.channels import kernel_of, normalised
from crowdveil.leakage.finite.learned import Steered
from crowdveil.leakage.finite.solvers import Problem
from crowdveil.model.arrays import Floats
from crowdveil.model.errors import InputError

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


def laplace_price(distortion: Floats, law: Floats, target: float) -> float:
    """Roughly, for counts with that law."""
    gaps = distortion[distortion > 0]
    prices = np.geomspace(0.01 / gaps.max(), 30 / gaps.min(), 100)
    reached = [
        law @ (normalised(kernel_of(-p * distortion)) * distortion).sum(axis=1) for p in prices
    ]
    return float(np.interp(target, reached[::-1], prices[::-1]))


def on_target(policy: SomePolicy, problem: Problem) -> SomePolicy:
    """Training leaves the price near the right one. This settles it, with the networks fixed."""
    guess = float(policy.prices[0])
    return calibrated(lambda p: replace(policy, prices=p), problem.target, guess, problem.seed)
