"""Puts what the cap dropped where it was dropped.

One scale factor spreads it over all counts alike. That is too little where heavily capped units
gather, which the `losses` show, and too much in a crowd of newcomers, who lose nothing.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from crowdveil.estimate.changes import CLEAR
from crowdveil.estimate.chunks import chunks, weighted_sum
from crowdveil.estimate.evidence import Losses
from crowdveil.estimate.extents import Change
from crowdveil.estimate.intervals import Z_90
from crowdveil.estimate.remainder import ADDED, Remainder
from crowdveil.model.arrays import Floats, Ints, Mask

# An estimate moves only on strong evidence of a gathering, since a false one is costly. A count's
# interval allows for it sooner, and a sum's, which a reader picks, sooner still. In log odds.
_SOONER = np.array([0.5, 4.5, 5.0])[:, None]
_LARGEST_CROWD = 2_000_000  # counts. A wider rise keeps the common factor, and takes no memory.
_NEW = 1.5  # the log odds that a crowd is of newcomers, before the totals are seen
_ORDINARY = 0.1  # the share by which the city's total differs from the typical day's


@dataclass(frozen=True)
class _Crowd:
    steps: slice
    cells: Ints
    people: Floats  # under the common factor
    ratio: float  # its likely factor, over the common one
    error: float  # of that ratio


class Dropped:
    """Corrects `mean` and `variance` in place, and keeps what sums need to follow."""

    def __init__(
        self, mean: Floats, variance: Floats, remainder: Remainder, changes: list[Change]
    ) -> None:
        evidence, losses = remainder.evidence, remainder.evidence.losses
        rises = [each for each in changes if each.log_odds > CLEAR and each.size > 0]
        rises = [each for each in rises if each.reach.size <= _LARGEST_CROWD]
        capped = [each for each in rises if evidence.scale_factor[each.block.steps].max() > 1]
        self._crowds = _crowds(capped, mean, remainder)
        self.total = total = float(mean.sum(dtype=np.float64)) + 1e-9
        kept = weighted_sum(1 / evidence.scale_factor, mean).sum()
        in_crowds = sum(crowd.people.sum() for crowd in self._crowds if crowd.ratio != 1)
        moved = sum(crowd.people.sum() * (crowd.ratio - 1) for crowd in self._crowds)
        # The rest make up for the crowds, but cannot lose more than a unit that is always there.
        rest = total - in_crowds
        least = (kept / total - 1) / 2
        most = min(evidence.factor_of(0, np.inf) * kept / total - 1, 1)
        room = 1.5 * max(-least if moved > 0 else most, 0) * rest
        room += evidence.scale_error.max() * total
        if abs(moved) > room:
            share, moved = room / abs(moved), np.sign(moved) * room
            self._crowds = [replace(c, ratio=1 + share * (c.ratio - 1)) for c in self._crowds]

        # By cell, as shares of its estimate: what it gains, and the variances of counts and sums.
        self._shares = np.zeros((3, mean.shape[1]))
        self._covered = losses.steps if losses else np.zeros(len(mean), np.bool_)
        if losses:
            people = weighted_sum(losses.steps, mean)
            own = weighted_sum(losses.steps / evidence.scale_factor, mean)
            for crowd in self._crowds:
                people[crowd.cells] += (crowd.ratio - 1) * losses.steps[crowd.steps] @ crowd.people
            self._shares = _gatherings(losses, people, own, evidence.heavy_tails)
            moved += self._shares[0] @ people

        # The factor was measured for all together, so what some take is missing from the rest. It
        # is too rough, though, to take back more than half of what it gave them.
        self._rest = float(np.clip(-moved / max(rest, 1), least, 1))
        for crowd in self._crowds:
            changed = mean[crowd.steps, crowd.cells] + crowd.people * self._change_of(crowd)
            mean[crowd.steps, crowd.cells] = np.maximum(changed, 0)
            variance[crowd.steps, crowd.cells] += (crowd.people * crowd.error) ** 2
        for steps in chunks(*mean.shape):
            multiples = self._multiples(steps, slice(None))
            variance[steps] *= multiples**2
            variance[steps] += mean[steps] ** 2 * self._covered[steps, None] * self._shares[1]
            mean[steps] *= multiples
            # Fewer steps were kept there than was thought, so their luck counts for more.
            variance[steps] += mean[steps] * np.maximum(multiples - 1, 0)

    def unspread(self, mean: Floats, steps: Ints, cells: Ints) -> Floats:
        """By cell, what was added here to the sum of a block of `mean`, and its standard error.

        Both add up over the pieces of a block.
        """
        before = mean / self._multiples(steps, cells)
        errors = self._covered[steps] @ before * np.sqrt(self._shares[2, cells])
        return np.array([(mean - before).sum(axis=0), errors])

    def in_crowds(self, steps: Mask, cells: Mask) -> tuple[float, float]:
        """What the crowds' own factors add to a sum, and its standard error."""
        shift = error = 0.0
        for crowd in self._crowds:
            people = float(steps[crowd.steps] @ crowd.people @ cells[crowd.cells])
            shift, error = shift + people * self._change_of(crowd), error + people * crowd.error
        return shift, error

    def by_step_and_cell(self, mean: Floats, cells: Ints) -> tuple[Floats, Floats]:
        """What `unspread` and `in_crowds` add to a sum, and the crowds' standard error."""
        added, errors = mean - mean / self._multiples(slice(None), cells), np.zeros_like(mean)
        for crowd in self._crowds:
            _, here, there = np.intersect1d(cells, crowd.cells, return_indices=True)
            added[crowd.steps, here] += crowd.people[:, there] * self._change_of(crowd)
            errors[crowd.steps, here] += crowd.people[:, there] * crowd.error
        return added, errors

    def uneven(self, cells: Ints) -> tuple[Mask, Floats]:
        """The steps that `unspread` has an error in, and by cell its share of their counts."""
        multiples = self._multiples(np.array([self._covered.argmax()]), cells)[0]
        return self._covered, np.sqrt(self._shares[2, cells]) / multiples

    def _change_of(self, crowd: _Crowd) -> float:
        return crowd.ratio / (1 + self._rest) - 1 if crowd.ratio != 1 else 0.0

    def _multiples(self, steps: slice | Ints, cells: slice | Ints) -> Floats:
        gained = self._covered[steps, None] * self._shares[0, cells]
        multiples: Floats = np.maximum(1 + gained + self._rest / (1 + np.abs(gained)), 1e-3)
        return multiples


