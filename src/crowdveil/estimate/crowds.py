"""Sudden crowds, and sudden absences, which smoothing would erase.

Windows of a few steps, on one cell or on a cell and its ring, are scanned for more than noise
could explain anywhere in the release. What is found is put back at its measured size.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize, sparse, special

from crowdveil.estimate.evidence import Evidence
from crowdveil.estimate.neighbours import Neighbours
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.measurement import Noise

FALSE_ALARMS = 0.1  # expected in a whole release
_LENGTHS = (1, 2, 3, 4, 6, 8, 12)
_MOST_CROWDS = 2000
_CHUNK_VALUES = 2_000_000


@dataclass(frozen=True)
class Crowds:
    people: Floats  # (steps, cells), zero nearly everywhere
    variance: sparse.coo_array


def threshold(cell_steps: int, terms: int, heavy_tails: bool, rarity: float = 1) -> float:
    """The standard deviations by which a sum of `terms` noisy counts must stand out."""
    # Overlapping windows are far from independent: each cell-step makes about six tests.
    chance = min(FALSE_ALARMS / (6 * cell_steps), 1e-5) / rarity
    return _laplace_quantile(chance, terms) if heavy_tails else float(-special.ndtri(chance))


def smallest_crowd(noise: Noise, cell_steps: int, steps: int, kept_steps: int) -> int:
    """The people who must stay in one cell for `steps` to be found nine times in ten."""
    laplace = noise.distribution == "discrete_laplace"
    needed = threshold(cell_steps, steps, laplace) + float(special.ndtri(0.9))
    # The typical day takes in about a tenth of a crowd before the scan sees it.
    return max(math.ceil(needed * math.sqrt(steps * noise.variance) / kept_steps / 0.9), 1)


def find_crowds(evidence: Evidence, fitted: Floats, neighbours: Neighbours) -> Crowds | None:
    """What the noisy counts show beyond the smooth estimate `fitted`, if anything."""
    alone = sparse.eye_array(fitted.shape[1], format="csr")
    rings = sparse.csr_array((neighbours.near + alone) > 0, dtype=np.float64)
    people, variance = np.zeros((2, *fitted.shape))
    for steps in evidence.alike:
        scan = _Scan(evidence, steps, fitted[steps])
        for groups in (alone, rings):
            for step, group in scan.alarms(groups):
                scan.restore(step, groups.indices[groups.indptr[group] : groups.indptr[group + 1]])
        scan.restore_single_steps()
        people[steps] = evidence.counts[steps] - fitted[steps] - scan.residual
        variance[steps] = scan.variance
    return Crowds(people, sparse.coo_array(variance)) if people.any() else None


class _Scan:
    def __init__(self, evidence: Evidence, steps: Ints, fitted: Floats) -> None:
        self.residual, self._fitted = evidence.counts[steps] - fitted, fitted
        self.variance = np.zeros(fitted.shape, np.float32)
        self._noise = evidence.count_noise(steps, fitted.mean(axis=0))
        self._luck, self._heavy_tails = evidence.luck[steps].mean(), evidence.heavy_tails
        self._lengths = [length for length in _LENGTHS if length <= len(fitted)]
        # Where only a crowd larger than the whole city could show, an alarm is likelier false.
        city = max(float(fitted.sum(axis=1).mean()), 1.0)
        self._rarity = (1 + 3 * math.sqrt(evidence.variance[steps].mean()) / city) ** 2

    def alarms(self, groups: sparse.csr_array) -> list[tuple[int, int]]:
        """The middle steps and the groups of the windows that stand out, clearest first."""
        found = []
        width = max(1, _CHUNK_VALUES // len(self.residual))
        size = int(np.diff(groups.indptr).max())
        for first in range(0, groups.shape[0], width):
            part = groups[first : first + width]
            cells = np.unique(part.indices)
            residual, fitted = (
                (part[:, cells] @ values[:, cells].T).T for values in (self.residual, self._fitted)
            )
            for length, clarity in self._windows(residual, fitted, part @ self._noise, size):
                steps, columns = np.nonzero(clarity > 1)
                found.append([clarity[steps, columns], steps + length // 2, columns + first])
        clarity, steps, group = np.hstack(found)
        order = np.argsort(-clarity, kind="stable")[: 10 * _MOST_CROWDS]
        alarms = zip(
            steps[order].astype(int).tolist(), group[order].astype(int).tolist(), strict=True
        )
        return list(dict.fromkeys(alarms))[:_MOST_CROWDS]

    def restore(self, step: int, cells: np.ndarray) -> None:
        """Averages the windows that hold `step` by their likelihood, as its ends are unsure."""
        reach = self._lengths[-1]
        nearby = slice(max(step - reach + 1, 0), step + reach)
        residual = self.residual[nearby, cells]
        steps, noise = len(residual), self._noise[cells]
        step -= nearby.start
        covers, clarities = [], []
        for length, clarity in self._windows(
            residual.sum(axis=1), self._fitted[nearby, cells].sum(axis=1), noise.sum(), len(cells)
        ):
            starts = np.arange(max(step - length + 1, 0), min(step + 1, len(clarity)))
            offsets = np.arange(steps) - starts[:, None]
            covers.append((offsets >= 0) & (offsets < length))
            clarities.append(clarity[starts])
        cover, clarity = np.vstack(covers), np.concatenate(clarities)
        if clarity.max() <= 1:
            return  # An earlier alarm has explained it.
        weights = special.softmax((clarity * threshold(self.residual.size, 1, False)) ** 2 / 2)
        lengths = cover.sum(axis=1, keepdims=True)
        means, blur = cover @ residual / lengths, noise / lengths
        # Cells of a ring keep their differences only as far as those pass the noise.
        common = means.mean(axis=1, keepdims=True)
        differences = np.maximum(means.var(axis=1, keepdims=True), common**2 / 2 + blur) - blur
        gain = differences / (differences + blur) if len(cells) > 1 else 1.0
        means = common + gain * (means - common)
        people = cover.T * weights @ means
        second_moment = cover.T * weights @ (means**2 + gain * blur)
        self.residual[nearby, cells] -= people
        self.variance[nearby, cells] += np.maximum(second_moment - people**2, 0)

    def restore_single_steps(self) -> None:
        """Little noise and spiky counts can leave more astray than the alarms had room for."""
        astray = self._clarity(self.residual, self._noise, terms=1) > 1
        self.variance[astray] += np.broadcast_to(self._noise, astray.shape)[astray]
        self.residual[astray] = 0

    def _windows(
        self, residual: Floats, fitted: Floats, noise: Floats, cells: int
    ) -> Iterator[tuple[int, Floats]]:
        """Each length, and the clarity of its windows by their first step."""
        running, present = (
            np.cumsum(np.concatenate([values[:1] * 0, values]), axis=0)
            for values in (residual, np.maximum(fitted, 0))
        )
        for length in self._lengths:
            sums = running[length:] - running[:-length]
            # No more people can be missing than were thought to be there.
            sums = np.maximum(sums, present[:-length] - present[length:])
            yield length, self._clarity(sums, length * noise, length * cells)

    def _clarity(self, sums: Floats, noise: Floats, terms: int) -> Floats:
        """The size of a sum over its threshold. Under a tight cap one kept step stands for many,
        so the luck of the cap grows with the sum itself."""
        limit = threshold(self.residual.size, terms, self._heavy_tails, self._rarity)
        sizes = np.abs(sums)
        clarity: Floats = sizes / np.sqrt((noise + self._luck * sizes) * limit**2)
        return clarity


@cache
def _laplace_quantile(chance: float, terms: int) -> float:
    """In standard deviations. The size of a sum of Laplace draws is a mixture of gammas."""
    lost = np.arange(terms)
    weights = special.binom(terms - 1 + lost, lost) * 0.5 ** (terms - 1 + lost)

    def excess(size: float) -> float:
        return float(weights @ special.gammaincc(terms - lost, size) / 2 - chance)

    return float(optimize.brentq(excess, 0, 60 + 10 * terms) / np.sqrt(2 * terms))
