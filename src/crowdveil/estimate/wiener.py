"""Shrinks the cells' variation over time, given as coefficients of temporal patterns.

A coefficient is the sum of a city-wide part that follows the cell's traits (its level, above
all), a part shared with its neighbours, and its own. Patterns are grouped in bands. Each band's
variances are averaged over a ladder of values, weighted by the evidence and a broad prior, so a
band that noise drowns keeps a plausible variance for the intervals.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from crowdveil.estimate.levels import Levels
from crowdveil.estimate.neighbours import Neighbours
from crowdveil.model.arrays import Floats

_FITTED_CELLS = 600
_LADDER = np.linspace(-7, 5, 17)  # logs of multiples of the usual variance
_CITY_DOUBT = 2.0  # the prior spread, on that ladder, of the city-wide part
_CHANCE_LADDER = np.linspace(-3.2, 2.4, 8)
_PULLS = np.array([0.0, 0.4, 0.8, 1.2])  # how strongly a cell follows its neighbours
_PULL_PRIOR = np.log([0.2, 0.3, 0.3, 0.2])
_POWER = 1.8  # variance grows as this power of the level


@dataclass(frozen=True)
class Band:
    """Patterns that are alike in strength."""

    noisy: Floats  # (patterns, cells)
    noise: Floats  # (cells,) variance of one coefficient
    usual: float  # expected variance of a busy cell's coefficient, over its level squared
    chance: float  # expected variance from people coming and going by chance, over the level
    totals: Floats  # (patterns,) a separate reading of the sum over cells
    totals_noise: float


class Shrinker:
    def __init__(self, levels: Levels, neighbours: Neighbours) -> None:
        self.level, self._near = levels.mean, neighbours.near
        squared = levels.mean**2 + levels.variance
        busy = float(squared.sum() / levels.mean.sum())
        # Quiet cells vary more for their size than busy ones.
        self.swing = squared ** (_POWER / 2) * busy ** (2 - _POWER)
        self.busiest = np.argsort(-squared, kind="stable")[:_FITTED_CELLS]

    def shrink(self, band: Band, traits: Floats) -> tuple[Floats, Floats]:
        """The coefficients, and the variance of one of each cell's. `traits` is (traits, cells)."""
        own = band.usual * self.swing + band.chance * self.level
        for _ in range(2):
            city, city_variance = self._city_part(band, traits, own)
            rest = band.noisy - city
            hint = self._neighbours_hint(rest, band.noise + own, own)
            pull, own = self._fit(band, rest, hint)
        gain = own / (own + band.noise)
        expected = city + pull * hint
        values = expected + gain * (band.noisy - expected)
        own_variance = gain * band.noise
        # The cells' own parts must add up to what the totals leave, within their noise.
        miss = band.totals - values.sum(axis=1)
        values += np.outer(miss, own_variance / (own_variance.sum() + band.totals_noise))
        return values, own_variance + city_variance * (1 - gain) ** 2

    def _city_part(self, band: Band, traits: Floats, own: Floats) -> tuple[Floats, Floats]:
        """Regresses each pattern on the traits, one after another, and shrinks the slopes."""
        cells = len(own)
        # The totals join in as one more cell, whose traits are the sums of all the others'.
        weights = 1 / np.append(band.noise + own, band.totals_noise + own.sum())
        part, variance = np.zeros_like(band.noisy), np.zeros(cells)
        earlier: list[Floats] = []
        for trait in np.column_stack([traits, traits.sum(axis=1)]):
            for other in earlier:
                trait = trait - other * (other * weights @ trait) / (other * weights @ other)
            precision = float(trait * weights @ trait)
            if precision < 1e-100:
                continue
            earlier.append(trait)
            weighted = trait * weights / precision
            slopes = band.noisy @ weighted[:cells] + band.totals * weighted[cells]
            variances = band.usual * np.exp(_LADDER)
            spread = variances + 1 / precision
            fit = -(len(slopes) * np.log(spread) + slopes @ slopes / spread) / 2
            gain = special.softmax(fit - ((_LADDER + 1) / _CITY_DOUBT) ** 2 / 2) @ (
                variances / spread
            )
            part += np.outer(gain * slopes, trait[:cells])
            variance += trait[:cells] ** 2 * gain / precision
        return part, variance

    def _neighbours_hint(self, rest: Floats, spread: Floats, own: Floats) -> Floats:
        """What the neighbours alone suggest for each cell."""
        size = np.sqrt(own)
        # Rows of `near` sum to 1, while a ring holds about four cells' worth of evidence.
        evidence = 4 * (self._near @ (rest * (size / spread)).T).T
        hint: Floats = size * evidence / (1 + 4 * (self._near @ (own / spread)))
        return hint

    def _fit(self, band: Band, rest: Floats, hint: Floats) -> tuple[float, Floats]:
        """The pull of the neighbours, and each cell's own variance."""
        cells = self.busiest
        rest, hint = rest[:, cells], hint[:, cells]
        energy = np.array([((rest - pull * hint) ** 2).sum(axis=0) for pull in _PULLS])
        usual, chance = band.usual * np.exp(_LADDER), band.chance * np.exp(_CHANCE_LADDER)
        # In 32 bits, since these logs are much of the estimator's time.
        swings = np.outer(usual, self.swing[cells]).astype(np.float32)
        spread = swings[:, None] + (np.outer(chance, self.level[cells]) + band.noise[cells]).astype(
            np.float32
        )
        fit = len(rest) * np.log(spread).sum(axis=2, dtype=np.float64)[..., None]
        fit = -(fit + (1 / spread) @ energy.T.astype(np.float32)) / 2
        prior = -(_LADDER[:, None, None] ** 2) / 2 - _CHANCE_LADDER[:, None] ** 2 + _PULL_PRIOR
        weights = special.softmax(fit + prior)
        own = (
            weights.sum(axis=(1, 2)) @ usual * self.swing
            + weights.sum(axis=(0, 2)) @ chance * self.level
        )
        return float(weights.sum(axis=(0, 1)) @ _PULLS), own
