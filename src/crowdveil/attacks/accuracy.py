"""How far published counts are from the truth."""

import numpy as np

from crowdveil.attacks.findings import Accuracy
from crowdveil.model.arrays import Floats, Mask

_BUSY_SHARE = 0.1  # of the cells that anyone visited
_BUSIEST = 10


def score_accuracy(truth: Floats, counts: Floats, covered: Mask | None = None) -> Accuracy:
    """`covered` says which intervals hold the truth."""
    by_cell, by_step = truth.sum(axis=0), truth.sum(axis=1)
    visited = int(np.count_nonzero(by_cell))
    busy = np.argsort(-by_cell, kind="stable")[: int(np.ceil(_BUSY_SHARE * visited))]
    top = min(_BUSIEST, max(visited // 2, 1))
    return Accuracy(
        rmse=np.sqrt(np.mean((counts - truth) ** 2)),
        rmse_of_zeros=np.sqrt(np.mean(truth**2)),
        busy_cells=len(busy),
        busy_relative_error=np.abs(counts[:, busy] - truth[:, busy]).sum() / by_cell[busy].sum(),
        true_total=truth.sum(),
        released_total=counts.sum(),
        step_total_relative_error=np.abs(counts.sum(axis=1) - by_step).sum() / by_step.sum(),
        busiest_cells=top,
        busiest_overlap=_overlap(by_cell[None], counts.sum(axis=0)[None], top),
        busiest_overlap_by_step=_overlap(truth, counts, top),
        interval_coverage=None if covered is None else covered.mean(),
        busy_interval_coverage=None if covered is None else covered[:, busy].mean(),
    )


def _overlap(truth: Floats, counts: Floats, top: int) -> float:
    """The share of each row's busiest cells that the release ranks among its own.

    A cell that ties with the last of the truly busiest is as right as that one. Empty cells are
    never among the busiest.
    """
    named = np.argpartition(-counts, top - 1, axis=1)[:, :top]
    least = np.maximum(np.partition(truth, -top, axis=1)[:, -top, None], 1)
    right = (np.take_along_axis(truth, named, 1) >= least) & (
        np.take_along_axis(counts, named, 1) > 0
    )
    return float(right.sum() / np.minimum(np.count_nonzero(truth, axis=1), top).sum())
