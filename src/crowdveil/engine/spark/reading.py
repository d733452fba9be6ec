"""What a task does with its shares of the traces. This runs on the executors."""

import logging
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
from pyspark import TaskContext

from crowdveil.engine.scanning import Scan, make_table
from crowdveil.engine.spark.feeds import Share
from crowdveil.model.errors import CrowdveilError
from crowdveil.read.archives import scratch_folder
from crowdveil.read.database import connect
from crowdveil.read.fixes import Fixes
from crowdveil.read.inputs import Inputs
from crowdveil.read.times.date_order import Clue
from crowdveil.read.times.parsing import DateOrder


@dataclass
class Note:
    """How a share was read. A refusal travels this way too, or Spark would retry it."""

    refusal: CrowdveilError | None = None
    clues: list[Clue] | None = None  # if its dates need an order, which only the driver can settle
    inputs: Inputs | None = None
    found: Any = None  # by a survey
    rows_by_code: dict[int, int] = field(default_factory=dict)
    groups: int = 0
    warnings: list[str] = field(default_factory=list)


class _Unsettled(Exception):
    pass


class _SomeFixes(Fixes):
    """Nothing may be decided here that depends on which rows share the task."""

    hashed = False

    def _settle_dates(self) -> None:
        raise _Unsettled

    def _judge_damage(self) -> None:
        """The driver does, since it sees all the files."""


@dataclass(frozen=True)
class Reading:
    zone: ZoneInfo
    orders: tuple[DateOrder, ...]
    scan: Scan | None
    look: Callable[[Fixes], object] | None  # what a survey runs, in place of a scan

    @property
    def schema(self) -> pa.Schema:
        """A row is either a person's or, once for each share, a note to the driver.

        Beside a note, `person` says why the share was not read, if it was not.
        """
        numbers = dict.fromkeys(self.scan.numbers if self.scan else (), pa.int64())
        return pa.schema({"person": pa.string(), **numbers, "note": pa.binary()})

    def of(
        self, shares: Callable[[Iterator[pa.RecordBatch]], Iterator[Share]], feed: int
    ) -> Callable[[Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]]:
        def task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            context = TaskContext.get()
            for number, share in enumerate(shares(batches)):
                name = f"{feed}.{context and context.partitionId()}.{number}"  # A retry keeps it.
                note = Note()
                try:
                    with scratch_folder() as scratch, _noting_warnings(note):
                        yield from self._read(share, name, scratch, note)
                except CrowdveilError as refusal:
                    note.refusal = refusal
                unread = note.refusal or ("Its dates changed." if note.clues is not None else None)
                row = {"person": unread and str(unread), "note": pickle.dumps(note)}
                yield pa.RecordBatch.from_pylist([row], self.schema)

        return task

    def _read(self, share: Share, name: str, scratch: Path, note: Note) -> Iterator[pa.RecordBatch]:
        with connect(cores=1) as database:
            fixes = _SomeFixes(share(database, scratch), self.zone, name)
            note.inputs, fixes.orders = fixes.inputs, self.orders
            try:
                if self.scan is None:
                    note.found = self.look and self.look(fixes)
                    return
                make_table(fixes, self.scan, self.scan.placed(fixes), as_part=True)
            except _Unsettled:
                note.clues = fixes.date_clues()
                return
            note.rows_by_code = self.scan.tally(database)
            rows = f"""SELECT person::VARCHAR, {", ".join(self.scan.numbers)}, NULL::BLOB
                FROM {self.scan.table} WHERE {self.scan.usable}"""
            for batch in database.sql(rows).to_arrow_reader(1 << 16):
                note.groups += len(batch)
                yield pa.record_batch(batch.columns, schema=self.schema)


@contextmanager
def _noting_warnings(note: Note) -> Iterator[None]:
    """They are for the curator, not for the executor's log."""
    log, heard = logging.getLogger("crowdveil"), BufferingHandler(capacity=1 << 30)
    propagate, log.propagate = log.propagate, False
    log.addHandler(heard)
    try:
        yield
    finally:
        log.removeHandler(heard)
        log.propagate = propagate
        note.warnings = [record.getMessage() for record in heard.buffer]
