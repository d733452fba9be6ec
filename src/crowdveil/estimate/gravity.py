"""Trips by pair over a whole period: a gravity model, corrected by the pairs' own readings."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import scipy  # Its slow parts load when they are used, and a release of counts uses none.
from scipy import sparse

from crowdveil.estimate.neighbours import Neighbours
from crowdveil.estimate.shrinking import TINY, Pool, Reading, Values, sharpened, shrunk

_STIFFNESS = 10.0  # against bends in the logarithm of the decay with distance


def along(weights: sparse.csr_array, axis: int, values: Values) -> Values:
    moved = np.moveaxis(values, axis, 0)
    product: Values = weights.astype(values.dtype) @ moved.reshape(len(moved), -1)
    return np.moveaxis(product.reshape(-1, *moved.shape[1:]), 0, axis)


def with_own(rings: Neighbours) -> tuple[sparse.csr_array, ...]:
    """Weights of each cell alone, of it and its first ring, and of both rings."""
    own = sparse.eye_array(rings.near.shape[0], format="csr")
    return own, own + 3 * rings.near, own + 6 * rings.near + 6 * rings.around


def raked(pairs: Values, origins: Values, destinations: Values) -> tuple[Values, Values]:
    """Factors for rows and for columns that give the pairs each of these sets of margins."""
    columns = np.ones_like(destinations)
    for _ in range(6):
        rows = origins / (columns @ pairs.T + TINY)
        columns = destinations / (rows @ pairs + TINY)
    return rows, columns


def pairs_of(
    seen: Mapping[str, Reading], total: float, lost: float, bands: np.ndarray, rings: Neighbours
) -> tuple[Values, Values]:
    """The mean and variance of each pair. `lost` is the share of the trips that weights took."""
    pairs, decay = seen["pairs"], np.zeros(len(seen["distances"].values))
    sums: dict[str, Pool] = {
        "origins": partial(np.sum, axis=1),
        "destinations": partial(np.sum, axis=0),
        "distances": lambda values: np.bincount(bands.ravel(), values.ravel(), len(decay)),
    }
    prior = np.full(bands.shape, total / bands.size, np.float32)
    for turn in range(3):
        # A new route is kept out of the margins that the model spreads, or it would count twice.
        apart = pairs.values - prior
        apart *= bool(turn) and apart > pairs.reach(prior.size) + 3 * prior
        *ends, distances = (_read(seen, name, sums[name], prior, apart, turn) for name in sums)
        spread = max(total - float(apart.sum()), total / 100)
        values, variances = np.stack(ends, axis=1)
        (origins, destinations), doubts = _margins(values, variances, spread, rings)
        for _ in range(3):
            prior = np.exp(decay - decay.max()).astype(np.float32)[bands] + TINY
            rows, columns = raked(prior, origins, destinations)
            prior *= rows[:, None]
            prior *= columns
            decay = _decay(decay, sums["distances"](prior), *distances)
        prior += TINY
    # Nor does it say anything of its neighbours, unless the model had expected a part of it.
    usual = replace(pairs, values=pairs.values - apart * (apart > 10 * prior))
    prior = sharpened(prior, usual, _pools(rings))
    del apart, usual
    mean, variance = shrunk(prior, pairs)
    mean = np.maximum(_with_total(mean, variance, total), TINY)
    # As far as a pair leans on its prior, it shares the errors of the margins that made that.
    variance += (mean * np.maximum(1 - variance / pairs.sd**2, 0)) ** 2 * np.add.outer(*doubts)
    # Those who made a new route may have lost none of their weight.
    return mean, variance + (lost * np.maximum(mean - 2 * prior, 0)) ** 2


def _read(
    seen: Mapping[str, Reading], name: str, summed: Pool, prior: Values, apart: Values, turn: int
) -> tuple[Values, Values]:
    """Sums and their variances, from their own readings and from the pairs that are in them.

    Once there is a model, pairs count for what it expects of them, so empty ones add no noise.
    """
    pairs, own = seen["pairs"], seen[name]
    rest = pairs.values - apart
    value, variance = summed(rest), summed(np.ones_like(prior)) * pairs.sd**2 + TINY
    if turn:
        trust = pairs.trust(prior)
        total, known = summed(prior).astype(float), summed(trust * prior).astype(float) + 1e-30
        better = (total**2 / known < variance) & (known > 1e-25)
        value = np.where(better, total * summed(trust * rest) / known, value)
        variance = np.where(better, total**2 / known, variance)
    gain = variance.astype(float) / (variance + own.sd**2)
    return value + gain * (own.values - summed(apart) - value), gain * own.sd**2 + TINY


def _margins(
    values: Values, variances: Values, total: float, rings: Neighbours
) -> tuple[Values, Values]:
    """Trips leaving and entering each cell, drawn toward each other and toward the cells about.
    Also their variances over their squares."""
    sd, other = np.sqrt(variances), values[::-1]
    noise = float(np.median(sd))
    near, around = (along(ring, 1, values + other) / 2 for ring in (rings.near, rings.around))
    guesses = other, near, (near + around) / 2, np.sqrt(other.clip(0) * near.clip(0))
    # With the noise cut off, a guess can be zero over water and right in town.
    cut = np.array([(each - sds * noise).clip(0) for each in guesses for sds in (0, 0.5, 2)])
    rough = np.maximum(other, near).clip(0)
    trust = 1 / np.sqrt(variances + rough + 0.1 * rough**2)
    shares, _ = scipy.optimize.nnls((cut * trust).reshape(len(cut), -1).T, (values * trust).ravel())
    prior = np.tensordot(shares, cut, 1) + 0.01 * min(noise, total / len(sd[0]))
    mean, variance = shrunk(prior / sd, Reading(values / sd, 1.0), 0.1)
    return np.array(
        [_with_total(*each, total) for each in zip(mean * sd, variance * variances, strict=True)],
        np.float32,
    ), np.minimum(variance / mean**2, 1).astype(np.float32)


def _with_total(mean: Values, variance: Values, total: float) -> Values:
    """Those that are least certain for their size give way, as their errors go the same way."""
    leeway = np.minimum(variance / mean**2, 4) + 4e-4
    for _ in range(3):
        step = (total - float(mean.sum())) / (float(np.vdot(mean, leeway)) + TINY)
        mean = mean * np.exp(np.clip(step * leeway, -1, 1))
    return np.asarray(mean * (total / float(mean.sum())))


def _decay(decay: Values, fitted: Values, values: Values, variances: Values) -> Values:
    """Newton's steps toward a smooth curve that gives each band of distance its trips."""
    bends = np.diff(np.eye(len(decay)), 2, axis=0)
    bends[:1] *= 0.2  # Trips within a cell follow a rule of their own.
    stiff = _STIFFNESS * bends.T @ bends + 0.01 * (np.eye(len(decay)) - 1 / len(decay))
    moved = decay.copy()
    for _ in range(8):
        now = fitted * np.exp(moved - decay)
        trust = now / (variances + now + (0.02 * now) ** 2)
        slope = trust * (values - now) - stiff @ moved
        moved += np.clip(np.linalg.solve(stiff + np.diag(trust * now + 0.05), slope), -1, 1)
    return moved


def _pools(rings: Neighbours) -> list[Pool]:
    """The pairs about a pair, and its reverse with the pairs about that."""

    def about(rows: sparse.csr_array, columns: sparse.csr_array, back: bool, of: Values) -> Values:
        total = np.ascontiguousarray(along(columns, 1, along(rows, 0, of.T if back else of)))
        if not back:
            return np.asarray(total - of)
        itself = sparse.coo_array(rows.multiply(columns.T))
        total[itself.coords] -= itself.data * of[itself.coords]
        return total

    own, near, wide = with_own(rings)
    ahead = [(near, own), (own, near), (near, near), (wide, wide)]
    return [partial(about, *each, False) for each in ahead] + [
        partial(about, each, each, True) for each in (own, near)
    ]
