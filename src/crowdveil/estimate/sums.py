"""What the measurements alone say of a sum of counts.

No estimator sees a change that is smaller than the noise of its block, and a reader picks a block
because something happened there. So nothing here leans on a day being typical.
"""

from dataclasses import dataclass

import numpy as np

from crowdveil.estimate.chunks import chunks
from crowdveil.estimate.dropped import Dropped
from crowdveil.estimate.evidence import Evidence, Habits
from crowdveil.estimate.intervals import Z_90
from crowdveil.estimate.leeway import Leeway, spans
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
    variance += common**2 + np.sum(by_cell[1:] ** 2) + together
    plain += by_cell[0].sum()
    counted = max(plain, 0) + Z_90 * variance**0.5
    plain, sd = plain + shift, max(variance - saved, 0) ** 0.5
    span, stay = (min(each[steps].sum(), 1) for each in spans(evidence))
    more = Leeway.of(evidence, dropped, columns).beyond(plain, sd, counted, span, stay)
    return float(plain + more / 2), float((sd + abs(more) / 2 / Z_90) ** 2 + scaled**2)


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
        chosen = (evidence.variance * steps)[habits.steps]
        inside = np.bincount(habits.band_of_step, chosen)[:, None]
        noise, gap, bias = _gaps(evidence, habits, cells)
        gain = inside / (noise + len(evidence.habits) * len(gap) * bias**2)
        shift += np.vdot(gain, gap)
        saved += np.sum(gain * (2 * inside - gain * noise))
        biased += (gain * bias).sum(axis=0)
    return shift, float(saved - np.vdot(biased, biased))


def _gaps(evidence: Evidence, habits: Habits, cells: Ints) -> tuple[Floats, Floats, Floats]:
    """By band and cell: the variance of a habit less its counts, that gap, and its likely bias."""
    bands, values = habits.band_of_step, habits.values[:, cells]
    noise = np.bincount(bands, evidence.variance[habits.steps])[:, None] + habits.variance
    gap = values - evidence.sum_by(bands, first=habits.steps.start, cells=cells)
    # The bias goes the same way in all of a cell's bands and parts. And a habit that is far from
    # its counts is one of people who stay put, whom it weighs down.
    bias = habits.bias * np.maximum(values, 0) + np.maximum(np.abs(gap) - 3 * np.sqrt(noise), 0)
    return noise.astype(np.float64), gap, bias


@dataclass(frozen=True)
class SumTerms:
    """`plain_sum` taken apart, so that a page can sum any cells over any runs of steps."""

    plain: Floats  # by run and cell
    crowds: Floats  # the same: standard errors that all go one way
    by_run: dict[str, Floats]
    uneven: Floats  # by cell
    together: float
    total: float
    habits: list[tuple[Floats, Floats, Floats, Floats]]  # `inside` by run and band, then `_gaps`
    leeway: Leeway


def sum_terms(
    evidence: Evidence, dropped: Dropped, mean: Floats, starts: Ints, cells: Ints
) -> SumTerms:
    plain, crowds = np.zeros((2, len(starts), len(cells)))
    for some in chunks(len(cells), len(mean)):
        added, errors = dropped.by_step_and_cell(mean[:, cells[some]], cells[some])
        plain[:, some] = np.add.reduceat(evidence.counts(slice(None), cells[some]) + added, starts)
        crowds[:, some] = np.add.reduceat(errors, starts)
    variance, (covered, uneven) = evidence.variance, dropped.uneven(cells)
    gain = variance / (variance * evidence.shape[1] + evidence.totals_variance)
    gap = evidence.totals - evidence.count_sums
    summed = {"noise": variance, "shift": gain * gap, "saved": gain * variance}
    shares = {"luck": evidence.luck, "scale": evidence.scale_error, "bias": evidence.bias}
    summed["span"], summed["stay"] = spans(evidence)
    summed["everywhere"] = evidence.count_sums + evidence.shape[1] * summed["shift"]
    by_run = {name: np.add.reduceat(each, starts) for name, each in summed.items()}
    for name, each in (shares | {"covered": 1.0 * covered}).items():
        by_run[name] = np.maximum.reduceat(each, starts)
    habits, runs = [], np.searchsorted(starts, np.arange(len(mean)), side="right") - 1
    for part in evidence.habits:
        inside = np.zeros((len(starts), len(part.values)))
        np.add.at(inside, (runs[part.steps], part.band_of_step), variance[part.steps])
        habits.append((inside, *_gaps(evidence, part, cells)))
    leeway = Leeway.of(evidence, dropped, cells)
    return SumTerms(plain, crowds, by_run, uneven, _TOGETHER, dropped.total, habits, leeway)
