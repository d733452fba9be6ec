"""A solved mechanism, as its users hold, store and run it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crowdveil.leakage.finite.eopdpr import Eopdpr
from crowdveil.leakage.finite.running import Runner
from crowdveil.leakage.finite.solvers import AnyPolicy
from crowdveil.leakage.finite.storage import policy_arrays, policy_from
from crowdveil.leakage.uniforms import system_uniforms
from crowdveil.model.arrays import Ints
from crowdveil.model.display import Facts
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_file, staged
from crowdveil.store.array_files import stored_arrays

FORMAT_VERSION = 1
PROTECTION = (
    "This is not differential privacy: it limits what an observer learns on average about people "
    "who move as the model says, and protects neither other movement nor the head count."
)


class Policy(Facts):
    """A mechanism for a finite model, run one step at a time. It is not differentially private.

    Made by `solve`, or opened with `open_policy`.
    """

    def __init__(self, policy: AnyPolicy) -> None:
        self._policy = policy
        self.reset()

    def reset(self) -> None:
        """Forgets the releases so far, to begin another run."""
        self._runner: Runner | None = None
        self._own_releases: Ints | None = None

    def step(
        self, counts: Sequence[int] | None = None, *, places: Sequence[int] | None = None
    ) -> list[int]:
        """The counts to release at the next step, drawn with the operating system's randomness.

        Args:
            counts: The true number of people in each place.
            places: Instead, each person's place from 0, in the order of the model's groups.
                An `eopdpr` policy needs this form.
        """
        policy, model = self._policy, self._policy.model
        if (counts is None) == (places is None):
            raise InputError("Give either the counts or each person's place.")
        if places is not None:
            where = _whole(places, "places", model.people, model.places - 1)
            true = np.bincount(where, minlength=model.places)
        else:
            true = _whole(counts, "counts", model.places, model.people)
            if true.sum() != model.people:
                raise InputError(f"The counts sum to {true.sum()}, not to {model.people} people.")
        if isinstance(policy, Eopdpr):
            if places is None:
                raise InputError("eopdpr distorts each person's own trace, so give `places`.")
            self._own_releases = policy.release(where, self._own_releases, system_uniforms)
            released = np.bincount(self._own_releases, minlength=model.places)
        else:
            self._runner = self._runner or Runner(policy)
            (released,) = self._runner.step(true[None], system_uniforms)
        return [int(count) for count in released]

    def save(self, file: str | os.PathLike[str]) -> None:
        """Writes the policy and its model as a NumPy archive of numbers. A run is not saved."""
        check_file(Path(file))
        arrays: dict[str, Any] = {"format_version": FORMAT_VERSION, **policy_arrays(self._policy)}
        with staged(Path(file)) as draft, draft.open("wb") as archive:
            np.savez_compressed(archive, **arrays)

    def _title(self) -> str:
        return f"Policy. {PROTECTION}"

    def _facts(self) -> dict[str, str]:
        model = self._policy.model
        return {
            "People": f"{model.people:,}",
            "Places": f"{model.places:,}",
            "Solved for": f"{len(self._policy.prices):,} steps",
        }


def open_policy(file: str | os.PathLike[str]) -> Policy:
    """Opens a policy that `solve` saved. The file holds only numbers, so no code is run.

    Args:
        file: The `output` of `solve`, or a file that `Policy.save` wrote.

    Example:
        >>> moves = [[0.9, 0.1], [0.2, 0.8]]
        >>> model = {"groups": [{"people": 3, "start": [0.5, 0.5], "transition": moves}]}
        >>> _ = crowdveil.solve(model, distortion=0, steps=3, output="policy.npz")
        >>> crowdveil.open_policy("policy.npz").step([2, 1])
        [2, 1]
    """
    if not Path(file).is_file():
        raise InputError(f"There is no file {file}.")
    with stored_arrays(Path(file), "policy", ("format_version", FORMAT_VERSION)) as arrays:
        policy = Policy(policy_from(arrays))
        policy.step(places=[0] * policy._policy.model.people)  # Do its arrays fit together?
    policy.reset()
    return policy


def _whole(values: object, name: str, length: int, most: int) -> Ints:
    try:
        numbers = np.array(values, float)
    except (TypeError, ValueError):
        numbers = np.zeros(0)
    if numbers.shape != (length,) or not np.isin(numbers, np.arange(most + 1)).all():
        raise InputError(f"`{name}` must be {length} whole numbers from 0 to {most}.")
    return numbers.astype(np.int64)
