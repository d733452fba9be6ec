"""Spreads the pairs of a whole period over its steps."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from crowdveil.estimate.flow_readings import Readings
from crowdveil.estimate.gravity import along, raked, with_own
from crowdveil.estimate.intervals import nonnegative
from crowdveil.estimate.neighbours import Neighbours
from crowdveil.estimate.shrinking import TINY, Pool, Reading, Values, sharpened, shrunk
from crowdveil.model.period import Period

_CALM = 1.5  # Steps differ less from their period than pairs do from a gravity model.
_UNSEEN = 0.05  # the variance of a pair about what a step's ends imply, over its square


def by_step(
    pairs: Values, variance: Values, steps: Readings, period: Period, rings: Neighbours
) -> Iterator[tuple[Values, Values]]:
    """Each step's means and variances."""
    seen, every = steps.seen, np.arange(period.steps)
    alike = _alike(period, every)
    prior = np.diff(period.edges).astype(np.float32) * (pairs.sum() / (period.end - period.start))
    for _ in range(2):
        prior = sharpened(prior, seen["totals"], [partial(_others, [each]) for each in alike])
    shares, _ = shrunk(prior, seen["totals"])
    shares /= shares.sum()
    both = np.stack([seen["origins"].values, seen["destinations"].values], axis=1)
    read = replace(seen["origins"], values=both)
    if "pairs" not in seen:
        yield from _within(pairs, variance, *_ends(pairs, shares, read, period, rings))
        return
    firsts = np.unique(steps.slice_of_step, return_index=True)[1]
    runs, of_slices = np.split(every, firsts[1:]), np.add.reduceat(shares, firsts)
    # What happened in one slice alone is set aside, and put back at its measured size.
    slices = replace(seen["pairs"], values=seen["pairs"].values.copy())
    usual = pairs.copy()
    bursts: list[list[tuple[int, int, float, float]]] = [[] for _ in every]
    for at, origin, to, size in _bursts(pairs, of_slices, slices):
        slices.values[at, origin, to] -= size
        size = min(size, 0.98 * usual[origin, to])
        usual[origin, to] -= size
        expected = shares[runs[at]] * (usual[origin].sum() + usual[:, to].sum())
        excess = (both[runs[at], 0, origin] + both[runs[at], 1, to] - expected) / 2
        for step, count in zip(
            runs[at], nonnegative(excess + (size - excess.sum()) / len(excess)), strict=True
        ):
            both[step, [0, 1], [origin, to]] -= count
            noise = slices.sd**2 + (len(excess) > 1) * read.sd**2 / 2 + (steps.lost * count) ** 2
            bursts[step].append((origin, to, count, noise))
    ends, doubts = _ends(usual, shares, read, period, rings)
    rows, columns, base = _spread(usual, np.add.reduceat(ends, firsts))
    prior = base * rows[:, :, None] * columns[:, None, :] + TINY
    pools = [partial(_others, [each]) for each in _alike(period, firsts)]
    means, own = shrunk(sharpened(prior, slices, pools), slices, calm=_CALM)
    # The slices and the period meet, and the less certain gives way.
    gap = (usual - means.sum(axis=0)) / (own.sum(axis=0) + variance + TINY)
    means = np.maximum(means + own * gap, means / 20)
    means *= usual.sum() / means.sum()
    for run, mean, doubt in zip(runs, means, own, strict=True):
        doubt += steps.unevenness(mean)
        for step, each in zip(run, _within(mean, doubt, ends[run], doubts[run]), strict=True):
            for origin, to, count, noise in bursts[step]:
                each[0][origin, to] += count
                each[1][origin, to] += noise
            yield each


def _bursts(
    pairs: Values, shares: Values, slices: Reading
) -> Iterator[tuple[int, int, int, float]]:
    """Slices in which a pair has far more than the rest of the period suggests, and how much."""
    large = np.nonzero(pairs > 2 * slices.sd)
    shares, read = np.minimum(shares, 0.9)[:, None], slices.values[:, large[0], large[1]]
    usual = np.maximum(pairs[large] - read, 0) * shares / (1 - shares)
    found = np.nonzero((read > slices.reach(read.size) + 3 * usual) & (read < 2 * pairs[large]))
    return zip(found[0], *(end[found[1]] for end in large), (read - usual)[found], strict=True)


def _ends(
    pairs: Values, shares: Values, read: Reading, period: Period, rings: Neighbours
) -> tuple[Values, Values]:
    """Trips by step, end and cell, and their variances over their squares."""
    own, near, _ = with_own(rings)
    alike = _alike(period, np.arange(period.steps))
    ways: list[list[Pool]] = [[partial(along, near, 2)], [lambda each: each + each[:, ::-1]]]
    ways += [[time, partial(along, place, 2)] for time in alike for place in (own, near)]
    prior = shares[:, None, None] * np.array([pairs.sum(axis=1), pairs.sum(axis=0)]) + TINY
    prior = sharpened(prior, read, [partial(_others, way) for way in ways])
    # A cell whose day or step is far from that, as when it is closed, gets what was measured.
    for block in (period.day_of_step, np.arange(period.steps)):
        _, firsts, block, lengths = np.unique(block, True, True, True)
        seen, expected = (
            np.add.reduceat(each.sum(axis=1), firsts) for each in (read.values, prior)
        )
        noise = np.sqrt(2 * lengths[:, None] * read.sd**2 + 2 * expected)
        far = (seen < expected / 2) & (expected - seen > 3.2 * noise)
        far |= (seen > 2 * expected) & (seen - expected > read.reach(seen.size) / read.sd * noise)
        prior *= np.where(far, np.maximum(seen, noise / 4) / expected, 1)[block, None]
    mean, variance = shrunk(prior, read, calm=_CALM)
    return mean, np.minimum(variance / mean**2, 1)


def _within(
    pairs: Values, variance: Values, ends: Values, doubts: Values
) -> Iterator[tuple[Values, Values]]:
    """The steps of a slice, of which only the ends were measured."""
    if len(ends) == 1:
        yield pairs, variance
        return
    rows, columns, base = _spread(pairs, ends)
    relative = variance / pairs**2 + _UNSEEN
    for row, column, doubt in zip(rows, columns, doubts, strict=True):
        count = base * row[:, None] * column
        yield count, count * (1 + count * (relative + np.add.outer(*doubt)))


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
