"""Reads the track points of a GPX file."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import open_bytes
from crowdveil.read.columns import ColumnMap, fixed_columns
from crowdveil.read.formats.text_rows import BLOCK_ROWS, Block
from crowdveil.read.options import ReadOptions

_log = logging.getLogger(__name__)

_NAMES = ("time", "lat", "lon")


def gpx_parts(path: Path, options: ReadOptions) -> list["Gpx"]:
    with open_bytes(path) as stream:
        if not stream.read(1 << 10).strip():
            return []
    return [Gpx(path, fixed_columns(_NAMES, "@file", options, path))]


@dataclass(frozen=True)
class Gpx:
    path: Path
    columns: ColumnMap

    def __str__(self) -> str:
        return f"GPX track points, {self.columns}"

    def blocks(self) -> Iterator[Block]:
        points, empty = self._points(), True
        while rows := list(islice(points, BLOCK_ROWS)):
            empty = False
            yield Block.of_rows(rows, self.columns, iso=True)
        if empty:
            _log.warning("%s has no track. Waypoints and routes are not read.", self.path.name)

    def _points(self) -> Iterator[list[str | None]]:
        """Waypoints and routes are places that someone marked or planned, not visits."""
        try:
            with open_bytes(self.path) as stream:
                for _, element in ElementTree.iterparse(stream):
                    if element.tag.rpartition("}")[2] == "trkpt":
                        yield [element.findtext("{*}time"), element.get("lat"), element.get("lon")]
                        element.clear()
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(
                f"{self.path} is not whole GPX ({error}). Export it again, or leave it out."
            ) from error
