"""Puts each fix in its step and its cell, in SQL that every engine runs alike.

No statement here lets one person's rows meet another's, or one step's rows another step's.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Self
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pyarrow as pa
from duckdb.func import PythonUDFType

from crowdveil.engine.choice import check_engine, open_on_engine
from crowdveil.engine.doubts import ids_by_part, review_located, why_too_few
from crowdveil.engine.local_store import LocalStore
from crowdveil.engine.scanning import AnyFixes, Scanned, dense_sums, scanned
from crowdveil.model.arrays import Ints
from crowdveil.model.axis import Axis
from crowdveil.model.errors import InputError, about
from crowdveil.model.grid import Grid, IrregularGrid, SquareGrid
from crowdveil.model.period import Period
from crowdveil.read.fixes import Fixes, fault_sql
from crowdveil.read.in_box import inside_sql, offsets_sql
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.read.placing import faults_in, in_period_sql, label_sql


class Rule(Enum):
    """What one person's fixes in one step come to."""

    LAST = auto()  # 1, in the cell of the last. Of two at one instant, the higher cell wins.
    ANY = auto()  # 1 in each cell that has any
    EVERY = auto()  # 1 for each row
    DISTINCT = auto()  # 1 for each different time and place


@dataclass(frozen=True)
class _Locating:
    """A scan that makes `table`, in which a step below 0 is the code of a fault."""

    grid: Grid
    period: Period
    rule: Rule
    labels: Sequence[str]
    table: str

    usable, task = "step >= 0", "Counting"

    @property
    def numbers(self) -> tuple[str, ...]:
        own = {Rule.LAST: "micros", Rule.EVERY: "repeats", Rule.DISTINCT: "fix"}.get(self.rule)
        return "step", "cell", "fixes", *([own] if own else []), *["part"] * bool(self.labels)

    @property
    def rows(self) -> str:
        n = {Rule.EVERY: "fixes::BIGINT", Rule.DISTINCT: "count(*)"}.get(self.rule, "1")
        keys = f"person, step, cell, {'part' if self.labels else '0 AS part'}"
        grouped = " GROUP BY ALL" * (self.rule is Rule.DISTINCT)
        return f"SELECT {keys}, {n} AS n FROM {self.table} WHERE step >= 0{grouped}"

    def placed(self, fixes: Fixes) -> str:
        grid, period = self.grid, self.period
        fixes.period = period.start * 10**6, period.end * 10**6
        part = f", {label_sql(self.labels)} AS part" if self.labels else ""
        fix = ", (hash(micros, lat, lon) >> 1)::BIGINT AS fix" * (self.rule is not Rule.LAST)
        step = fault_sql(faults_in(grid.box, period, self.labels), _step_sql(period))
        inside = f"{in_period_sql(period)} AND {inside_sql(grid.box)}"
        return f"""SELECT person, micros, cell::INTEGER AS cell, ({step})::INTEGER AS step
                {fix}{", part" * bool(self.labels)}
            FROM (
                SELECT *, CASE WHEN {inside} THEN {_cell_sql(fixes, grid)} ELSE -1 END AS cell
                FROM (
                    SELECT person, micros, lat, lon, {offsets_sql(grid.box)}{part}
                    FROM ({fixes.sql()})
                )
            )"""

    def grouped(self, placed: str, as_part: bool) -> str:
        return self._grouped(placed, "count(*)", "count(*) - count(DISTINCT fix)", as_part)

    def merging(self, parts: str) -> str:
        merged = self._grouped(f"FROM {parts}", "sum(fixes)", "sum(repeats)", as_part=False)
        return f"CREATE OR REPLACE TABLE {self.table} AS {merged}"

    def tally(self, database: duckdb.DuckDBPyConnection) -> dict[int, int]:
        by_code = f"SELECT least(step, 0), sum(fixes) FROM {self.table} GROUP BY 1"
        return dict(database.execute(by_code).fetchall())

    def _grouped(self, rows: str, fixes: str, repeats: str, as_part: bool) -> str:
        sums = {"fixes": f"({fixes})::UINTEGER", "repeats": f"({repeats})::UINTEGER"}
        if self.rule is Rule.LAST:
            # One integer orders fixes by time and then by cell, which is much quicker than arg_max.
            start, size = self.period.start * 10**6, self.grid.size
            wide = "BIGINT" if (self.period.end * 10**6 - start) * size < 2**62 else "HUGEINT"
            last = f"max(CASE WHEN cell >= 0 THEN (micros - ({start}))::{wide} * {size} + cell END)"
            sums["cell"] = f"({last} % {size})::INTEGER"
            sums["micros"] = f"({last} // {size} + ({start}))::BIGINT"
        names = (name for name in self.numbers if as_part or name != "micros")
        columns = ", ".join(f"{sums.get(name, name)} AS {name}" for name in names)
        return f"SELECT person, {columns} FROM ({rows}) GROUP BY ALL"


