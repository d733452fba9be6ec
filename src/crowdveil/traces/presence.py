"""Who was in which cell at each step: one row for a person and a step."""

import logging
from dataclasses import dataclass

import duckdb
import numpy as np

from crowdveil.engine.local_store import LocalStore
from crowdveil.engine.review import RowCounts, review_rows, why_nothing_inside
from crowdveil.engine.scanning import AnyFixes, Store, dense_sums, scanned
from crowdveil.model.arrays import Ints
from crowdveil.model.counted import Counted
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.period import Period
from crowdveil.read.fixes import tally
from crowdveil.traces.grouping import OUTSIDE_AREA, OUTSIDE_PERIOD, SWAPPED, Grouping

_log = logging.getLogger(__name__)

_SAMPLED_ROWS = 100_000


@dataclass(frozen=True)
class Presence:
    """`rows` is a query with the columns person, step and cell, unique by person and step.

    Of events it has a row for each, and `nth` tells apart those that share all three.
    """

    store: Store
    rows: str
    steps: int
    cells: int
    person_hash: str  # the same for an id, whoever else is in the traces

    @property
    def database(self) -> duckdb.DuckDBPyConnection:
        """For work that only ever runs on one machine."""
        assert isinstance(self.store, LocalStore)
        return self.store.database

    def counts(self) -> Ints:
        """Every step and cell, the empty ones too."""
        return self.table(
            f"SELECT step, cell, count(*) FROM ({self.rows}) GROUP BY ALL", (self.steps, self.cells)
        )

    def people(self) -> int:
        """The shards' figures add up, since nobody is in two."""
        return int(self.table(f"SELECT 0, count(DISTINCT person) FROM ({self.rows})", (1,))[0])

    def table(self, sql: str, shape: tuple[int, ...]) -> Ints:
        return dense_sums(self.store, sql, shape)


def find_presence(
    fixes: AnyFixes,
    grid: Grid,
    period: Period,
    counted: Counted = Counted.PEOPLE,
) -> tuple[Presence, RowCounts]:
    grouping = Grouping(grid, period, counted)
    found = scanned(fixes, grouping)
    dropped = tally(grouping.faults, found.rows_by_code, fixes.misshapen)
    if swapped := dropped.pop(SWAPPED, 0):
        dropped[OUTSIDE_AREA] = dropped.get(OUTSIDE_AREA, 0) + swapped
    outside = {why: dropped.pop(why) for why in (OUTSIDE_PERIOD, OUTSIDE_AREA) if why in dropped}
    person_hash = "person" if found.hashed else "hash(person::VARCHAR)"
    presence = Presence(found.store, grouping.rows, period.steps, grid.size, person_hash)
    return presence, RowCounts(found.rows_by_code.get(0, 0), dropped, outside, swapped)


def require_presence(
    fixes: AnyFixes,
    grid: Grid,
    period: Period,
    counted: Counted = Counted.PEOPLE,
    *,
    may_be_empty: bool = False,
) -> Presence:
    """Tells the curator what became of the rows, and refuses if none was inside.

    With `may_be_empty` that is only a warning, since a refusal would show that nobody was there.
    Rows of which not one can be read are refused all the same: that is a fault of their layout.
    """
    presence, rows = find_presence(fixes, grid, period, counted)
    review_rows(fixes, grid.box, period, rows)
    if not rows.used:
        cause = why_nothing_inside(fixes, grid.box, period)
        if not may_be_empty:
            raise InputError(cause)
        _log.warning("The result is noise alone. %s", cause)
    _warn_of_doubts(presence, period, rows.used, counted is Counted.EVENTS)
    return presence


def _warn_of_doubts(presence: Presence, period: Period, used: int, events: bool) -> None:
    """The checks of the columns stop at the first rows that clear them, so they cost little."""
    midnights = np.flatnonzero(period.slot_of_step == 0).tolist()
    sample = f"FROM ({presence.rows} LIMIT {_SAMPLED_ROWS})"
    by_day = f"FROM ({presence.rows}) WHERE step NOT IN (SELECT unnest({midnights}::INTEGER[]))"
    queries = [
        f"count(*) {sample}",
        f"count(DISTINCT person) {sample}",
        f"count(*) FROM ({by_day} LIMIT 1)" if 1 < len(midnights) < period.steps else "1",
        "coalesce(sum(repeats), 0) FROM last_fixes WHERE step >= 0" if events else "0",
    ]
    sql = " UNION ALL ".join(f"SELECT {i}, (SELECT {q})::BIGINT" for i, q in enumerate(queries))
    sampled, people, in_daytime, repeats = presence.table(sql, (len(queries),))
    if people == sampled >= min(used, _SAMPLED_ROWS) >= 20:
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
