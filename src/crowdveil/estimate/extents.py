"""Where a suspected change starts and stops, and how likely it is."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from crowdveil.estimate.remainder import ADDED, Block, Remainder, within
from crowdveil.estimate.scan import Judge, best_size
from crowdveil.model.arrays import Floats, Ints, Mask

# In log odds.
_DISTRICT = 4.0  # how much better a district must fit than the whole area
_CLOSURE = 1.5  # for a drop to nothing, beside one of any other size
_SURE = 50.0
FAINTEST = -2.5  # A change that is less likely than this is left out.
_EVERYWHERE = 5.0  # against people who turn up in every cell alike
_LOSSES = 1.5, 6.0  # what chance gives a block's losses, and the most that they add beyond that

_LEAST_SEEN = 0.4  # What happens on most days is no change: the other days are.


@dataclass(frozen=True)
class Change:
    block: Block  # its likeliest extent
    kind: int
    size: float  # people in each count, or a share of those expected
    information: float  # the inverse of that size's variance
    log_odds: float
    reach: Block  # the block and its surroundings
    inside: tuple[Floats, ...]  # the chance of each of their steps, rows and columns

    @property
    def chance(self) -> float:
        return float(special.expit(self.log_odds))


class _Side(NamedTuple):
    extent: slice
    inside: Floats
    cost: float  # in log odds, of not having known the ends beforehand


def locate(
    remainder: Remainder,
    judge: Judge,
    block: Block,
    kind: int,
    days: Ints,
    doubt: float,
    rivals: bool = True,
) -> Change:
    """Moves the block's six ends, in turn, to where they fit best."""
    whole, evidence = remainder.whole, remainder.evidence

    def side(axis: int, terms: Floats) -> _Side:
        """Changes often end with the period, and at midnight."""
        edges = np.arange(reach[axis].start, reach[axis].stop + 1)
        natural = (edges % len(days) == 0) & (axis == 0)
        if axis == 0 and days[-1] + 1 < len(days):
            natural |= days[edges % len(days)] != days[edges - 1]
        return _best_side(terms, judge, kind, block, axis, reach[axis], natural)

    for _ in range(4):
        before, reach = block, block.widened(0.6, whole)
        terms = remainder.by_step(block._replace(steps=reach.steps))
        steps = side(0, terms)
        block = block._replace(steps=steps.extent)
        places = remainder.by_place(reach._replace(steps=block.steps))
        rows = side(1, places[..., within(block.columns, reach.columns)].sum(axis=3))
        block = block._replace(rows=rows.extent)
        by_column = places[:, :, within(block.rows, reach.rows)].sum(axis=2)
        columns = side(2, by_column)
        block = block._replace(columns=columns.extent)
        sums = by_column[..., within(block.columns, reach.columns)].sum(axis=2)
        if before[1:] == whole[1:]:
            own, city = (judge.gain(each, kind, block.size) for each in (sums, places.sum((2, 3))))
            if own < city + _DISTRICT:
                cost = _EVERYWHERE / 2 * (kind == ADDED)
                rows, columns = (_Side(each, np.ones(each.stop), cost) for each in whole[1:])
                block = whole._replace(steps=block.steps)
                sums = terms[..., within(block.steps, reach.steps)].sum(axis=2)
        if block == before:
            break

    seen, (excess, information) = remainder.seen(block.steps), sums[kind] + [0, 1e-30]
    size = float(best_size(excess, information, kind)) / seen
    gain = judge.gain(sums, kind, block.size) / seen
    if kind != ADDED and size > 0 and gain > _SURE:  # Its usual limit only guards against noise.
        size = min(excess / information / seen, 20)
    if kind == ADDED:  # Under a tight cap one kept step stands for many, and is kept by luck.
        gain /= 1 + size * (evidence.luck / evidence.variance)[block.steps].mean() / 2
    against = doubt + rivals * judge.rivals(information, kind) - _CLOSURE * (size < -0.8)
    against += steps.cost + rows.cost + columns.cost
    cells = (cells := remainder.raster[block[1:]])[cells >= 0]
    if size > 0 and evidence.habits and remainder.surplus:  # People who stay long lose steps.
        read, variance = remainder.surplus.in_cells(cells)
        lost = (np.maximum(read, 0) ** 2 / variance).max() / 2
        against -= np.clip(lost - _LOSSES[0], 0, _LOSSES[1])
    if against + FAINTEST < gain < _SURE and block[1:] != whole[1:]:
        # A busy district is where a slight change of the whole area shows first.
        own = remainder.beside_the_city(block, kind)
        own[:, 0] *= own[kind, 0] * size > 0
        gain = min(gain, judge.gain(own, kind, block.size) / seen)
        if kind == ADDED:
            gain -= evidence.against_crowd(block.steps, cells, size, information * seen)
    odds = gain - against
    log_odds = float(min(odds, gain - 5)) if seen > _LEAST_SEEN else -np.inf
    inside = steps.inside, rows.inside, columns.inside
    return Change(block, kind, size, information * seen, log_odds, reach, inside)


def _best_side(
    terms: Floats, judge: Judge, kind: int, block: Block, axis: int, reach: slice, natural: Mask
) -> _Side:
    """Weighs every start in `reach` against the present stop, then every stop against the best."""
    stop, length = block[axis].stop - reach.start, block.shape[axis]
    running = np.zeros((2, 2, len(natural)))
    terms.cumsum(axis=2, out=running[..., 1:])
    prior = np.log(1 / length + natural * (1 - 1 / length) / 2)
    counts = np.arange(1, len(natural), dtype=np.float64) * (block.size // length)

    def weigh(sums: Floats, prior: Floats) -> tuple[int, Floats, float]:
        """Of ever longer extents: the best, the chance of reaching each, and the cost."""
        gains = judge.gain(sums, kind, counts[: len(prior)])
        best = int((gains + prior).argmax())
        reached = np.exp(gains + prior - gains[best])[::-1].cumsum()[::-1]
        return best + 1, reached / reached[0], -math.log(reached[0])

    backwards = np.s_[stop - 1 :: -1]
    length, earlier, cost = weigh(running[..., [stop]] - running[..., backwards], prior[backwards])
    start = stop - length
    length, later, more = weigh(
        running[..., start + 1 :] - running[..., [start]], prior[start + 1 :]
    )
    inside = np.ones(len(counts))
    inside[backwards] = earlier
    inside[start:] *= later
    start += reach.start
    return _Side(slice(start, start + length), inside, max(cost + more, 0))
