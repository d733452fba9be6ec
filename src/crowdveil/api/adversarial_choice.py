"""Trains the mechanism of `release --mechanism adversarial`, from the prior alone."""

import logging

import numpy as np

from crowdveil.api.priors import PriorRequest, load_people
from crowdveil.estimate.caveats import TOLERATED_ERROR
from crowdveil.mechanisms.adversarial import Adversarial
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.period import Period
from crowdveil.read.options import ReadOptions

_log = logging.getLogger(__name__)

_OBJECTIVES = ("aggregate", "worst-user")
_MAX_CELLS = 10_000


def train_adversarial(
    prior: PriorRequest,
    rmse: float,
    objective: str | None,
    grid: Grid,
    period: Period,
    options: ReadOptions,
    seed: int | None = None,
) -> Adversarial:
    """`seed` is of the training alone, and not of the noise that the mechanism adds."""
    objective = "aggregate" if objective is None else objective
    if objective not in _OBJECTIVES:
        raise InputError(f"--objective must be {' or '.join(_OBJECTIVES)}, not {objective!r}.")
    if grid.size > _MAX_CELLS:
        raise InputError(
            f"adversarial trains on at most {_MAX_CELLS:,} cells, and this area has "
            f"{grid.size:,}. Use a coarser --grid, or --mechanism pamdrm-agg."
        )
    from crowdveil.learn.city_release import learn_release
    from crowdveil.learn.samples import nearest_cells

    history, paths, record = load_people(prior, grid, period, options)
    near, rng = nearest_cells(grid), np.random.default_rng(seed)
    learned = learn_release(history, paths, near, period.slots_per_day, rmse, objective, rng)
    if learned.record.held_out_rmse > TOLERATED_ERROR * rmse:
        _log.warning(
            "On the prior's held-out days the RMSE is %.3g, against a target of %.3g. The prior "
            "is short or changes over time; a longer one may help.",
            learned.record.held_out_rmse,
            rmse,
        )
    return Adversarial(period, learned.release, learned.leakage, learned.record, record)
