"""`audit_epsilon`: tries to refute a mechanism's claim of differential privacy."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

from crowdveil.attacks.epsilon_bound import LEAST_RUNS, bound_epsilon
from crowdveil.attacks.refuting import outputs_of, quiet
from crowdveil.attacks.result import EpsilonAudit
from crowdveil.model.area import Area
from crowdveil.model.errors import InputError
from crowdveil.model.unit import Unit

_MOST_RUNS = 10_000_000


def audit_epsilon(
    mechanism: Callable[[Any], object],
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

    Example:
        >>> crowdveil.audit_epsilon(lambda count: count, (100, 101), epsilon=1, runs=200).refuted
        True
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
    with quiet():
        outputs = outputs_of(mechanism, inputs, Unit.parse(unit), max_steps, runs)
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
