"""Turns public traces or an earlier release into the history that a model is fitted on."""

from dataclasses import replace
from datetime import datetime, time

import numpy as np

from crowdveil.kernel import Source
from crowdveil.leakage.crowd_model import LEAST_STEPS, History, regime_of_step
from crowdveil.leakage.paths import Paths
from crowdveil.leakage.people import steps_by_person, visits_by_person
from crowdveil.leakage.whereabouts import Whereabouts, stretch_of_step
from crowdveil.model.area import refuse_too_many_cell_steps
from crowdveil.model.arrays import Floats, Mask
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import MEANINGFUL_EPSILON, PriorRecord
from crowdveil.model.period import DAY, Period
from crowdveil.model.publication import Publication
from crowdveil.model.rounding import figure_above
from crowdveil.read.fixes import Fixes
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.read.summary import last_fix_before

_USUAL_DAYS, _USUAL_STEPS = 56, 365  # the default reach into the past is the longer of these
_COVERED = 0.15  # of the busiest day
_UNPROTECTED = (
    "The prior is made of raw traces that the curator declared public. It is not protected: its "
    "typical counts and their correlations can be read back from this release."
)


def from_traces(
    traces: Traces,
    options: ReadOptions,
    grid: Grid,
    period: Period,
    window: tuple[int | None, int],
    with_paths: bool,
) -> tuple[History, Paths | None, PriorRecord]:
    """Only rows inside the `window` are used: nothing of the released period may reach the model,
    which is published. `with_paths` also gives each person's cells at the steps of the history."""
    start, end = window
    with Source(traces, options, quiet_as="Rows of the prior", by_id=True) as source:
        fixes = source.in_zone(period.zone, grid)
        assert isinstance(fixes, Fixes)
        last = last_fix_before(fixes, grid.box, end)
        if last is None or (start is not None and last < start):
            raise InputError(
                f"The prior has no rows in the area before {period.local(end)}"
                f"{'' if start is None else ' and from --prior-start'}. Only those are used."
            )
        past = past_period(period, start, end, last)
        refuse_too_many_cell_steps(grid, past)
        presence = source.locate(grid, past)
        counts = presence.counts().astype(np.float64)
        # Not recorded: steps before the first fix or after the last, and whole days without any.
        present = counts.sum(axis=1) > 0
        recorded = (np.cumsum(present) > 0) & (np.cumsum(present[::-1])[::-1] > 0)
        recorded &= np.isin(past.day_of_step, past.day_of_step[present])
        _refuse_too_few(recorded)
        stretch = stretch_of_step(past, recorded, period)
        visits, in_all = visits_by_person(presence, stretch)
        rows_of_people = steps_by_person(presence) if with_paths else None
    history, dates = _history(counts, np.zeros_like(counts[:1]), past, recorded)
    whereabouts = Whereabouts(visits / np.sum(stretch == 0), in_all / recorded.sum())
    history, paths = replace(history, whereabouts=whereabouts), None
    if rows_of_people:
        person, step, cell = rows_of_people
        paths = Paths(person, (recorded.cumsum() - 1)[step], cell, len(history.counts), grid.size)
    return history, paths, PriorRecord(kind="traces", protected=False, note=_UNPROTECTED, **dates)


def past_period(period: Period, start: int | None, end: int, last: int) -> Period:
    """Steps like the release's, from `start` or a default to just past the last fix."""
    length = period.step_seconds
    if start is None:
        start = last - max(_USUAL_DAYS * DAY, _USUAL_STEPS * length)
        if length >= DAY and not period.every.endswith("d"):
            start = period.start - (period.start - start) // length * length
        else:
            start = int(datetime.combine(period.local(start), time(), period.zone).timestamp())
    return Period.between(start, min(end, last + length + DAY), period.every, period.zone)


def from_release(
    earlier: Publication, doubt: Floats, grid: Grid, period: Period, window: tuple[int | None, int]
) -> tuple[History, PriorRecord]:
    """Estimates are smoother than the truth was, by `doubt`, the variance of their own error."""
    past, (start, end) = earlier.period, window
    if past.end > period.start:
        raise InputError(
            f"The prior release runs until {past.local(past.end)}. It must end by --start."
        )
    alike = earlier.grid.ids().equals(grid.ids()) and np.allclose(
        earlier.grid.centres(), grid.centres(), rtol=0, atol=1e-6
    )
    if not alike or past.step_seconds != period.step_seconds:
        raise InputError(
            "The prior release must have the same cells and steps: give the --bbox, --grid and "
            "--every that its manifest.json shows."
        )
    if earlier.manifest.counted != "people":
        raise InputError(
            f"The prior release counts {earlier.manifest.counted}, and this counts people."
        )
    privacy, before = earlier.manifest.privacy, earlier.manifest.prior
    if privacy is None:
        raise InputError(
            "The prior release is not differentially private, so a model fitted on it would not "
            "be protected. Use a release made with --epsilon, or public traces."
        )
    if earlier.manifest.too_little_data:
        raise InputError(
            "The prior has too little data for its noise to fit a model on. Give a larger "
            "--prior-epsilon, a release with a larger ε, or public traces."
        )
    used = (past.edges[:-1] >= (past.start if start is None else start)) & (past.edges[1:] <= end)
    # A day that the traces did not cover says nothing about a typical one.
    totals = earlier.estimates.count.sum(axis=1)
    by_day = np.bincount(past.day_of_step, totals) / np.bincount(past.day_of_step).clip(1)
    used &= by_day[past.day_of_step] >= _COVERED * by_day.max()
    here = Period(past.edges, period.every, period.zone)
    history, dates = _history(earlier.estimates.count, doubt[used], here, used)
    note = (
        f"The prior is an earlier release, with ε = {figure_above(privacy.epsilon)} per "
        f"{privacy.unit}. It can be read back from this one, whose own ε covers this period only."
    )
    if before:  # What that release leaned on is passed on too.
        note += f" That release had a prior in turn. {before.note}"
    protected = privacy.epsilon <= MEANINGFUL_EPSILON and (before is None or before.protected)
    return history, PriorRecord(
        kind="release", protected=protected, privacy=privacy, note=note, **dates
    )


def _history(
    counts: Floats, doubt: Floats, past: Period, used: Mask
) -> tuple[History, dict[str, str]]:
    _refuse_too_few(used)
    first, last = np.flatnonzero(used)[[0, -1]]
    dates = {
        "start": past.local(int(past.edges[first])).isoformat(),
        "end": past.local(int(past.edges[last + 1])).isoformat(),
    }
    history = History(
        counts[used], regime_of_step(past)[used], past.day_of_step[used], doubt.mean(axis=0)
    )
    return history, dates


def _refuse_too_few(used: Mask) -> None:
    if used.sum() < LEAST_STEPS:
        raise InputError(
            f"The prior covers {used.sum()} steps in the area, and a model needs at least "
            f"{LEAST_STEPS}; two weeks is better. Give a longer prior."
        )
