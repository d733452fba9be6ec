"""Turns a change into people by step and cell.

A change is seldom even. Its cells, its steps and its single counts each keep as much of their own
difference as passes their noise, and so does its rim.
"""

import numpy as np

from crowdveil.estimate.extents import Change
from crowdveil.estimate.remainder import MULTIPLIED, Remainder, within
from crowdveil.model.arrays import Floats

_UNEVEN = np.array([0.0, 0.1, 0.3, 0.6, 1.2])  # how far the parts may differ, beside the size
_UNEVEN_PRIOR = np.log([0.3, 0.25, 0.25, 0.15, 0.05])


def fit(change: Change, remainder: Remainder) -> None:
    block, reach, size, chance = change.block, change.reach, change.size, change.chance
    in_time, in_space = change.inside[0], np.outer(*change.inside[1:])
    seen = remainder.seen(block.steps)
    # A drop to nothing is nearly even, since no part of it can drop further.
    spread = size if size > 0 else -size * np.clip(1.2 + size, 0.2, 0.7)

    def differences(terms: Floats, inside: Floats) -> Floats:
        excess, information = terms[change.kind]
        excess = excess - size * inside * information * seen
        inner = _shrunk(excess, information * seen, spread**2 * inside)
        return inner + _shrunk(excess, information * seen, (spread / 2) ** 2 * _rim(inside))

    of_places = differences(remainder.by_place(reach._replace(steps=block.steps)), in_space)
    of_steps = differences(remainder.by_step(block._replace(steps=reach.steps)), in_time)
    for piece in remainder.pieces(reach):
        own = np.s_[..., within(piece.steps, reach.steps), None, None]
        shape = piece.expected if change.kind == MULTIPLIED else 1.0
        inside = in_time[own] * in_space
        people, variance = in_time[own] * of_places[:, None] + of_steps[own] * in_space
        people = shape * (people + size * inside)
        variance = shape**2 * (
            variance + inside * (1 / change.information + (1 - inside) * size**2)
        )
        excess = (piece.excess - seen * people) * piece.precision
        single = _shrunk(excess, seen * piece.precision, (spread * shape) ** 2 * inside)
        people += single[0]  # It may fall below zero here, as clipping would add people.
        # Newcomers also come and go by chance.
        variance += single[1] + np.maximum(people, 0) + (1 - chance) * people**2
        remainder.add(reach._replace(steps=piece.steps), chance * people, chance * variance)


def _rim(inside: Floats) -> Floats:
    """How far each entry lies next to the change and not in it."""
    near = inside
    for axis in range(inside.ndim):
        near = near.swapaxes(0, axis)
        padded = np.concatenate([near[:1], near, near[-1:]])
        near = np.maximum(near, np.maximum(padded[2:], padded[:-2])).swapaxes(0, axis)
    return near - inside


def _shrunk(excess: Floats, information: Floats, scale: Floats) -> Floats:
    """Posterior means and variances of effects whose prior variance is a multiple of `scale`."""
    some = np.s_[:: 1 + scale.size // 20_000]  # So many tell the multiple well enough.
    priors = np.multiply.outer(_UNEVEN**2, scale.ravel()[some])
    narrowing = 1 + priors * information.ravel()[some]
    fits = (excess.ravel()[some] ** 2 * priors / narrowing - np.log(narrowing)).sum(axis=1) / 2
    weights = np.exp(fits + _UNEVEN_PRIOR - fits.max())
    variance = np.zeros_like(scale)
    for weight, multiple in zip(weights / weights.sum(), _UNEVEN**2, strict=True):
        if weight > 1e-3 and multiple:
            variance += weight * multiple * scale / (1 + multiple * scale * information)
    return np.array([variance * excess, variance])
