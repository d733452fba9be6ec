"""What the curator is told about rows that were located, and when. None of it is published."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from threading import get_ident
from typing import Protocol

import numpy as np

from crowdveil.engine.scanning import AnyFixes, Scan, Scanned, dense_sums, digested, surveyed
from crowdveil.model.arrays import Ints
from crowdveil.model.box import Box
from crowdveil.model.errors import InputError
from crowdveil.model.period import HOUR, Period
from crowdveil.read.file_faults import may_hide_a_file, refuse_misread_files, rows_by_file
from crowdveil.read.fixes import BAD_TIME, DAY_NUMBERS, UNLISTED, Fixes, tally
from crowdveil.read.options import ROW, ReadOptions
from crowdveil.read.placing import (
    OUTSIDE_AREA,
    OUTSIDE_PERIOD,
    SWAPPED,
    UNLABELLED,
    UNLISTED_END,
    UNREAD_END,
    faults_in,
)
from crowdveil.read.summary import (
    describe_tally,
    has_no_clock,
    nothing_inside,
    nothing_usable,
    refuse_garbled_times,
    report_unusable,
    some_unlisted,
    summary_of,
)

_log = logging.getLogger(__name__)

_SAMPLED_ROWS = 100_000
_UNIX_1971 = 365 * 24 * HOUR
_WORLD = Box.parse("-180,-90,180,90")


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
    """Refuses traces that were misread, whoever is in the area, and reports on the rest."""
    dropped = tally(faults_in(box, period, labels), found.rows_by_code, fixes.misshapen)
    swapped, outside = dropped.pop(SWAPPED, 0), outside_of(found, box, period, labels)
    dropped = {why: rows for why, rows in dropped.items() if why not in outside}
    used = found.rows_by_code.get(0, 0)
    if quiet_as == "":  # The traces are only being inspected.
        return
    readable = used + sum(outside.values())
    if dropped and not readable and quiet_as is None:
        summary_of(digested(fixes), fixes.layouts)  # It refuses, and names the cause.
    if may_hide_a_file(fixes.inputs, dropped, swapped, used):
        _check_each_file(fixes, box, DAY_NUMBERS in dropped)
    if dropped.get(BAD_TIME, 0) > readable > 0:
        refuse_garbled_times(digested(fixes))
    if quiet_as is not None:
        report_unusable(quiet_as, dropped)
        return
    _log.info("Read as %s.", "; ".join(fixes.layouts))
    _log.info("Rows used: %s", describe_tally({"inside": used, **outside}))
    if isinstance(fixes, Fixes) and any(each.columns.condition for each in fixes.inputs.read):
        seen = sum(each.rows * len(each.columns.fixes) for each in fixes.inputs.read)
        unmet = seen - sum(found.rows_by_code.values())
        _log.info(
            "Rows that fail that condition, or have no readable value for it: %s", f"{unmet:,}"
        )
    report_unusable("Rows", dropped)
    if swapped:
        _log.warning(
            "Rows left out that would be inside with latitude and longitude exchanged: %s.",
            f"{swapped:,}",
        )
    if strays := outside.get(UNLABELLED):
        _log.warning("Rows left out, as their value is not in --split: %s.", f"{strays:,}")
    if "end_cell" in scan.numbers:
        _warn_of_ends(found, scan.table)
    _warn_of_doubts(fixes, found, scan, period, used)
    _warn_of_unlisted(fixes, found, scan, outside.get(UNLISTED, 0))


def _warn_of_unlisted(fixes: AnyFixes, found: Scanned, scan: Scan, times: int) -> None:
    if fixes.inputs.options.place and "end_cell" in scan.numbers:
        sql = f"SELECT 0, count(*) FROM {scan.table} WHERE end_cell = {UNLISTED_END}"
        sql += f" AND {scan.usable}"
        times += int(dense_sums(found.store, sql, (1,))[0])
    if times:
        ids = sorted({id_[:40] for share in surveyed(fixes, some_unlisted) for id_ in share})
        _log.warning(
            "Ids that the list of places lacks count as outside the area. Times that they occur: "
            "%s. Among them: %s.",
            f"{times:,}",
            ", ".join(map(repr, ids[:10])),
        )


def _check_each_file(fixes: AnyFixes, box: Box, day_numbers: bool) -> None:
    shares = surveyed(fixes, partial(rows_by_file, box=box, day_numbers=day_numbers))
    refuse_misread_files([rows for share in shares for rows in share], box)


def outside_of(found: Scanned, box: Box, period: Period, labels: Sequence[str]) -> dict[str, int]:
    """The usable rows that were not counted, by reason."""
    rows = Counter(tally(faults_in(box, period, labels), found.rows_by_code, 0))
    rows[OUTSIDE_AREA] += rows[SWAPPED]
    reasons = OUTSIDE_PERIOD, OUTSIDE_AREA, UNLISTED, UNLABELLED
    return {why: rows[why] for why in reasons if rows[why]}


def require_readable(fixes: AnyFixes, timeless: bool) -> None:
    """The refusals of `review_located`, where there is no area yet."""
    found = digested(fixes)
    if found.unusable:
        summary_of(found, fixes.layouts)
    if may_hide_a_file(fixes.inputs, found.unusable, 0, found.usable.rows if found.usable else 0):
        _check_each_file(fixes, _WORLD, day_numbers=False)
    refuse_garbled_times(found)
    if timeless and found.usable and 0 < found.usable.last.timestamp() < _UNIX_1971:
        raise InputError(
            "The times are numbers that all fall in 1970. A spreadsheet's day numbers must be "
            "formatted as dates there, and 20240512 needs --time-format '%Y%m%d'. If 1970 is "
            "meant, give --start."
        )


def ids_by_part(found: Scanned, rows: str, labels: Sequence[str]) -> Ints:
    sql = f"SELECT {'part' if labels else 0}, count(DISTINCT person) FROM ({rows}) GROUP BY 1"
    return dense_sums(found.store, sql, (len(labels) or 1,))


def _warn_of_ends(found: Scanned, table: str) -> None:
    """Of rows that are trips, and that start inside."""
    sql = f"""SELECT CASE WHEN end_cell = {UNREAD_END} THEN 0 WHEN end_micros IS NULL THEN 1
        WHEN end_cell < 0 THEN 2 ELSE 3 END, sum(fixes)::BIGINT
        FROM {table} WHERE step >= 0 AND end_cell IS NOT NULL GROUP BY 1"""
    place, time, outside, _ = dense_sums(found.store, sql, (4,)).tolist()
    if outside:
        _log.info("Trips that end outside the area: %s.", f"{outside:,}")
    for rows, what, lost in ((place, "place", "flow or arrival"), (time, "time", "arrival")):
        if rows:
            _log.warning(
                "Trips whose end has no readable %s, and that make no %s: %s.",
                what,
                lost,
                f"{rows:,}",
            )


def warn_of_unused(found: Scanned, rows: str, by: Sequence[str]) -> None:
    """A value that is misspelt would go to `other` in silence."""
    sql = f"SELECT part, count(*) FROM ({rows}) GROUP BY part"
    seen = dense_sums(found.store, sql, (len(by),))
    if seen[-1] and (unused := [value for value, n in zip(by, seen, strict=True) if not n]):
        _log.warning(
            "No row in the area has these values of --by: %s. Check their spelling.",
            ", ".join(map(repr, unused)),
        )


def why_none_derived(found: Scanned, rows: str, rule: str, options: ReadOptions) -> str | None:
    """If there are fixes inside, but no trips or homes came of them."""
    if not found.rows_by_code.get(0) or ids_by_part(found, rows, ()).any():
        return None
    if not options.journeys:
        at_work = ", and also on a weekday from 09:00 to 17:00" * (rule == "COMMUTES")
        return f"Nobody is seen in the area at night{at_work}. Check --night and --tz."
    remedy = "Check --columns and --bbox."
    if not (options.trips or options.trip):
        remedy += " Where fixes are sparse or give no exact place, try --stay 0."
    return f"The area holds fixes, but no trip that counts. {remedy}"


def why_too_few(
    fixes: AnyFixes, where: tuple[Scanned, str, Box, Period] | None, labels: Sequence[str]
) -> str:
    """The likely cause. `where` has the located rows, unless the area was still to be chosen."""
    too_few = "which is too few for this ε. Check the export, or take a larger area or period."
    if where is None:
        if not (usable := (seen := digested(fixes)).usable):
            return str(nothing_usable(seen, fixes.layouts))
        return (
            f"The traces have {usable.people:,} ids, from {usable.first:%Y-%m-%d} to "
            f"{usable.last:%Y-%m-%d}. Too few of them are in the area and the period."
        )
    found, rows, box, period = where
    ids = ids_by_part(found, rows, labels)
    unlabelled = outside_of(found, box, period, labels).get(UNLABELLED)
    if not (ids.any() or unlabelled):
        if not (usable := (seen := digested(fixes)).usable):
            return str(nothing_usable(seen, fixes.layouts))
        return str(nothing_inside(usable, box, period))
    whose = f" of the fleet {labels[int(ids.argmin())]!r}" if labels else ""
    if ids.all():
        return f"The number of ids{whose} in the area and the period is {ids.min():,}, {too_few}"
    cause = f"The area and the period hold no row{whose}. Check --split"
    if not isinstance(fixes, Fixes):
        return f"{cause}."
    ((values,),) = fixes.run("Reading", f"SELECT min(DISTINCT label, 8) FROM ({fixes.sql()})")
    return f"{cause}; among the column's values are {', '.join(map(repr, values or []))}."


@contextmanager
def held_back() -> Iterator[Callable[[], None]]:
    """From the call of what it gives, this thread's word on the rows waits for the block's end."""
    logs = [logging.getLogger(name) for name in (__name__, report_unusable.__module__)]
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
    fixes: AnyFixes, found: Scanned, scan: _Locating, period: Period, used: int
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
    if people == sampled >= min(used, _SAMPLED_ROWS) >= 20 and fixes.protects != ROW:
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
        remedy = "Use --every 1d, or join two columns with --columns time=DATE+TIME."
        if all(surveyed(fixes, has_no_clock)):
            raise InputError(f"The times are only dates, and the steps are shorter. {remedy}")
        _log.warning(
            "Every fix falls in the first step of its day, as if it had no time. %s", remedy
        )
    if repeats:
        _log.warning(
            "Rows that repeat another's person, time and place: %s. Each counts as an event, so "
            "remove them if they are copies.",
            f"{repeats:,}",
        )
