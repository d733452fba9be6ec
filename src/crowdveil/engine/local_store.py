"""Keeps the table that a scan makes on this machine."""

import glob
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from duckdb.func import PythonUDFType

from crowdveil.model.arrays import Ints
from crowdveil.model.progress import tracked
from crowdveil.read.values import quoted

# DuckDB cannot move what it keeps for each person, such as the steps under a cap, to disk.
SHARD_ROWS = 2_000_000
_PARQUET = "FORMAT parquet, COMPRESSION lz4, DICTIONARY_SIZE_LIMIT 0"  # the quickest to write


class LocalStore:
    """Each shard is a schema, in which the table's name stands for a file of some of its people."""

    def __init__(self, database: duckdb.DuckDBPyConnection, table: str) -> None:
        self.database, self._table = database, table
        self._shards: list[str] = []

    def drop(self) -> None:
        """An earlier scan may have left a table of this name, or a view of its shards."""
        for (kind,) in self.database.execute(
            f"""SELECT replace(table_type, 'BASE ', '') FROM information_schema.tables
            WHERE table_schema = 'main' AND table_name = {quoted(self._table)}"""
        ).fetchall():
            self.database.execute(f"DROP {kind} main.{self._table}")

    def shard(self) -> None:
        ((rows,),) = self.database.execute(f"SELECT count(*) FROM {self._table}").fetchall()
        if rows > SHARD_ROWS and not self._shards:
            for part in self._split(f"FROM {self._table}", rows, self.database.execute):
                self._add_shard(part, "*")

    def group_in_shards(
        self, rows: str, count: int, grouped: Callable[[str], str], run: Callable[[str], object]
    ) -> None:
        """Makes the table from `count` rows, which `run` splits, so that no grouping spills."""
        parts = self._split(rows, count, run)
        for part in tracked("Counting", parts):
            file = part.with_suffix(".parquet")
            self.database.execute(
                f"COPY ({grouped(_read(part, '*'))}) TO {quoted(str(file))} ({_PARQUET})"
            )
            shutil.rmtree(part)
            self._add_shard(file.parent, file.name)
        self.database.execute(f"CREATE VIEW {self._table} AS {_read(parts[0].parent, '*')}")

    def _split(self, rows: str, count: int, run: Callable[[str], object]) -> list[Path]:
        ((spill,),) = self.database.execute("SELECT current_setting('temp_directory')").fetchall()
        folder = Path(tempfile.mkdtemp(dir=spill))
        run(
            f"""COPY (SELECT *, hash(person) % {-(-count // SHARD_ROWS)} AS shard FROM ({rows}))
            TO {quoted(str(folder))} ({_PARQUET}, PARTITION_BY shard, OVERWRITE)"""
        )
        return list(folder.iterdir())

    def _add_shard(self, folder: Path, pattern: str) -> None:
        schema = f"shard_{uuid.uuid4().hex}"
        self.database.execute(
            f"""CREATE SCHEMA {schema};
            CREATE VIEW {schema}.{self._table} AS {_read(folder, pattern)}"""
        )
        self._shards.append(schema)

    def register(self, name: str, table: pa.Table) -> None:
        self.database.register(name, table)

    def define(self, name: str, function: Callable[[Ints], Ints], width: int) -> None:
        def of_lists(column: pa.ChunkedArray) -> pa.Array:
            lists = column.combine_chunks()
            rows = np.column_stack([field.to_numpy() for field in lists.flatten().flatten()])
            ends = np.cumsum(lists.value_lengths().to_numpy())
            found = [function(own) for own in np.split(rows, ends[:-1])]
            values = pa.FixedSizeListArray.from_arrays(np.concatenate(found).ravel(), width)
            offsets = np.cumsum([0, *map(len, found)], dtype=np.int32)
            return pa.ListArray.from_arrays(offsets, values.cast(pa.list_(pa.int64())))

        returned = duckdb.sqltype("BIGINT[][]")
        self.database.create_function(
            name, of_lists, None, returned, type=PythonUDFType.ARROW, side_effects=True
        )

    def execute(self, sql: str) -> None:
        for _ in self._each_shard():
            self.database.execute(sql)

    def keep(self, name: str, query: str) -> None:
        self.execute(f"CREATE TABLE {name} AS {query}")
        if self._shards:  # For work that looks at everyone.
            everyone = " UNION ALL ".join(f"FROM {schema}.{name}" for schema in self._shards)
            self.database.execute(f"CREATE VIEW {name} AS {everyone}")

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


def _read(folder: Path, pattern: str) -> str:
    files = quoted(str(Path(glob.escape(str(folder)), pattern)))
    return f"FROM read_parquet({files}, hive_partitioning = false)"
