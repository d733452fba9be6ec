"""Where and when each person was, roughly: the votes from which an area is chosen.

Each person casts one vote in a histogram, and that vote depends on their own rows alone.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import duckdb

from crowdveil.engine.doubts import require_readable
from crowdveil.engine.scanning import AnyFixes, dense_sums, scanned
from crowdveil.kernel.sums import Sum
from crowdveil.model.arrays import Ints
from crowdveil.model.box import Box
from crowdveil.model.measurement import Sensitivity
from crowdveil.model.period import HOUR
from crowdveil.model.unit import Unit
from crowdveil.read.fixes import FAULTS, Fixes, fault_sql
from crowdveil.read.in_box import inside_sql, offsets_sql

Vote: TypeAlias = Literal["low", "middle", "high"]

TICKS_PER_DEGREE = 100_000
TURN = 360 * TICKS_PER_DEGREE
ACTIVITY_WEIGHT = 1024
_EPOCH = 2_208_988_800  # 1900, so that no time is negative
# A person's own edges leave out their odd stray fix.
_QUANTILES = {"low": 0.02, "middle": 0.5, "high": 0.98}


@dataclass(frozen=True)
class _Sightings:
    """Each person's last place in each hour, among the rows inside whatever bounds are given.

    Places are in ticks north of the south pole and east of the antimeridian.
    """

    box: Box | None
    start: int | None
    end: int | None

    table = "sightings"
    numbers = ("hour", "first", "last", "place")
    usable = "true"
    task = "Finding the area"

    def placed(self, fixes: Fixes) -> str:
        box, start, end = self.box, self.start, self.end
        if start is not None and end is not None:
            fixes.period = start * 10**6, end * 10**6
        bounds = [
            f"{fault_sql(FAULTS, '0')} = 0",
            *([inside_sql(box)] if box else []),
            *([f"micros >= {start * 10**6}"] if start is not None else []),
            *([f"micros < {end * 10**6}"] if end is not None else []),
        ]
        offsets = f", {offsets_sql(box)}" if box else ""
        north = f"least(floor((lat + 90) * {TICKS_PER_DEGREE})::BIGINT, {TURN // 2 - 1})"
        east = f"floor((lon + 180) * {TICKS_PER_DEGREE})::BIGINT % {TURN}"
        return f"""SELECT person, (micros + {_EPOCH * 10**6}) // 1000000 AS second,
                {north} * {TURN} + {east} AS ticks
            FROM (SELECT *{offsets} FROM ({fixes.sql()})) WHERE {" AND ".join(bounds)}"""

    def grouped(self, placed: str, as_part: bool) -> str:
        return f"""SELECT person, second // {HOUR} AS hour, min(second) AS first,
                max(second) AS last, max(second % {HOUR} * {TURN // 2 * TURN} + ticks) AS place
            FROM ({placed}) GROUP BY 1, 2"""

    def tally(self, database: duckdb.DuckDBPyConnection) -> dict[int, int]:
        return {}

    def merging(self, parts: str) -> str:
        return f"""CREATE OR REPLACE TABLE sightings AS
            SELECT person, hour, min(first) AS first, max(last) AS last, max(place) AS place
            FROM {parts} GROUP BY 1, 2"""


class Outline:
    """Sums to which a person adds one term, from their own rows alone."""

    def __init__(
        self, fixes: AnyFixes, unit: Unit, box: Box | None, start: int | None, end: int | None
    ) -> None:
        self._store, self._unit = scanned(fixes, _Sightings(box, start, end)).store, unit
        self._store.shard()
        require_readable(fixes, timeless=start is None and end is None)

    def people(self) -> Sum:
        return self._sum("SELECT 0, count(DISTINCT person) FROM sightings", 1, 1)

    def latitudes(self, vote: Vote, edges: Ints) -> Sum:
        return self._votes(
            f"quantile_disc(place // {TURN} % {TURN // 2}, {_QUANTILES[vote]})", edges
        )

    def longitudes(self, vote: Vote, edges: Ints, origin: int = 0) -> Sum:
        """Counted eastward from `origin`, so that the seam can be put far from everyone."""
        east = f"(place % {TURN} + {TURN - origin}) % {TURN}"
        return self._votes(f"quantile_disc({east}, {_QUANTILES[vote]})", edges)

    def times(self, vote: Vote, edges: Ints) -> Sum:
        """`edges` are in Unix seconds."""
        value = {"low": "min(first)", "middle": "quantile_disc(first, 0.5)", "high": "max(last)"}
        return self._votes(value[vote], edges + _EPOCH)

    def activity(self, box: Box, start: int, end: int, step_seconds: int) -> Sum:
        """The sum over people of the root of the share of steps that they were seen in.

        Each person's term is a whole number up to ACTIVITY_WEIGHT.
        """
        places = f"""SELECT person, first, place // {TURN} % {TURN // 2} / {TICKS_PER_DEGREE} - 90
            AS lat, place % {TURN} / {TICKS_PER_DEGREE} - 180 AS lon FROM sightings"""
        length = max(step_seconds, HOUR)
        share = f"count(DISTINCT first // {length}) / {-((start - end) // length)}"
        return self._sum(
            f"""SELECT 0, coalesce(sum(term), 0)::BIGINT FROM (
                SELECT round({ACTIVITY_WEIGHT} * sqrt(least({share}, 1)))::BIGINT AS term
                FROM (SELECT *, {offsets_sql(box)} FROM ({places}))
                WHERE {inside_sql(box)} AND first >= {start + _EPOCH} AND first < {end + _EPOCH}
                GROUP BY person
            )""",
            1,
            ACTIVITY_WEIGHT,
        )

    def _votes(self, value: str, edges: Ints) -> Sum:
        """Bin i runs from `edges[i]` up to the next edge, and the outer two take all beyond."""
        starts = [-1, *edges[1:-1].tolist()]
        bins = f"SELECT unnest({starts}::BIGINT[]) AS start, unnest(range({len(starts)})) AS bin"
        return self._sum(
            f"""SELECT bin, count(*) FROM (SELECT {value} AS value FROM sightings GROUP BY person)
            ASOF JOIN ({bins}) ON value >= start GROUP BY bin""",
            len(starts),
            1,
        )

    def _sum(self, sql: str, size: int, most: int) -> Sum:
        """A term lies from 0 to `most`. Without one of the person's days it may move to another
        value, which changes two."""
        moved = 2 if self._unit is Unit.PERSON_DAY and size > 1 else 1
        limits = (Sensitivity(values * most**2, values * most) for values in (moved, 1))
        return Sum(dense_sums(self._store, sql, (size,)), *limits)
