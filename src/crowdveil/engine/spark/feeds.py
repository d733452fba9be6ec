"""Splits the traces into the shares that Spark's tasks read."""

import os
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import is_litter, is_parquet
from crowdveil.read.archives import make_room, mirrored
from crowdveil.read.columns import ColumnMap
from crowdveil.read.files import traces_among
from crowdveil.read.formats.databases import POSTGRESQL
from crowdveil.read.formats.frames import array_sources, is_spark_frame, table_columns
from crowdveil.read.formats.parquet import read_metadata
from crowdveil.read.formats.relation import Attached
from crowdveil.read.inputs import Inputs
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.read.sources import attach_files, is_url, items, trace_files

_SHARE_BYTES = 128 << 20
_LEAST_SHARES = 4
_SHARE_ROWS = 2_000_000
_LARGE_BYTES = 16 << 20
_MOST_FETCHED_BYTES = 2_000_000_000  # Spark hands over a file as one value.

# Runs in a task: attaches some of the traces to its database, with a scratch folder.
Share = Callable[[duckdb.DuckDBPyConnection, Path], Attached]


@dataclass(frozen=True)
class Feed:
    frame: Any  # a Spark DataFrame
    shares: Callable[[Iterator[pa.RecordBatch]], Iterator[Share]]  # from one of its partitions


def feeds(session: Any, traces: Traces, options: ReadOptions, scratch: Path) -> list[Feed]:
    """`scratch` must last as long as the feeds."""
    found, paths, urls = [], [], []
    for item in items(traces):
        if is_spark_frame(item):
            found.append(_from_frame(item, options))
        elif isinstance(item, str) and POSTGRESQL.match(item):
            raise InputError(
                "A database is streamed through one machine. Leave out --engine spark, or read it "
                "with spark.read.jdbc and pass the DataFrame."
            )
        elif is_url(item):
            urls.append(item)
        elif isinstance(item, str | os.PathLike):
            paths.append(item)
        else:
            raise InputError(
                f"Spark reads paths and Spark DataFrames, not {type(item).__name__}. Leave out the "
                "engine, or pass spark.createDataFrame(table)."
            )
    files = [file.absolute() for file in trace_files(paths)]
    taken = {str(file.resolve()) for file in files}
    for url in urls:
        feed, large = _from_url(session, url, options, taken, scratch)
        found.append(feed)
        files += large
    if files:
        plans = list(_plans(files))
        numbers = session.range(0, len(plans), 1, len(plans))
        found.append(Feed(numbers, partial(_planned_shares, plans, options)))
    return found


