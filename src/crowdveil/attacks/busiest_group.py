"""The small group that `compare` takes from a crowd: its most active people and their places."""

import numpy as np

from crowdveil.attacks.localisation import History
from crowdveil.attacks.small_group import (
    GroupAttack,
    GroupErrors,
    GroupPoint,
    fit_group,
    group_points,
    silent_distortion,
)
from crowdveil.attacks.tracks import Crowd, Tracks
from crowdveil.leakage.paths import Paths
from crowdveil.model.arrays import Ints
from crowdveil.model.manifest import Record

_PEOPLE, _CELLS = 3, 2  # EoPDPR's filter has (cells + 1)² states for each person
_DISTORTIONS = (0.2, 0.45, 0.7)  # as shares of the distortion of saying nothing
_SHARE, _RUNS, _MOST_STEPS = 0.15, 20, 500
_LEAST_MOVEMENT = 0.02


class SmallGroupCurves(Record):
    """An attack's `distance` is its chance of naming the wrong place."""

    people: int
    cells: int  # everywhere else, and absence, is one more place
    fitted_on: str
    prior_alone: GroupErrors
    true_counts: GroupErrors
    points: list[GroupPoint]


def compare_on_busiest(
    crowd: Crowd, history: History | None, mechanisms: list[str], seed: int
) -> SmallGroupCurves | str:
    """The curves, or why there are none."""
    known = crowd.sample if history is None else history.tracks
    activity = np.minimum(known.sizes, crowd.sample.sizes)
    people = np.argsort(-activity, kind="stable")[: min(_PEOPLE, np.count_nonzero(activity))]
    past = known.take(people)
    past = past.during(int(past.step.min()), int(past.step.max()) + 1)
    cells = _paths(past).busiest()[0][:_CELLS]
    before, places = _paths(past).among(cells), len(cells) + 1
    model = fit_group(before, places)
    silent = silent_distortion(model)
    if silent < _LEAST_MOVEMENT:
        return "The most active people hardly move, so there is nothing for a model to hide."
    now: Ints = _paths(crowd.sample.take(people)).among(cells).T[:_MOST_STEPS]
    priors = np.array([group.start for group in model.groups])
    attack = GroupAttack(np.tile(now, (_RUNS, 1, 1)), priors, 1 - np.eye(places))
    settings = [(name, share * silent) for name in mechanisms for share in _DISTORTIONS]
    return SmallGroupCurves(
        people=len(people),
        cells=len(cells),
        fitted_on="the period itself" if history is None else "the history",
        prior_alone=attack.errors(0 * attack.counts),
        true_counts=attack.errors(attack.counts),
        points=list(group_points(model, attack, settings, seed, _SHARE)),
    )


def _paths(tracks: Tracks) -> Paths:
    return Paths(tracks.person, tracks.step, tracks.cell, *tracks.shape)
