"""The driver's side of reading traces on Spark. It sees notes and sums, never a person's rows."""

import logging
import pickle
from collections import Counter
from collections.abc import Callable, Iterator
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
from crowdveil.read.archives import scratch_folder
from crowdveil.read.fixes import Fixes
from crowdveil.read.formats.frames import is_spark_frame
from crowdveil.read.inputs import Inputs
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.read.sources import NOTHING_GIVEN, items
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
    with spark_session(own) as session, scratch_folder() as scratch, ExitStack() as cleanup:
        yield SparkFixes(feeds(session, traces, options, scratch), options, zone, cleanup)


class SparkFixes:
    def __init__(
        self, feeds: list[Feed], options: ReadOptions, zone: ZoneInfo, cleanup: ExitStack
    ) -> None:
        self._feeds, self._cleanup, self.inputs = feeds, cleanup, Inputs(options)
        self._orders: tuple[DateOrder, ...] = ()
        self.zone, self.simulated, self.misshapen = zone, False, 0
        self.layouts: list[str] = []
        self.protects = self.inputs.protects

    def scan(self, scan: Scan) -> Scanned:
        with working("Reading the traces on Spark"):
            scanned, notes = self._read(scan)
        if not self.layouts:  # A second scan has nothing new to say.
            self._take_note(notes)
        shards = max(_LEAST_SHARDS, sum(note.groups for note in notes) // SHARD_ROWS + 1)
        by_person = scanned.where(_PEOPLES_ROWS).drop("note").repartition(shards, "person")
        store = Shards(self._kept(by_person), scan)
        return Scanned(store, sum((Counter(note.rows_by_code) for note in notes), Counter()))

    def survey(self, look: Callable[[Fixes], Any]) -> list[Any]:
        return [note.found for note in self._read(None, look)[1]]

    def _read(
        self, scan: Scan | None, look: Callable[[Fixes], object] | None = None
    ) -> tuple[Any, list[Note]]:
        reading = Reading(self.zone, self._orders, scan, look)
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
        return self._read(scan, look)

    def _take_note(self, notes: list[Note]) -> None:
        for warning in dict.fromkeys(warning for note in notes for warning in note.warnings):
            _log.warning("%s", warning)
        shares = [note.inputs for note in notes if note.inputs]
        inputs = self.inputs
        inputs.read = [each for share in shares for each in share.read]
        inputs.unread = [each for share in shares for each in share.unread]
        inputs.review()
        inputs.pass_over(inputs.damage)
        self.layouts = inputs.layouts + describe_orders(self._orders)
        self.protects, self.simulated = inputs.protects, inputs.simulated
        self.misshapen = inputs.misshapen.total()

    def _kept(self, frame: Any) -> Any:
        self._cleanup.callback(frame.unpersist)
        return frame.persist(StorageLevel.DISK_ONLY)