@dataclass(frozen=True, eq=False)
class Located:
    """Confidential. `rows` is a query with person, step, cell, part, and their number `n`."""

    scanned: Scanned
    rows: str
    grid: Grid
    period: Period
    rule: Rule
    parts: int

    @property
    def axes(self) -> tuple[Axis, ...]:
        return Axis.steps(self.period.steps), Axis("cell", self.grid.size), Axis("part", self.parts)

    @property
    def once_a_step(self) -> bool:
        return self.rule is Rule.LAST and self.parts == 1

    @property
    def database(self) -> duckdb.DuckDBPyConnection:
        """For work that only ever runs on one machine."""
        assert isinstance(self.scanned.store, LocalStore)
        return self.scanned.store.database

    def counts(self) -> Ints:
        sql = f"SELECT step, cell, sum(n)::BIGINT FROM ({self.rows}) GROUP BY ALL"
        return dense_sums(self.scanned.store, sql, (self.period.steps, self.grid.size))

    def people(self) -> int:
        sql = f"SELECT 0, count(DISTINCT person) FROM ({self.rows})"
        return int(dense_sums(self.scanned.store, sql, (1,))[0])


@dataclass(eq=False)
class Source(ExitStack):
    """Confidential: one input, opened when it is first needed. `labels` split it into parts."""

    traces: Traces
    options: ReadOptions
    engine: str = "duckdb"
    labels: Sequence[str] = ()
    protects: str | None = None  # what must identify the unit, where an earlier run fixed that
    quiet_as: str | None = None  # what to call rows of which only the unusable are reported
    by_id: bool = False  # `person` is the id itself, and never a hash that stands for it
    name: str = ""  # which of several inputs it is, for the curator's messages
    latest: Located | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        super().__init__()
        check_engine(self.engine)
        self._opened: dict[str, AnyFixes] = {}
        self._scans = 0

    def __enter__(self) -> Self:
        return self

    @property
    def fixes(self) -> AnyFixes:
        return next(reversed(self._opened.values()))

    def in_zone(self, zone: ZoneInfo) -> AnyFixes:
        if zone.key not in self._opened:
            opening = open_on_engine(self.engine, self.traces, self.options, zone)
            fixes = self._opened[zone.key] = self.enter_context(opening)
            if self.by_id and isinstance(fixes, Fixes):
                fixes.hashed = False
        return self._opened[zone.key]

    def locate(self, grid: Grid, period: Period, rule: Rule = Rule.LAST) -> Located:
        """Refuses traces that were misread, and tells the curator what became of the rows."""
        known = self.latest
        if known and (known.grid, known.period, known.rule) == (grid, period, rule):
            return known
        self._scans += 1
        scan = _Locating(grid, period, rule, self.labels, f"located_{self._scans}")
        with about(self.name):
            found = scanned(self.in_zone(period.zone), scan)
            review_located(self.fixes, found, scan, grid.box, period, self.labels, self.quiet_as)
        if self.protects and self.fixes.protects not in ("", self.protects):
            raise InputError(
                f"The earlier release protects each {self.protects!r}, and these traces are read "
                f"by {self.fixes.protects!r}. Give them that column, or start a new release."
            )
        self.latest = Located(found, scan.rows, grid, period, rule, len(self.labels) or 1)
        return self.latest

    def require(self, grid: Grid, period: Period, rule: Rule = Rule.LAST) -> Located:
        """For a confidential result, which may be refused for what the rows really are."""
        found = self.locate(grid, period, rule)
        if not ids_by_part(found.scanned, found.rows, self.labels).all():
            raise InputError(self.why_too_few())
        return found

    def why_too_few(self) -> str:
        found = self.latest
        where = (found.scanned, found.rows, found.grid.box, found.period) if found else None
        return f"{self.name}: " * bool(self.name) + why_too_few(self.fixes, where, self.labels)


def _step_sql(period: Period) -> str:
    """A binary search finds the run of steps of one length, and a division the step within it."""
    edges = period.edges * 10**6
    lengths = np.diff(edges)

    def search(runs: Ints) -> str:
        if len(runs) == 1:
            return f"{runs[0]} + (micros - ({edges[runs[0]]})) // {lengths[runs[0]]}"
        early, late = np.array_split(runs, 2)
        return f"CASE WHEN micros < {edges[late[0]]} THEN {search(early)} ELSE {search(late)} END"

    return search(np.flatnonzero(np.diff(lengths, prepend=0)))


def _cell_sql(fixes: Fixes, grid: Grid) -> str:
    if isinstance(grid, SquareGrid):
        return f"north // {grid.cell_height} * {grid.columns} + east // {grid.cell_width}"
    assert isinstance(grid, IrregularGrid)

    def locate(lat: pa.ChunkedArray, lon: pa.ChunkedArray) -> pa.Array:
        return pa.array(grid.locate(lat.to_numpy(), lon.to_numpy()))

    double, integer = duckdb.sqltype("DOUBLE"), duckdb.sqltype("BIGINT")
    # Claiming side effects stops the optimiser from running it twice on a row.
    fixes.database.create_function(
        "locate", locate, [double, double], integer, type=PythonUDFType.ARROW, side_effects=True
    )
    return "locate(lat, lon)"
