"""Spreads the pairs of a whole period over its steps."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse

from crowdveil.estimate.flow_readings import Readings
from crowdveil.estimate.gravity import along, raked, with_own
from crowdveil.estimate.neighbours import Neighbours
from crowdveil.estimate.shrinking import TINY, Pool, Reading, Values, sharpened, shrunk
from crowdveil.model.period import Period

_UNSEEN = (
    0.25  # the variance of a pair's share of a step about what its ends imply, over its square
)


def by_step(
    pairs: Values, variance: Values, steps: Readings, period: Period, rings: Neighbours
) -> Iterator[tuple[Values, Values]]:
    """Each step's means and variances."""
    ends, doubts = _ends(pairs, steps, period, rings)
    runs = [np.arange(period.steps)]
    slices, variances = pairs[None], variance[None]
    if "pairs" in steps.seen:
        runs = np.split(runs[0], np.flatnonzero(np.diff(steps.slice_of_step)) + 1)
        summed = np.add.reduceat(ends, [run[0] for run in runs])
        slices, variances = _slices(pairs, variance, summed, steps, period, rings)
    for run, mean, variance in zip(runs, slices, variances, strict=True):
        if len(run) == 1:
            yield mean, variance + steps.unevenness(mean)
            continue
        rows, columns, base = _spread(mean, ends[run])
        relative = variance / mean**2 + _UNSEEN
        for step, row, column in zip(run, rows, columns, strict=True):
            count = base * row[:, None] * column
            yield count, count * (1 + count * (relative + np.add.outer(*doubts[step])))


def _ends(
    pairs: Values, steps: Readings, period: Period, rings: Neighbours
) -> tuple[Values, Values]:
    """Trips by step, end and cell, and their variances over their squares."""
    seen, lengths = steps.seen, np.diff(period.edges).astype(np.float32)
    margins = np.array([pairs.sum(axis=1), pairs.sum(axis=0)])
    alike = _alike(period, np.arange(period.steps))
    prior = lengths / lengths.sum() * float(pairs.sum())
    pools = [partial(_others, [each]) for each in alike]
    for _ in range(2):
        prior = sharpened(prior, seen["totals"], pools)
    totals, _ = shrunk(prior, seen["totals"])
    both = np.stack([seen[end].values for end in ("origins", "destinations")], axis=1)
    reading = Reading(both, seen["origins"].sd, seen["origins"].laplace)
    own, near, _ = with_own(rings)
    ways: list[list[Pool]] = [[partial(along, near, 2)], [lambda each: each + each[:, ::-1]]]
    ways += [[time, partial(along, place, 2)] for time in alike for place in (own, near)]
    prior = (totals / totals.sum())[:, None, None] * margins + TINY
    mean, variance = shrunk(sharpened(prior, reading, [partial(_others, w) for w in ways]), reading)
    return mean, np.minimum(variance / mean**2, 1)


def _slices(
    pairs: Values,
    variance: Values,
    ends: Values,
    steps: Readings,
    period: Period,
    rings: Neighbours,
) -> tuple[Values, Values]:
    """Pairs by slice of time. What happened in one slice alone stays there."""
    reading = steps.seen["pairs"]
    apart = reading.surprises((ends[:, 0].sum(axis=1) / ends[:, 0].sum())[:, None, None] * pairs)
    usual = np.maximum(pairs - apart.sum(axis=0), pairs / 20)
    ends = np.maximum(ends - np.stack([apart.sum(axis=2), apart.sum(axis=1)], axis=1), ends / 20)
    rows, columns, base = _spread(usual, ends)
    prior = base * rows[:, :, None] * columns[:, None, :] + apart + TINY
    del apart
    firsts = np.unique(steps.slice_of_step, return_index=True)[1]
    pools = [partial(_others, [each]) for each in _alike(period, firsts)]
    mean, own = shrunk(sharpened(prior, reading, pools), reading)
    # The slices and the period meet, and the less certain gives way.
    gain = own / (own.sum(axis=0) + variance + TINY)
    return np.maximum(mean + gain * (pairs - mean.sum(axis=0)), mean / 20), own


def _spread(pairs: Values, ends: Values) -> tuple[Values, Values, Values]:
    """Factors of rows and of columns by step, and what they multiply, so that the steps have
    their ends and add up to the pairs."""
    base = pairs
    for _ in range(3):
        rows, columns = raked(base, ends[:, 0], ends[:, 1])
        base = pairs / (rows.T @ columns + 1e-20)
    return rows, columns, base


def _alike(period: Period, steps: np.ndarray) -> list[Pool]:
    """Sums over these steps: those next to each, at its time of day, in its day, and at its time
    on days of its kind."""
    slot, day = period.slot_of_step[steps], period.day_of_step[steps]
    nearby = sparse.diags_array(
        [0.3, 1, 1, 1, 0.3], offsets=range(-2, 3), shape=(len(steps) + 2,) * 2
    )
    pools: list[Pool] = [partial(along, nearby.tocsr()[: len(steps), : len(steps)], 0)]
    for labels in (slot, day, 2 * slot + (period.weekday_of_step[steps] > 4)):
        kinds, labels = np.unique(labels, return_inverse=True)
        if 1 < len(kinds) < len(steps):
            members = sparse.csr_array((np.ones(len(steps)), (labels, np.arange(len(steps)))))
            pools.append(partial(lambda m, own, of: along(m, 0, of)[own], members, labels))
    return pools


def _others(sums: list[Pool], values: Values) -> Values:
    total = values
    for summed in sums:
        total = summed(total)
    return np.asarray(total - values)
