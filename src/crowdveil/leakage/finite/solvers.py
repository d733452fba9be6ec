"""From a model, an objective and a target to a policy, its true leakage and a lower bound."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from crowdveil.leakage.finite import gradient
from crowdveil.leakage.finite.blahut import Myopic, Silent, Tilted, find_tilt
from crowdveil.leakage.finite.bounds import lower_bound
from crowdveil.leakage.finite.calibration import Target, calibrated, first_guess
from crowdveil.leakage.finite.eopdpr import Eopdpr, measure_eopdpr, solve_eopdpr
from crowdveil.leakage.finite.laplace import Dmlm
from crowdveil.leakage.finite.measuring import Scores, measure
from crowdveil.leakage.finite.model import FiniteModel
from crowdveil.leakage.finite.policy import Policy
from crowdveil.model.errors import InputError
from crowdveil.model.progress import working

_log = logging.getLogger(__name__)

AnyPolicy: TypeAlias = Policy | Eopdpr
OBJECTIVES = ("aggregate", "worst-user", "average-user", "joint")
_BASELINES = ("eopdpr", "dmlm")


@dataclass(frozen=True, eq=False)
class Problem:
    model: FiniteModel
    objective: str
    target: Target
    seed: int
    share: float = 1.0  # scales the work of training and of measuring

    def __post_init__(self) -> None:
        if self.objective not in OBJECTIVES:
            raise InputError(
                f"--objective must be one of {', '.join(OBJECTIVES)}, not {self.objective!r}."
            )

    @property
    def for_users(self) -> bool:
        """A single person leaks just what the counts do."""
        return self.objective.endswith("user") and self.model.people > 1

    def rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose])

    @cached_property
    def guess(self) -> float:
        return first_guess(self.model, self.target)

    @cached_property
    def greedy(self) -> Tilted:
        flat = np.zeros_like(self.model.distortion)
        return calibrated(lambda p: Tilted(self.model, p, flat), self.target, self.guess, self.seed)

    @cached_property
    def tilted(self) -> Tilted:
        model = self.model
        usual = model.chain.laws(self.target.steps).mean(axis=0)
        return calibrated(
            lambda prices: Tilted(model, prices, find_tilt(model, usual, prices[0])),
            self.target,
            0.7 * self.guess,
            self.seed,
        )

    def over_the_steps(self, by_step: np.ndarray) -> float:
        return float(by_step.max() if self.target.each_step else by_step.mean())


@dataclass(frozen=True, eq=False)
class Solved:
    solver: str
    policy: AnyPolicy
    scores: Scores  # on trajectories that no search or training saw
    lower_bound: float  # for the objective, at the distortion reached


Solver: TypeAlias = Callable[[Problem], AnyPolicy]


def _myopic(problem: Problem) -> Policy:
    model = problem.model
    return calibrated(lambda p: Myopic(model, p), problem.target, problem.guess, problem.seed)


def _gradient(problem: Problem) -> Policy:
    target, price = problem.target, float(np.median(problem.greedy.prices))
    if target.distortion == 0:
        return problem.greedy
    trained = gradient.train(
        problem.model, problem.objective, target, price, problem.rng(1), problem.share
    )
    priced = calibrated(lambda prices: replace(trained, prices=prices), target, price, problem.seed)
    # Where very little leaks, the noise of training can leave it worse than it began.
    return min((priced, problem.greedy), key=partial(_cost, problem))


def _dmlm(problem: Problem) -> Policy:
    return calibrated(lambda p: Dmlm(problem.model, p), problem.target, problem.guess, problem.seed)


def _eopdpr(problem: Problem) -> AnyPolicy:
    if problem.model.people == 1:  # Then it is that person's own mechanism.
        return problem.greedy
    if problem.objective == "joint":
        raise InputError(
            "--objective joint is for mechanisms that see only counts, and eopdpr sees who is "
            "where. Use another objective."
        )
    return solve_eopdpr(problem.model, problem.target)


SOLVERS: dict[str, Solver] = {
    "tilted": lambda problem: problem.tilted,
    "greedy": lambda problem: problem.greedy,
    "myopic": _myopic,
    "gradient": _gradient,
    "eopdpr": _eopdpr,
    "dmlm": _dmlm,
}


def solve_problem(problem: Problem, name: str, solver: Solver | None = None) -> Solved:
    """`name` is `auto` or one of `SOLVERS`, unless a `solver` from elsewhere is given."""
    model, target = problem.model, problem.target
    laws = model.law_of_counts(model.chain.laws(target.steps))
    least = problem.over_the_steps(laws @ model.distortion.min(axis=1))
    if target.distortion < least * (1 - 1e-9):
        raise InputError(
            f"A distortion of {target.distortion:g} cannot be met: even the best release for the "
            f"true counts has {least:.4g}."
        )
    free = problem.over_the_steps((laws @ model.distortion).min(axis=1))
    policy: AnyPolicy
    if target.distortion >= free and name not in _BASELINES:
        _log.warning(
            "The model's own best guess meets the target, so the releases ignore the true counts "
            "and leak nothing. A lower target gives releases that follow them."
        )
        policy = Silent(model, np.zeros(target.steps))
    elif name == "auto":
        name, policy = best_policy(problem)
    else:
        policy = (solver or SOLVERS[name])(problem)
    with working("Measuring the leakage"):
        scores = score(policy, problem.rng(2), problem.share)
        guess = float(np.median(policy.prices)) or problem.guess
        bound = lower_bound(model, problem.objective, target.steps, scores.distortion.mean, guess)
    reached, slack = scores.distortion, 0.02 * target.distortion + 4 * scores.distortion.error
    if abs(reached.mean - target.distortion) > slack and not isinstance(policy, Silent):
        _log.warning("The distortion reached, %.4g, is off its target.", reached.mean)
    return Solved(name, policy, scores, bound)


def score(policy: AnyPolicy, rng: np.random.Generator, share: float = 1.0) -> Scores:
    if isinstance(policy, Eopdpr):
        return measure_eopdpr(policy, rng, share)
    return measure(policy, rng, share)


def best_policy(problem: Problem) -> tuple[str, AnyPolicy]:
    """What `auto` chooses, and its solver's name."""
    trainable = problem.for_users and len(problem.model.counts) <= gradient.MAX_VECTORS
    names = ["greedy", "tilted"] + ["gradient"] * trainable
    rivals = [(name, SOLVERS[name](problem)) for name in names]
    return min(rivals, key=lambda rival: _cost(problem, rival[1]))


def _cost(problem: Problem, policy: AnyPolicy) -> float:
    """Rivals meet on the same random numbers, and the winner is then measured on fresh ones."""
    scores = score(policy, problem.rng(3), 0.15 * problem.share)
    bits = scores.of(problem.objective).mean
    # The searches leave each a little off its target, which is made up for at tilted's price.
    # Greedy's ignores the later steps, and is ten times too high where people seldom move.
    slope = np.median(problem.tilted.prices) / np.log(2)
    slope *= bits / max(scores.aggregate.mean, bits, 1e-12) if problem.for_users else 1
    return float(bits + slope * (scores.distortion.mean - problem.target.distortion))
