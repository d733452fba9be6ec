"""How each day departs from the typical one, filtered by frequency."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from crowdveil.estimate.cycle import Cycle, Typical
from crowdveil.estimate.evidence import Evidence
from crowdveil.estimate.neighbours import Neighbours
from crowdveil.estimate.wiener import Band, Shrinker
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.period import DAY, Period

_USUAL = 0.025  # the variance of a busy cell about its typical day, over its level squared
_SHAPE_TRAITS = 3


@dataclass(frozen=True)
class Departures:
    """How uncertain they are."""

    band_of_frequency: Ints  # −1 where the typical day has taken all there is
    own_variance: Floats  # (bands, cells)
    shared_error: Floats  # (bands, traits, cells)


def hartley(series: Floats) -> Floats:
    """The Fourier transform in real numbers. It keeps lengths and is its own inverse."""
    spectrum = fft.rfft(series, axis=0, norm="ortho", workers=-1)
    mirrored = spectrum[1 : len(series) - len(spectrum) + 1][::-1]
    return np.concatenate([spectrum.real - spectrum.imag, mirrored.real + mirrored.imag])


def estimate_departures(
    evidence: Evidence, period: Period, cycle: Cycle, typical: Typical, neighbours: Neighbours
) -> tuple[Departures, Floats]:
    """The second result is the departures themselves, by step and cell."""

    def spectrum_of(series: Floats) -> Floats:
        return hartley(series - cycle.means(series)[cycle.slot_of_step])

    spectrum = spectrum_of(evidence.counts.values)
    totals = spectrum_of(evidence.totals.values) if evidence.totals else None
    band_of_frequency, power = _bands(period, cycle)
    level = typical.levels.mean
    # Cells whose days have the same shape also change alike, as offices do at the weekend.
    sizes = np.sqrt(np.mean(typical.patterns**2, axis=0))
    traits = np.vstack([level, sizes[:_SHAPE_TRAITS, None] * typical.loadings[:_SHAPE_TRAITS]])
    shrinker, noise = Shrinker(typical.levels, neighbours), evidence.count_noise(level)

    bands = band_of_frequency.max() + 1
    own, shared = np.zeros((bands, len(level))), np.zeros((bands, *traits.shape))
    for index in range(bands):
        rows = band_of_frequency == index
        strength = float(power[rows].mean())
        band = Band(
            spectrum[rows],
            noise,
            _USUAL * strength,
            np.sqrt(strength),
            None if totals is None else totals[rows],
            evidence.totals.variance if evidence.totals else np.inf,
        )
        spectrum[rows], own[index], shared[index] = shrinker.shrink(band, traits)
    return Departures(band_of_frequency, own, shared), hartley(spectrum)


def _bands(period: Period, cycle: Cycle) -> tuple[Ints, Floats]:
    """Each frequency's band, and its usual power beside the mean.

    A band is an octave. Frequencies beside the daily ones get bands of their own, because a day
    that differs from the others, such as a Sunday, shows there.
    """
    steps = period.steps
    turns = np.minimum(np.arange(steps), steps - np.arange(steps))
    days = steps * period.step_seconds / DAY
    octave = np.log2(turns + 1).astype(np.int64)
    per_day = turns / days
    beside_daily = (np.abs(per_day - np.rint(per_day)) < 0.3) & (per_day > 0.6) & (per_day < 4.5)
    # Where whole cycles fill the period, taking out the typical one empties some frequencies.
    probe = np.random.default_rng(0).normal(size=(steps, 2))
    emptied = np.abs(hartley(probe - cycle.means(probe)[cycle.slot_of_step])).max(axis=1) < 1e-9
    labels = np.where(emptied, -1, 2 * octave + beside_daily)
    _, bands = np.unique(labels, return_inverse=True)
    power = (1 + beside_daily) / (turns + 1.0) ** 0.9
    return bands - int(emptied.any()), power / power.mean()
