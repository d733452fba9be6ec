"""The density of a count plus noise, and the count's mean given their sum."""

import math

import numpy as np

from crowdveil.clusters.scan.compiled import compiled
from crowdveil.model.arrays import Floats

_NEGLIGIBLE = 1e-13
_POISSON_BELOW = 1e-7  # A smaller dispersion changes nothing, and costs lgamma its precision.


@compiled
def of_whole_counts(
    seen: Floats, means: Floats, dispersion: float, laplace: bool, scale: float
) -> tuple[Floats, Floats]:
    """Poisson or negative binomial counts. The noise's normalising constant is left out."""
    logs, counts = np.empty(len(seen)), np.empty(len(seen))
    spread = dispersion if dispersion >= _POISSON_BELOW else 0.0
    # How the noise's factor from one count to the next (Laplace), or its change (Gaussian), falls.
    fall = math.exp(-1 / (scale if laplace else scale * scale))
    for i in range(len(seen)):
        x, mean = seen[i], means[i]
        if scale == 0:
            logs[i], counts[i] = _log_chance(x, mean, spread), x
            continue
        # P(z + 1) / P(z) = (first + growth·z) / (z + 1)
        first = mean / (1 + spread * mean)
        growth = spread * first
        peak = _peak(x, mean, spread, laplace, scale)
        total, moment = 1.0, peak
        for way in (1.0, -1.0):
            z, term = peak, 1.0
            factor = 1.0 if laplace else math.exp((way * (x - z) - 0.5) / (scale * scale))
            while term > _NEGLIGIBLE * total and z + way >= 0:
                if laplace:
                    ahead = way * (x - z)
                    if ahead <= 0:
                        factor = fall
                    else:
                        factor = 1 / fall if ahead >= 1 else math.exp((2 * ahead - 1) / scale)
                if way > 0:
                    term *= factor * (first + growth * z) / (z + 1)
                else:
                    term *= factor * z / (first + growth * (z - 1))
                z += way
                total += term
                moment += term * z
                factor *= fall
        at_peak = _log_chance(peak, mean, spread) + _log_noise(x - peak, laplace, scale)
        logs[i], counts[i] = at_peak + math.log(total), moment / total
    return logs, counts


@compiled
def _log_noise(noise: float, laplace: bool, scale: float) -> float:
    return -abs(noise) / scale if laplace else -0.5 * (noise / scale) ** 2


@compiled
def _log_chance(z: float, mean: float, spread: float) -> float:
    log = -mean if spread == 0 else -(z + 1 / spread) * math.log1p(spread * mean)
    if z > 0:
        log += z * math.log(mean) - math.lgamma(z + 1)
        if spread > 0:
            log += math.lgamma(z + 1 / spread) - math.lgamma(1 / spread) + z * math.log(spread)
    return log


@compiled
def _peak(x: float, mean: float, spread: float, laplace: bool, scale: float) -> float:
    """A count so near the likeliest that the sum can run outward from it without overflow."""
    variance, noise = mean + spread * mean * mean, scale * scale * (2 if laplace else 1)
    if scale >= 1 and (x - mean) ** 2 < 36 * (variance + noise):
        return max(0.0, np.rint(mean + (x - mean) * variance / (variance + noise)))
    first = mean / (1 + spread * mean)
    low, high = 0.0, np.ceil(max(x, mean))
    while low < high:
        z = np.floor((low + high) / 2)
        # Past a dispersion of 1 the terms can dip, but only slightly: follow their geometric part.
        ratio = first * (spread if spread > 1 else (1 + spread * z) / (z + 1))
        change = _log_noise(x - z - 1, laplace, scale) - _log_noise(x - z, laplace, scale)
        if math.log(ratio) + change > 0:
            low = z + 1
        else:
            high = z
    return low


@compiled
def of_normal_with_whole_noise(
    seen: Floats, means: Floats, variances: Floats, laplace: bool, scale: float
) -> tuple[Floats, Floats]:
    """Gaussian counts under discrete noise, again without the noise's constant."""
    logs, counts = np.empty(len(seen)), np.empty(len(seen))
    for i in range(len(seen)):
        gap, variance = seen[i] - means[i], variances[i]
        if laplace:
            top = math.copysign(max(0.0, abs(gap) - variance / scale), gap)
        else:
            top = gap * scale * scale / (scale * scale + variance)
        peak, at_peak = 0.0, -np.inf
        for noise in (np.floor(top), np.ceil(top)):
            log = _log_noise(noise, laplace, scale) - (gap - noise) ** 2 / (2 * variance)
            if log > at_peak:
                peak, at_peak = noise, log
        total, moment = 1.0, peak
        for way in (1.0, -1.0):
            noise, term = peak, 1.0
            while term > _NEGLIGIBLE:
                noise += way
                log = _log_noise(noise, laplace, scale) - (gap - noise) ** 2 / (2 * variance)
                term = math.exp(log - at_peak)
                total += term
                moment += term * noise
        logs[i] = at_peak + math.log(total / math.sqrt(2 * math.pi * variance))
        counts[i] = seen[i] - moment / total
    return logs, counts
