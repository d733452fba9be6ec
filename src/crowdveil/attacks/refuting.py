"""Runs a mechanism again and again on two neighbouring inputs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np

from crowdveil.attacks.canaries import canary_traces, collect_outputs
from crowdveil.model.area import Area, unpack
from crowdveil.model.arrays import Floats
from crowdveil.model.errors import InputError
from crowdveil.model.unit import Unit
from crowdveil.releases.result import Release


def outputs_of(mechanism: Any, inputs: Any, unit: Unit, max_steps: int | None, runs: int) -> Floats:
    if isinstance(inputs, Area):
        grid, period = unpack(inputs)
        inputs = canary_traces(grid, period, unit, max_steps)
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
        return {"measured": made.measured, "estimates": vars(made.estimates)}
    return output


@contextmanager
def quiet() -> Iterator[None]:
    """Thousands of runs would each repeat the same warnings."""
    log = logging.getLogger("crowdveil")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
