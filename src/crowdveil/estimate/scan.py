"""Looks at blocks of every size for more than their noise explains.

Blocks are windows on a pyramid that halves the raster, and the steps, again and again. They only
point the way: `extents` finds their exact ends.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from crowdveil.estimate.chunks import chunks
from crowdveil.estimate.remainder import MULTIPLIED, Remainder
from crowdveil.model.arrays import Floats, Ints

# By kind. People can be missing only where some were expected, and no more than those.
_SIZES = [(0.0, np.inf), (-1.0, 4.0)]
_MOST_OF_A_SCALE = 300


def best_size(excess: Floats, information: Floats, kind: int) -> Floats:
    least, most = _SIZES[kind]
    return np.minimum(np.maximum(excess / information, least), most)


def under_laplace(gain: Floats, draws: Floats | float) -> Floats:
    """A normal's gain as Chernoff's exponent for a sum of so many Laplace draws."""
    root = np.sqrt(1 + 4 * np.maximum(gain, 0) / draws)
    return np.asarray(draws * (root - 1 - np.log((1 + root) / 2)))


@dataclass(frozen=True)
class Judge:
    """Weighs the evidence for a change, in logs of likelihood."""

    information: Floats  # of the whole release, by kind
    heavy_tails: bool

    def gain(self, terms: Floats, kind: int, counts: Floats | float) -> Floats:
        """The log-likelihood ratio of the best size. The block holds that many `counts`."""
        excess, information = terms[kind, 0], terms[kind, 1] + 1e-30
        size = best_size(excess, information, kind)
        gain: Floats = size * (excess - size * information / 2)
        if self.heavy_tails:  # In a product, the busy cells outweigh the rest.
            gain = under_laplace(gain, counts**0.5 if kind == MULTIPLIED else counts)
        return gain

    def rivals(self, information: Floats, kind: int) -> Floats:
        """The log of how many such blocks the release holds, any of which noise could raise."""
        rivals: Floats = np.log(np.maximum(self.information[kind] / (information + 1e-30), 1))
        return rivals


def suspects(remainder: Remainder, judge: Judge, least: float) -> tuple[Floats, Ints, Ints]:
    """The blocks whose gain passes their rivals by `least`: by how much, their kinds, their ends.

    Ends are (blocks, 3, 2): the start and stop of the steps, rows and columns.
    """
    found = [(np.zeros(0), np.zeros(0, np.int64), np.zeros((0, 3, 2), np.int64))]
    sizes = np.array([side.stop for side in remainder.whole])[:, None]
    for series, districts, with_totals in _districts(remainder):
        terms, windows = _windows(series)
        for kind, (excess, information) in enumerate(terms):
            floor = 2 * max(least + float(judge.rivals(information.max(), kind)), 1)
            step, district = np.divmod(
                np.flatnonzero(excess * excess > floor * information), len(districts)
            )
            if not len(step):
                continue
            ends = np.concatenate([windows[step, None], districts[district]], axis=1)
            ends, some = np.minimum(ends, sizes), terms[..., step, district].astype(float)
            scores = judge.gain(some, kind, np.diff(ends).prod(axis=(1, 2)))
            scores -= judge.rivals(some[kind, 1], kind)
            if with_totals:  # They rise with any local crowd, which must be tried first.
                scores = np.minimum(scores, least + 3 - 1 / np.maximum(scores, 1))
            best = np.argsort(-scores)[: min((scores > least).sum(), _MOST_OF_A_SCALE)]
            found.append((scores[best], np.full(len(best), kind), ends[best]))
    scores, kinds, ends = (np.concatenate(each) for each in zip(*found, strict=True))
    return scores, kinds, ends


def _districts(remainder: Remainder) -> Iterator[tuple[Floats, Ints, bool]]:
    """Terms by step and district, the ends of the rows and columns, and if the totals are in."""
    whole, coarse = remainder.whole, np.zeros(0)
    steps, rows, columns = (side.stop for side in whole)
    for level in count():
        halved: np.ndarray = np.zeros((2, 2, steps, -(-rows // 2), -(-columns // 2)), np.float32)
        height = 2 * next(chunks(rows, 2 * steps * columns)).stop
        for top in range(0, rows, height):
            some = slice(top, min(top + height + 2, rows))  # Districts reach into the next strip.
            if level:
                strip = coarse[..., some, :]
            else:
                pieces = remainder.pieces(whole._replace(rows=some))
                strip = np.concatenate([each.terms(np.float32) for each in pieces], axis=2)
            halved[..., top // 2 : (top + height) // 2, :] = _halve(
                _halve(strip[..., :height, :], 3), 4
            )
            for side in (2, 3) if level else (1, 2, 3):
                sums = moving_sums(moving_sums(strip, side, 3)[..., :height, :], side, 4)
                corners = np.indices(sums.shape[3:]).reshape(2, -1).T + np.array([top, 0])
                ends = (corners[..., None] + [0, side]) << level
                series = sums.reshape(2, 2, steps, -1)
                for part in chunks(len(ends), 16 * steps):
                    yield series[..., part], ends[part], False
        coarse, (rows, columns) = halved, halved.shape[3:]
        if max(rows, columns) <= 2:
            break
    city = coarse.sum(axis=(3, 4))
    city += remainder.of_totals()
    yield city[..., None], np.array([[[0, whole.rows.stop], [0, whole.columns.stop]]]), True


def _windows(series: Floats) -> tuple[Floats, Ints]:
    """Terms by window and district, and the windows' ends."""
    sums, ends = [], []
    for level in count():
        windows = series
        for length in range(1, min(series.shape[2], 4) + 1):
            if length > 1:
                windows = windows[:, :, :-1] + series[:, :, length - 1 :]
            if length > 2 or not level:
                sums.append(windows)
                ends.append((np.arange(windows.shape[2])[:, None] + np.array([0, length])) << level)
        if series.shape[2] <= 4:
            break
        series = _halve(series, 2)
    return np.concatenate(sums, axis=2), np.concatenate(ends)


def moving_sums(values: Floats, length: int, axis: int) -> Floats:
    """The sums of `length` neighbours along an axis, or of all if it is shorter."""
    values = values.swapaxes(0, axis)
    length = min(length, len(values))
    windows = len(values) - length + 1
    sums = values[:windows]
    for first in range(1, length):
        sums = sums + values[first : first + windows]
    return sums.swapaxes(0, axis)


def _halve(values: Floats, axis: int) -> Floats:
    values = values.swapaxes(0, axis)
    sums = values[::2].copy("K")
    sums[: len(values) // 2] += values[1::2]
    return sums.swapaxes(0, axis)
