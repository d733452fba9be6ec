"""A release's counts, and what `assets/release/sums.js` needs to sum any of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from crowdveil.estimate.from_counts import CountsEstimate
from crowdveil.estimate.intervals import Z_90, total_interval
from crowdveil.estimate.leeway import Leeway
from crowdveil.estimate.protocol import Estimate
from crowdveil.estimate.sums import SumTerms
from crowdveil.estimate.together import Together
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
    own = [each for each in values if isinstance(each, CountsEstimate)]
    terms, layers = [each.sum_terms(view.starts, view.cells) for each in own], []
    for number, (published, estimate) in enumerate(pairs):
        layer = {"name": names[number], **figures(*map(view.summed, vars(published).values()))}
        layer["publishedAsIs"] = view.stride == 1
        parts = terms[number - 1 : number] if number else terms
        if not terms:
            layer["spread"] = Rounded(view.summed(np.sqrt(estimate.variance)))
        elif isinstance(estimate, Together):
            layer |= {"summedFrom": list(range(1, len(names))), "sharedError": estimate.scale_error}
        else:
            layer |= {"summedFrom": [number], "ownTerms": _packed(parts[0], len(values))}
        if not terms or len(view.cells) < made.grid.size:
            layer |= _totals(published, estimate, parts, view)
        layers.append(layer)
    return layers


def figures(count: Floats, low: Floats, high: Floats) -> dict[str, Any]:
    """An interval's ends are whole numbers, or else the count itself, which the page puts back."""
    return {
        "count": Rounded(count),
        "low": Rounded(np.where(low < count, np.floor(low), np.ceil(low)), 1),
        "high": Rounded(np.where(high > count, np.ceil(high), np.floor(high)), 1),
    }


def _packed(terms: SumTerms, values: int) -> dict[str, Any]:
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
        "leeway": _packed_leeway(terms.leeway),
    }


def _packed_leeway(leeway: Leeway) -> dict[str, Any]:
    fine = float(min(100 / np.sqrt(leeway.variance.min(initial=1e9)), 1000))
    return {
        "surplus": [Rounded(layer, fine) for layer in leeway.surplus],
        "sd": [Rounded(np.sqrt(layer), fine) for layer in leeway.variance],
        "shares": Rounded(leeway.shares, 1e7),
        "ends": leeway.ends,
        "whole": leeway.whole,
        "dropped": leeway.dropped,
    }


def _totals(
    published: Estimates, estimate: Estimate, parts: list[SumTerms], view: View
) -> dict[str, Any]:
    """Of all cells, shown or not, by frame: `total_interval` is too slow to ask for each."""
    frames, cells = view.frame_of_step, np.ones(published.count.shape[1], np.bool_)
    count = np.add.reduceat(published.count.sum(axis=1, dtype=float), view.starts)
    if parts:
        runs = [each.by_run for each in parts]
        centre = sum(each["everywhere"] for each in runs)
        noise, saved = (np.sum([each[key] for each in runs], 0) for key in ("noise", "saved"))
        luck, scale, bias = (np.max([r[key] for r in runs], 0) for key in ("luck", "scale", "bias"))
        shares = scale**2 + (1 + parts[0].together ** 2) * bias**2
        variance = (
            len(cells) * np.maximum(noise - len(cells) * saved, 0)
            + luck * count
            + shares * count**2
        )
    else:  # Under a model, frames differ little.
        centre, samples = count, {int(count.argmax()), 0, len(count) // 2}
        variance = max(estimate.sum_variance(frames == frame, cells) for frame in samples)
    reach = Z_90 * np.sqrt(variance)
    low, high = np.clip(centre - reach, 0, count), np.maximum(np.maximum(centre, 0) + reach, count)
    ends = total_interval(estimate, frames >= 0, cells, count.sum())
    return {
        "totals": [Rounded(count), Rounded(np.floor(low)), Rounded(np.ceil(high))],
        "overall": [[each] for each in (round(float(count.sum()), 3), *ends)],
    }
