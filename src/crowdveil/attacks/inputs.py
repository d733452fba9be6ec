"""What `audit` and `compare` share: their checks, the history, and a confidential folder."""

import json
import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crowdveil.attacks.localisation import History
from crowdveil.attacks.tracks import Crowd, Layers, Tracks, counts_of
from crowdveil.kernel import Rule, Source
from crowdveil.leakage.priors import past_period
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.output import staged, write_texts
from crowdveil.model.period import Period
from crowdveil.pages.rendering import Page
from crowdveil.read.fixes import Fixes
from crowdveil.read.options import Traces
from crowdveil.read.summary import last_fix_before
from crowdveil.store.folder import is_release

_log = logging.getLogger(__name__)

MOST_CELL_STEPS = 20_000_000


def check_size(grid: Grid, period: Period, most: int, remedy: str) -> None:
    if (size := grid.size * period.steps) > most:
        raise InputError(f"There are {size:,} cell-steps, and the limit is {most:,}. {remedy}")


def check_seed(seed: int) -> None:
    if not (isinstance(seed, int | np.integer) and seed >= 0):
        raise InputError(f"--seed must be a whole number from 0 up, not {seed!r}.")


def read_history(history: Traces | None, own: Source, crowd: Crowd, rule: Rule) -> History | None:
    """It is read as the traces are. Without it their `own` earlier rows are used, if any."""
    for source in history if isinstance(history, list) else [history]:
        if isinstance(source, str | os.PathLike) and is_release(Path(source)):
            raise InputError(f"--history {source} is a release. Priors need each person's traces.")
    earlier = own.traces if history is None else history
    with replace(own, traces=earlier, protects=None, quiet_as="Rows of the history") as opened:
        found = _earlier(opened, crowd, rule)
    if isinstance(found, History):
        if history is None:
            _log.info("The history is the traces' own rows before the period.")
        return found
    if history is not None:
        raise InputError(
            f"No priors can be built: the traces of --history {found}. Give earlier traces of the "
            "same people, with the same ids."
        )
    _log.warning("There is no --history to build priors from, and the traces %s.", found)
    return None


def _earlier(source: Source, crowd: Crowd, rule: Rule) -> History | str:
    """The history, or what is wrong with it. No row of the period itself may inform a prior."""
    grid, period = Layers.base_of(crowd.grid), crowd.period
    nothing = f"have no rows in the area before {period.local(period.start)}"
    fixes = source.in_zone(period.zone, grid)
    assert isinstance(fixes, Fixes)
    last = last_fix_before(fixes, grid.box, period.start)
    if last is None:
        return nothing
    earliest = last - MOST_CELL_STEPS // crowd.grid.size * period.step_seconds
    past = past_period(period, None, period.start, last)
    past = Period(past.edges[past.edges >= min(earliest, past.edges[-2])], past.every, past.zone)
    presence = source.locate(grid, past, rule)
    if not presence.people():
        return nothing
    tracks = Tracks.read(presence, crowd.sample.keys)
    if np.count_nonzero(tracks.sizes) == 0:
        return "have none of the period's people before it"
    return History(past, counts_of(presence), tracks)


def write_confidential(folder: Path, name: str, scores: dict[str, Any], page: Page) -> None:
    with staged(folder) as draft:
        draft.mkdir(mode=0o700)
        (draft / name).write_text(json.dumps(scores, indent=2) + "\n", encoding="utf-8")
        write_texts(draft, page)
