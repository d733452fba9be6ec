"""Fixes one by one, for the mechanism that distorts a single trace."""

from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

import numpy as np

from crowdveil.model.arrays import Floats, Ints
from crowdveil.read.fixes import FAULTS, fault_sql, open_fixes, tally
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.read.summary import report_unusable, summarise


@dataclass(frozen=True, eq=False)
class TrackRows:
    """By person, and then by time. People count from 0."""

    person: Ints
    micros: Ints
    points: Floats  # (fixes, latitude and longitude)
    total: int  # usable rows, also those past the limit
    people: int


def read_tracks(
    traces: Traces, options: ReadOptions, zone: ZoneInfo, label: str, most_rows: int
) -> TrackRows:
    """Rows need no person. Past `most_rows`, the latest rows of a sample of people are kept."""
    with open_fixes(traces, replace(options, one_person=True), zone) as fixes:
        fixes.run(
            "Reading the fixes",
            f"""CREATE OR REPLACE TABLE track AS
            SELECT person, micros, lat, lon, {fault_sql(FAULTS, "0")} AS fault
            FROM ({fixes.sql()})""",
        )
        execute = fixes.database.execute
        by_code = dict(execute("SELECT fault, count(*) FROM track GROUP BY 1").fetchall())
        if not by_code.get(0):
            summarise(fixes)  # It refuses, and names the cause.
        report_unusable(label, tally(FAULTS, by_code, fixes.misshapen))
        ((people,),) = execute(
            "SELECT count(*) FROM (SELECT DISTINCT person FROM track WHERE fault = 0)"
        ).fetchall()
        # The hash only shuffles the people: ordinary ids collide in it.
        # Ties keep the file's order: sorting them by place would tell which lay further north.
        rows = execute(
            f"""SELECT dense_rank() OVER (ORDER BY person) - 1 AS number, micros, lat, lon FROM (
                SELECT *, rowid AS position FROM track WHERE fault = 0
                ORDER BY hash(person), person, micros DESC LIMIT {most_rows}
            ) ORDER BY number, micros, position"""
        ).fetchnumpy()
    person, micros, lat, lon = (np.asarray(rows[n]) for n in ("number", "micros", "lat", "lon"))
    return TrackRows(person, micros, np.column_stack([lat, lon]), by_code[0], people)
