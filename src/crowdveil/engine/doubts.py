"""What the curator is told about rows that were located, and when. None of it is published."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import get_ident
from typing import Protocol

import numpy as np

from crowdveil.engine.review import RowCounts, review_rows, why_nothing_inside
from crowdveil.engine.scanning import AnyFixes, Scan, Scanned, dense_sums, digested
from crowdveil.model.arrays import Ints
from crowdveil.model.box import Box
from crowdveil.model.errors import InputError
from crowdveil.model.period import HOUR, Period
from crowdveil.read.fixes import Fixes, tally
from crowdveil.read.options import ROW
from crowdveil.read.placing import OUTSIDE_AREA, OUTSIDE_PERIOD, SWAPPED, UNLABELLED, faults_in
from crowdveil.read.summary import refuse_garbled_times, report_unusable, summary_of

_log = logging.getLogger(__name__)

_SAMPLED_ROWS = 100_000
_UNIX_1971 = 365 * 24 * HOUR


class _Locating(Scan, Protocol):
    @property
    def rows(self) -> str: ...


def review_located(
    fixes: AnyFixes,
    found: Scanned,
    scan: _Locating,
    box: Box,
    period: Period,
    labels: Sequence[str],
    quiet_as: str | None,
) -> None:
    dropped = tally(faults_in(box, period, labels), found.rows_by_code, fixes.misshapen)
    swapped, outside = dropped.pop(SWAPPED, 0), outside_of(found, box, period, labels)
    dropped = {why: rows for why, rows in dropped.items() if why not in outside}
    used = found.rows_by_code.get(0, 0)
    if quiet_as is not None:
        report_unusable(quiet_as, dropped if quiet_as else {})
        return
    review_rows(fixes, box, period, RowCounts(used, dropped, outside, swapped))
    if strays := outside.get(UNLABELLED):
        _log.warning("Rows left out, as their value is not in --split: %s.", f"{strays:,}")
    _warn_of_doubts(found, scan, period, used, by_row=fixes.protects == ROW)


def outside_of(found: Scanned, box: Box, period: Period, labels: Sequence[str]) -> dict[str, int]:
    """The usable rows that were not counted, by reason."""
    rows = Counter(tally(faults_in(box, period, labels), found.rows_by_code, 0))
    rows[OUTSIDE_AREA] += rows[SWAPPED]
    return {why: rows[why] for why in (OUTSIDE_PERIOD, OUTSIDE_AREA, UNLABELLED) if rows[why]}


def require_readable(fixes: AnyFixes, timeless: bool) -> None:
    """The refusals of `review_rows`, where there is no area yet."""
    found = digested(fixes)
    if found.unusable:
        summary_of(found, fixes.layouts)
    refuse_garbled_times(found)
    if timeless and found.usable and 0 < found.usable.last.timestamp() < _UNIX_1971:
        raise InputError(
            "The times are numbers that all fall in 1970. A spreadsheet's day numbers must be "
            "formatted as dates there, and 20240512 needs --time-format '%Y%m%d'. If 1970 is "
            "meant, give --start."
        )


def ids_by_part(found: Scanned, rows: str, labels: Sequence[str]) -> Ints:
    sql = f"SELECT part, count(DISTINCT person) FROM ({rows}) GROUP BY part"
    return dense_sums(found.store, sql, (len(labels) or 1,))


def why_too_few(
    fixes: AnyFixes, where: tuple[Scanned, str, Box, Period] | None, labels: Sequence[str]
) -> str:
    """The likely cause. `where` has the located rows, unless the area was still to be chosen."""
    too_few = "which is too few for this ε. Check the export, or take a larger area or period."
    if where is None:
        usable = digested(fixes).usable
        if usable is None:
            return "The traces are empty: they have no rows. Check that the export finished."
        return (
            f"The traces have {usable.people:,} ids, from {usable.first:%Y-%m-%d} to "
            f"{usable.last:%Y-%m-%d}. Too few of them are in the area and the period."
        )
    found, rows, box, period = where
    ids = ids_by_part(found, rows, labels)
    unlabelled = outside_of(found, box, period, labels).get(UNLABELLED)
    if not (ids.any() or unlabelled):
        return why_nothing_inside(fixes, box, period)
    whose = f" of the fleet {labels[int(ids.argmin())]!r}" if labels else ""
    if ids.all():
        return f"The area and the period hold {ids.min():,} ids{whose}, {too_few}"
    cause = f"The area and the period hold no row{whose}. Check --split"
    if not isinstance(fixes, Fixes):
        return f"{cause}."
    ((seen,),) = fixes.run("Reading", f"SELECT min(DISTINCT label, 8) FROM ({fixes.sql()})")
    return f"{cause}; among the column's values are {', '.join(map(repr, seen or []))}."


@contextmanager
def held_back() -> Iterator[Callable[[], None]]:
    """From the call of what it gives, this thread's word on the rows waits for the block's end."""
    logs = [logging.getLogger(name) for name in (__name__, review_rows.__module__)]
    held: list[logging.LogRecord] = []
    holding: set[int | None] = set()

    def passes(record: logging.LogRecord) -> bool:
        held.extend([record] if record.thread in holding else [])
        return record.thread not in holding

    def tell() -> None:
        holding.clear()
        for record in held:
            logging.getLogger(record.name).handle(record)

    for log in logs:
        log.addFilter(passes)
    try:
        yield lambda: holding.add(get_ident())
        tell()
    finally:
        for log in logs:
            log.removeFilter(passes)


def _warn_of_doubts(
    found: Scanned, scan: _Locating, period: Period, used: int, by_row: bool
) -> None:
    """The checks of the columns stop at the first rows that clear them, so they cost little."""
    midnights = np.flatnonzero(period.slot_of_step == 0).tolist()
    sample = f"FROM ({scan.rows} LIMIT {_SAMPLED_ROWS})"
    by_day = f"FROM ({scan.rows}) WHERE step NOT IN (SELECT unnest({midnights}::INTEGER[]))"
    repeated = f"coalesce(sum(repeats), 0) FROM {scan.table} WHERE step >= 0"
    queries = [
        f"count(*) {sample}",
        f"count(DISTINCT person) {sample}",
        f"count(*) FROM ({by_day} LIMIT 1)" if 1 < len(midnights) < period.steps else "1",
        repeated if "repeats" in scan.numbers else "0",
    ]
    sql = " UNION ALL ".join(f"SELECT {i}, (SELECT {q})::BIGINT" for i, q in enumerate(queries))
    sampled, people, in_daytime, repeats = dense_sums(found.store, sql, (len(queries),))
    if people == sampled >= min(used, _SAMPLED_ROWS) >= 20 and not by_row:
        _log.warning(
            "Every row has an id of its own. If that column numbers rows or trips, the guarantee "
            "covers those and not people: name the right one with --columns person=NAME."
        )
    if people <= 3 and used >= 100:
        _log.warning(
            "Different ids in the area: %d. If that column holds kinds, such as bus and tram, name "
            "the right one with --columns person=NAME.",
            people,
        )
    if used >= 20 and not in_daytime:
        _log.warning(
            "Every fix falls in the first step of its day. If the times are only dates, use "
            "--every 1d, or join two columns with --columns time=DATE+TIME."
        )
    if repeats:
        _log.warning(
            "Rows that repeat another's person, time and place: %s. Each counts as an event, so "
            "remove them if they are copies.",
            f"{repeats:,}",
        )
