"""Where the table `last_fixes` is kept, and what an engine must offer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import duckdb
import numpy as np
import pyarrow as pa

from crowdveil.domain.arrays import Ints
from crowdveil.traces.grouping import Grouping
from crowdveil.traces.summary import Digest


class Store(Protocol):
    """It may be split into shards of whole people, which each run every statement on their own."""

    def register(self, name: str, table: pa.Table) -> None:
        """A small, public table."""

    def execute(self, sql: str) -> None:
        """Statements in which no person's rows meet another's."""

    def sums(self, sql: str, shape: tuple[int, ...]) -> Iterator[tuple[Ints, Ints]]:
        """Flat indices and values, from a query whose values add up over people."""


@dataclass(frozen=True)
class LocalStore:
    database: duckdb.DuckDBPyConnection

    def register(self, name: str, table: pa.Table) -> None:
        self.database.register(name, table)

    def execute(self, sql: str) -> None:
        self.database.execute(sql)

    def sums(self, sql: str, shape: tuple[int, ...]) -> Iterator[tuple[Ints, Ints]]:
        for batch in self.database.sql(sql).to_arrow_reader(1 << 20):
            *index, values = (column.to_numpy() for column in batch.columns)
            yield np.asarray(np.ravel_multi_index(index, shape)), values


@dataclass(frozen=True)
class Scanned:
    store: Store
    rows_by_code: dict[int, int]
    hashed: bool = False


class RemoteFixes(Protocol):
    """Fixes that are read on other machines. What they were like is known after `scan`."""

    layouts: list[str]
    simulated: bool
    misshapen: int

    def scan(self, grouping: Grouping) -> Scanned: ...

    def digest(self) -> Digest: ...
