"""Who was in which cell at each step: one row for a person and a step."""

import logging
from dataclasses import dataclass

import duckdb
import numpy as np

from crowdveil.domain.arrays import Ints
from crowdveil.domain.counted import Counted
from crowdveil.domain.grid import Grid
from crowdveil.domain.period import Period
from crowdveil.traces.binning import cell_sql, offsets_sql, step_sql
from crowdveil.traces.fixes import FAULTS, Fixes, fault_sql, tally
from crowdveil.traces.summary import describe_tally, nothing_inside, report_unusable, summarise

_log = logging.getLogger(__name__)

_OUTSIDE_PERIOD, _OUTSIDE_AREA = "outside the period", "outside the area"


@dataclass(frozen=True)
class Presence:
    """`rows` is a query with the columns person, step and cell, unique by person and step.

    Of events it has a row for each, and `nth` tells apart those that share all three.
    """

    database: duckdb.DuckDBPyConnection
    rows: str
    steps: int
    cells: int
    person_hash: str  # the same for an id, whoever else is in the traces

    def counts(self) -> Ints:
        """Every step and cell, the empty ones too."""
        return self.table(
            f"SELECT step, cell, count(*) FROM ({self.rows}) GROUP BY ALL", (self.steps, self.cells)
        )

    def table(self, sql: str, shape: tuple[int, ...]) -> Ints:
        """A dense array from a query that gives each index and then the value."""
        dense = np.zeros(shape, np.int64)
        for batch in self.database.sql(sql).to_arrow_reader(1 << 20):
            *index, values = (column.to_numpy() for column in batch.columns)
            dense[tuple(index)] = values
        return dense


@dataclass(frozen=True)
class RowCounts:
    used: int
    unusable: dict[str, int]
    outside: dict[str, int]


def find_presence(
    fixes: Fixes, grid: Grid, period: Period, counted: Counted = Counted.PEOPLE
) -> tuple[Presence, RowCounts]:
    """A person counts in the cell of their last fix inside the area during the step.

    Of two fixes at the same instant the one in the higher cell wins, so row order is irrelevant.
    An event counts where and when its row says.
    """
    start, end = period.start * 10**6, period.end * 10**6
    in_period = f"micros >= {start} AND micros < {end}"
    faults = {**FAULTS, _OUTSIDE_PERIOD: f"NOT ({in_period})", _OUTSIDE_AREA: "cell < 0"}
    cell = cell_sql(fixes.database, grid, wanted=in_period)
    # One integer orders fixes by time and then by cell, which is much quicker than arg_max.
    wide = "BIGINT" if (end - start) * grid.size < 2**62 else "HUGEINT"
    lateness = f"CASE WHEN cell >= 0 THEN (micros - ({start}))::{wide} * {grid.size} + cell END"
    if counted is Counted.EVENTS:
        place, groups = "cell::INTEGER", "1, 2, 3"
        repeats = "(count(*) - count(DISTINCT (micros, lat, lon)))::UINTEGER AS repeats,"
        rows = "SELECT person, step, cell, unnest(range(fixes)) AS nth"
    else:
        place, groups, repeats = f"(max({lateness}) % {grid.size})::INTEGER", "1, 2", ""
        rows = "SELECT person, step, cell"

    fixes.run(
        f"Counting {counted}",
        f"""CREATE OR REPLACE TABLE last_fixes AS
        SELECT person, ({fault_sql(faults, step_sql(period))})::INTEGER AS step,
            {place} AS cell, {repeats} count(*)::UINTEGER AS fixes
        FROM (
            SELECT *, {cell} AS cell
            FROM (SELECT person, micros, lat, lon, {offsets_sql(grid.box)} FROM ({fixes.sql()}))
        )
        GROUP BY {groups}""",
    )
    by_code = dict(
        fixes.database.execute(
            "SELECT least(step, 0), sum(fixes) FROM last_fixes GROUP BY 1"
        ).fetchall()
    )
    used, dropped = by_code.get(0, 0), tally(faults, by_code, fixes.misshapen)
    outside = {why: dropped.pop(why) for why in (_OUTSIDE_PERIOD, _OUTSIDE_AREA) if why in dropped}
    person_hash = "person" if fixes.hashed else "hash(person::VARCHAR)"
    rows += " FROM last_fixes WHERE step >= 0"
    return Presence(fixes.database, rows, period.steps, grid.size, person_hash), RowCounts(
        used, dropped, outside
    )


def require_presence(
    fixes: Fixes,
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
    if not rows.used and may_be_empty and not (rows.outside or rows.unusable):
        _log.warning("The traces have no rows, so the result is noise alone.")
    elif not rows.used:
        refusal = nothing_inside(summarise(fixes), grid.box, period)
        if not may_be_empty:
            raise refusal
        _log.warning("The result is noise alone. %s", refusal)
    _log.info("Read as %s.", "; ".join(fixes.layouts))
    _log.info("Rows used: %s", describe_tally({"inside": rows.used, **rows.outside}))
    report_unusable("Rows", rows.unusable)
    _warn_of_doubtful_columns(presence, period, rows.used)
    if counted is Counted.EVENTS:
        _warn_of_repeats(presence)
    return presence


def _warn_of_repeats(events: Presence) -> None:
    ((repeats,),) = events.database.execute(
        "SELECT sum(repeats) FROM last_fixes WHERE step >= 0"
    ).fetchall()
    if repeats:
        _log.warning(
            "Rows that repeat another's person, time and place: %s. Each counts as an event, so "
            "remove them if they are copies.",
            f"{repeats:,}",
        )


def _warn_of_doubtful_columns(presence: Presence, period: Period, used: int) -> None:
    """Both checks stop at the first rows that clear the doubt, so they cost next to nothing."""
    ((sampled, people),) = presence.database.execute(
        f"SELECT count(*), count(DISTINCT person) FROM ({presence.rows} LIMIT 100000)"
    ).fetchall()
    if people == sampled == min(used, 100_000) >= 20:
        _log.warning(
            "Every row has an id of its own. If that column numbers rows or trips, the guarantee "
            "covers those and not people: name the right one with --columns person=NAME."
        )
    midnights = np.flatnonzero(period.slot_of_step == 0).tolist()
    if used >= 20 and 1 < len(midnights) < period.steps:
        by_day = presence.database.execute(
            f"FROM ({presence.rows}) WHERE step NOT IN (SELECT unnest(?)) LIMIT 1", [midnights]
        ).fetchall()
        if not by_day:
            _log.warning(
                "Every fix falls in the first step of its day. If the times are only dates, use "
                "--every 1d, or join two columns with --columns time=DATE+TIME."
            )
