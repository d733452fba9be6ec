"""A policy and its model as named arrays of numbers. See docs/reference/stored-formats.md."""

from collections.abc import Mapping
from dataclasses import fields

import numpy as np

from crowdveil.leakage.finite.blahut import Myopic, Silent, Tilted
from crowdveil.leakage.finite.eopdpr import Eopdpr
from crowdveil.leakage.finite.laplace import Dmlm
from crowdveil.leakage.finite.learned import Actor, Remembering
from crowdveil.leakage.finite.model import FiniteModel, Group
from crowdveil.leakage.finite.network import Network
from crowdveil.leakage.finite.solvers import AnyPolicy
from crowdveil.model.arrays import Floats

# These names, and those of the classes' fields, are in users' files.
_KINDS: dict[str, type[AnyPolicy]] = {
    "tilted": Tilted,
    "myopic": Myopic,
    "silent": Silent,
    "network": Network,
    "dmlm": Dmlm,
    "eopdpr": Eopdpr,
    "actor": Actor,
    "remembering": Remembering,
}


def policy_arrays(policy: AnyPolicy) -> dict[str, Floats]:
    model = policy.model
    (kind,) = (name for name, made_by in _KINDS.items() if type(policy) is made_by)
    arrays = {f"{kind}.{name}": getattr(policy, name) for name in _array_fields(type(policy))}
    arrays["places"] = np.array([model.places])
    arrays["people"] = np.array([group.people for group in model.groups])
    for number, group in enumerate(model.groups):
        arrays |= {f"start.{number}": group.start, f"transition.{number}": group.transition}
    if model.distance is not None:
        arrays["distance"] = model.distance
    return arrays


def policy_from(arrays: Mapping[str, Floats]) -> AnyPolicy:
    groups = tuple(
        Group(int(people), arrays[f"start.{number}"], arrays[f"transition.{number}"])
        for number, people in enumerate(arrays["people"])
    )
    for chances in (each for group in groups for each in (group.start, group.transition)):
        if (chances < 0).any() or not np.allclose(chances.sum(axis=-1), 1, atol=1e-3):
            raise ValueError("its model's chances are negative, or do not sum to 1")
    model = FiniteModel(groups, int(arrays["places"][0]), arrays.get("distance"))
    (kind,) = (name for name in _KINDS if f"{name}.prices" in arrays)
    return _KINDS[kind](model, *(arrays[f"{kind}.{name}"] for name in _array_fields(_KINDS[kind])))


def flattened(arrays: Mapping[str, Floats]) -> dict[str, Floats]:
    """For a release, which stores only rows of numbers."""
    shapes = {f"{name}.shape": np.array(array.shape) for name, array in arrays.items()}
    return {name: array.astype(np.float64).ravel() for name, array in {**arrays, **shapes}.items()}


def reshaped(flat: Mapping[str, Floats]) -> dict[str, Floats]:
    return {
        name: values.reshape(flat[f"{name}.shape"].astype(np.int64))
        for name, values in flat.items()
        if f"{name}.shape" in flat
    }


def _array_fields(kind: type[AnyPolicy]) -> list[str]:
    return [field.name for field in fields(kind)[1:] if not field.name.startswith("_")]
