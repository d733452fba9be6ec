"""What the measurements alone say of a sum of counts.

No estimator sees a change that is smaller than the noise of its block, and a reader picks a block
because something happened there. So nothing here leans on a day being typical.
"""

import numpy as np

from crowdveil.estimate.chunks import chunks
from crowdveil.estimate.dropped import Dropped
from crowdveil.estimate.evidence import Evidence
from crowdveil.model.arrays import Floats, Ints, Mask

_TOGETHER = 1.5  # a block's bias from the cap, beside that of a typical cell


def plain_sum(
    evidence: Evidence, dropped: Dropped, mean: Floats, steps: Mask, cells: Mask
) -> tuple[float, float]:
    """The noisy counts' sum and its variance, sharpened by the totals or else by the habits."""
    chosen, columns = np.flatnonzero(steps), np.flatnonzero(cells)
    plain, common = dropped.in_crowds(steps, cells)
    variance, scaled, inside = evidence.variance[steps].sum() * len(columns), 0.0, 0.0
    by_cell = np.zeros((3, len(columns)))
    for rows in (chosen[some] for some in chunks(len(chosen), len(columns))):
        people = mean[np.ix_(rows, columns)]
        plain += evidence.noisy[np.ix_(rows, columns)].sum(axis=1) @ evidence.scale[rows]
        inside += people.sum(dtype=np.float64)
        variance += evidence.luck[rows] @ people.sum(axis=1)
        scaled += evidence.scale_error[rows] @ people.sum(axis=1)
        by_cell += np.vstack(
            [dropped.unspread(people, rows, columns), evidence.bias[rows] @ people]
        )
    shift, saved = max(
        _by_totals(evidence, steps, columns),
        _by_habits(evidence, steps, columns),
        key=lambda correction: correction[1],
    )
    # What the cap dropped is missing from every measurement.
    # The factor is right for the whole release, but a day or district may have lost more or less.
    together = (_TOGETHER * by_cell[2].sum()) ** 2 * max(1 - inside / dropped.total, 0)
    variance += scaled**2 + common**2 + np.sum(by_cell[1:] ** 2) + together
    return float(plain + shift + by_cell[0].sum()), float(max(variance - saved, 0))


def _by_totals(evidence: Evidence, steps: Mask, cells: Ints) -> tuple[float, float]:
    """Part of the gap between a total and its counts is the block's own noise.

    Returns that part, and the variance that knowing it saves.
    """
    inside = evidence.variance[steps] * len(cells)
    gain = inside / (evidence.variance * evidence.shape[1] + evidence.totals_variance)[steps]
    return float(gain @ (evidence.totals - evidence.count_sums)[steps]), float(gain @ inside)


def _by_habits(evidence: Evidence, steps: Mask, cells: Ints) -> tuple[float, float]:
    """The same for the gap between a habit and the counts that it sums."""
    shift = saved = biased = 0.0
    for habits in evidence.habits:
        if not steps[habits.steps].any():
            continue
        bands, variance = habits.band_of_step, evidence.variance[habits.steps]
        values = habits.values[:, cells]
        inside = np.bincount(bands, variance * steps[habits.steps])[:, None]
        noise = np.bincount(bands, variance)[:, None] + habits.variance
        counted = evidence.sum_by(bands, first=habits.steps.start, cells=cells)
        # The bias goes the same way in all of a cell's bands and parts. And a habit that is far
        # from its counts is one of people who stay put, whom it weighs down.
        bias = habits.bias * np.maximum(values, 0)
        bias += np.maximum(np.abs(values - counted) - 3 * np.sqrt(noise), 0)
        gain = inside / (noise + len(evidence.habits) * len(values) * bias**2)
        shift += np.vdot(gain, values - counted)
        saved += np.sum(gain * (2 * inside - gain * noise))
        biased += (gain * bias).sum(axis=0)
    return shift, float(saved - np.vdot(biased, biased))
