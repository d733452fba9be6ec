"""Keeps the table that a scan makes on this machine."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from crowdveil.domain.arrays import Ints
from crowdveil.traces.values import quoted

# DuckDB cannot move what it keeps for each person, such as the steps under a cap, to disk.
SHARD_ROWS = 2_000_000


class LocalStore:
    """Each shard is a schema, in which the table's name stands for a file of some of its people."""

    def __init__(self, database: duckdb.DuckDBPyConnection, table: str) -> None:
        self.database, self._table = database, table
        self._shards: list[str] = []

    def shard(self) -> None:
        ((rows, spill),) = self.database.execute(
            f"SELECT count(*), current_setting('temp_directory') FROM {self._table}"
        ).fetchall()
        if self._shards or rows <= SHARD_ROWS:
            return
        folder = Path(tempfile.mkdtemp(dir=spill))
        self.database.execute(
            f"""COPY (SELECT *, hash(person) % {-(-rows // SHARD_ROWS)} AS shard FROM {self._table})
            TO {quoted(str(folder))} (FORMAT parquet, PARTITION_BY shard, COMPRESSION lz4)"""
        )
        for number, part in enumerate(folder.iterdir()):
            schema, files = f'"{folder.name}_{number}"', quoted(str(part / "*"))
            self.database.execute(
                f"""CREATE SCHEMA {schema}; CREATE VIEW {schema}.{self._table} AS
                FROM read_parquet({files}, hive_partitioning = false)"""
            )
            self._shards.append(schema)

    def register(self, name: str, table: pa.Table) -> None:
        self.database.register(name, table)

    def execute(self, sql: str) -> None:
        for _ in self._each_shard():
            self.database.execute(sql)

    def sums(self, sql: str, shape: tuple[int, ...]) -> Iterator[tuple[Ints, Ints]]:
        for _ in self._each_shard():
            for batch in self.database.sql(sql).to_arrow_reader(1 << 20):
                *index, values = (column.to_numpy() for column in batch.columns)
                yield np.asarray(np.ravel_multi_index(index, shape)), values.astype(np.int64)

    def _each_shard(self) -> Iterator[None]:
        for schema in self._shards or ["main"]:
            self.database.execute(f"USE memory.{schema}")
            yield
        self.database.execute("USE memory.main")