def _plans(files: Sequence[Path]) -> Iterator[tuple[list[Path], range | None]]:
    """Small files go together. Of the large ones, only Parquet can be split safely."""
    sizes = {file: file.stat().st_size for file in files}
    most = min(_SHARE_BYTES, sum(sizes.values()) // _LEAST_SHARES + 1)
    together: list[Path] = []
    filled = 0
    for file, size in sizes.items():
        metadata = None
        with suppress(InputError):  # The task that reads it will say so.
            metadata = read_metadata(file) if size > most and is_parquet(file) else None
        if metadata:
            groups, first = metadata.num_row_groups, 0
            for _, some in groupby(range(groups), lambda group: group * size // groups // most):  # noqa: B023
                rows = sum(metadata.row_group(group).num_rows for group in some)
                yield [file], range(first, first + rows)
                first += rows
            if groups:
                continue
        together.append(file)
        filled += size
        if filled >= most:
            yield together, None
            together, filled = [], 0
    if together:
        yield together, None


def _planned_shares(
    plans: list[tuple[list[Path], range | None]],
    options: ReadOptions,
    numbers: Iterator[pa.RecordBatch],
) -> Iterator[Share]:
    def share(number: int, database: duckdb.DuckDBPyConnection, scratch: Path) -> Attached:
        files, rows = plans[number]
        for file in files:
            if not file.is_file():
                raise InputError(
                    f"Spark's executors cannot see {file}. Put the traces where all of them can, "
                    "or give a URL that Spark reads, such as hdfs://… or s3a://…."
                )
        return attach_files(database, files, options, scratch, rows)

    return (partial(share, number) for batch in numbers for number in batch[0].to_pylist())


def _from_url(
    session: Any, url: str, options: ReadOptions, taken: set[str], scratch: Path
) -> tuple[Feed, list[Path]]:
    """Spark fetches whole files, and the usual readers take it from there.

    That takes several times a file's size in memory, so large ones are given as paths where the
    executors can see those. It leaves out the files that are `taken`, and adds its own to those.
    """
    _refuse_hidden_traces(session, url)
    files = session.read.format("binaryFile").option("recursiveFileLookup", "true").load(url)
    listed = {_place(row.path): row for row in files.select("path", "length").collect()}
    as_listed = list(listed) in ([], [_place(url)])  # Spark does not list empty files.
    rows = (listed[path] for path in (listed if as_listed else traces_among(list(listed), url)))
    wanted = [row for row in rows if _identity(row.path) not in taken]
    taken.update(_identity(row.path) for row in wanted)
    large = {
        row.path: path
        for row in wanted
        if row.length > _LARGE_BYTES and (path := _as_path(session, row.path, row.length, scratch))
    }
    wanted = [row for row in wanted if row.path not in large]
    for row in wanted:
        if row.length > _MOST_FETCHED_BYTES:
            raise InputError(
                f"{row.path} is over 2 GB, the limit for a file behind a URL. Split it, or read "
                "it with Spark and pass the DataFrame."
            )
    files = files.where(files.path.isin([row.path for row in wanted])).select("path", "content")
    return Feed(files, partial(_fetched_shares, options)), list(large.values())


def _as_path(session: Any, url: str, size: int, scratch: Path) -> Path | None:
    """`url` is as Spark lists it."""
    place = _place(url)
    if url.startswith("file:") and place.is_file() and place.stat().st_size == size:
        return place
    if not (hasattr(session, "_jvm") and session.sparkContext.master.startswith("local")):
        return None
    copy, hadoop_path = (
        mirrored(place, scratch / str(uuid.uuid4())),
        session._jvm.org.apache.hadoop.fs.Path,
    )
    make_room(size, url, copy.parent)
    source = hadoop_path(url)
    _file_system(session, source).copyToLocalFile(False, source, hadoop_path(f"file:{copy}"), True)
    return copy


def _file_system(session: Any, path: Any) -> Any:
    return path.getFileSystem(session._jsparkSession.sessionState().newHadoopConf())


def _refuse_hidden_traces(session: Any, url: str) -> None:
    """Spark passes over every name that starts with _ or a dot, and has no option to read them."""
    for name in _names_under(session, url):
        if any(part[0] in "_." for part in name.parts) and not is_litter(name):
            raise InputError(
                f"{url} holds {name}, which may be traces, and Spark reads nothing whose name "
                "starts with _ or a dot. Rename it, or move it away."
            )


def _names_under(session: Any, url: str) -> Iterator[Path]:
    """Over Spark Connect, only this machine's folders can be listed."""
    if not hasattr(session, "_jvm"):
        root = _place(url)
        files = root.rglob("*") if url.startswith("file:") else iter(())
        yield from (file.relative_to(root) for file in files if file.is_file())
        return
    pattern = session._jvm.org.apache.hadoop.fs.Path(url)
    system = _file_system(session, pattern)
    pending = [(each, Path(each.getPath().getName())) for each in system.globStatus(pattern) or ()]
    if len(pending) == 1 and pending[0][0].isDirectory():  # Its own name does not matter.
        pending = [(pending[0][0], Path())]
    while pending:
        entry, name = pending.pop()
        if not entry.isDirectory():
            yield name
        elif not is_litter(name / "part.csv"):
            entries = system.listStatus(entry.getPath())
            pending += [(each, name / each.getPath().getName()) for each in entries]


def _place(url: str) -> Path:
    return Path("/", re.sub(r"^\w+:/*", "", url))


def _identity(url: str) -> str:
    return str(_place(url).resolve()) if url.startswith("file:") else url


def _fetched_shares(options: ReadOptions, batches: Iterator[pa.RecordBatch]) -> Iterator[Share]:
    def share(
        batch: pa.RecordBatch, database: duckdb.DuckDBPyConnection, scratch: Path
    ) -> Attached:
        files = [mirrored(_place(url), scratch) for url in batch["path"].to_pylist()]
        for file, content in zip(files, batch["content"], strict=True):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.as_buffer())
        return attach_files(database, files, options, scratch)

    return (partial(share, batch) for batch in batches)


def _from_frame(frame: Any, options: ReadOptions) -> Feed:
    columns = table_columns(list(frame.columns), options)
    numbered = frame.toDF(*(f"column_{index}" for index in range(len(frame.columns))))
    used = numbered.select([f"column_{index}" for index in columns.used])
    return Feed(used, partial(_frame_shares, columns, options))


def _frame_shares(
    columns: ColumnMap, options: ReadOptions, batches: Iterator[pa.RecordBatch]
) -> Iterator[Share]:
    def share(table: pa.Table, database: duckdb.DuckDBPyConnection, scratch: Path) -> Attached:
        attached = Attached(database, Inputs(options), scratch)
        array_sources(attached, "the DataFrame", columns, table.columns)
        return attached

    held, rows = [], 0
    for batch in batches:
        held.append(batch)
        rows += len(batch)
        if rows >= _SHARE_ROWS:
            yield partial(share, pa.Table.from_batches(held))
            held, rows = [], 0
    if held:
        yield partial(share, pa.Table.from_batches(held))
