"""Puts each fix in its step and its cell, in SQL that every engine runs alike.

No statement here lets one person's rows meet another's, or one step's rows another step's.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Self
from zoneinfo import ZoneInfo

import duckdb

from crowdveil.engine.choice import check_engine, open_on_engine
from crowdveil.engine.doubts import (
    ids_by_part,
    review_located,
    warn_of_unused,
    why_none_derived,
    why_too_few,
)
from crowdveil.engine.local_store import LocalStore
from crowdveil.engine.scanning import AnyFixes, Scanned, dense_sums, scanned, sparse_sums
from crowdveil.kernel.deriving import HAS_ID_AND_TIME, Dwelling, Rule, Travelling
from crowdveil.model.arrays import Ints
from crowdveil.model.axis import Axis
from crowdveil.model.definitions import Definitions
from crowdveil.model.errors import InputError, about
from crowdveil.model.grid import Grid
from crowdveil.model.period import Period
from crowdveil.model.progress import working
from crowdveil.model.unit import Unit
from crowdveil.read.fixes import Fixes
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.read.placing import placed_sql


@dataclass(frozen=True)
class _Locating:
    """A scan that makes `table`, in which a step below 0 is the code of a fault."""

    grid: Grid
    period: Period
    rule: Rule
    labels: Sequence[str]
    by: Sequence[str]
    table: str
    kept: Mapping[str, str]  # further columns, from which rows are derived

    task = "Counting"

    @property
    def usable(self) -> str:
        return HAS_ID_AND_TIME if self.kept else "step >= 0"

    @property
    def numbers(self) -> tuple[str, ...]:
        own = {Rule.EVERY: "repeats", Rule.DISTINCT: "fix"}.get(self.rule, "micros")
        parts = ["part"] * bool(self.labels or self.by or self.kept)
        return "step", "cell", "fixes", own, *parts, *self.kept

    @property
    def rows(self) -> str:
        n = {Rule.EVERY: "fixes::BIGINT", Rule.DISTINCT: "count(*)"}.get(self.rule, "1")
        keys = f"person, step, cell, {'part' if 'part' in self.numbers else '0 AS part'}"
        grouped = " GROUP BY ALL" * (self.rule is Rule.DISTINCT)
        return f"SELECT {keys}, {n} AS n FROM {self.table} WHERE step >= 0{grouped}"

    @property
    def by_last_row(self) -> str:
        """In a breakdown, someone whose value changes still counts once."""
        return f"""SELECT person, step, last[2] AS cell, last[3] AS part, 1 AS n FROM (
            SELECT person, step, max((micros, cell, part)) AS last FROM {self.table}
            WHERE step >= 0 GROUP BY person, step{", cell" * (self.rule is Rule.ANY)})"""

    def placed(self, fixes: Fixes) -> str:
        kept = {"fix": "(hash(micros, lat, lon) >> 1)::BIGINT"} | dict(self.kept)
        own = [*["fix"] * (self.rule in (Rule.EVERY, Rule.DISTINCT)), *self.kept]
        return f"""SELECT person, micros, cell, step{", part" * ("part" in self.numbers)}
                {"".join(f", {kept[name]} AS {name}" for name in own)}
            FROM ({placed_sql(fixes, self.grid, self.period, self.labels, self.by)})"""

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
        sums = {"fixes": "1"} if self.rule.travels else sums | {"micros": "max(micros)"}
        if self.rule is Rule.LAST:
            # One integer orders fixes by time and then by cell, which is much quicker than arg_max.
            start, size = self.period.start * 10**6, self.grid.size
            wide = "BIGINT" if (self.period.end * 10**6 - start) * size < 2**62 else "HUGEINT"
            last = f"max(CASE WHEN cell >= 0 THEN (micros - ({start}))::{wide} * {size} + cell END)"
            sums["cell"] = f"({last} % {size})::INTEGER"
            sums["micros"] = f"({last} // {size} + ({start}))::BIGINT"
        timed = as_part or self.by or self.kept
        names = (name for name in self.numbers if timed or name != "micros")
        columns = ", ".join(f"{sums.get(name, name)} AS {name}" for name in names)
        return f"SELECT person, {columns} FROM ({rows})" + " GROUP BY ALL" * (not self.rule.travels)


@dataclass(frozen=True, eq=False)
class Located:
    """Confidential. `rows` is a query with person, a key on each axis, and their number `n`."""

    scanned: Scanned
    rows: str
    grid: Grid
    period: Period
    rule: Rule
    parts: int
    once_a_step: bool
    may_be_late: bool  # Where `late` is 1, a row belongs to the day before that of its step.

    @property
    def axes(self) -> tuple[Axis, ...]:
        places = (Axis(name, self.grid.size) for name in self.rule.places)
        return Axis.steps(self.period.steps), *places, Axis("part", self.parts)

    @property
    def database(self) -> duckdb.DuckDBPyConnection:
        """For work that only ever runs on one machine."""
        assert isinstance(self.scanned.store, LocalStore)
        return self.scanned.store.database

    def counts(self) -> Ints:
        return dense_sums(self.scanned.store, *self._summed(self.axes[:2]))

    def by_part(self) -> Ints:
        return dense_sums(self.scanned.store, *self._summed(self.axes))

    def listed(self) -> tuple[tuple[Ints, ...], Ints]:
        """The keys on each axis of the counts that are not zero, and those counts."""
        return sparse_sums(self.scanned.store, *self._summed(self.axes))

    def _summed(self, axes: Sequence[Axis]) -> tuple[str, tuple[int, ...]]:
        keys, shape = ", ".join(axis.name for axis in axes), tuple(axis.size for axis in axes)
        return f"SELECT {keys}, sum(n)::BIGINT FROM ({self.rows}) GROUP BY ALL", shape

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
    definitions: Definitions = field(default_factory=Definitions)
    unit: Unit = Unit.PERSON  # A run sets its own.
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

    def in_zone(self, zone: ZoneInfo, grid: Grid | None = None) -> AnyFixes:
        """The first `grid` says what the ids of places stand for."""
        if zone.key not in self._opened:
            options = replace(self.options.on(grid), by_day=self.unit is Unit.PERSON_DAY)
            opening = open_on_engine(self.engine, self.traces, options, zone)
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
        by, table, deriving = self.definitions.by, f"located_{self._scans}", self._of(rule, period)
        kept = deriving.columns if deriving else {}
        scan = _Locating(grid, period, rule, self.labels, by, table, kept)
        with about(self.name):
            found = scanned(self.in_zone(period.zone, grid), scan)
            review_located(self.fixes, found, scan, grid.box, period, self.labels, self.quiet_as)
            if by and self.quiet_as is None:
                warn_of_unused(found, scan.rows, by)
        if self.protects and self.fixes.protects not in ("", self.protects):
            raise InputError(
                f"The earlier release or the prior protects each {self.protects!r}, and these "
                f"traces are read by {self.fixes.protects!r}. One guarantee covers both only if "
                "they have the same column of ids."
            )
        rows = scan.rows
        if deriving or (by and rule in (Rule.LAST, Rule.ANY)):
            found.store.shard()
            derived = deriving.rows(found.store, table) if deriving else scan.by_last_row
            with working("Counting"):
                found.store.keep(f"derived_{table}", derived)
            rows = f"FROM derived_{table}"
        once = (rule is Rule.LAST or rule.dwells) and not self.labels
        parts = len(self.labels or by) or 1
        late = isinstance(deriving, Travelling) and deriving.may_be_late
        self.latest = Located(found, rows, grid, period, rule, parts, once, late)
        return self.latest

    def _of(self, rule: Rule, period: Period) -> Travelling | Dwelling | None:
        if rule.travels:
            has_ids = self.options.trips or self.options.trip is not None
            return Travelling(rule, period, self.unit, self.definitions, has_ids)
        if rule.dwells and self.unit is not Unit.PERSON:
            raise ValueError("A home is derived from all of a person's days.")
        return Dwelling(rule, period, self.definitions) if rule.dwells else None

    def require(self, grid: Grid, period: Period, rule: Rule = Rule.LAST) -> Located:
        """For a confidential result, which may be refused for what the rows really are."""
        found = self.locate(grid, period, rule)
        if not ids_by_part(found.scanned, found.rows, self.labels).all():
            raise InputError(self.why_too_few())
        return found

    def why_too_few(self) -> str:
        found = self.latest
        where = (found.scanned, found.rows, found.grid.box, found.period) if found else None
        none = found and why_none_derived(found.scanned, found.rows, found.rule.name, self.options)
        cause = none or why_too_few(self.fixes, where, self.labels)
        return f"{self.name}: " * bool(self.name) + cause
