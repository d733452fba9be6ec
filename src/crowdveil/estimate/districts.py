"""Finds losses that are too faint in each cell, and yet clear in a district."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from crowdveil.estimate.scan import moving_sums, under_laplace
from crowdveil.model.arrays import Floats, Ints

_SIDES = (1, 2, 3, 5, 8, 12)
_DOUBT = 3.0  # the log odds against such a district, with just these losses
_MOST_DISTRICTS = 10


class Readings(NamedTuple):
    """By cell."""

    surplus: Floats
    variance: Floats
    counted: Floats
    heavy_tails: bool


def districts(readings: Readings, raster: Ints) -> Iterator[tuple[Ints, Floats, Floats]]:
    """The cells of each, their losses and the variance of those. The caller takes them out."""
    for _ in range(_MOST_DISTRICTS):
        chance, lost, squared = _likeliest(readings, raster)
        if chance < 0.5:
            return
        clear = (raster >= 0) & (lost > lost.max() / 20)
        yield raster[clear], lost[clear], np.maximum(squared - lost**2, 0)[clear]


def _likeliest(readings: Readings, raster: Ints) -> tuple[float, Floats, Floats]:
    """Over all rectangles: the chance of any, and the first two moments of each cell's losses.

    A single cell is a rival, whose losses are left to `Surplus.gatherings`.
    """
    precision = 1 / readings.variance
    terms = np.array([precision * readings.surplus, precision, readings.counted])[:, raster]
    terms *= raster >= 0
    shapes = list(product(*({min(side, most) for side in _SIDES} for most in raster.shape)))

    def weighed(rows: int, columns: int) -> tuple[Floats, Floats, Floats]:
        excess, information, counted = _boxed(terms, rows, columns)
        size = np.maximum(excess, 0) / (information := information + 1e-30)
        gain = size**2 * information / 2
        gain = under_laplace(gain, rows * columns) if readings.heavy_tails else gain
        prior = np.maximum(counted, 1e-3) ** 3  # It would be one of the busiest.
        return gain + np.log(prior / prior.sum() / len(shapes)) - _DOUBT, size, information

    by_shape = [special.logsumexp(weighed(*shape)[0]) for shape in shapes]
    whole, moments, chance = special.logsumexp([0, *by_shape]), np.zeros((2, *raster.shape)), 0.0
    for (rows, columns), log_odds in zip(shapes, by_shape, strict=True):
        if rows * columns > 1 and log_odds - whole > -7:
            odds, size, information = weighed(rows, columns)
            chances = np.exp(odds - whole) * (size > 0)
            chance += chances.sum()
            values = chances * np.array([size, size**2 + 1 / information])
            moments += _boxed(np.pad(values, [[0], [rows - 1], [columns - 1]]), rows, columns)
    return chance, moments[0], moments[1]


def _boxed(values: Floats, rows: int, columns: int) -> Floats:
    return moving_sums(moving_sums(values, rows, 1), columns, 2)
