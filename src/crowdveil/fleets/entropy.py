"""Location entropy from noisy measurements: each cell's level, the rhythm, and what departs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from crowdveil.estimate.levels import Levels, estimate_levels
from crowdveil.estimate.neighbours import Neighbours
from crowdveil.fleets.manifest import Bound, FleetTerms
from crowdveil.model.arrays import Floats
from crowdveil.model.measurement import Measurement

_SCALE_DOUBT = 0.3  # of the stays' scale factor, which their histogram gives only roughly
_MOST_ENTROPY = 16  # nats: nine million vehicles in one cell and step
_FAINT, _ROUNDS = 3, 10  # standard deviations of the noise; rounds of smoothing
_SEEING_THINGS = 1e-3  # the chance that noise alone stands out anywhere


@dataclass(frozen=True, eq=False)
class EntropyEstimate:
    entropy: Floats  # steps × cells
    noise_floor: float  # a mean entropy that noise alone often reaches
    too_little_data: bool


@dataclass(frozen=True, eq=False)
class _Reading:
    """One fleet's part of a measurement, in the units of what it measures."""

    values: Floats
    variance: float
    heavy_tails: bool

    @classmethod
    def of(cls, measurement: Measurement, bound: Bound, fleet: int) -> Self:
        scale, noise = bound.scale_factor / bound.weight, measurement.noise
        variance = max(noise.variance, 1e-6) * scale**2
        return cls(measurement.noisy[fleet] * scale, variance, "laplace" in noise.distribution)

    def standing_out(self, among: int) -> float:
        """The standard deviations that noise is unlikely to reach in any of so many values."""
        chance = _SEEING_THINGS / among
        return float(-np.log(chance) / np.sqrt(2) if self.heavy_tails else -special.ndtri(chance))


def estimate_entropy(
    terms: FleetTerms, measurements: Mapping[str, Measurement], fleet: int, neighbours: Neighbours
) -> EntropyEstimate:
    readings = {
        name: _Reading.of(measurements[name], bounds[fleet], fleet)
        for name, bounds in terms.bounds.items()
    }
    main = readings.get("entropy") or readings["counts"]
    noisy, noise = _noisy_levels(main, readings.get("stays"))
    noises = np.full(len(noisy), noise)
    levels = estimate_levels(noisy, noises, 0.0, noisy.sum(), noises.sum(), neighbours)
    mean, variance = _by_step(main, *_evened(levels, noise, neighbours))
    unseen = max(levels.clarity) < main.standing_out(len(noisy))
    faint = bool(unseen or 3 * levels.variance.sum() > (levels.mean**2).sum())
    floor = 2 * float(np.sqrt(noise))
    if "entropy" in readings:
        return EntropyEstimate(np.minimum(mean, _MOST_ENTROPY), floor, faint)
    return EntropyEstimate(_mean_log(mean, variance), float(np.log(max(floor, 1))), faint)


def _noisy_levels(main: _Reading, stays: _Reading | None) -> tuple[Floats, float]:
    """Each cell's mean over the steps, and its variance."""
    steps = len(main.values)
    direct, direct_noise = main.values.mean(axis=0), main.variance / steps
    if stays is None:
        return direct, direct_noise
    # The two were bounded differently, so the stays are put on the scale of the counts, by the
    # cells that stand clear of their noise.
    level, noise = stays.values / steps, stays.variance / steps**2
    clear = level > max(stays.standing_out(len(level)) - 1, 3) * np.sqrt(noise)
    pull = direct_noise / _SCALE_DOUBT**2
    slope = (level[clear] @ direct[clear] + pull) / (level[clear] @ level[clear] + pull)
    slope = float(np.clip(slope, 0.2, 5))
    variance = 1 / (1 / direct_noise + 1 / (slope**2 * noise))
    return variance * (direct / direct_noise + level / (slope * noise)), variance


