"""What the measurements alone say of a sum of counts.

No estimator sees a change that is smaller than the noise of its block, and a reader picks a block
because something happened there. So nothing here leans on a day being typical.
"""

import numpy as np

from crowdveil.estimate.evidence import Evidence, sum_by
from crowdveil.model.arrays import Floats, Mask


def plain_sum(evidence: Evidence, mean: Floats, steps: Mask, cells: Mask) -> tuple[float, float]:
    """The noisy counts' sum and its variance, sharpened by the totals or else by the habits."""
    block = np.ix_(steps, cells)
    plain, people = float(evidence.counts[block].sum()), mean[block]
    by_step = people.sum(axis=1)
    variance = evidence.variance[steps].sum() * cells.sum() + evidence.luck[steps] @ by_step
    shift, saved = max(
        _by_totals(evidence, steps, cells),
        _by_habits(evidence, steps, cells),
        key=lambda correction: correction[1],
    )
    # What the cap dropped is missing from every measurement.
    uneven = evidence.bias[steps] @ people
    variance += (evidence.scale_error[steps] @ by_step) ** 2 + uneven @ uneven
    return plain + shift, float(max(variance - saved, 0))


def _by_totals(evidence: Evidence, steps: Mask, cells: Mask) -> tuple[float, float]:
    """Part of the gap between a total and its counts is the block's own noise.

    Returns that part, and the variance that knowing it saves.
    """
    inside = evidence.variance[steps] * cells.sum()
    gain = inside / (evidence.variance * len(cells) + evidence.totals_variance)[steps]
    return gain @ (evidence.totals - evidence.count_sums)[steps], gain @ inside


def _by_habits(evidence: Evidence, steps: Mask, cells: Mask) -> tuple[float, float]:
    """The same for the gap between a habit and the counts that it sums."""
    shift = saved = biased = 0.0
    for habits in evidence.habits:
        if not steps[habits.steps].any():
            continue
        bands, variance = habits.band_of_step, evidence.variance[habits.steps]
        values = habits.values[:, cells]
        inside = np.bincount(bands, variance * steps[habits.steps])[:, None]
        noise = np.bincount(bands, variance)[:, None] + habits.variance
        # The bias goes the same way in all of a cell's bands and parts.
        bias = habits.bias * np.maximum(values, 0)
        gain = inside / (noise + len(evidence.habits) * len(values) * bias**2)
        shift += np.vdot(gain, values - sum_by(bands, evidence.counts[habits.steps][:, cells]))
        saved += np.sum(gain * (2 * inside - gain * noise))
        biased += (gain * bias).sum(axis=0)
    return shift, float(saved - np.vdot(biased, biased))
