"""How far off a sum of estimated counts may be."""

from dataclasses import dataclass

import numpy as np

from crowdveil.estimate.crowds import Crowds
from crowdveil.estimate.cycle import Cycle, Typical
from crowdveil.estimate.departures import Departures, hartley
from crowdveil.estimate.evidence import Evidence
from crowdveil.estimate.intervals import Z_90
from crowdveil.model.arrays import Floats, Mask

_ALIKE = 0.1  # how far the errors of nearby cells go together
_NEARBY = 15  # cells
# Levels lean on a fitted prior, which can be wrong for a whole district at once. So this share
# of their measured variance is kept, however sure the model is.
_DISTRUST = 0.2


@dataclass(frozen=True)
class Fit:
    evidence: Evidence
    cycle: Cycle
    typical: Typical
    departures: Departures
    crowds: Crowds | None
    trusted: bool  # with too little data the model is mostly its own assumptions


def sum_variance(fit: Fit, mean: Floats, steps: Mask, cells: Mask) -> float:
    """The model's variance, held in check from both sides by a sum that needs no model."""
    evidence = fit.evidence
    by_cell = mean[np.ix_(steps, cells)].sum(axis=0)
    plain, plain_variance = _plain_sum(fit, steps, cells)
    gap = abs(plain - by_cell.sum())
    modelled = _modelled(fit, steps, cells) if fit.trusted else np.inf
    if evidence.habits:
        modelled += (evidence.habits.bias * by_cell.sum()) ** 2 / 4
    # A gap that the plain sum's noise cannot explain is the model's fault. But an interval that
    # holds all of the plain sum's own is wide enough.
    variance = min(
        max(modelled, gap**2 - 2 * plain_variance), (gap / Z_90 + np.sqrt(plain_variance)) ** 2
    )
    # What the cap dropped is missing from the plain sum too.
    variance += (evidence.scale_error * by_cell.sum()) ** 2
    return float(variance + evidence.counts.bias**2 * by_cell @ by_cell)


def _plain_sum(fit: Fit, steps: Mask, cells: Mask) -> tuple[float, float]:
    """The noisy counts of the cells, or the noisy totals less all other cells if that is surer."""
    counts, totals = fit.evidence.counts, fit.evidence.totals
    noise = steps.sum() * fit.evidence.count_noise(fit.typical.levels.mean)
    by_cell = counts.values[steps].sum(axis=0)
    sums = [(by_cell[cells].sum(), noise[cells].sum())]
    if totals:
        variance = steps.sum() * totals.variance + noise[~cells].sum()
        sums.append((totals.values[steps].sum() - by_cell[~cells].sum(), variance))
    return min(sums, key=lambda reading: reading[1])


def _modelled(fit: Fit, steps: Mask, cells: Mask) -> float:
    typical, departures, cycle = fit.typical, fit.departures, fit.cycle

    def over_cells(own: Floats) -> Floats:
        apart, together = own.sum(axis=-1), np.sqrt(own).sum(axis=-1) ** 2
        variance: Floats = apart + _ALIKE * np.minimum(together, _NEARBY * apart)
        return variance

    def of_bands(part: Typical | Departures) -> Floats:
        common = (part.shared_error[..., cells].sum(axis=2) ** 2).sum(axis=1)
        variance: Floats = over_cells(part.own_variance[:, cells]) + common
        return variance

    levels = typical.levels
    of_level = over_cells(levels.variance[cells]) + _DISTRUST * levels.noise[cells].sum()
    in_slot = np.bincount(cycle.slot_of_step, steps)
    spectrum = hartley(steps - (in_slot / cycle.steps_in_slot)[cycle.slot_of_step])
    variance = (
        steps.sum() ** 2 * of_level
        + (in_slot @ typical.patterns) ** 2 @ of_bands(typical)
        + np.bincount(departures.band_of_frequency + 1, spectrum**2)[1:] @ of_bands(departures)
    )
    if fit.crowds:  # A crowd's size errs the same way in all its steps.
        step, cell = fit.crowds.variance.coords
        errors = np.sqrt(fit.crowds.variance.data) * steps[step] * cells[cell]
        variance += (np.bincount(cell, errors) ** 2).sum()
    return float(variance)
