"""Limits the events of one unit. Unlike its steps, they can pile up in one cell and step.

As in `capping`, whether an event is kept depends only on the events of the same unit.
"""

from dataclasses import replace

from crowdveil.model.arrays import Ints
from crowdveil.model.pooling import Pooling
from crowdveil.traces.capping import CappedUnits
from crowdveil.traces.presence import Presence


class SampledEvents:
    """Each unit's first `cap` events, in the order of the hash of (key, person, event).

    `squared` is the squared length of the unit's own table of counts, up to and including that
    event: the j-th event in a cell and step adds j² − (j − 1)² = 2j − 1 to it.
    """

    def __init__(self, events: Presence, pooling: Pooling, cap: int, key: int) -> None:
        """`Units` must have labelled the steps."""
        self._events, self._pooling = events, pooling
        person = f"hash(xor({events.person_hash}, {key}::UBIGINT))"
        rank = f"hash(xor(hash(xor(hash(xor({person}, hash(step))), hash(cell))), hash(nth)))"
        events.store.execute(
            f"""CREATE OR REPLACE TABLE sampled AS
            SELECT person, step, cell, pool,
                sum(2 * pile - 1) OVER (PARTITION BY person, span ORDER BY turn)::BIGINT AS squared
            FROM (
                SELECT *, row_number() OVER (PARTITION BY person, step, cell ORDER BY turn) AS pile
                FROM (
                    SELECT *, row_number() OVER (
                        PARTITION BY person, span ORDER BY {rank}, step, cell, nth
                    ) AS turn
                    FROM ({events.rows}) JOIN steps USING (step)
                    QUALIFY turn <= {cap}
                )
            )"""
        )

    def by_limit(self, limits: Ints) -> Ints:
        """For each pool, the events that each limit keeps and the one before it does not."""
        beyond = " + ".join(["0", *(f"(squared > {limit})::INTEGER" for limit in limits[:-1])])
        return self._events.table(
            f"SELECT pool, {beyond}, count(*) FROM sampled GROUP BY ALL",
            (self._pooling.pools, len(limits)),
        )

    def within(self, most_squared: int) -> CappedUnits:
        """Stops each unit before the event that would make its squared length pass the limit."""
        rows = f"SELECT person, step, cell FROM sampled WHERE squared <= {most_squared}"
        return CappedUnits(replace(self._events, rows=rows), self._pooling)
