"""Reads the track points of a GPX file."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.parsers import expat

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import open_bytes
from crowdveil.read.columns import fixed_columns
from crowdveil.read.formats.text_rows import Track
from crowdveil.read.options import ReadOptions

_log = logging.getLogger(__name__)

_NAMES = ("time", "lat", "lon", "ele", "hdop", "sat")
_BLOCK_BYTES = 1 << 20
_MOST_BYTES = 16 << 20  # of one text, comment or tag
_MOST_DEPTH = 100


def gpx_parts(path: Path, options: ReadOptions) -> list[Track]:
    with open_bytes(path) as stream:
        if not stream.read(1 << 10).strip():
            return []
    columns = fixed_columns(_NAMES, "@file", options, path)
    return [Track("GPX track points", path, columns, partial(_points, path))]


def _points(path: Path) -> Iterator[list[str | None]]:
    """Waypoints and routes are places that someone marked or planned, not visits."""
    parser, points = expat.ParserCreate(), list[dict[str, str]]()
    point: dict[str, str] = {}
    inside, last_tag, found = [""], 0, False

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal point, last_tag
        inside.append(tag.rpartition(":")[2])
        point, last_tag = attributes if inside[-1] == "trkpt" else point, parser.CurrentByteIndex
        if len(inside) > _MOST_DEPTH:
            raise ValueError("it is nested too deeply")

    def text(data: str) -> None:
        if inside[-1] in _NAMES and inside[-2] == "trkpt":
            point[inside[-1]] = (point.get(inside[-1], "") + data).strip()[:100]

    parser.StartElementHandler, parser.CharacterDataHandler = start, text
    parser.EndElementHandler = lambda _: points.extend([point] * (inside.pop() == "trkpt"))
    parser.buffer_text = True
    try:
        with open_bytes(path) as stream:
            for number, block in enumerate(iter(partial(stream.read, _BLOCK_BYTES), b"")):
                if number * _BLOCK_BYTES - last_tag > _MOST_BYTES:
                    raise ValueError(f"one text in it runs on for over {_MOST_BYTES >> 20} MB")
                parser.Parse(block)
                yield from (list(map(each.get, _NAMES)) for each in points)
                found |= bool(points)
                points.clear()
            parser.Parse(b"", True)
            yield from (list(map(each.get, _NAMES)) for each in points)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(
            f"{path} is not whole GPX ({error}). Export it again, or leave it out."
        ) from error
    if not (found or points):
        _log.warning("%s has no track. Waypoints and routes are not read.", path.name)
