"""What a publisher adds to a page. None of it is part of a ledger's request."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypedDict

from pydantic import ValidationError

from crowdveil.model.errors import InputError
from crowdveil.model.manifest import Record
from crowdveil.pages.basemap import Basemap, Bounds, Drawing

_FILE = "page.json"
_LONGEST = 200


class Looks(TypedDict, total=False):
    """The options of every function that writes a page.

    Args:
        title: The page's heading.
        publisher: Who publishes the page, shown above its heading.
        basemap: A GIS file of your own roads, borders or named points, to draw on the page's
            map. The part near the area is published with the page.
    """

    title: str | None
    publisher: str | None
    basemap: str | os.PathLike[str] | None


class _Stored(Record):
    title: str | None = None
    publisher: str | None = None
    basemap: Drawing | None = None


@dataclass(frozen=True)
class Look:
    title: str | None = None
    publisher: str | None = None
    basemap: Basemap | Drawing | None = None

    @classmethod
    def taken_from(cls, options: Any) -> Self:
        """Removes its own from a function's keyword arguments. A bad one costs no budget."""
        title, publisher = (_text(name, options.pop(name, None)) for name in ("title", "publisher"))
        path = options.pop("basemap", None)
        return cls(title, publisher, None if path is None else Basemap.read(Path(path)))

    @classmethod
    def stored_in(cls, folder: Path) -> Self:
        if not (file := folder / _FILE).exists():
            return cls()
        try:
            return cls(**dict(_Stored.model_validate_json(file.read_bytes())))
        except (OSError, ValidationError) as error:
            raise InputError(
                f"{file} is damaged. Remove it, and give --title, --publisher or --basemap again."
            ) from error

    def over(self, earlier: "Look") -> "Look":
        return replace(earlier, **{name: x for name, x in vars(self).items() if x is not None})

    def within(self, bounds: Bounds) -> Self:
        """With the base map cut to what a map can show."""
        whole = self.basemap
        return replace(self, basemap=whole.cut(bounds)) if isinstance(whole, Basemap) else self

    @property
    def drawing(self) -> Drawing | None:
        return self.basemap if isinstance(self.basemap, Drawing) else None

    def files(self) -> dict[str, str]:
        """What `report` needs to make the same page from the folder alone."""
        stored = _Stored(title=self.title, publisher=self.publisher, basemap=self.drawing)
        return {} if stored == _Stored() else {_FILE: stored.model_dump_json() + "\n"}


def _text(option: str, text: object) -> str | None:
    if text is None:
        return None
    if not (isinstance(text, str) and len(text) <= _LONGEST):
        raise InputError(f"--{option} must be text of at most {_LONGEST} characters.")
    return " ".join(text.encode(errors="replace").decode().split())  # Arguments can be any bytes.
