"""The driver's side of reading traces on Spark. It sees notes and sums, never a person's rows."""

import logging
import pickle
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce
from typing import Any
from zoneinfo import ZoneInfo

from pyspark import StorageLevel
from pyspark.sql.pandas.types import from_arrow_schema

from crowdveil.engine.local_store import SHARD_ROWS
from crowdveil.engine.scanning import Scan, Scanned
from crowdveil.engine.spark.feeds import Feed, feeds
from crowdveil.engine.spark.reading import Note, Reading
from crowdveil.engine.spark.session import spark_session
from crowdveil.engine.spark.shards import Shards
from crowdveil.model.errors import InputError
from crowdveil.model.progress import working
from crowdveil.read.formats.frames import is_spark_frame
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.read.sources import NOTHING_GIVEN, items, protected_by, review
from crowdveil.read.summary import Digest, joined_digests
from crowdveil.read.times.date_order import describe_orders, settle
from crowdveil.read.times.parsing import DateOrder

_log = logging.getLogger(__name__)

_LEAST_SHARDS = 2
# A share that Spark reads again, after losing an executor, may fail when nobody reads its note.
_PEOPLES_ROWS = """CASE WHEN note IS NULL THEN true WHEN person IS NULL THEN false
    ELSE raise_error('Some traces could not be read a second time. ' || person) END"""


@contextmanager
def open_spark_fixes(
    traces: Traces, options: ReadOptions, zone: ZoneInfo
) -> Iterator["SparkFixes"]:
    if not items(traces):
        raise InputError(NOTHING_GIVEN)
    own = next((item.sparkSession for item in items(traces) if is_spark_frame(item)), None)
    with spark_session(own) as session, ExitStack() as cleanup:
        yield SparkFixes(feeds(session, traces, options), options, zone, cleanup)


class SparkFixes:
    def __init__(
        self, feeds: list[Feed], options: ReadOptions, zone: ZoneInfo, cleanup: ExitStack
    ) -> None:
        self._feeds, self._options, self._cleanup = feeds, options, cleanup
        self._orders: tuple[DateOrder, ...] = ()
        self.zone, self.simulated, self.misshapen = zone, False, 0
        self.layouts: list[str] = []
        self.protects = protected_by([], options)

    def scan(self, scan: Scan) -> Scanned:
        with working("Reading the traces on Spark"):
            scanned, notes = self._read(scan)
        if not self.layouts:  # A second scan has nothing new to say.
            self._take_note(notes)
        shards = max(_LEAST_SHARDS, sum(note.groups for note in notes) // SHARD_ROWS + 1)
        by_person = scanned.where(_PEOPLES_ROWS).drop("note").repartition(shards, "person")
        store = Shards(self._kept(by_person), scan)
        return Scanned(store, sum((Counter(note.rows_by_code) for note in notes), Counter()))

    def digest(self) -> Digest:
        return joined_digests([note.digest for note in self._read(None)[1] if note.digest])

    def _read(self, scan: Scan | None) -> tuple[Any, list[Note]]:
        reading = Reading(self._options, self.zone, self._orders, scan)
        schema = from_arrow_schema(reading.schema)
        parts = (
            feed.frame.mapInArrow(reading.of(feed.shares, number), schema)
            for number, feed in enumerate(self._feeds)
        )
        scanned = self._kept(reduce(lambda one, other: one.union(other), parts))
        noted = scanned.where("note IS NOT NULL").select("note").collect()
        notes: list[Note] = [pickle.loads(row.note) for row in noted]
        for note in notes:
            if note.refusal:
                raise note.refusal
        if all(note.clues is None for note in notes):
            return scanned, notes
        self._orders = settle([clue for note in notes for clue in note.clues or []])
        return self._read(scan)

    def _take_note(self, notes: list[Note]) -> None:
        for warning in dict.fromkeys(warning for note in notes for warning in note.warnings):
            _log.warning("%s", warning)
        maps = [columns for note in notes for columns in note.columns]
        files = list({file: None for note in notes for file in note.files})
        review(maps, files, [reason for note in notes for reason in note.foreign])
        self.protects = protected_by(maps, self._options)
        layouts = sorted({layout for note in notes for layout in note.layouts})
        self.layouts = layouts + describe_orders(self._orders)
        self.simulated = bool(maps) and all(columns.simulated for columns in maps)
        self.misshapen = sum(note.misshapen for note in notes)

    def _kept(self, frame: Any) -> Any:
        self._cleanup.callback(frame.unpersist)
        return frame.persist(StorageLevel.DISK_ONLY)
