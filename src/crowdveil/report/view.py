"""What the page draws, cut down to a size that a browser opens quickly."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from crowdveil.domain.arrays import Floats, Ints
from crowdveil.domain.period import DAY
from crowdveil.domain.publication import Publication
from crowdveil.estimate.intervals import Z_90
from crowdveil.estimate.protocol import Estimate
from crowdveil.report.cells import cell_facts

_MOST_CELLS = 20_000
_MOST_VALUES = 1_500_000
_MOST_FRAMES = 5000


@dataclass(frozen=True)
class View:
    """A frame is one step, or the mean of `steps_per_frame` of them in a large release."""

    cells: Ints
    steps_per_frame: int
    values: Floats  # (count, low or high; frames; cells)
    totals: Floats  # (count, low or high; frames), over all cells, shown or not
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
        totals = frames(_city_totals(publication, estimate)).T
        moments = [period.local_starts[step] for step in starts]
        clock = "" if period.step_seconds % DAY == 0 else ", %H:%M"
        facts = {
            "times": [f"{moment:%Y-%m-%d %H:%M}" for moment in moments],
            "captions": [f"{moment:%A} {moment.day} {moment:%B %Y{clock}}" for moment in moments],
            **cell_facts(grid, cells),
            "totals": totals.round(1).tolist(),
        }
        return cls(cells, stride, values, totals, facts)


def _city_totals(publication: Publication, estimate: Estimate) -> Floats:
    """(steps, 3). A variance is slow to find and steps differ little, so a few stand for all."""
    steps, cells = publication.period.steps, np.ones(publication.grid.size, np.bool_)
    samples = np.unique(np.linspace(0, steps - 1, 7).astype(int))
    variances = [estimate.sum_variance(np.arange(steps) == step, cells) for step in samples]
    reach = Z_90 * np.sqrt(np.median(variances))
    total, centre = publication.estimates.count.sum(axis=1), estimate.mean.sum(axis=1)
    return np.column_stack(
        [total, np.clip(centre - reach, 0, total), np.maximum(centre + reach, total)]
    )
