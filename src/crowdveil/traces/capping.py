"""Limits what one unit can add to a count, and the sums that are measured from what is left.

Everything here treats each unit on its own: whether a row is kept, and what it weighs, depends
only on the rows of the same unit. The mechanisms' sensitivities rest on that.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from crowdveil.model.arrays import Ints
from crowdveil.model.pooling import Pooling
from crowdveil.traces.presence import Presence

_STEP_BITS = 20  # A period has at most a million steps.


class Units:
    """Presence, split into units: a person's steps within one span of time."""

    def __init__(self, presence: Presence, pooling: Pooling) -> None:
        self._presence, self._pooling = presence, pooling
        self._execute = presence.store.execute
        labels = {
            "step": np.arange(presence.steps),
            "span": pooling.span_of_step,
            "pool": pooling.pool_of_step,
            "band": pooling.band_of_step,
        }
        presence.store.shard()
        presence.store.register("labels", pa.table(labels))
        self._execute(
            "CREATE OR REPLACE TABLE steps AS SELECT COLUMNS(*)::INTEGER FROM labels;"
            "DROP TABLE IF EXISTS units"
        )
        self._labelled = f"FROM ({presence.rows}) JOIN steps USING (step)"

    def sizes(self, most_steps: int) -> Ints:
        """For each pool, how many units have 0, 1, … `most_steps` or more rows."""
        self._count_steps()
        return self._presence.table(
            f"SELECT pool, least(size, {most_steps}), count(*) FROM units GROUP BY ALL",
            (self._pooling.pools, most_steps + 1),
        )

    def capped(self, cap: int, key: int) -> "CappedUnits":
        """Keeps the `cap` steps of each unit with the smallest hash of (key, person, step)."""
        if cap >= np.bincount(self._pooling.span_of_step).max():
            return CappedUnits(self._presence, self._pooling)
        self._count_steps()
        # The step fills the low bits, so two steps of a unit never tie and exactly `cap` stay.
        mixed = f"hash(xor(hash(xor({self._presence.person_hash}, {key}::UBIGINT)), hash(step)))"
        rank = f"({mixed} >> {_STEP_BITS + 1} << {_STEP_BITS})::BIGINT + step"
        self._execute(
            f"""CREATE OR REPLACE TABLE last_kept AS
            SELECT person, span, min({rank}, {cap})[{cap}] AS last_rank
            FROM ({self._labelled}) SEMI JOIN (FROM units WHERE size > {cap}) USING (person, span)
            GROUP BY person, span"""
        )
        kept = f"""SELECT person, step, cell
            FROM ({self._labelled}) LEFT JOIN last_kept USING (person, span)
            WHERE last_rank IS NULL OR {rank} <= last_rank"""
        return CappedUnits(replace(self._presence, rows=kept), self._pooling)

    def _count_steps(self) -> None:
        self._execute(
            f"""CREATE TABLE IF NOT EXISTS units AS
            SELECT person, span, pool, count(*)::INTEGER AS size {self._labelled} GROUP BY ALL"""
        )


class CappedUnits:
    """A unit's habit is how many of its kept steps fall in each cell and part of the day."""

    def __init__(self, kept: Presence, pooling: Pooling) -> None:
        self._kept, self._pooling = kept, pooling
        # Habits found under another cap would pass this one's bounds.
        kept.store.execute("DROP TABLE IF EXISTS places; DROP TABLE IF EXISTS norms")

    def counts(self) -> Ints:
        return self._kept.counts()

    def steps_by_norm(self, limits: Ints) -> Ints:
        """For each pool, the kept steps of the units whose habit's squared length is in each bin.

        Bin i ends at `limits[i]` inclusive, and the last one takes all that is beyond.
        """
        self._find_habits()
        beyond = " + ".join(["0", *(f"(squared > {limit})::INTEGER" for limit in limits[:-1])])
        return self._kept.table(
            f"SELECT pool, {beyond}, sum(size)::BIGINT FROM norms GROUP BY ALL",
            (self._pooling.pools, len(limits)),
        )

    def habits(self, most_squared: int, weight: int) -> Ints:
        """The sum of the habits by pool, band and cell, each times a whole number up to `weight`.

        A habit longer than √`most_squared` gets a smaller factor, so that no weighted habit is
        longer than `weight` × √`most_squared`. The square root is only a guess: the integer
        comparison after it has the last word.
        """
        self._find_habits()
        limit = weight**2 * most_squared
        return self._kept.table(
            f"""SELECT places.pool, band, cell,
                sum(visits * (guess - (guess * guess * squared > {limit})::INTEGER))::BIGINT
            FROM places JOIN (
                SELECT *, least({weight}, floor(sqrt({limit} / squared)))::BIGINT AS guess
                FROM norms
            ) USING (person, span)
            GROUP BY ALL""",
            (self._pooling.pools, self._pooling.bands, self._kept.cells),
        )

    def _find_habits(self) -> None:
        self._kept.store.execute(
            f"""CREATE TABLE IF NOT EXISTS places AS
            SELECT person, span, pool, band, cell, count(*)::INTEGER AS visits
            FROM ({self._kept.rows}) JOIN steps USING (step) GROUP BY ALL;
            CREATE TABLE IF NOT EXISTS norms AS
            SELECT person, span, pool, sum(visits)::BIGINT AS size,
                sum(visits::BIGINT * visits)::BIGINT AS squared
            FROM places GROUP BY ALL"""
        )
