"""How each day departs from the typical one, filtered by frequency."""

import numpy as np

from crowdveil.estimate.chunks import chunks
from crowdveil.estimate.cycle import Cycle, Typical
from crowdveil.estimate.evidence import Evidence
from crowdveil.estimate.neighbours import Neighbours
from crowdveil.estimate.wiener import Band, Shrinker
from crowdveil.model.arrays import Floats, Ints, Mask
from crowdveil.model.period import DAY, Period

_USUAL = 0.025  # the variance of a busy cell about its typical day, over its level squared


def hartley(series: Floats) -> Floats:
    """The Fourier transform in real numbers. It keeps lengths and is its own inverse."""
    spectrum = np.fft.rfft(series, axis=0, norm="ortho")
    mirrored = spectrum[1 : len(series) - len(spectrum) + 1][::-1]
    return np.concatenate([spectrum.real - spectrum.imag, mirrored.real + mirrored.imag])


def estimate_departures(
    evidence: Evidence,
    steps: Ints,
    period: Period,
    cycle: Cycle,
    typical: Typical,
    neighbours: Neighbours,
    out: Floats,
) -> Floats:
    """Fills in these steps of `out`, which are alike in noise. Returns each cell's variance."""

    def spectrum_of(series: Floats) -> Floats:
        return hartley(series[steps] - cycle.means(series)[cycle.slot_of_step[steps]])

    size = evidence.shape[1]
    totals = spectrum_of(evidence.totals)
    for cells in chunks(size, period.steps):
        out[steps, cells] = spectrum_of(evidence.counts(slice(None), cells))
    # Where whole cycles fill the period, taking out the typical one empties some frequencies.
    probe = spectrum_of(np.random.default_rng(0).normal(size=(period.steps, 2)))
    band_of_frequency, power = _bands(period, np.abs(probe).max(axis=1) < 1e-9)
    shrinker = Shrinker(typical.levels, neighbours)
    noise, variance = evidence.count_noise(steps, typical.levels.mean), np.zeros(size)
    totals_noise = float(evidence.totals_variance[steps].mean())
    for index in range(band_of_frequency.max() + 1):
        members = np.flatnonzero(band_of_frequency == index)
        for rows in (members[some] for some in chunks(len(members), size // 4)):
            strength = float(power[rows].mean())
            noisy = out[steps[rows]].astype(np.float64, copy=False)
            band = Band(noisy, noise, _USUAL * strength, strength**0.5, totals[rows], totals_noise)
            # Cells whose days have the same shape also change alike, as offices do at the weekend.
            out[steps[rows]], of_one = shrinker.shrink(band, typical.traits)
            variance += of_one * len(rows) / len(steps)
    for cells in chunks(size, len(steps)):
        out[steps, cells] = hartley(out[steps, cells])
    return variance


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
