"""The definition of the counting, as SQL. Every engine runs these same statements."""

from dataclasses import dataclass

import duckdb

from crowdveil.model.counted import Counted
from crowdveil.model.grid import Grid
from crowdveil.model.period import Period
from crowdveil.read.fixes import FAULTS, Fixes, fault_sql
from crowdveil.read.in_box import inside_sql, offsets_sql, swapped_sql
from crowdveil.traces.binning import cell_sql, step_sql

OUTSIDE_PERIOD, OUTSIDE_AREA = "outside the period", "outside the area"
SWAPPED = "outside the area, but inside if swapped"


@dataclass(frozen=True)
class Grouping:
    """Fixes become the table `last_fixes`, in which a step below 0 is the code of a fault.

    A person counts in the cell of their last fix inside the area during the step. Of two fixes at
    the same instant the one in the higher cell wins, so row order is irrelevant. An event
    counts where and when its row says.
    """

    grid: Grid
    period: Period
    counted: Counted

    table = "last_fixes"
    usable = "step >= 0"

    @property
    def numbers(self) -> tuple[str, ...]:
        return "step", "cell", "fixes", "repeats" if self.counted is Counted.EVENTS else "micros"

    @property
    def faults(self) -> dict[str, str]:
        box = self.grid.box
        return FAULTS | {
            OUTSIDE_PERIOD: f"NOT ({self._in_period})",
            SWAPPED: f"cell < 0 AND {swapped_sql(box)} AND NOT ({inside_sql(box)})",
            OUTSIDE_AREA: "cell < 0",
        }

    @property
    def rows(self) -> str:
        """For `Presence`."""
        nth = ", unnest(range(fixes)) AS nth" if self.counted is Counted.EVENTS else ""
        return f"SELECT person, step, cell{nth} FROM last_fixes WHERE step >= 0"

    @property
    def task(self) -> str:
        return f"Counting {self.counted}"

    def placed(self, fixes: Fixes) -> str:
        fixes.period = self.period.start * 10**6, self.period.end * 10**6
        return f"""SELECT person, micros, cell{", lat, lon" * (self.counted is Counted.EVENTS)},
                ({fault_sql(self.faults, step_sql(self.period))})::INTEGER AS step
            FROM (
                SELECT *, {cell_sql(fixes.database, self.grid, wanted=self._in_period)} AS cell
                FROM (
                    SELECT person, micros, lat, lon, {offsets_sql(self.grid.box)}
                    FROM ({fixes.sql()})
                )
            )"""

    def grouped(self, placed: str, as_part: bool) -> str:
        sums = {"fixes": "count(*)"}
        if self.counted is Counted.EVENTS:
            sums["repeats"] = "count(*) - count(DISTINCT (micros, lat, lon))"
        return self._grouped(placed, sums, as_part)

    def tally(self, database: duckdb.DuckDBPyConnection) -> dict[int, int]:
        by_code = "SELECT least(step, 0), sum(fixes) FROM last_fixes GROUP BY 1"
        return dict(database.execute(by_code).fetchall())

    def merging(self, parts: str) -> str:
        sums = ["fixes", "repeats"] if self.counted is Counted.EVENTS else ["fixes"]
        merged = self._grouped(f"FROM {parts}", {name: f"sum({name})" for name in sums}, False)
        return f"CREATE OR REPLACE TABLE last_fixes AS {merged}"

    def _grouped(self, rows: str, sums: dict[str, str], with_time: bool) -> str:
        columns = [f"({sql})::UINTEGER AS {name}" for name, sql in sums.items()]
        if self.counted is Counted.PEOPLE:
            # One integer orders fixes by time and then by cell, which is much quicker than arg_max.
            start, size = self.period.start * 10**6, self.grid.size
            wide = "BIGINT" if (self.period.end * 10**6 - start) * size < 2**62 else "HUGEINT"
            last = f"max(CASE WHEN cell >= 0 THEN (micros - ({start}))::{wide} * {size} + cell END)"
            columns.append(f"({last} % {size})::INTEGER AS cell")
            columns += [f"({last} // {size} + ({start}))::BIGINT AS micros"] if with_time else []
        else:
            columns.append("cell::INTEGER AS cell")
        return f"SELECT person, step, {', '.join(columns)} FROM ({rows}) GROUP BY ALL"

    @property
    def _in_period(self) -> str:
        return f"micros >= {self.period.start * 10**6} AND micros < {self.period.end * 10**6}"