def _crowds(changes: list[Change], mean: Floats, remainder: Remainder) -> list[_Crowd]:
    """Newcomers raise the city's total, and have no more steps than their crowd lasts.

    People who came from elsewhere in the city, or are just out more, are capped as all others are.
    """
    evidence, taken = remainder.evidence, []
    in_crowds = np.zeros(len(mean))
    for change in changes:
        steps, places = change.reach.steps, remainder.raster[change.reach[1:]]
        cells = places[places >= 0]
        people = np.clip(remainder.people[steps, cells], 0, mean[steps, cells])
        remainder.people[steps, cells] -= people  # Crowds may overlap.
        local = change.kind == ADDED or 2 * people.sum(axis=0).max() > people.sum()
        in_crowds[steps] += local * people.sum(axis=1)
        taken.append((change, cells, people, local))
    usual = remainder.smooth.typical_totals
    noise = np.minimum(evidence.totals_variance, evidence.variance * evidence.shape[1])
    risen = (
        in_crowds * (evidence.totals - usual - in_crowds / 2) / (noise + (_ORDINARY * usual) ** 2)
    )
    # A unit's events can pile up in one step, so their number says nothing of its size.
    counts_steps, crowds = evidence.parts[0].terms.caps.of == "steps", []
    for change, cells, people, local in taken:
        steps, first, length = change.reach.steps, change.block.steps.start, change.block.shape[0]
        new = local * counts_steps * special.expit(_NEW + risen[steps].sum())
        common, of_stayers = evidence.scale_factor[first], evidence.factor_of(first, length)
        # A long crowd may be of stayers or passers-by. The losses tell, or else it is split.
        between = common if evidence.losses else (common * of_stayers) ** 0.5
        ratio = 1 + new * (min(of_stayers, between) / common - 1)
        farthest = max(ratio - 1 / common, max(of_stayers / common, 1) - ratio)
        crowds.append(_Crowd(steps, cells, people, float(ratio), float(farthest / Z_90)))
    return crowds


def _gatherings(losses: Losses, people: Floats, kept: Floats, heavy_tails: bool) -> Floats:
    """A cell lost about its share, or else anything that its kept counts allow."""

    def log_density(gap: Floats, variance: Floats | float) -> Floats:
        squared = gap**2 / variance
        fit: Floats = -(np.sqrt(2 * squared) if heavy_tails else squared / 2) - np.log(variance) / 2
        return fit

    people = np.maximum(people, 1e-9)
    usual, reach = np.maximum(people - kept, 0), 4 * losses.variance**0.5
    uneven = (usual / 4) ** 2
    gap, spread = losses.values - usual, uneven + losses.variance
    most = np.maximum(kept * (losses.most_factor - 1), usual) * 1.2 + 1e-9
    # Any loss from 0 to `most` is as likely as another. These cover those that the reading allows.
    first = np.clip(losses.values - reach, 0, most * 0.99)
    grid = np.linspace(first, np.clip(losses.values + reach, first + most / 1e6, most), 9)
    fits = log_density(grid - losses.values, losses.variance)
    weights = special.softmax(fits, axis=0)
    more = (weights * (grid - usual)).sum(axis=0)
    squared = (weights * (grid - usual) ** 2).sum(axis=0)
    evidence = special.logsumexp(fits, axis=0) + np.log((grid[1] - grid[0]) / most)
    evidence -= log_density(gap, spread)
    # A gathering would make its cell one of the busiest.
    priors = np.maximum(np.log(0.15 * most**3 / np.sum(most**3)), -6) + _SOONER
    chances = special.expit(evidence + priors)
    # Counts allow for it only as far as the reading speaks for it.
    silent = special.expit(priors[:2] + 1)
    chances[:2] = np.maximum(chances[:2] - silent, 0) / (1 - silent)
    if heavy_tails:  # A far reading is then likelier noise, and must not pull far.
        gap = np.clip(gap, -np.sqrt(2 * spread), np.sqrt(2 * spread))
    gained = chances[0] * more + (1 - chances[0]) * gap * uneven / spread
    variances = chances[1:] * np.maximum(squared - 2 * more * gained + gained**2, 0)
    return np.vstack([gained / people, variances / people**2])
