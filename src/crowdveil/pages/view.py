"""What the page draws, cut down to a size that a browser opens quickly."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from crowdveil.estimate.intervals import Z_90, below_highest
from crowdveil.estimate.protocol import Estimate
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.period import DAY
from crowdveil.model.publication import Publication
from crowdveil.pages.cells import cell_facts

_MOST_CELLS = 20_000
_MOST_VALUES = 1_500_000
_MOST_FRAMES = 5000


class Peak(NamedTuple):
    """The highest total. Its interval allows for having been picked as the highest."""

    frame: int
    total: float
    low: float
    high: float


@dataclass(frozen=True)
class View:
    """A frame is one step, or the mean of `steps_per_frame` of them in a large release."""

    cells: Ints
    steps_per_frame: int
    values: Floats  # (count, low or high; frames; cells)
    peak: Peak
    facts: dict[str, Any]  # for the page's script

    @classmethod
    def of(cls, publication: Publication, estimate: Estimate) -> Self:
        grid, period, estimates = publication.grid, publication.period, publication.estimates
        cells = np.sort(np.argsort(-estimates.count.sum(axis=0), kind="stable")[:_MOST_CELLS])
        stride = -(-period.steps // min(_MOST_FRAMES, _MOST_VALUES // len(cells)))
        starts = np.arange(0, period.steps, stride)

        def frames(series: Floats) -> Floats:
            means: Floats = np.add.reduceat(series, starts).T / np.diff(starts, append=period.steps)
            return means.T

        parts = (estimates.count, estimates.low, estimates.high)
        values = np.array([frames(part[:, cells]) for part in parts])
        total, centre = frames(estimates.count.sum(axis=1)), frames(estimate.mean.sum(axis=1))
        error = _error_of_a_total(publication, estimate)
        high = np.maximum(centre + Z_90 * error, total)
        totals = np.array([total, np.clip(centre - Z_90 * error, 0, total), high])
        top = int(total.argmax())
        lowest = np.clip(centre[top] - below_highest(len(total)) * error, 0, total[top])
        peak = Peak(top, total[top], lowest, high.max())
        moments = [period.local_starts[step] for step in starts]
        clock = "" if period.step_seconds % DAY == 0 else ", %H:%M"
        facts = {
            "times": [f"{moment:%Y-%m-%d %H:%M}" for moment in moments],
            "captions": [f"{moment:%A} {moment.day} {moment:%B %Y{clock}}" for moment in moments],
            **cell_facts(grid, cells),
            "totals": totals.round(1).tolist(),  # over all cells, shown or not
        }
        return cls(cells, stride, values, peak, facts)


def _error_of_a_total(publication: Publication, estimate: Estimate) -> float:
    """A variance is slow to find and steps differ little, so a few stand for all."""
    steps, cells = publication.period.steps, np.ones(publication.grid.size, np.bool_)
    samples = np.unique(np.linspace(0, steps - 1, 7).astype(int))
    variances = [estimate.sum_variance(np.arange(steps) == step, cells) for step in samples]
    return float(np.sqrt(np.median(variances)))
