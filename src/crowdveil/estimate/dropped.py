"""Puts what the cap dropped where it was dropped.

One scale factor spreads it over all counts alike. That is too little where heavily capped units
gather, which the `losses` show, and too much in a crowd of newcomers, who lose nothing.
"""

import numpy as np

from crowdveil.estimate.chunks import chunks, weighted_sum
from crowdveil.estimate.crowds import Crowd, find_crowds
from crowdveil.estimate.extents import Change
from crowdveil.estimate.remainder import Remainder
from crowdveil.estimate.residents import add_residents
from crowdveil.model.arrays import Floats, Ints, Mask


class Dropped:
    """Corrects `mean` and `variance` in place, and keeps what sums need to follow."""

    def __init__(
        self, mean: Floats, variance: Floats, remainder: Remainder, changes: list[Change]
    ) -> None:
        evidence = remainder.evidence
        self._factors = evidence.scale_factor
        self._crowds, self.surplus = find_crowds(changes, mean, remainder)
        if self.surplus:
            add_residents(self._crowds, mean, remainder, self.surplus)
        self.by_cell = mean.sum(axis=0, dtype=np.float64)
        self.total = float(self.by_cell.sum()) + 1e-9
        # An appended part that dropped less has less to make up.
        self._parts = (evidence.dropped + 1e-9) / (evidence.dropped.max() + 1e-9)
        total, kept = weighted_sum(self._parts, mean).sum(), 1 / evidence.scale_factor.max()
        in_crowds = sum(
            (self._parts[each.steps] @ each.people).sum() for each in self._crowds if each.ratio
        )
        moved = sum(crowd.moved for crowd in self._crowds)
        # The rest make up for the crowds, but cannot lose more than a unit that is always there.
        rest = max(total - in_crowds, 0)
        least = (kept - 1) / 2
        most = min(evidence.most_factor * kept - 1, 1)
        room = 1.5 * max(-least if moved > 0 else most, 0) * rest
        room += evidence.scale_error.max() * total
        if abs(moved) > room:
            share, moved = room / abs(moved), np.sign(moved) * room
            for crowd in self._crowds:
                crowd.ratio = crowd.ratio and 1 + share * (crowd.ratio - 1)

        # By cell, as shares of its estimate: what it gains, and the variance of that.
        self._shares = np.zeros((2, mean.shape[1]))
        self._covered = self.surplus.losses.steps if self.surplus else np.zeros(len(mean), np.bool_)
        if self.surplus:
            people = weighted_sum(self._covered, mean) + 1e-9
            for crowd in self._crowds:
                more = (crowd.ratio or 1) * self._losing(crowd) - 1
                people[crowd.cells] += more * self._covered[crowd.steps] @ crowd.people
            own = weighted_sum(self._covered / evidence.scale_factor, mean)
            gained = self.surplus.gatherings(own, evidence.most_factor, evidence.heavy_tails)
            self._shares, moved = gained / [people, people**2], moved + gained[0].sum()

        # The factor was measured for all together, so what some take is missing from the rest. It
        # is too rough, though, to take back more than half of what it gave them.
        self._rest = float(np.clip(-moved / max(rest, 1), least, 1))
        self._changes = [(crowd, self._change_of(crowd)) for crowd in self._crowds]
        for crowd, change in self._changes:
            changed = mean[crowd.steps, crowd.cells] + change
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
        errors = self._covered[steps] @ before * np.sqrt(self._shares[1, cells])
        return np.array([(mean - before).sum(axis=0), errors])

    def in_crowds(self, steps: Mask, cells: Mask) -> tuple[float, float]:
        """What the crowds' own factors add to a sum, and its standard error."""
        shift = error = 0.0
        for crowd, change in self._changes:
            during, inside = steps[crowd.steps], cells[crowd.cells]
            shift += float(during @ change @ inside)
            error += float(during @ crowd.people @ inside) * crowd.error
        return shift, error

    def by_step_and_cell(self, mean: Floats, cells: Ints) -> tuple[Floats, Floats]:
        """What `unspread` and `in_crowds` add to a sum, and the crowds' standard error."""
        added, errors = mean - mean / self._multiples(slice(None), cells), np.zeros_like(mean)
        for crowd, change in self._changes:
            _, here, there = np.intersect1d(cells, crowd.cells, return_indices=True)
            added[crowd.steps, here] += change[:, there]
            errors[crowd.steps, here] += crowd.people[:, there] * crowd.error
        return added, errors

    def uneven(self, cells: Ints) -> tuple[Mask, Floats]:
        """The steps that `unspread` has an error in, and by cell its share of their counts."""
        multiples = self._multiples(np.array([self._covered.argmax()]), cells)[0]
        return self._covered, np.sqrt(self._shares[1, cells]) / multiples

    def _losing(self, crowd: Crowd) -> float:
        """The share that its people lose, beside that of the rest."""
        common = self._factors[crowd.steps].max()
        return float(np.clip((common - 1 / (crowd.ratio or 1)) / (common - 1 + 1e-9), 0.1, 1))

    def _change_of(self, crowd: Crowd) -> Floats:
        """In people, before the multiples. It shares in a cell's gain as far as it loses steps."""
        if not crowd.ratio:
            return np.zeros_like(crowd.people)
        gained = (
            self._covered[crowd.steps, None] * self._shares[0, crowd.cells] * self._losing(crowd)
        )
        change = crowd.ratio * (1 + gained) / self._multiples(crowd.steps, crowd.cells) - 1
        return np.asarray(crowd.people * change)

    def _multiples(self, steps: slice | Ints, cells: slice | Ints) -> Floats:
        gained = self._covered[steps, None] * self._shares[0, cells]
        rest = self._rest * self._parts[steps, None]
        multiples: Floats = np.maximum(1 + gained + rest / (1 + np.abs(gained)), 1e-3)
        return multiples
