"""A release's counts, and what `assets/release/sums.js` needs to sum any of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from crowdveil.estimate.from_counts import CountsEstimate
from crowdveil.estimate.intervals import Z_90, total_interval
from crowdveil.estimate.protocol import Estimate
from crowdveil.model.arrays import Floats
from crowdveil.model.publication import Estimates, Publication
from crowdveil.pages.packing import Rounded
from crowdveil.pages.view import View

_MOST_HABITS = 300_000  # Without them a sum's interval is as true, though wider.


def count_layers(
    made: Publication, values: Sequence[Estimate], whole: Estimate, view: View, name: str
) -> list[dict[str, Any]]:
    """The whole, and then each value of a breakdown."""
    by = made.manifest.definitions.by
    names = [name, *(f"{name}: {value}" for value in by)]
    pairs = zip([made.estimates, *made.by_value], [whole, *values], strict=False)
    layers = []
    for number, (published, estimate) in enumerate(pairs):
        layer = {"name": names[number], **figures(*map(view.summed, vars(published).values()))}
        layer["publishedAsIs"] = view.stride == 1
        if has_terms := isinstance(values[0], CountsEstimate):
            layer["summedFrom"] = list(range(1, len(names))) if by and not number else [number]
        else:
            layer["spread"] = Rounded(view.summed(np.sqrt(estimate.variance)))
        if isinstance(estimate, CountsEstimate):
            layer["ownTerms"] = _terms(estimate, view, len(values))
        if not has_terms or len(view.cells) < made.grid.size:
            layer |= _totals(published, estimate, view)
        layers.append(layer)
    return layers


def figures(count: Floats, low: Floats, high: Floats) -> dict[str, Any]:
    """An interval's ends are whole numbers, or else the count itself, which the page puts back."""
    return {
        "count": Rounded(count),
        "low": Rounded(np.where(low < count, np.floor(low), np.ceil(low)), 1),
        "high": Rounded(np.where(high > count, np.ceil(high), np.floor(high)), 1),
    }


def _terms(estimate: CountsEstimate, view: View, values: int) -> dict[str, Any]:
    terms = estimate.sum_terms(view.starts, view.cells)
    # Rounding to a tenth of the noise adds a thousandth to its variance.
    fine = float(min(10 / np.sqrt(terms.by_run["noise"].min()), 1000))
    habits = terms.habits * (values * sum(each[2].size for each in terms.habits) <= _MOST_HABITS)
    return {
        "plain": Rounded(terms.plain, fine),
        "crowds": Rounded(terms.crowds, 100),
        "together": terms.together,
        "total": terms.total,
        "uneven": Rounded(terms.uneven, 1e4),
        **{name: [float(f"{x:.7g}") for x in each] for name, each in terms.by_run.items()},
        "habits": [
            [Rounded(inside, 1e6), noise.ravel().tolist(), Rounded(gap, fine), Rounded(bias, fine)]
            for inside, noise, gap, bias in habits
        ],
    }


def _totals(published: Estimates, estimate: Estimate, view: View) -> dict[str, Any]:
    """Of all cells, shown or not. A variance is slow to find, so a few frames stand for all."""
    frames, cells = view.frame_of_step, np.ones(published.count.shape[1], np.bool_)
    count, centre = (
        np.add.reduceat(each.sum(axis=1, dtype=float), view.starts)
        for each in (published.count, estimate.mean)
    )
    samples = {int(centre.argmax()), 0, len(count) // 2}
    reach = Z_90 * max(estimate.sum_variance(frames == frame, cells) for frame in samples) ** 0.5
    low, high = np.clip(centre - reach, 0, count), np.maximum(centre + reach, count)
    ends = total_interval(estimate, frames >= 0, cells, count.sum())
    return {
        "totals": [Rounded(count), Rounded(np.floor(low)), Rounded(np.ceil(high))],
        "overall": [[each] for each in (round(float(count.sum()), 3), *ends)],
    }
