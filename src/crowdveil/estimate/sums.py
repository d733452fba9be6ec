"""What the measurements alone say of a sum of counts.

No estimator sees a change that is smaller than the noise of its block, and a reader picks a block
because something happened there. So nothing here leans on a day being typical.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crowdveil.estimate.chunks import chunks
from crowdveil.estimate.dropped import Dropped
from crowdveil.estimate.evidence import Evidence, Habits
from crowdveil.estimate.intervals import Z_90
from crowdveil.estimate.surplus import Surplus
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
    counted = max(plain, 0) + Z_90 * variance**0.5  # The habits hardly hold those who lose most.
    plain, variance = plain + shift, max(variance - saved, 0)
    if dropped.surplus and (span := steps[dropped.surplus.losses.steps].mean()):
        more = Leeway.of(evidence, dropped.surplus, columns).beyond(plain, counted, span)
        plain, variance = plain + more / 2, (variance**0.5 + abs(more) / 2 / Z_90) ** 2
    return float(plain), float(variance + scaled**2)


@dataclass(frozen=True)
class Leeway:
    """Losses that no cell shows clearly may show in several together, and be of any steps."""

    surplus: Floats  # by layer and cell
    variance: Floats
    shares: Floats  # by cell, of all that was dropped
    ends: tuple[float, float]  # the least and the most that a sum can be multiplied by for that
    whole: float  # the steps of a unit that is always there, for each that it loses

    @classmethod
    def of(cls, evidence: Evidence, surplus: Surplus, cells: Ints) -> Self:
        factors, usual = evidence.scale_factor[surplus.losses.steps], surplus.usual.sum(axis=0)
        most = max(surplus.losses.most_factor, 2)
        ends = 1 / factors.max(), max(most / factors.min(), 1)
        shares = usual[cells] / (usual.sum() + 1e-9)
        return cls(
            surplus.values[:, cells], surplus.variance[:, cells], shares, ends, most / (most - 1)
        )

    def beyond(self, plain: float, counted: float, span: float) -> float:
        """How far one end of the interval moves out. Over the whole area the factor is right.

        The block's `span` of the steps has that share of the losses that the noise allows. It may
        have all of them, but that counts only where they show. `counted` is the most that was kept.
        """
        read, sd = self.surplus.sum(axis=1), np.sqrt(self.variance.sum(axis=1))
        rises = read > -sd
        shares = np.clip(np.abs(read) / sd - 1, span * rises, 1)
        more = shares @ (read + np.where(rises, sd, -sd))
        least, most = (self.ends[0] - 1) * max(plain, 0), max(self.ends[1] * counted - plain, 0)
        elsewhere = 1 - self.shares.sum()
        return float(np.clip(max(more, more * self.whole), least * elsewhere, most * elsewhere))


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
    leeway: Leeway | None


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
    summed["span"] = covered / max(covered.sum(), 1)
    summed["everywhere"] = evidence.count_sums + evidence.shape[1] * summed["shift"]
    by_run = {name: np.add.reduceat(each, starts) for name, each in summed.items()}
    for name, each in (shares | {"covered": 1.0 * covered}).items():
        by_run[name] = np.maximum.reduceat(each, starts)
    habits, runs = [], np.searchsorted(starts, np.arange(len(mean)), side="right") - 1
    for part in evidence.habits:
        inside = np.zeros((len(starts), len(part.values)))
        np.add.at(inside, (runs[part.steps], part.band_of_step), variance[part.steps])
        habits.append((inside, *_gaps(evidence, part, cells)))
    leeway = Leeway.of(evidence, dropped.surplus, cells) if dropped.surplus else None
    return SumTerms(plain, crowds, by_run, uneven, _TOGETHER, dropped.total, habits, leeway)
