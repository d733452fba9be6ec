"""`inspect` and `aggregate`: confidential views of the traces."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Unpack

import pyarrow as pa

from crowdveil.engine.choice import open_on_engine
from crowdveil.model.area import Area, unpack, zone_was_given
from crowdveil.model.arrays import Ints
from crowdveil.model.counted import Counted
from crowdveil.model.display import Facts, degrees
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_file, staged
from crowdveil.model.period import time_zone
from crowdveil.model.unit import Unit
from crowdveil.read.fixes import open_fixes
from crowdveil.read.options import Reading, ReadOptions, Traces
from crowdveil.read.sources import trace_files
from crowdveil.read.summary import describe_tally, summarise
from crowdveil.store.tables import check_table_name, count_rows, write_table
from crowdveil.traces.presence import find_presence, require_presence

_log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False, kw_only=True)
class Inspection(Facts):
    """How traces were understood. Confidential: these are exact facts about the raw data."""

    layouts: list[str]
    rows: int  # that can be used
    people: int
    first: datetime
    last: datetime
    extent: tuple[float, float, float, float]  # west, south, east, north
    core: tuple[float, float, float, float]  # the same without the outer 1% on each side
    dropped: dict[str, int]  # rows, by reason
    simulated: bool

    def _title(self) -> str:
        return "Simulated traces" if self.simulated else "Traces (confidential)"

    def _facts(self) -> dict[str, str]:
        return {
            "Read as": "; ".join(self.layouts),
            "Usable rows": f"{self.rows:,}",
            "People": f"{self.people:,}",
            "First fix": self.first.isoformat(" "),
            "Last fix": self.last.isoformat(" "),
            "Extent (W,S,E,N)": degrees(self.extent),
            "Without outliers": degrees(self.core),
            "Rows dropped": describe_tally(self.dropped) or "none",
        }


class Counts(Facts):
    """True counts. Confidential: they have no noise, and can give people away."""

    def __init__(
        self, area: Area, counts: Ints, simulated: bool, counted: Counted = Counted.PEOPLE
    ) -> None:
        self._area, self._counts, self._simulated = area, counts, simulated
        self._counted = counted

    @property
    def table(self) -> pa.Table:
        """`cell`, `time`, `lat`, `lon` and `count`, without the zeros."""
        return pa.Table.from_batches(self._rows())

    def to_numpy(self) -> Ints:
        """Every count, shaped (steps, cells)."""
        return self._counts.copy()

    def _rows(self) -> Iterator[pa.RecordBatch]:
        return count_rows(*unpack(self._area), {"count": self._counts}, zeros=False)

    def _title(self) -> str:
        return f"True counts ({'simulated' if self._simulated else 'confidential'})"

    def _facts(self) -> dict[str, str]:
        mean = self._counts.sum(axis=1).mean()
        return {
            "Area": str(self._area),
            f"{self._counted.capitalize()} in a step": f"{mean:,.1f} on average",
            "Largest count": f"{self._counts.max():,}",
        }


def inspect(
    traces: Traces,
    area: Area | None = None,
    *,
    tz: str | None = None,
    **reading: Unpack[Reading],
) -> Inspection:
    """Shows how traces are understood, their extent, and the rows that would be dropped.

    With an `area`, the rows outside it are counted too. Without one, `tz` is the zone of times
    that have no offset. The other arguments are as for `release`.
    """
    options = ReadOptions.parse(**reading)
    if area is not None and tz is not None:
        raise InputError("Give the time zone once, as part of the area.")
    with open_fixes(traces, options, unpack(area)[1].zone if area else time_zone(tz)) as fixes:
        outside = find_presence(fixes, *unpack(area))[1].outside if area else {}
        summary = summarise(fixes)
        return Inspection(
            layouts=fixes.layouts,
            rows=summary.rows,
            people=summary.people,
            first=summary.first,
            last=summary.last,
            extent=summary.extent,
            core=summary.core,
            dropped=summary.unusable | outside,
            simulated=fixes.simulated,
        )


def aggregate(
    traces: Traces,
    area: Area,
    *,
    count: str = "people",
    engine: str = "duckdb",
    output: str | os.PathLike[str] | None = None,
    **reading: Unpack[Reading],
) -> Counts:
    """Counts the people or events in each cell and step exactly. The result is confidential.

    `output` is a `.csv` or `.parquet` file to write. The other arguments are as for `release`.
    """
    grid, period = unpack(area)
    counted = Counted.parse(count)
    options = ReadOptions.parse(**reading)
    if output is not None:
        output = Path(output)
        check_table_name(output)
        check_file(output)
        if output.exists() and any(map(output.samefile, trace_files(traces))):
            raise InputError(f"{output} is one of the traces. Write the counts to another file.")
    warn_if_days_are_utc(area, Unit.PERSON)
    with open_on_engine(engine, traces, options, period.zone) as fixes:
        presence = require_presence(fixes, grid, period, counted)
        counts = Counts(area, presence.counts(), fixes.simulated, counted)
    if output is not None:
        with staged(output) as draft:
            write_table(counts._rows(), draft)
    return counts


def warn_if_days_are_utc(area: Area, unit: Unit) -> None:
    if not zone_was_given(area) and (
        unit is Unit.PERSON_DAY or unpack(area)[1].every.endswith("d")
    ):
        _log.warning("Days begin at midnight UTC. For local days give --tz, such as Europe/Paris.")
