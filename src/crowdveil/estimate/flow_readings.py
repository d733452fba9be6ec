"""The noisy vectors of flows as numbers of trips, and what they alone say of any sum."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from crowdveil.estimate.gravity import along
from crowdveil.estimate.intervals import Z_90
from crowdveil.estimate.shrinking import Reading, Values
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.flow_views import UNLIKE, Ruler, Views, slices_of
from crowdveil.model.publication import MeasuredPart

Sums = tuple[Floats, Floats, Floats]  # values, the variance of their noise, and their bias
_SURE = 2.3  # deviations, for a bound that is the tightest of several


@dataclass(frozen=True, eq=False)
class Readings:
    """The views of one kind of unit, scaled up for the weight that it lost."""

    seen: dict[str, Reading]  # by slice for the pairs, by step for the rest
    slice_of_step: Ints
    total: float
    total_sd: float
    lost: float = 0.0  # as a share of the trips
    scale_error: float = 0.0
    clumping: float = 0.0

    @classmethod
    def of(cls, part: MeasuredPart, name: str, ruler: Ruler) -> list["Readings"]:
        """Those that lose nothing come first, if they were set apart."""
        vector, measured = (part.terms.caps.vectors or {})[name], part.measurements[name]
        steps = np.arange(part.period.steps if name == "steps" else 1)
        slices = slices_of(part.period, vector.days_in_slice)[steps]
        views = Views.of(vector.views, ruler, slices, steps)
        noisy = measured.noisy.reshape(-1, len(vector.weights))
        laplace, sd = (
            measured.noise.distribution == "discrete_laplace",
            measured.noise.variance**0.5,
        )

        def read(kind: int, factor: float, *errors: float) -> Readings:
            seen = {}
            for view, values in views.split(noisy[:, kind]).items():
                if views.moments in views.named[view].axes:
                    values = values[slices, views.moments.of_step]
                trip = factor / vector.weights[kind] / vector.views[view]
                values = np.multiply(values, trip, dtype=np.float32)
                seen[view] = Reading(values, max(sd * trip, 1e-3), laplace)
            # Every view adds up to the same trips.
            precisions = np.array([1 / (each.sd**2 * each.values.size) for each in seen.values()])
            total = precisions @ [each.values.sum(dtype=float) for each in seen.values()]
            return cls(seen, slices, total / precisions.sum(), precisions.sum() ** -0.5, *errors)

        *light, kept = kinds = [read(kind, 1) for kind in range(len(vector.weights))]
        if (counted := part.measurements.get("trips")) is None:
            return kinds
        # The factor that the histograms suggest is corrected by the trips over those kept.
        one, expected = part.terms.caps.weight, vector.scale_factor
        trips = counted.noisy.sum() / one - sum(each.total for each in light)
        size = max(kept.total, kept.total_sd)
        noise = counted.noise.variance / one**2 + sum(each.total_sd**2 for each in light)
        noise = (noise + (expected * kept.total_sd) ** 2) / size**2
        off = (trips - expected * kept.total) / size
        doubt = max((vector.scale_error * expected) ** 2, off**2 - 3 * noise)
        gain = doubt / (doubt + noise)
        factor = max(float(expected + gain * off), 1)
        error = min(float(doubt * (1 - gain)) ** 0.5 / factor, 1)
        return [*light, read(len(light), factor, 1 - 1 / factor, error, vector.clumping)]

    def unevenness(self, counts: Values) -> Values:
        """The variance of these counts that is due to the weights."""
        relative = self.scale_error**2 + UNLIKE * self.lost
        return np.asarray(counts * (self.clumping + relative * counts))

    def sums(self, steps: Ints, origins: Ints, destinations: Ints) -> Sums:
        """By groups of each. Where no view can give one, it lies between what the views allow."""
        by_step, by_origin, by_destination = map(_members, (steps, origins, destinations))
        cells, seen = len(origins), self.seen
        length = by_step.sum(axis=1)[:, None, None]
        height, width = by_origin.sum(axis=1)[:, None], by_destination.sum(axis=1)

        def summed(name: str, *groups: sparse.csr_array | None) -> tuple[Values, Values]:
            values, terms = seen[name].values, np.ones((1, 1, 1))
            values = values.reshape(*values.shape, *[1] * (3 - values.ndim))
            values = values.swapaxes(1, 2) if name == "destinations" else values
            for axis, each in reversed(list(enumerate(groups))):
                each = _members(np.zeros(values.shape[axis], np.int64)) if each is None else each
                values = along(each, axis, values).astype(float)
                terms = terms * np.expand_dims(
                    each.sum(axis=1), [a for a in (0, 1, 2) if a != axis]
                )
            return values, terms * seen[name].sd ** 2

        leaving = summed("origins", by_step, by_origin)
        entering = summed("destinations", by_step, None, by_destination)
        whole = summed("totals" if "totals" in seen else "distances", by_step, None)
        # Each of these is the sum itself, less other pairs that the next lines take away.
        ways = [(leaving, width == cells), (entering, height == cells)]
        ways.append((whole, (width == cells) & (height == cells)))
        highs = [value + _SURE * variance**0.5 for (value, variance), _ in ways]
        low = leaving[0] + entering[0] - whole[0]
        low = low - _SURE * (leaving[1] + entering[1] + whole[1]) ** 0.5
        if "pairs" in seen:
            touched = (by_step @ _members(self.slice_of_step).T).sign()
            aligned = (touched @ np.bincount(self.slice_of_step))[:, None, None] == length
            inside = summed("pairs", touched, by_origin, by_destination)
            highs.append(inside[0] + _SURE * inside[1] ** 0.5)
            ways.append((inside, aligned))
            for (value, variance), groups in (
                (leaving, (by_origin, None)),
                (entering, (None, by_destination)),
            ):
                line, noise = summed("pairs", touched, *groups)
                rest = (value - line + inside[0], variance + noise - inside[1])
                ways.append((rest, aligned & ~ways[groups[0] is None][1]))
        precision = sum(usable / (variance + 1e-12) for (_, variance), usable in ways) + 1e-30
        plain = sum(usable * value / (variance + 1e-12) for (value, variance), usable in ways)
        high, low = np.minimum.reduce(np.broadcast_arrays(*highs)).clip(0), low.clip(0)
        between = np.abs(high - low) / 2.6  # The truth may well be at one end.
        bounded = (between**2 < 1 / precision) & ((precision < 1e-29) | (high > low))
        plain = np.where(bounded, (low + high) / 2, plain / precision)
        # Whoever made these trips may have lost nothing, or twice as much as most.
        size = np.where(bounded, high, plain).clip(0)
        share = np.minimum(size / max(self.total, 1), 1)
        bias = size * np.hypot(self.scale_error, self.lost / Z_90 * np.sqrt(1 - share))
        variance = np.where(bounded, 0, 1 / precision) + self.clumping * size * (1 - share)
        return plain, variance, bias + bounded * between


def _members(labels: Ints) -> sparse.csr_array:
    """A row for each group. A label below zero is in none."""
    inside = np.flatnonzero(labels >= 0)
    shape = max(int(labels.max()) + 1, 1), len(labels)
    return sparse.csr_array((np.ones(len(inside)), (labels[inside], inside)), shape)
