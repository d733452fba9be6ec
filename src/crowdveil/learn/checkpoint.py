"""The state of a training run, as a NumPy archive of numbers."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from crowdveil.leakage.finite.solvers import Problem
from crowdveil.model.errors import InputError
from crowdveil.model.output import staged
from crowdveil.store.array_files import stored_arrays

State = TypeVar("State")

_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    file: Path
    problem: Problem
    method: str  # all else that must be the same when training resumes

    def save(self, state: object) -> None:
        parts = {f"part.{n}": np.asarray(part) for n, part in enumerate(jax.tree.leaves(state))}
        arrays: dict[str, Any] = {"checkpoint_version": _VERSION, "of": self._digest(), **parts}
        with staged(self.file) as draft, draft.open("wb") as archive:
            np.savez(archive, **arrays)

    def load(self, like: State) -> State:
        """`like` has the same parts and shapes, except that an empty table may have grown."""
        if not self.file.is_file():
            raise InputError(f"There is no checkpoint {self.file}. Leave out --resume to begin.")
        fresh, tree = jax.tree.flatten(like)
        with stored_arrays(self.file, "checkpoint", ("checkpoint_version", _VERSION)) as arrays:
            if not np.array_equal(arrays["of"], self._digest()):
                raise InputError(
                    f"{self.file} is from another training. Resume with the same model, "
                    "--objective, --distortion, --steps, --solver, --preset and --workers."
                )
            parts = [
                arrays[f"part.{number}"].reshape(part.shape if part.size else (-1, *part.shape[1:]))
                if arrays[f"part.{number}"].size
                else part
                for number, part in enumerate(fresh)
            ]
        state: State = jax.tree.unflatten(tree, parts)
        return state

    def _digest(self) -> np.ndarray:
        problem, model = self.problem, self.problem.model
        groups = [(g.people, g.start.tolist(), g.transition.tolist()) for g in model.groups]
        target = problem.target.distortion, problem.target.steps
        text = repr((self.method, problem.objective, target, groups, model.distortion.tolist()))
        return np.frombuffer(hashlib.sha256(text.encode()).digest(), np.uint8)
