"""Reads Google's location history: Takeout's files, and the Timeline that a phone exports."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial, reduce
from pathlib import Path
from typing import Any

import ijson

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import open_bytes
from crowdveil.read.columns import fixed_columns
from crowdveil.read.formats.json_files import start_of
from crowdveil.read.formats.text_rows import Track
from crowdveil.read.options import ReadOptions

_NAMES = ("time", "lat", "lon", "accuracy")
_LISTS = ("locations", "timelineObjects", "semanticSegments", "rawSignals")
_OPENING = re.compile(
    rf'\ufeff?\s*(\{{\s*"({"|".join(_LISTS[1:])})"|\{{\s*"(locations)".*"latitudeE7"'
    r'|\[\s*\{\s*"(startTime|endTime|visit|activity|timelinePath)".*"geo:)',
    re.DOTALL,
)
_VISITED = "visit.topCandidate.placeLocation"
# Where an item of those lists may have a fix: its place, and its time.
_FIXES = (
    ("", "timestamp"),
    ("placeVisit.location", "placeVisit.duration.startTimestamp"),
    ("placeVisit.location", "placeVisit.duration.endTimestamp"),
    ("activitySegment.startLocation", "activitySegment.duration.startTimestamp"),
    ("activitySegment.endLocation", "activitySegment.duration.endTimestamp"),
    (_VISITED, "startTime"),
    (_VISITED, "endTime"),
    ("activity.start", "startTime"),
    ("activity.end", "endTime"),
    ("position", "position.timestamp"),
)


def is_timeline(path: Path, encoding: str) -> bool:
    return bool(_OPENING.match(start_of(path, encoding, 1 << 14)))


def timeline_parts(path: Path, options: ReadOptions) -> list[Track]:
    columns = fixed_columns(_NAMES, "@file", options, path)
    rows = partial(_rows, path)
    return [Track("Google's location history", path, columns, rows)]


def _rows(path: Path) -> Iterator[list[str | None]]:
    for item in _items(path):
        for place, time in _FIXES:
            if not place or _at(item, place.partition(".")[0]):
                yield from _row(_at(item, place), _time(item, time))
        points = _at(item, "timelinePath")
        for point in points if isinstance(points, list) else ():
            yield from _row(_at(point, "point"), _at(point, "time") or _after(item, point))


def _items(path: Path) -> Iterator[Any]:
    """Streamed, since years of records take gigabytes. A phone's export has two lists."""
    start = start_of(path, "utf-8", 1 << 14)
    opening = _OPENING.match(start)
    name = opening and (opening[2] or opening[3])
    for prefix in _LISTS[2:] if name in _LISTS[2:] else [name]:
        with open_bytes(path) as stream:
            stream.read(3 * start.startswith("\ufeff"))
            try:
                yield from ijson.items(stream, f"{prefix}.item" if prefix else "item")
            except ijson.JSONError as error:
                raise InputError(f"{path} is not whole JSON. Export it again.") from error


def _at(value: Any, keys: str) -> Any:
    steps = filter(None, keys.split("."))
    return reduce(lambda own, key: own.get(key) if isinstance(own, dict) else None, steps, value)


def _time(item: Any, keys: str) -> Any:
    """Older files give Unix milliseconds."""
    with suppress(TypeError, ValueError, OverflowError):
        since = timedelta(milliseconds=int(_at(item, keys + "Ms")))
        return (datetime.fromtimestamp(0, UTC) + since).isoformat()
    return _at(item, keys)


def _after(segment: Any, point: Any) -> str | None:
    with suppress(TypeError, ValueError, OverflowError):
        minutes = float(_at(point, "durationMinutesOffsetFromStartTime"))
        start = datetime.fromisoformat(_at(segment, "startTime"))
        return (start + timedelta(minutes=minutes)).isoformat()
    return None


def _row(place: Any, time: Any) -> Iterator[list[str | None]]:
    written = place if isinstance(place, str) else _at(place, "latLng") or _at(place, "LatLng")
    if isinstance(written, str):
        lat, _, lon = re.sub("geo:|°", "", written).partition(",")
    elif _at(place, "latitudeE7") is not None:
        lat, lon = (_degrees(_at(place, key)) for key in ("latitudeE7", "longitudeE7"))
    else:
        return
    accuracy = _at(place, "accuracy") or _at(place, "accuracyMeters")
    yield [None if each is None else str(each) for each in (time, lat, lon, accuracy)]


def _degrees(units: Any) -> str:
    """Some exports have a negative number as if it had no sign."""
    with suppress(TypeError, ValueError):
        return f"{(int(units) + 2**31) % 2**32 - 2**31}e-7"
    return ""
