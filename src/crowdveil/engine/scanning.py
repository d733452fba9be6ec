"""One pass over the fixes, on whichever engine reads them, and the table that it leaves."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeAlias, TypeVar

import duckdb
import numpy as np
import pyarrow as pa

from crowdveil.engine import local_store
from crowdveil.engine.local_store import LocalStore
from crowdveil.model.arrays import Ints
from crowdveil.read.fixes import Fixes
from crowdveil.read.inputs import Inputs
from crowdveil.read.summary import Digest, digest, joined_digests

_Found = TypeVar("_Found")


class Store(Protocol):
    """It may be split into shards of whole people, which each run every statement on their own."""

    def shard(self) -> None:
        """Bounds the memory of the statements that follow, however many people there are."""

    def register(self, name: str, table: pa.Table) -> None:
        """A small, public table."""

    def define(self, name: str, function: Callable[[Ints], Ints], width: int) -> None:
        """A SQL function of a list of integer structs, which sees one list at a time, as rows.

        It gives a list of lists, of this width.
        """

    def execute(self, sql: str) -> None:
        """Statements in which no person's rows meet another's."""

    def keep(self, name: str, query: str) -> None:
        """Makes a table from such a query."""

    def sums(self, sql: str, shape: tuple[int, ...]) -> Iterator[tuple[Ints, Ints]]:
        """Flat indices, distinct within each batch, and values that add up over people."""


def dense_sums(store: Store, sql: str, shape: tuple[int, ...]) -> Ints:
    """From a query that gives each index and then a sum over people."""
    dense = np.zeros(math.prod(shape), np.int64)
    for index, values in store.sums(sql, shape):
        dense[index] += values
    return dense.reshape(shape)


def sparse_sums(store: Store, sql: str, shape: tuple[int, ...]) -> tuple[tuple[Ints, ...], Ints]:
    """The same, for only the indices that occur, in order."""
    batches = [(np.zeros(0, np.int64),) * 2, *store.sums(sql, shape)]
    flat, values = (np.concatenate(each) for each in zip(*batches, strict=True))
    flat, place = np.unique(flat, return_inverse=True)
    return np.unravel_index(flat, shape), np.bincount(place, values).astype(np.int64)


class Scan(Protocol):
    """Boils fixes down to a table with a column `person`, in a way that can be done in parts."""

    @property
    def table(self) -> str: ...

    @property
    def numbers(self) -> tuple[str, ...]:
        """The other columns that a part hands on, all of them integers."""

    @property
    def usable(self) -> str:
        """Which of a part's rows it hands on."""

    @property
    def task(self) -> str:
        """For the progress bar."""

    def placed(self, fixes: Fixes) -> str:
        """A query with a row for each fix, and only the columns that `grouped` needs."""

    def grouped(self, placed: str, as_part: bool) -> str:
        """The query for the table, in which no person's rows meet another's."""

    def tally(self, database: duckdb.DuckDBPyConnection) -> dict[int, int]:
        """Counts the table's fixes by the code of their fault, or 0."""

    def merging(self, parts: str) -> str:
        """The statement that makes the table from the parts' rows for some of the people."""


@dataclass(frozen=True)
class Scanned:
    store: Store
    rows_by_code: dict[int, int]
    hashed: bool = False


class RemoteFixes(Protocol):
    """Fixes that are read on other machines. What they were like is known after `scan`."""

    inputs: Inputs
    layouts: list[str]
    protects: str
    simulated: bool
    misshapen: int

    def scan(self, scan: Scan) -> Scanned: ...

    def survey(self, look: Callable[[Fixes], _Found]) -> list[_Found]:
        """What `look` finds in each share, in another pass."""


AnyFixes: TypeAlias = Fixes | RemoteFixes


def scanned(fixes: AnyFixes, scan: Scan) -> Scanned:
    if not isinstance(fixes, Fixes):
        return fixes.scan(scan)
    store, placed = LocalStore(fixes.database, scan.table), scan.placed(fixes)
    store.drop()
    if _many_and_distinct(fixes, scan, placed):
        grouped, run = (
            partial(scan.grouped, as_part=False),
            partial(fixes.run, "Reading the traces"),
        )
        store.group_in_shards(placed, fixes.known_rows, grouped, run)
    else:
        make_table(fixes, scan, placed, as_part=False)
    return Scanned(store, scan.tally(fixes.database), fixes.hashed)


def make_table(fixes: Fixes, scan: Scan, placed: str, as_part: bool) -> None:
    fixes.run(scan.task, f"CREATE TABLE {scan.table} AS {scan.grouped(placed, as_part)}")


def _many_and_distinct(fixes: Fixes, scan: Scan, placed: str) -> bool:
    """Such rows are quicker to split first. The table comes out the same either way."""
    sampled = local_store.SHARD_ROWS // 2
    if fixes.known_rows <= 10 * local_store.SHARD_ROWS:
        return False
    sample = scan.grouped(f"FROM ({placed}) LIMIT {sampled}", as_part=False)
    ((groups,),) = fixes.run(scan.task, f"SELECT count(*) FROM ({sample})")
    return bool(groups > sampled / 3)


def digested(fixes: AnyFixes) -> Digest:
    return joined_digests(surveyed(fixes, digest))


def surveyed(fixes: AnyFixes, look: Callable[[Fixes], _Found]) -> list[_Found]:
    return [look(fixes)] if isinstance(fixes, Fixes) else fixes.survey(look)
