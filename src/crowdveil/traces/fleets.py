"""Reads one or two fleets as their visits. Unlike for presence, every fix counts."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from crowdveil.engine.scanning import check_times
from crowdveil.model.arrays import Ints
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.period import Period
from crowdveil.read.fixes import FAULTS, Fixes, fault_sql, open_fixes, tally
from crowdveil.read.in_box import offsets_sql
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.read.summary import describe_tally, nothing_inside, report_unusable, summarise
from crowdveil.read.values import quoted
from crowdveil.traces.binning import cell_sql, step_sql
from crowdveil.traces.visits import Visits

_log = logging.getLogger(__name__)

_NEITHER = "in neither fleet"


@dataclass(frozen=True)
class FleetInput:
    """One fleet, or with `labels` two, which those values of the options' label column name."""

    traces: Traces
    options: ReadOptions
    labels: Sequence[str] = ()
    name: str | None = None  # for messages, where there are two inputs


@dataclass(frozen=True)
class FleetReader:
    grid: Grid
    period: Period
    span_of_step: Ints  # a person's visits in one span are one unit
    count_fixes: bool  # Otherwise each pair counts as one fix, which is much quicker.
    may_be_empty: bool

    def read(self, inputs: Sequence[FleetInput]) -> tuple[list[Visits], bool]:
        """Each fleet's visits, and whether all the traces are simulated."""
        fleets, simulated = [], True
        for given in inputs:
            try:
                with open_fixes(given.traces, given.options, self.period.zone) as fixes:
                    self._group(fixes, given)
                    fleets += self._visits(fixes, len(given.labels) or 1)
                    simulated &= fixes.simulated
            except InputError as error:
                if given.name is None:
                    raise
                raise InputError(f"Fleet {given.name}: {error}") from error
        return fleets, simulated

    def _group(self, fixes: Fixes, given: FleetInput) -> None:
        """Makes the table `visits`, and tells the curator what became of the rows."""
        grid, period = self.grid, self.period
        in_period = f"micros >= {period.start * 10**6} AND micros < {period.end * 10**6}"
        elsewhere = {
            "outside the period": f"NOT ({in_period})",
            "outside the area": "cell < 0",
            _NEITHER: "fleet IS NULL",
        }
        faults = FAULTS | elsewhere
        fleet = _fleet_sql(given.labels)
        # A row that is there twice is one fix.
        visits = "count(DISTINCT (micros, lat, lon))" if self.count_fixes else "1"
        fixes.run(
            "Counting visits",
            f"""CREATE OR REPLACE TABLE visits AS
            SELECT person, fleet, ({fault_sql(faults, step_sql(period))})::INTEGER AS step,
                cell::INTEGER AS cell, {visits}::UINTEGER AS fixes, count(*)::UINTEGER AS rows
            FROM (
                SELECT *, {cell_sql(fixes.database, grid, wanted=in_period)} AS cell
                FROM (
                    SELECT person, micros, lat, lon, ({fleet})::TINYINT AS fleet,
                        {offsets_sql(grid.box)}
                    FROM ({fixes.sql()})
                )
            )
            GROUP BY 1, 2, 3, 4""",
        )
        by_code = dict(
            fixes.database.execute(
                "SELECT if(step < 0, step, fleet), sum(rows) FROM visits GROUP BY 1"
            ).fetchall()
        )
        unusable = tally(faults, by_code, fixes.misshapen)
        outside = {why: unusable.pop(why) for why in elsewhere if why in unusable}
        names = [f"in fleet {label}" for label in given.labels] or ["inside"]
        used = {name: by_code.get(number, 0) for number, name in enumerate(names)}
        check_times(fixes, unusable, sum((used | outside).values()))
        if not all(used.values()):
            self._meet_emptiness(fixes, given, list(used.values()), outside, unusable)
        prefix = f"Fleet {given.name}: " if given.name else ""
        _log.info("%sRead as %s.", prefix, "; ".join(fixes.layouts))
        _log.info("%sRows used: %s", prefix, describe_tally(used | outside))
        report_unusable(f"{prefix}Rows", unusable)
        if strays := outside.get(_NEITHER):
            _log.warning("Rows left out, as their value is not in --split: %s.", f"{strays:,}")

    def _meet_emptiness(
        self,
        fixes: Fixes,
        given: FleetInput,
        used: list[int],
        outside: dict[str, int],
        unusable: dict[str, int],
    ) -> None:
        """With `may_be_empty` it only warns, as a refusal would show that nobody was there."""
        if any(used) or _NEITHER in outside:
            ((seen,),) = fixes.run(
                "Looking for the fleets",
                f"SELECT min(DISTINCT label, 8) FROM ({fixes.sql()})",
            )
            cause = InputError(
                f"The fleet {given.labels[used.index(0)]!r} is empty: no row in the area and "
                f"period has that value. Check --split; among the column's values are "
                f"{', '.join(map(repr, seen or []))}."
            )
        elif outside or unusable or not self.may_be_empty:
            cause = nothing_inside(summarise(fixes), self.grid.box, self.period)
        else:
            cause = InputError("The traces have no rows.")
        if not self.may_be_empty:
            raise cause
        _log.warning("A fleet's map is noise alone. %s", cause)

    def _visits(self, fixes: Fixes, fleets: int) -> list[Visits]:
        database, spans = fixes.database, self.span_of_step
        database.register("spans", pa.table({"step": np.arange(len(spans)), "span": spans}))
        inside = "visits JOIN spans USING (step)"
        person_hash = "person" if fixes.hashed else "hash(person::VARCHAR)"
        database.execute(
            f"""CREATE TABLE units AS
            SELECT *, row_number() OVER () - 1 AS unit, {person_hash} AS hash
            FROM (
                SELECT person, span, (1 + max(fleet) - min(fleet))::BIGINT AS fleets
                FROM {inside} GROUP BY ALL
            )"""
        )
        units = database.execute("SELECT fleets, hash FROM units ORDER BY unit").fetchnumpy()
        shape = self.period.steps, self.grid.size
        visits = []
        for fleet in range(fleets):
            rows = database.execute(
                f"""SELECT unit, step::BIGINT * {self.grid.size} + cell, fixes::BIGINT
                FROM {inside} JOIN units USING (person, span) WHERE fleet = {fleet}"""
            ).fetchnumpy()
            unit, pair, counted = (np.asarray(column) for column in rows.values())
            visits.append(Visits(unit, pair, counted, shape, *map(np.asarray, units.values())))
        ((used, people),) = database.execute(
            "SELECT sum(rows), count(DISTINCT person) FROM visits WHERE step >= 0"
        ).fetchall()
        if used == people >= 20:
            _log.warning(
                "Every row has an id of its own. If that column numbers rows or trips, the "
                "guarantee covers those and not vehicles: name the right one with --columns."
            )
        return visits


def _fleet_sql(labels: Sequence[str]) -> str:
    """Ignores letter case, and then a decimal's last zeros: 1.0 is 1, but 01 is not."""
    spellings = ("lower({})", r"regexp_replace({}, '^(-?\d+)(?:(\.\d*[1-9])|\.)0*$', '\1\2')")
    cases = [
        f"WHEN {spelling.format('label')} = {spelling.format(quoted(text))} THEN {number}"
        for spelling in spellings
        for number, text in enumerate(labels)
    ]
    return f"CASE {' '.join(cases)} END" if labels else "0"
