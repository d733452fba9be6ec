"""How the user asks for traces to be read."""

import codecs
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias, TypedDict

from crowdveil.model.coordinate_systems import checked_crs
from crowdveil.model.errors import InputError

FIELDS = ("person", "time", "lat", "lon")


class ArrowTable(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Traces: TypeAlias = str | os.PathLike[str] | ArrowTable | Sequence["Traces"]
Columns: TypeAlias = str | Mapping[str, str | int]


class Reading(TypedDict, total=False):
    """The arguments that every function which reads traces takes.

    Attributes:
        columns: Such as `"person=uid,time=2"`, by name or position from 1, where the names are not
            usual ones. The person may be `@file` or `@folder`, and `time=date+hour` joins two.
        time_format: A strptime format, where times are neither ISO nor Unix.
        encoding: Of text files. UTF-8 if left out.
        crs: Of coordinates that are not degrees, such as `"EPSG:32618"`.
    """

    columns: Columns | None
    time_format: str | None
    encoding: str | None
    crs: str | int | None


@dataclass(frozen=True)
class ReadOptions:
    columns: Mapping[str, str]
    time_format: str | None = None
    encoding: str = "utf-8"
    crs: str | None = None  # of the coordinates, where the file does not say
    label: str | None = None  # one more column to read, as text
    one_person: bool = False  # rows need no id, because they are all one person's

    @classmethod
    def parse(
        cls,
        columns: Columns | None = None,
        time_format: str | None = None,
        encoding: str | None = None,
        crs: str | int | None = None,
    ) -> Self:
        encoding = "utf-8" if encoding is None else encoding
        try:
            "".encode(encoding)
        except LookupError:
            raise InputError(
                f"--encoding {encoding!r} is unknown. Common ones are utf-8, cp1252 and utf-16."
            ) from None
        system = None if crs is None else checked_crs(crs, "--crs")
        return cls(_columns(columns or {}), time_format, codecs.lookup(encoding).name, system)


def _columns(columns: Columns) -> dict[str, str]:
    if isinstance(columns, str):
        pairs = [item.partition("=")[::2] for item in columns.split(",")]
    else:
        pairs = [(field, str(column)) for field, column in columns.items()]
    chosen = {field.strip().lower(): column.strip() for field, column in pairs}
    if not set(chosen) <= set(FIELDS) or not all(chosen.values()) or len(chosen) < len(pairs):
        raise InputError(
            f"--columns {columns!r} is not understood. Give any of person, time, lat and lon once "
            "each, by name or by position from 1: --columns person=user,time=2,lat=y,lon=x"
        )
    return chosen
