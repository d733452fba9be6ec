"""What the traces hold, for the curator's eyes only."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from crowdveil.model.box import Box
from crowdveil.model.errors import InputError
from crowdveil.model.period import Period
from crowdveil.read.fixes import BAD_TIME, FAULTS, UNLISTED, Fixes, fault_sql, tally
from crowdveil.read.in_box import inside_sql, offsets_sql

_log = logging.getLogger(__name__)

NO_ROWS = "The traces are empty: they have no rows. Check that the export finished."
_MOST_DAY_NUMBER = 100_000
# Databases write 0000-00-00 or 0001-01-01 for no time, and devices any time for no fix.
GARBLED = r"""code < 0 AND regexp_matches(raw_time, '\d') AND NOT starts_with(raw_time, '000')
    AND (lat != 0 OR lon != 0)"""
SWAPPED = "Latitude and longitude look swapped: exchange them with --columns lat=…,lon=…"


@dataclass(frozen=True)
class Summary:
    rows: int  # usable ones
    people: int
    first: datetime
    last: datetime
    extent: tuple[float, float, float, float]  # west, south, east, north
    core: tuple[float, float, float, float]  # the same without the outer 1% on each side
    unusable: dict[str, int]


@dataclass(frozen=True)
class Digest:
    """What one pass finds, even if no row can be used."""

    usable: Summary | None
    unusable: dict[str, int]
    bad_time: str | None
    swapped: int  # rows that would be in range with latitude and longitude exchanged
    garbled: int  # rows with digits for a time, which cannot be read


def summarise(fixes: Fixes) -> Summary:
    return summary_of(digest(fixes), fixes.layouts)


def digest(fixes: Fixes) -> Digest:
    by_code = {
        code: row
        for code, *row in fixes.run(
            "Inspecting the traces",
            f"""SELECT code, count(*), count(DISTINCT person), min(micros), max(micros),
                [min(lon), min(lat), max(lon), max(lat)],
                approx_quantile(lon, [0.01, 0.99]) FILTER (code = 0),
                approx_quantile(lat, [0.01, 0.99]) FILTER (code = 0),
                count(*) FILTER (abs(lat) > 90 AND abs(lat) <= 180 AND abs(lon) <= 90),
                count(*) FILTER ({GARBLED}),
                coalesce(max(raw_time) FILTER ({GARBLED}), max(raw_time) FILTER (code < 0))
            FROM (SELECT *, {fault_sql(FAULTS, "0")} AS code FROM ({fixes.sql()}))
            GROUP BY code""",
        )
    }
    unusable = tally(FAULTS, {code: row[0] for code, row in by_code.items()}, fixes.misshapen)
    usable = None
    if 0 in by_code:
        rows, people, *times, extent, lons, lats, _, _, _ = by_code[0]
        first, last = (datetime.fromtimestamp(micros // 10**6, fixes.zone) for micros in times)
        # DuckDB's upper quantile of a few negative numbers can be 0.
        edges = np.clip(np.transpose([lons, lats]), extent[:2], extent[2:])
        core = tuple(edges.ravel().tolist())
        usable = Summary(rows, people, first, last, tuple(extent), core, unusable)
    garbled, bad_time = by_code.get(-1 - list(FAULTS).index(BAD_TIME), [0, None])[-2:]
    return Digest(usable, unusable, bad_time, sum(row[-3] for row in by_code.values()), garbled)


def joined_digests(parts: Sequence[Digest]) -> Digest:
    """Good enough for a message: all but the rows and times are those of the largest part."""
    usable = [part.usable for part in parts if part.usable]
    largest = max(usable, key=lambda summary: summary.rows, default=None)
    if largest:
        first, last = min(part.first for part in usable), max(part.last for part in usable)
        largest = replace(largest, rows=sum(part.rows for part in usable), first=first, last=last)
    return Digest(
        largest,
        sum((Counter(part.unusable) for part in parts), Counter()),
        max(filter(None, (part.bad_time for part in parts)), default=None),
        sum(part.swapped for part in parts),
        sum(part.garbled for part in parts),
    )


def summary_of(found: Digest, layouts: list[str]) -> Summary:
    """Refuses traces without a single usable row, naming the cause."""
    if found.usable is None:
        raise nothing_usable(found, layouts)
    return found.usable


def refuse_garbled_times(found: Digest) -> None:
    """Where most times cannot be read, the rest were probably read by accident."""
    if found.usable and found.garbled > found.usable.rows:
        raise InputError(
            f"Most times cannot be read: {found.garbled:,}, against {found.usable.rows:,} that "
            f"can. {_about_bad_time(found)}"
        )


def nothing_inside(summary: Summary, box: Box, period: Period) -> InputError:
    """Says why no row fell in the area and the period."""
    west, south, east, north = box.degrees
    left, bottom, right, top = summary.core
    lon, lat = (left + right) / 2, (bottom + top) / 2
    swapped = lat + 360 * (lat < west)  # in case the box crosses the antimeridian
    if south <= lon < north and swapped < east + 360 * (east < west):
        remedy = f"{SWAPPED}, or correct --bbox (W,S,E,N)."
    elif 0 < summary.last.timestamp() < _MOST_DAY_NUMBER:
        remedy = "The times look like a spreadsheet's day numbers: format them as dates there."
    elif summary.last.timestamp() < period.start or summary.first.timestamp() >= period.end:
        remedy = "Correct --start and --end, or --time-format if these times look wrong."
    else:
        remedy = "Correct --bbox (west,south,east,north) or the zones, or --start and --end."
        remedy += " Check any --crs or --zone-crs."
    return InputError(
        f"No rows lie in the area and the period. The traces run from "
        f"{summary.first:%Y-%m-%d %H:%M} to {summary.last:%Y-%m-%d %H:%M} ({period.zone.key}), "
        f"mostly within {left:.3f},{bottom:.3f},{right:.3f},{top:.3f}. {remedy}"
    )


def has_no_clock(fixes: Fixes) -> bool:
    timed = r"micros IS NOT NULL AND regexp_matches(raw_time, '[:T]\d|\dh|^[-\d]\d*(\.\d+)?$')"
    return not fixes.run("Reading the times", f"FROM ({fixes.sql()}) WHERE {timed} LIMIT 1")


def some_unlisted(fixes: Fixes) -> list[str]:
    """Ids that the list of places lacks, from the first rows that have one."""
    either = "coalesce(unlisted, end_unlisted)" if fixes.inputs.options.journeys else "unlisted"
    rows = f"""SELECT {either} AS id FROM ({fixes.sql()})
        WHERE id IS NOT NULL AND micros IS NOT NULL LIMIT 1000"""
    return [id_ for (id_,) in fixes.run("Reading the places", f"SELECT DISTINCT id FROM ({rows})")]


def last_fix_before(fixes: Fixes, box: Box, end: int) -> int | None:
    """In Unix seconds, among the usable rows inside the box."""
    earlier = f"code = 0 AND micros < {end * 10**6} AND {inside_sql(box)}"
    ((last,),) = fixes.run(
        "Finding the prior",
        f"""SELECT max(micros) FILTER ({earlier})
        FROM (
            SELECT *, {fault_sql(FAULTS, "0")} AS code, {offsets_sql(box)} FROM ({fixes.sql()})
        )""",
    )
    return None if last is None else int(last // 10**6)


def report_unusable(rows: str, rows_by_reason: dict[str, int]) -> None:
    if rows_by_reason:
        _log.warning("%s that cannot be used: %s", rows, describe_tally(rows_by_reason))


def describe_tally(rows_by_reason: dict[str, int]) -> str:
    return "; ".join(f"{reason}: {rows:,}" for reason, rows in rows_by_reason.items())


def nothing_usable(found: Digest, layouts: list[str]) -> InputError:
    unusable = found.unusable
    if not unusable:
        return InputError(NO_ROWS + " Or no row meets --where." * ("--where" in "".join(layouts)))
    remedy = "Correct --columns if that is wrong. Coordinates must be in degrees, or need --crs."
    if max(unusable, key=unusable.__getitem__) == BAD_TIME:
        remedy = _about_bad_time(found)
    elif max(unusable, key=unusable.__getitem__) == UNLISTED:
        remedy = "Check that the list has the same ids, or name its column with --zone-id or "
        remedy += "--lookup-columns id=NAME."
    elif 2 * found.swapped > sum(unusable.values()):
        remedy = f"{SWAPPED}."
    return InputError(
        f"No row of the traces can be used ({describe_tally(unusable)}). They were read as "
        f"{'; '.join(layouts)}. {remedy}"
    )


def _about_bad_time(found: Digest) -> str:
    return (
        f"A time reads {found.bad_time or ''!r}. Give its --time-format, such as '%d/%m/%y %H:%M', "
        "or join two columns with --columns time=DATE+TIME. If the date or the digits are gone, as "
        "after a spreadsheet, export the file again. If a column gives the zones, they must be "
        "offsets such as +02:00 or names such as Europe/Paris, or be overruled by --times-in."
    )