def _evened(levels: Levels, noise: float, neighbours: Neighbours) -> tuple[Floats, Floats]:
    """Faint levels move toward their faint neighbours', the further the less sure they are.

    Entropy is a logarithm, so these cells hold most of its error. Clear ones take no part, or a
    bus line would light up the empty cells beside it.
    """
    faint = (levels.mean < _FAINT * np.sqrt(noise)).astype(np.float64)
    own = np.log(levels.mean + 1e-3 * np.sqrt(noise))
    doubt = faint * levels.variance / (levels.mean**2 / 2 + levels.variance)
    company, logs = neighbours.near @ faint + 1e-6, own
    for _ in range(_ROUNDS):
        logs = own + doubt * ((neighbours.near @ (logs * faint) + 1e-6 * own) / company - own)
    mean = np.where(faint, np.exp(logs), levels.mean)
    return mean, levels.variance * np.minimum(mean / levels.mean, 1) ** 2


def _by_step(main: _Reading, level: Floats, level_variance: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of each value. What smoothing plainly missed is kept as measured."""
    noisy, noise = main.values, main.variance
    mean, variance = _smoothed(noisy, noise, level, level_variance)
    sudden = noisy - mean > main.standing_out(noisy.size) * np.sqrt(noise)
    if sudden.any():
        # A sudden crowd is no part of the level, or it would be echoed in every other step.
        excess = np.where(sudden, noisy - mean, 0)
        level = np.maximum(level - excess.mean(axis=0), level / len(noisy))
        mean, variance = _smoothed(noisy - excess, noise, level, level_variance)
        mean[sudden], variance[sudden] = noisy[sudden], noise
    # A linear filter can go below zero, which in a busy cell shows doubt and not emptiness.
    return np.maximum(mean, np.minimum(np.sqrt(variance), level) / 2), variance


def _smoothed(
    noisy: Floats, noise: float, level: Floats, level_variance: Floats
) -> tuple[Floats, Floats]:
    """Level × rhythm, plus a Wiener-filtered departure.

    A cell's departures have the covariance level² × Σ, plus the level itself for chance visits.
    Σ is fitted by moments, and in its eigenbasis each direction is filtered on its own.
    """
    mass = float(level @ level)
    usual = np.outer(_rhythm(noisy @ level / mass, noise / mass), level)
    departures, chance = noisy - usual, level + level_variance
    weights = (level / (noise + chance + 0.1 * level**2)) ** 2
    blur = weights * (noise + chance)
    spread, directions = np.linalg.eigh((departures * weights) @ departures.T / blur.sum())
    crowding = len(noisy) * (blur @ blur) / blur.sum() ** 2
    strengths = _beyond_noise(spread, crowding) * blur.sum() / (weights @ level**2)
    signal = np.outer(strengths, level**2) + chance
    gain = signal / (signal + noise)
    return usual + directions @ (gain * (directions.T @ departures)), directions**2 @ gain * noise


def _rhythm(measured: Floats, noise: float) -> Floats:
    """Frequencies that stand out, such as a day's, are shrunk each alone, and the rest as one."""
    waves = np.fft.rfft(measured - measured.mean(), norm="ortho")
    power = np.abs(waves) ** 2
    weak = power < noise * (np.log(len(waves)) + 2)
    power[weak] = power[weak].mean() if weak.any() else 0
    waves *= 1 - noise / np.maximum(power, noise)
    rhythm: Floats = np.maximum(1 + np.fft.irfft(waves, len(measured), norm="ortho"), 0)
    return rhythm


def _beyond_noise(eigenvalues: Floats, crowding: float) -> Floats:
    """The signal along each eigenvector of a sample covariance whose noise has variance 1.

    With γ variables for each observation, noise alone reaches (1 + √γ)². A signal x shows as
    (1 + x)(1 + γ/x), along a vector whose squared cosine with it is (1 − γ/x²)/(1 + γ/x).
    """
    above = np.maximum(eigenvalues - 1 - crowding, 2 * np.sqrt(crowding))
    signal = (above + np.sqrt(np.maximum(above**2 - 4 * crowding, 0))) / 2
    along: Floats = np.maximum(signal**2 - crowding, 0) / (signal + crowding)
    return along


def _mean_log(mean: Floats, variance: Floats) -> Floats:
    """E ln max(n, 1), for a log-normal count n of this mean and variance."""
    mean = np.maximum(mean, 1e-9)
    width = np.sqrt(np.maximum(np.log1p(variance / mean**2), 1e-18))
    centre = np.log(mean) - width**2 / 2
    z = centre / width
    expected: Floats = centre * special.ndtr(z) + width * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return np.maximum(expected, 0)
