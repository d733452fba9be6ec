"""The arguments of `solve`, checked before any work is done."""

import math
import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from pathlib import Path

from crowdveil.leakage.finite.calibration import MAX_STEPS, Target
from crowdveil.leakage.finite.model_file import Model, read_model
from crowdveil.leakage.finite.solvers import SOLVERS, Problem
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_file

ACTOR_CRITICS = ("a2c", "a3c")
LEARNED = (*ACTOR_CRITICS, "adversarial")
_MOST = {"updates": 10_000_000, "workers": 64}
_TAKEN_BY = {"updates": LEARNED, "workers": ("a3c",)}


@dataclass(frozen=True, kw_only=True)
class TrainingRequest:
    """The arguments of `solve` with the same names."""

    preset: str | None
    updates: int | None
    workers: int | None
    time_limit: float | None
    checkpoint: str | os.PathLike[str] | None
    resume: bool
    plot: str | os.PathLike[str] | None

    def check(self, solver: str) -> None:
        names = ("auto", *SOLVERS, *LEARNED)
        if solver not in names:
            raise InputError(f"--solver must be one of {', '.join(names)}, not {solver!r}.")
        for field in fields(self):
            value, takers = getattr(self, field.name), _TAKEN_BY.get(field.name, ACTOR_CRITICS)
            if value is not None and value is not False and solver not in takers:
                raise InputError(
                    f"--{field.name.replace('_', '-')} goes with --solver {' or '.join(takers)}. "
                    "Leave it out, or use that."
                )
        if self.preset not in (None, "tuned", "paper"):
            raise InputError(f"--preset must be tuned or paper, not {self.preset!r}.")
        for name, most in _MOST.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and 1 <= int(value) <= most):
                raise InputError(
                    f"--{name} must be a whole number from 1 to {most:,}, not {value!r}."
                )
        limit = self.time_limit
        if limit is not None and not (isinstance(limit, Real) and 0 < limit <= math.inf):
            raise InputError(f"--time-limit must be a positive number of seconds, not {limit!r}.")
        if self.resume and self.checkpoint is None:
            raise InputError("--resume needs the --checkpoint to resume from.")
        if self.checkpoint is not None and not self.resume and Path(self.checkpoint).exists():
            raise InputError(
                f"{self.checkpoint} already exists. Add --resume to go on from it, or name a new "
                "--checkpoint."
            )
        if self.plot is not None and Path(self.plot).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--plot writes a web page, so name it *.html, not {self.plot}.")


def checked_problem(
    model: Model, objective: str, distortion: float, steps: int, each_step: bool, seed: int | None
) -> Problem:
    if not (isinstance(distortion, Real) and 0 <= distortion < math.inf):
        raise InputError(
            f"--distortion {distortion!r} cannot be met: it is a distance, so give a finite "
            "number from 0."
        )
    if not (isinstance(steps, Integral) and 1 <= steps <= MAX_STEPS):
        raise InputError(f"--steps must be a whole number from 1 to {MAX_STEPS:,}, not {steps!r}.")
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"--seed must be a whole number from 0, not {seed!r}.")
    finite, target = read_model(model), Target(float(distortion), int(steps), each_step)
    return Problem(finite, objective, target, secrets.randbits(64) if seed is None else seed)


def check_files(model: Model, outputs: Mapping[str, str | os.PathLike[str] | None]) -> None:
    taken = {} if isinstance(model, Mapping) else {Path(model).resolve(): "the model"}
    for option, name in outputs.items():
        if name is not None:
            check_file(Path(name))
            if (file := Path(name).resolve()) in taken:
                raise InputError(f"{name} is {taken[file]}. Give {option} another file.")
            taken[file] = f"the {option}"
