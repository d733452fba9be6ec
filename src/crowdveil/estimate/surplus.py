"""What cells lost to the cap beyond their share of it, as the losses show."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from crowdveil.estimate.chunks import weighted_sum
from crowdveil.estimate.evidence import Evidence, Losses
from crowdveil.model.arrays import Floats, Ints

_LIGHTER, _LIGHTER_DOUBT = 0.75, 0.2  # the share of all losses in the first of two layers
# An ordinary cell's losses come in clumps of this share of a unit's most, and follow its district.
_CLUMP, _DISTRICT = 0.25, 0.1
# An estimate moves only on strong evidence of a gathering, since a false one is costly. Intervals
# allow for it sooner. In log odds.
_SOONER = np.array([0.5, 4.5])[:, None]


@dataclass(frozen=True)
class Surplus:
    """By layer and cell."""

    losses: Losses
    values: Floats
    usual: Floats  # what is expected, which they are beyond
    shares: Floats  # of the layers

    @classmethod
    def of(cls, evidence: Evidence, counts: Floats) -> Self | None:
        """Beside these estimated counts, if any losses were measured."""
        if not (losses := evidence.losses):
            return None
        dropped = weighted_sum(losses.steps * evidence.dropped, counts)
        dropped, shares = np.maximum(dropped, 0), np.ones(1)
        if len(losses.values) > 1:
            noise = losses.variance[0] + dropped * losses.most[0]
            gap = np.clip(losses.values[0] - _LIGHTER * dropped, -2 * noise**0.5, 2 * noise**0.5)
            more = dropped / noise @ gap / (dropped / noise @ dropped + _LIGHTER_DOUBT**-2)
            shares = np.clip([_LIGHTER + more, 1 - _LIGHTER - more], 0.05, 0.95)
        usual = np.outer(shares, dropped)
        return cls(losses, losses.values - usual, usual, shares)

    def expect(self, more: Floats, cells: Ints | slice = slice(None)) -> None:
        """Takes in losses that have been explained."""
        more = np.maximum(more, -self.usual[:, cells])
        self.values[:, cells] -= more
        self.usual[:, cells] += more

    def uneven(self, cells: Ints | slice = slice(None)) -> Floats:
        """The variance of the true losses."""
        usual = self.usual[:, cells]
        return usual * _CLUMP * self.losses.most[:, None] + (_DISTRICT * usual) ** 2

    def variance(self, cells: Ints | slice = slice(None)) -> Floats:
        return self.uneven(cells) + self.losses.variance[:, None]

    def in_cells(self, cells: Ints) -> tuple[Floats, Floats]:
        """By layer, the sum and its variance."""
        return self.values[:, cells].sum(axis=1), self.variance(cells).sum(axis=1)

    def gatherings(self, kept: Floats, most_factor: float, heavy_tails: bool) -> Floats:
        """Explains them cell by cell. Returns what each gains, and the variance of that."""
        most = np.maximum(kept * (most_factor - 1), self.usual.sum(axis=0)) * 1.2 + 1e-9
        found = np.array([self._gathered(at, most, heavy_tails) for at in range(len(self.shares))])
        self.values[:] -= found[:, 0]
        return np.asarray(found.sum(axis=0))

    def _gathered(self, layer: int, most: Floats, heavy_tails: bool) -> Floats:
        """A cell lost about its share, or else anything up to the `most` that its counts allow."""

        def log_density(gap: Floats, variance: Floats) -> Floats:
            squared = gap**2 / variance
            misfit = np.sqrt(2 * squared) if heavy_tails else squared / 2
            return np.asarray(-misfit - np.log(variance) / 2)

        gap, usual, uneven = self.values[layer], self.usual[layer], self.uneven()[layer]
        noise = self.losses.variance[layer]
        read, reach, spread = usual + gap, 4 * noise**0.5, uneven + noise
        # Any loss from 0 to `most` is as likely as another. The reading allows these.
        first = np.clip(read - reach, 0, most * 0.99)
        grid = np.linspace(first, np.clip(read + reach, first + most / 1e6, most), 9)
        fits = log_density(grid - read, noise)
        weights = special.softmax(fits, axis=0)
        more, squared = ((weights * (grid - usual) ** power).sum(axis=0) for power in (1, 2))
        evidence = special.logsumexp(fits, axis=0) + np.log((grid[1] - grid[0]) / most)
        evidence -= log_density(gap, spread)
        # A gathering would make its cell one of the busiest.
        priors = np.maximum(np.log(0.15 * most**3 / np.sum(most**3)), -6) + _SOONER
        # It counts only as far as the reading speaks for it.
        silent = special.expit(priors + 1)
        chances = np.maximum(special.expit(evidence + priors) - silent, 0) / (1 - silent)
        if heavy_tails:  # A far reading is then likelier noise, and must not pull far.
            gap = np.clip(gap, -np.sqrt(2 * spread), np.sqrt(2 * spread))
        gained = chances[0] * more + (1 - chances[0]) * gap * uneven / spread
        return np.array(
            [gained, chances[1] * np.maximum(squared - (2 * more - gained) * gained, 0)]
        )
