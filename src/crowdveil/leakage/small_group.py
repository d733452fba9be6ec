"""`--exact`: a small group's counts, through the best policy for its finite model. Not DP.

Two things depend on the traces: the head count, which is disclosed, and the policy's draws.
"""

import math
import secrets
from dataclasses import dataclass

import numpy as np

from crowdveil.kernel import Session
from crowdveil.leakage.finite.calibration import Target
from crowdveil.leakage.finite.chains import number_of_vectors
from crowdveil.leakage.finite.fitting import fit_movement
from crowdveil.leakage.finite.group_map import GroupMap
from crowdveil.leakage.finite.model import CITY_SCALE, FiniteModel, Group
from crowdveil.leakage.finite.policy import Policy
from crowdveil.leakage.finite.solvers import Problem, solve_problem
from crowdveil.leakage.finite.stored_group import StoredGroup
from crowdveil.leakage.paths import Paths
from crowdveil.leakage.presence_check import check_price, checked_counts
from crowdveil.leakage.uniforms import system_uniforms
from crowdveil.model.arrays import Ints
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Caps, FiniteRecord, Leakage, PriorRecord, Terms
from crowdveil.model.period import Period
from crowdveil.model.publication import Measured

_USUAL_VECTORS = 130  # unless --places asks for more: they are solved within a minute or so
_MOST_VECTORS = 500  # where fewer would not hold half of the prior's presence
_PRICE = check_price(1)  # The head count is disclosed, so one person must show.
_ENOUGH, _TOO_LITTLE = 0.99, 0.5  # shares of the prior's presence that the places hold


@dataclass(frozen=True, eq=False)
class SmallGroup:
    name: str
    grid: Grid
    period: Period
    paths: Paths  # of the prior
    prior: PriorRecord
    places: int | None
    rmse: float
    distortion: float | None  # where the target is a distance, and not the RMSE

    price = _PRICE

    def measure(self, session: Session) -> Measured:
        counts = checked_counts(session, self.grid, self.period)
        if not (people := session.unprotected(self.grid, self.period).people()):
            raise InputError("--exact needs at least one person in the area, to solve for.")
        layout = GroupMap.of(self.paths, self._followed(people))
        places = len(layout.followed) + 1
        start, transition = fit_movement(self.paths.among(layout.followed), places)
        model = FiniteModel((Group(people, start, transition),), places)
        target = self.distortion
        if target is None:
            model = FiniteModel(model.groups, places, layout.squared_errors(model.counts))
            target = self.rmse**2
            self._check_rmse(model, len(counts))
        objective = "worst-user" if self.name == "pamdrm-user" else "aggregate"
        problem = Problem(model, objective, Target(target, len(counts)), secrets.randbits(64))
        solved = solve_problem(problem, "auto")
        assert isinstance(solved.policy, Policy)
        scores, reached = solved.scores, solved.scores.distortion.mean
        terms = Terms(
            mechanism=self.name,
            privacy=None,
            caps=Caps(max_steps=len(counts)),
            budget_split={},
            leakage=Leakage(
                aggregate_bits_per_step=scores.aggregate.mean,
                worst_user_bits_per_step=scores.worst_user.mean,
                target_rmse=self.rmse,
                kind="filtered",
                worst_user_of="average",  # The model has one chain for everybody.
            ),
            prior=self.prior,
            exact=FiniteRecord(
                people=people,
                places=layout.followed.tolist(),
                solver=solved.solver,
                measure="rmse" if self.distortion is None else "distance",
                distortion=math.sqrt(reached) if self.distortion is None else reached,
                aggregate_bits_per_step_se=scores.aggregate.error,
                worst_user_bits_per_step_se=scores.worst_user.error,
                lower_bound_bits_per_step=solved.lower_bound,
            ),
        )
        group = StoredGroup(solved.policy, layout, np.zeros((0, places), np.int64))
        return Measured(terms, {}, group.extended(counts, system_uniforms).arrays())

    def _followed(self, people: int) -> Ints:
        cells, visits = self.paths.busiest()
        if self.places is not None:
            return cells[: self.places]
        least, wanted = (
            np.searchsorted(visits.cumsum(), np.multiply([_TOO_LITTLE, _ENOUGH], visits.sum())) + 1
        )
        if number_of_vectors(people, least + 1) > _MOST_VECTORS:
            raise InputError(
                f"{people:,} people in the {least} cells that hold half of the prior's presence "
                f"make too many states for --exact. {CITY_SCALE} --places sets how many to follow."
            )
        followed = least
        while followed < wanted and number_of_vectors(people, followed + 2) <= _USUAL_VECTORS:
            followed += 1
        return cells[:followed]

    def _check_rmse(self, model: FiniteModel, steps: int) -> None:
        laws = model.law_of_counts(model.chain.laws(steps))
        least = math.sqrt(np.mean(laws @ model.distortion.min(axis=1)))
        if self.rmse < least:
            raise InputError(
                f"--rmse {self.rmse:g} cannot be met: the cells that are not followed leave an "
                f"RMSE of {least:.3g}. Raise --rmse, or follow more cells with --places."
            )


@dataclass(frozen=True, eq=False)
class LongerSmallGroup:
    """Carries on a published run with the same policy, whose figures a step stay as they were."""

    grid: Grid
    period: Period  # the new steps
    terms: Terms
    earlier: StoredGroup

    price = _PRICE

    def measure(self, session: Session) -> Measured:
        counts = checked_counts(session, self.grid, self.period)
        people = self.earlier.policy.model.people
        if session.unprotected(self.grid, self.period).people() > people:
            raise InputError(
                f"The new steps have more people than the {people} of the earlier release, whose "
                "model is for that group alone. Make a new release."
            )
        group = self.earlier.extended(counts, system_uniforms)
        terms = self.terms.model_copy(update={"caps": Caps(max_steps=len(group.released))})
        return Measured(terms, {}, group.arrays())
