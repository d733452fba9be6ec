"""Location entropy from noisy measurements: each cell's level, the rhythm, and what departs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from crowdveil.domain.arrays import Floats
from crowdveil.domain.fleet_manifest import Bound, FleetTerms
from crowdveil.domain.measurement import Measurement
from crowdveil.estimate.levels import estimate_levels
from crowdveil.estimate.neighbours import Neighbours

_SCALE_DOUBT = 0.3  # of the stays' scale factor, which their histogram gives only roughly
_CLEAR = 6  # standard deviations


@dataclass(frozen=True, eq=False)
class EntropyEstimate:
    entropy: Floats  # steps × cells
    too_little_data: bool


@dataclass(frozen=True, eq=False)
class _Reading:
    """One fleet's part of a measurement, in the units of what it measures."""

    values: Floats
    variance: float

    @classmethod
    def of(cls, measurement: Measurement, bound: Bound, fleet: int) -> "_Reading":
        scale = bound.scale_factor / bound.weight
        return cls(
            measurement.noisy[fleet] * scale, max(measurement.noise.variance, 1e-6) * scale**2
        )


def estimate_entropy(
    terms: FleetTerms, measurements: Mapping[str, Measurement], fleet: int, neighbours: Neighbours
) -> EntropyEstimate:
    readings = {
        name: _Reading.of(measurements[name], bounds[fleet], fleet)
        for name, bounds in terms.bounds.items()
    }
    main = readings.get("entropy") or readings["counts"]
    noisy, noise = _noisy_levels(main, readings.get("stays"))
    levels = estimate_levels(noisy, noise, noisy.sum(), noise.sum(), neighbours)
    mean, variance = _by_step(main, levels.mean, levels.variance)
    unseen = max(levels.clarity) < _CLEAR or levels.variance.sum() > (levels.mean**2).sum() / 2
    return EntropyEstimate(mean if "entropy" in readings else _mean_log(mean, variance), unseen)


def _noisy_levels(main: _Reading, stays: _Reading | None) -> tuple[Floats, Floats]:
    """Each cell's mean over the steps, and its variance."""
    steps, cells = main.values.shape
    direct, direct_noise = main.values.mean(axis=0), main.variance / steps
    if stays is None:
        return direct, np.full(cells, direct_noise)
    # The two were bounded differently, so the stays are put on the scale of the counts, by the
    # cells that stand clear of their noise.
    level, noise = stays.values / steps, stays.variance / steps**2
    clear = level > 3 * np.sqrt(noise)
    pull = direct_noise / _SCALE_DOUBT**2
    slope = (level[clear] @ direct[clear] + pull) / (level[clear] @ level[clear] + pull)
    slope = float(np.clip(slope, 0.2, 5))
    variance = 1 / (1 / direct_noise + 1 / (slope**2 * noise))
    return variance * (direct / direct_noise + level / (slope * noise)), np.full(cells, variance)


def _by_step(main: _Reading, level: Floats, level_variance: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of each value, as level × rhythm + a Wiener-filtered departure.

    A cell's departures have the covariance level² × Σ, plus the level itself for chance visits.
    Σ is fitted by moments, and in its eigenbasis each direction is filtered on its own.
    """
    noisy, noise = main.values, main.variance
    steps = len(noisy)
    rhythm, doubt = noisy @ level / (level @ level), noise / (level @ level)
    spread = max(float(rhythm.var()) - doubt, 0)
    rhythm = np.maximum(1 + (rhythm - rhythm.mean()) * spread / (spread + doubt), 0)
    departures = noisy - np.outer(rhythm, level)

    chance = level + level_variance
    weights = (level / (noise + chance + 0.1 * level**2)) ** 2
    excess = (departures * weights) @ departures.T - weights @ (noise + chance) * np.eye(steps)
    strengths, directions = np.linalg.eigh(excess / (weights @ level**2))
    # Noise alone gives eigenvalues up to about this much.
    luck = 2 * np.sqrt(steps * weights**2 @ (noise + chance) ** 2) / (weights @ level**2)
    strengths = np.sqrt(np.maximum(np.maximum(strengths, 0) ** 2 - luck**2, 0))

    signal = np.outer(strengths, level**2) + chance
    gain = signal / (signal + noise)
    mean = np.outer(rhythm, level) + directions @ (gain * (directions.T @ departures))
    return np.maximum(mean, 0), directions**2 @ (gain * noise)


def _mean_log(mean: Floats, variance: Floats) -> Floats:
    """E ln max(n, 1), for a log-normal count n of this mean and variance."""
    mean = np.maximum(mean, 1e-9)
    width = np.sqrt(np.maximum(np.log1p(variance / mean**2), 1e-18))
    centre = np.log(mean) - width**2 / 2
    z = centre / width
    expected: Floats = centre * special.ndtr(z) + width * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return np.maximum(expected, 0)
