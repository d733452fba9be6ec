"""A scan's table on Spark, in shards of whole people."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from crowdveil.engine.local_store import LocalStore
from crowdveil.engine.scanning import Scan
from crowdveil.model.arrays import Ints
from crowdveil.read.database import connect

_Step = Callable[[LocalStore], None]


class Shards:
    """Statements are only noted. For each sum, every task replays them on its shard.

    So a task keeps nothing between jobs, and can be retried anywhere. The key of the cap is part of
    a statement, so a retry keeps the same steps, and no task ever draws noise.
    """

    def __init__(self, by_person: Any, scan: Scan) -> None:
        self._by_person, self._table = by_person, scan.table
        self._steps: list[_Step] = []
        self.execute(scan.merging("parts"))

    def shard(self) -> None:
        """They are small enough already."""

    def register(self, name: str, table: pa.Table) -> None:
        self._steps.append(partial(LocalStore.register, name=name, table=table))

    def define(self, name: str, function: Callable[[Ints], Ints], width: int) -> None:
        self._steps.append(partial(LocalStore.define, name=name, function=function, width=width))

    def execute(self, sql: str) -> None:
        self._steps.append(partial(LocalStore.execute, sql=sql))

    def keep(self, name: str, query: str) -> None:
        self.execute(f"CREATE TABLE {name} AS {query}")

    def sums(self, sql: str, shape: tuple[int, ...]) -> Iterator[tuple[Ints, Ints]]:
        steps, table = list(self._steps), self._table

        def task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return _replay(steps, table, sql, shape, batches)

        by_shard = self._by_person.mapInArrow(task, "place long, value long")
        for batch in by_shard.groupBy("place").sum("value").toArrow().to_batches():
            yield batch[0].to_numpy(), batch[1].to_numpy()


def _replay(
    steps: list[_Step],
    table: str,
    sql: str,
    shape: tuple[int, ...],
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    if (first := next(batches, None)) is None:
        return
    with connect(cores=1) as database:
        rows = pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
        database.register("parts", rows)
        store = LocalStore(database, table)
        for step in steps:
            step(store)
        for sums in store.sums(sql, shape):
            yield pa.record_batch([pa.array(part, pa.int64()) for part in sums], ["place", "value"])
