"""A linear-Gaussian model of a city's counts, fitted on a public prior.

The counts are a typical day plus x. In an orthonormal basis each coordinate of x follows
x' = a·x + w on its own, so the Kalman filter is a scalar one in every direction. The basis is
made block by block, each of nearby cells, so that the cost grows only linearly with the city.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize

from crowdveil.leakage.whereabouts import Whereabouts
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.grid import Grid
from crowdveil.model.period import DAY, Period

_BLOCK_CELLS = 600
_FOLDS = 5
LEAST_STEPS = _FOLDS


@dataclass(frozen=True)
class History:
    """The prior's counts. Steps that it does not cover are left out."""

    counts: Floats  # (steps, cells)
    regime: Ints  # of each step, as from `regime_of_step`
    day: Ints
    doubt: Floats  # (cells,) the variance of the counts, where they are only estimates
    whereabouts: Whereabouts | None = None  # if the prior is traces


@dataclass(frozen=True, eq=False)
class CrowdModel:
    """Direction i of a block has the same number as the block's cell i."""

    typical: Floats  # (regimes, cells)
    block_of_cell: Ints
    bases: list[Floats]  # one square matrix a block, with the directions as columns
    variance: Floats  # of each direction
    persistence: Floats  # its a
    drift: Floats  # the variance of its mean over a day

    def blocks(self) -> Iterator[tuple[Ints, Floats]]:
        """Each block's cells and basis."""
        for block, basis in enumerate(self.bases):
            yield np.flatnonzero(self.block_of_cell == block), basis

    def arrays(self) -> dict[str, Floats]:
        return {
            "typical": self.typical.ravel(),
            "block_of_cell": self.block_of_cell.astype(np.float64),
            "bases": np.concatenate([basis.ravel() for basis in self.bases]),
            "variance": self.variance,
            "persistence": self.persistence,
            "drift": self.drift,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> Self:
        blocks = arrays["block_of_cell"].astype(np.int64)
        sizes = np.bincount(blocks)
        bases = np.split(arrays["bases"], np.cumsum(sizes**2)[:-1])
        return cls(
            arrays["typical"].reshape(-1, len(blocks)),
            blocks,
            [basis.reshape(size, size) for basis, size in zip(bases, sizes, strict=True)],
            arrays["variance"],
            arrays["persistence"],
            arrays["drift"],
        )


def regime_of_step(period: Period) -> Ints:
    """The slot of the day, with a second set of slots for Saturdays and Sundays."""
    weekend = (period.weekday_of_step >= 5) & (period.step_seconds <= DAY)
    return weekend * period.slots_per_day + period.slot_of_step


def fit_crowd_model(history: History, grid: Grid, slots: int) -> CrowdModel:
    """Variances come from days that were held out. Fitted in sample they would be too small, the
    true error would pass its target, and the stated leakage would be too low."""
    steps, cells = history.counts.shape
    _, day = np.unique(history.day, return_inverse=True)
    fold = day % _FOLDS if day.max() > 0 else np.arange(steps) * _FOLDS // steps
    held_out = [fold == number for number in np.unique(fold)]
    surprises = np.zeros((steps, cells))
    for out in held_out:
        typical = typical_counts(history.counts[~out], history.regime[~out], slots)
        surprises[out] = history.counts[out] - typical[history.regime[out]]

    # A cell that the prior never saw anyone in may still get a visitor.
    doubt = history.doubt + 0.25 / steps
    block_of_cell = _split_into_blocks(grid)
    bases, (variance, persistence, drift) = [], np.zeros((3, cells))
    for block in range(block_of_cell.max() + 1):
        members = block_of_cell == block
        local, unsure = surprises[:, members], doubt[members]
        basis = _basis(local, unsure)
        unseen = np.zeros_like(local)
        for out in held_out:
            unseen[out] = local[out] @ _basis(local[~out], unsure)
        extra = unsure @ basis**2
        variance[members] = optimize.isotonic_regression(np.mean(unseen**2, axis=0) + extra).x
        along = local @ basis
        energy = np.mean(along**2, axis=0) + extra
        persistence[members] = np.clip(np.mean(along[1:] * along[:-1], axis=0) / energy, -0.9, 0.98)
        daily = np.mean([along[day == each].mean(axis=0) ** 2 for each in np.unique(day)], axis=0)
        drift[members] = variance[members] * (daily + extra / 2) / energy
        bases.append(basis)
    typical = typical_counts(history.counts, history.regime, slots)
    return CrowdModel(typical, block_of_cell, bases, variance, persistence, drift)


def typical_counts(counts: Floats, regime: Ints, slots: int) -> Floats:
    """Each cell's level, its daily shape, and how weekdays and weekends differ from that."""
    slot, level = regime % slots, counts.mean(axis=0)
    day = level + _clear_part(counts - level, slot, slots, caution=1)
    rest = counts - day[slot]
    kinds = (regime < slots, regime >= slots)
    return np.vstack(
        [day + _clear_part(rest[kind], slot[kind], slots, caution=2) for kind in kinds]
    )


def _clear_part(values: Floats, slot: Ints, slots: int, caution: float) -> Floats:
    """The mean in each slot, with every harmonic shrunk by how much of it could be chance."""
    seen = np.bincount(slot, minlength=slots)
    means = np.zeros((slots, values.shape[1]))
    if len(values) == 0:
        return means
    np.add.at(means, slot, values)
    means /= np.maximum(seen, 1)[:, None]
    repeats = len(values) - np.count_nonzero(seen)
    if repeats:
        scatter = ((values - means[slot]) ** 2).sum(axis=0) / repeats
    else:  # With a single day, only the jumps between steps can stand in for chance.
        scatter = np.mean(np.diff(values, axis=0, prepend=0) ** 2, axis=0) / 2
    spectrum = np.fft.rfft(means, axis=0, norm="ortho")
    chance = caution * scatter / seen[seen > 0].mean()
    gain = np.clip(1 - chance / np.maximum(np.abs(spectrum) ** 2, 1e-12), 0, 1)
    return np.fft.irfft(gain * spectrum, slots, axis=0, norm="ortho")


def _basis(surprises: Floats, doubt: Floats) -> Floats:
    """Eigenvectors, weakest first, of a covariance whose correlations are shrunk towards zero."""
    covariance = surprises.T @ surprises / len(surprises)
    variances = covariance.diagonal().copy()
    # The share of the squared covariances that chance alone would explain.
    by_chance = (variances.sum() ** 2 - variances @ variances) / len(surprises)
    shrinkage = by_chance / max((covariance**2).sum() - variances @ variances, 1e-12)
    covariance *= 1 - np.clip(shrinkage, 0.5, 0.9)
    np.fill_diagonal(covariance, variances + doubt)
    return np.linalg.eigh(covariance).eigenvectors


def _split_into_blocks(grid: Grid) -> Ints:
    lat, lon = grid.centres()
    places = np.column_stack([lat, lon * np.cos(np.radians(lat))])
    blocks = [np.arange(grid.size)]
    while len(blocks[0]) > _BLOCK_CELLS:
        cells = blocks.pop(0)
        along = places[cells, np.ptp(places[cells], axis=0).argmax()]
        blocks += np.array_split(cells[np.argsort(along, kind="stable")], 2)
    block_of_cell = np.zeros(grid.size, np.int64)
    for number, cells in enumerate(blocks):
        block_of_cell[cells] = number
    return block_of_cell
