"""`audit_epsilon`: tries to refute a mechanism's claim of differential privacy."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from crowdveil.api.released import Release
from crowdveil.attacks.canaries import canary_traces, collect_outputs, presence_of
from crowdveil.attacks.epsilon_bound import LEAST_RUNS, bound_epsilon
from crowdveil.mechanisms.protocol import Measured, Mechanism
from crowdveil.model.area import Area, unpack
from crowdveil.model.arrays import Floats
from crowdveil.model.display import Facts
from crowdveil.model.errors import InputError
from crowdveil.model.unit import Unit
from crowdveil.privacy.noise_source import noise_source

_MOST_RUNS = 10_000_000


@dataclass(frozen=True, repr=False, kw_only=True)
class EpsilonAudit(Facts):
    """The true ε is at least `lower_bound`. That can refute a claim, and never confirm one."""

    lower_bound: float
    epsilon: float  # as claimed
    delta: float
    confidence: float
    runs: int  # on each input
    true_positive_rate: float  # how often the test named an input that it was given
    false_positive_rate: float  # and how often when it was given the other

    @property
    def refuted(self) -> bool:
        """A true claim is refuted with a chance of at most 1 − `confidence`."""
        return self.lower_bound > self.epsilon

    def _title(self) -> str:
        return "The claim is refuted" if self.refuted else "Not refuted, which is no proof"

    def _facts(self) -> dict[str, str]:
        return {
            "Claim": f"ε = {self.epsilon:g}, δ = {self.delta:g}",
            "Found": f"ε ≥ {math.floor(100 * self.lower_bound) / 100:.2f} with "
            f"{100 * self.confidence:g}% confidence, from {self.runs:,} runs on each input",
            "Evidence": f"a test named the right input in {self.true_positive_rate:.1%} of the "
            f"runs, and the wrong one in {self.false_positive_rate:.1%}",
        }


def audit_epsilon(
    mechanism: Callable[[Any], object] | Mechanism,
    inputs: tuple[Any, Any] | Area,
    *,
    epsilon: float,
    delta: float = 0.0,
    runs: int = 2000,
    confidence: float = 0.95,
    unit: str = "person",
    max_steps: int | None = None,
) -> EpsilonAudit:
    """Runs a mechanism many times on two neighbouring inputs, and bounds its ε from below.

    Args:
        mechanism: A function of one input, with fresh randomness in each call. It returns a
            number, an array, `None`, a dict of these, or a `Release`.
        inputs: Two neighbouring inputs of any kind, such as the counts `(100, 101)`. Or a small
            `Area`: the inputs are then Arrow tables of traces, with and without a canary.
        epsilon: The ε that is claimed.
        delta: The δ that is claimed.
        runs: On each input. A quarter choose the test, and the rest are counted.
        confidence: Of the bound.
        unit: With an area, what the canary is: a `"person"` or a `"person-day"`.
        max_steps: With an area, the steps that the canary is seen in. All, if left out.
    """
    checks = {
        "epsilon must be a number from 0 up": isinstance(epsilon, Real) and epsilon >= 0,
        "delta must be from 0 to below 1": isinstance(delta, Real) and 0 <= delta < 1,
        "confidence must be from 0.5 to below 1": isinstance(confidence, Real)
        and 0.5 <= confidence < 1,
        f"runs must be a whole number from {LEAST_RUNS} to {_MOST_RUNS:,}": isinstance(
            runs, Integral
        )
        and LEAST_RUNS <= runs <= _MOST_RUNS,
        "max_steps must be a whole number from 1 up": max_steps is None
        or (isinstance(max_steps, Integral) and max_steps >= 1),
    }
    for rule, kept in checks.items():
        if not kept:
            raise InputError(f"{rule}.")
    with _quiet():
        outputs = _outputs(mechanism, inputs, Unit.parse(unit), max_steps, runs)
    found = bound_epsilon(outputs, delta, confidence)
    return EpsilonAudit(
        lower_bound=found.lower_bound,
        epsilon=float(epsilon),
        delta=float(delta),
        confidence=float(confidence),
        runs=int(runs),
        true_positive_rate=found.true_positive_rate,
        false_positive_rate=found.false_positive_rate,
    )


def _outputs(mechanism: Any, inputs: Any, unit: Unit, max_steps: int | None, runs: int) -> Floats:
    if isinstance(inputs, Area):
        grid, period = unpack(inputs)
        inputs = canary_traces(grid, period, unit, max_steps)
        if hasattr(mechanism, "measure"):
            source = noise_source("builtin")
            with (
                presence_of(inputs[0], grid, period) as present,
                presence_of(inputs[1], grid, period) as absent,
            ):
                return collect_outputs(
                    lambda presence: mechanism.measure(presence, source), (present, absent), runs
                )
    if not (isinstance(inputs, tuple | list) and len(inputs) == 2):
        raise InputError("inputs must be a pair of neighbouring inputs, or a crowdveil.Area.")
    if not callable(mechanism):
        raise InputError("mechanism must be a function that takes one of the inputs.")
    return collect_outputs(lambda given: _public_part(mechanism(_own_copy(given))), inputs, runs)


def _own_copy(given: object) -> object:
    """A mechanism that adds its noise in place must not change the next run's input."""
    return deepcopy(given) if isinstance(given, np.ndarray | list | dict) else given


def _public_part(output: object) -> object:
    """The estimates should follow from the measurements, but that is part of the claim."""
    if isinstance(output, Release):
        made = output._publication
        measured = Measured(made.manifest, made.measurements, made.model)
        return {"measured": measured, "estimates": vars(made.estimates)}
    return output


@contextmanager
def _quiet() -> Iterator[None]:
    """Thousands of runs would each repeat the same warnings."""
    log = logging.getLogger("crowdveil")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
