"""How each day departs from the typical one, filtered by frequency."""

import numpy as np
from scipy import fft

from crowdveil.estimate.cycle import Cycle, Typical
from crowdveil.estimate.evidence import Evidence
from crowdveil.estimate.neighbours import Neighbours
from crowdveil.estimate.wiener import Band, Shrinker
from crowdveil.model.arrays import Floats, Ints, Mask
from crowdveil.model.period import DAY, Period

_USUAL = 0.025  # the variance of a busy cell about its typical day, over its level squared
_SHAPE_TRAITS = 3


def hartley(series: Floats) -> Floats:
    """The Fourier transform in real numbers. It keeps lengths and is its own inverse."""
    spectrum = fft.rfft(series, axis=0, norm="ortho", workers=-1)
    mirrored = spectrum[1 : len(series) - len(spectrum) + 1][::-1]
    return np.concatenate([spectrum.real - spectrum.imag, mirrored.real + mirrored.imag])


def estimate_departures(
    evidence: Evidence,
    steps: Ints,
    period: Period,
    cycle: Cycle,
    typical: Typical,
    neighbours: Neighbours,
) -> tuple[Floats, Floats]:
    """By step and cell, and the variance of each cell's. The steps must be alike in noise."""

    def spectrum_of(series: Floats) -> Floats:
        return hartley(series[steps] - cycle.means(series)[cycle.slot_of_step[steps]])

    spectrum, totals = spectrum_of(evidence.counts), spectrum_of(evidence.totals)
    # Where whole cycles fill the period, taking out the typical one empties some frequencies.
    probe = spectrum_of(np.random.default_rng(0).normal(size=(period.steps, 2)))
    band_of_frequency, power = _bands(period, np.abs(probe).max(axis=1) < 1e-9)
    level = typical.levels.mean
    # Cells whose days have the same shape also change alike, as offices do at the weekend.
    sizes = np.sqrt(np.mean(typical.patterns**2, axis=0))
    traits = np.vstack([level, sizes[:_SHAPE_TRAITS, None] * typical.loadings[:_SHAPE_TRAITS]])
    shrinker, noise = Shrinker(typical.levels, neighbours), evidence.count_noise(steps, level)
    variance = np.zeros(len(level))
    for index in range(band_of_frequency.max() + 1):
        rows = band_of_frequency == index
        strength = float(power[rows].mean())
        band = Band(
            spectrum[rows],
            noise,
            _USUAL * strength,
            np.sqrt(strength),
            totals[rows],
            float(evidence.totals_variance[steps].mean()),
        )
        spectrum[rows], own, shared = shrinker.shrink(band, traits)
        variance += rows.mean() * (own + (shared**2).sum(axis=0))
    return hartley(spectrum), variance


def _bands(period: Period, emptied: Mask) -> tuple[Ints, Floats]:
    """Each frequency's band, and its usual power beside the mean. Emptied ones get −1.

    A band is an octave. Frequencies beside the daily ones get bands of their own, because a day
    that differs from the others, such as a Sunday, shows there.
    """
    steps = len(emptied)
    turns = np.minimum(np.arange(steps), steps - np.arange(steps))
    days = steps * period.step_seconds / DAY
    octave = np.log2(turns + 1).astype(np.int64)
    per_day = turns / days
    beside_daily = (np.abs(per_day - np.rint(per_day)) < 0.3) & (per_day > 0.6) & (per_day < 4.5)
    labels = np.where(emptied, -1, 2 * octave + beside_daily)
    _, bands = np.unique(labels, return_inverse=True)
    power = (1 + beside_daily) / (turns + 1.0) ** 0.9
    return bands - int(emptied.any()), power / power.mean()
