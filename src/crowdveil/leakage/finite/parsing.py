"""A finite model as users write it. See docs/reference/stored-formats.md."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from crowdveil.leakage.finite.model import FiniteModel, Group, refuse_too_many_states
from crowdveil.model.arrays import Floats
from crowdveil.model.errors import InputError

_ROUNDING = 1e-3  # Three times 0.3333 passes for 1.


def parse_model(fields: object) -> FiniteModel:
    fields = _with_keys(fields, "The model", needs={"groups"}, may={"distance", "places"})
    listed = fields["groups"]
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError("The model's `groups` must be a list of one or more groups.")
    parsed = [_group(group, f"Group {number}") for number, group in enumerate(listed, 1)]
    sizes = sorted({places for _, places in parsed})
    if len(sizes) > 1:
        raise InputError(f"The groups must share their places, but have {sizes} of them.")
    groups = tuple(group for group, _ in parsed)
    if fields.get("distance") is None:
        return FiniteModel(groups, sizes[0])
    if sum(group.people for group in groups) != 1:
        raise InputError(
            "Only a model of one person may give `distance`. For more people, distortion is the "
            "Euclidean distance between count vectors."
        )
    distance = _numbers(fields["distance"], "`distance`")
    if distance.shape != (sizes[0], sizes[0]):
        raise InputError(f"`distance` must be {sizes[0]} × {sizes[0]}: a row for each place.")
    return FiniteModel(groups, sizes[0], distance)


def lifted(people: int, start: Floats, transition: Floats) -> Group:
    """Movement of order n as a first-order chain on the last n places.

    `transition` has n + 1 axes, oldest first. `start` has n, or one if they stood still.
    """
    places, order = transition.shape[-1], transition.ndim - 1
    refuse_too_many_states([(people, places**order)])
    states = np.arange(places**order)
    kernel = np.zeros((len(states), len(states)))
    following = states[:, None] * places % len(states) + np.arange(places)
    kernel[states[:, None], following] = transition.reshape(-1, places)
    if start.ndim < order:
        standing = np.zeros((places,) * order)
        standing[(np.arange(places),) * order] = start
        start = standing
    return Group(people, start.ravel(), kernel)


def _group(fields: object, name: str) -> tuple[Group, int]:
    fields = _with_keys(fields, name, needs={"people", "start", "transition"}, may={"name"})
    people = fields["people"]
    if isinstance(people, bool) or not isinstance(people, Real) or people % 1 or people < 1:
        raise InputError(f"{name}: `people` must be a whole number from 1, not {people!r}.")
    transition = _numbers(fields["transition"], f"{name}: `transition`")
    if transition.ndim < 2 or len(set(transition.shape)) != 1 or len(transition) < 2:
        raise InputError(
            f"{name}: `transition` must be square, with a row and a column for each of two or "
            f"more places. Its shape is {transition.shape}."
        )
    start = _numbers(fields["start"], f"{name}: `start`")
    if start.shape not in (transition.shape[:1], transition.shape[1:]):
        raise InputError(
            f"{name}: `start` has the shape {start.shape}, but `transition` has "
            f"{len(transition)} places."
        )
    if abs(start.sum() - 1) > _ROUNDING:
        raise InputError(f"{name}: `start` must sum to 1, and sums to {start.sum():.6g}.")
    sums = transition.sum(axis=-1, keepdims=True)
    for row in np.argwhere(abs(sums - 1) > _ROUNDING)[:1]:
        raise InputError(
            f"{name}: each row of `transition` must sum to 1, and row "
            f"{', '.join(map(str, row[:-1] + 1))} sums to {sums[tuple(row)]:.6g}."
        )
    return lifted(int(float(people)), start / start.sum(), transition / sums), len(transition)


def _with_keys(fields: object, name: str, needs: set[str], may: set[str]) -> Mapping[str, Any]:
    if not isinstance(fields, Mapping):
        raise InputError(f"{name} must be a JSON object with {', '.join(sorted(needs))}.")
    if unknown := set(fields) - needs - may:
        raise InputError(
            f"{name} has the unknown key {min(map(str, unknown))!r}. "
            f"Its keys are {', '.join(sorted(needs | may))}."
        )
    if missing := needs - set(fields):
        raise InputError(f"{name} is missing `{min(missing)}`.")
    return fields


def _numbers(nested: Any, name: str) -> Floats:
    try:
        values = np.array(nested)
    except ValueError:
        raise InputError(f"{name} is ragged: its rows must all have the same length.") from None
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise InputError(f"{name} must hold only finite numbers.")
    if (values < 0).any():
        raise InputError(f"{name} has a negative entry, {values.min():g}.")
    return values.astype(np.float64)
