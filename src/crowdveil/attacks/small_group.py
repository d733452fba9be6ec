"""Mechanisms for a few people, where leakage can be filtered exactly and EoPDPR is in reach."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crowdveil.attacks.localisation import belief_errors, jensen_shannon, share_posterior
from crowdveil.leakage.finite.calibration import Target
from crowdveil.leakage.finite.fitting import fit_movement
from crowdveil.leakage.finite.model import FiniteModel, Group
from crowdveil.leakage.finite.running import run
from crowdveil.leakage.finite.solvers import SOLVERS, Problem, best_policy, score
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.manifest import Record
from crowdveil.model.progress import tracked

# Each mechanism's solver and objective.
MECHANISMS = {
    "pamdrm-agg": ("tilted", "aggregate"),
    "pamdrm-user": ("auto", "worst-user"),
    "eopdpr": ("eopdpr", "aggregate"),
    "dmlm": ("dmlm", "aggregate"),
}
HORIZON = 30  # steps that policies are priced and measured on


class GroupErrors(Record):
    """The Bayesian attack's, on the person whom the true counts give away most."""

    distance: float
    jensen_shannon: float  # its distance to the truth
    moved: float  # the Jensen-Shannon divergence from the prior, which is the attacker's gain


class GroupPoint(Record):
    mechanism: str
    distortion: float  # the mean distance between true and released counts, under the model
    distortion_on_traces: float
    aggregate_bits_per_step: float
    aggregate_bits_per_step_se: float
    worst_user_bits_per_step: float
    worst_user_bits_per_step_se: float
    attack: GroupErrors


@dataclass(frozen=True, eq=False)
class GroupAttack:
    places: Ints  # where each person really was: (runs, steps, people)
    priors: Floats  # (people, places)
    distances: Floats  # between places

    @cached_property
    def counts(self) -> Ints:
        counts: Ints = np.eye(len(self.distances), dtype=np.int64)[self.places].sum(axis=2)
        return counts

    @cached_property
    def target(self) -> int:
        people = range(len(self.priors))
        falls = [
            self.errors(0 * self.counts, person).distance
            - self.errors(self.counts, person).distance
            for person in people
        ]
        return int(np.argmax(falls))

    def errors(self, released: Floats | Ints, person: int | None = None) -> GroupErrors:
        """Releases of nothing but zeros give the errors of the prior alone."""
        person = self.target if person is None else person
        truth, prior = self.places[:, :, person].ravel(), self.priors[person]
        beliefs = share_posterior(prior, released.reshape(len(truth), -1).astype(np.float64))
        distance, apart = belief_errors(beliefs, truth, self.distances[truth])
        moved = jensen_shannon(beliefs, prior).mean()
        return GroupErrors(distance=distance, jensen_shannon=apart, moved=moved)

    def distortion(self, released: Floats | Ints) -> float:
        return float(np.linalg.norm(released - self.counts, axis=2).mean())


def fit_group(paths: Ints, places: int) -> FiniteModel:
    """A chain for each person, from their places shaped (people, steps)."""
    chains = (fit_movement(path[None], places) for path in paths)
    return FiniteModel(tuple(Group(1, *chain) for chain in chains), places)


def silent_distortion(model: FiniteModel) -> float:
    """That of the best release which ignores the counts. Beyond it nothing need leak."""
    laws = model.law_of_counts(model.chain.laws(HORIZON))
    return float((laws @ model.distortion).min(axis=1).mean())


def group_points(
    model: FiniteModel,
    attack: GroupAttack,
    settings: Sequence[tuple[str, float]],
    seed: int,
    share: float,
) -> Iterator[GroupPoint]:
    """`settings` are mechanisms and distortions. `share` scales the training and measuring."""
    for name, distortion in tracked("Solving a small group's model", settings):
        solver, objective = MECHANISMS[name]
        problem = Problem(model, objective, Target(distortion, HORIZON), seed, share)
        policy = best_policy(problem)[1] if solver == "auto" else SOLVERS[solver](problem)
        scores = score(policy, problem.rng(2), share)
        released = run(policy, attack.places, problem.rng(4).random)
        yield GroupPoint(
            mechanism=name,
            distortion=scores.distortion.mean,
            distortion_on_traces=attack.distortion(released),
            aggregate_bits_per_step=scores.aggregate.mean,
            aggregate_bits_per_step_se=scores.aggregate.error,
            worst_user_bits_per_step=scores.worst_user.mean,
            worst_user_bits_per_step_se=scores.worst_user.error,
            attack=attack.errors(released),
        )
