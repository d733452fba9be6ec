"""An area as it was asked for, of which any part may be missing."""

import inspect
import os
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from crowdveil.model.area import Area, cells_asked_for, is_cell_size, zone_at
from crowdveil.model.box import Box
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.period import DAY, checked_every, dated, time_zone, unix_seconds
from crowdveil.model.zones import ZoneOptions

_NAMES = tuple(inspect.signature(Area).parameters)
_SPECK = Box(0, 0, 10, 10)


def _given(area: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(area, Mapping | None) or not set(area or ()) <= set(_NAMES):
        raise InputError(
            f"The area must be a crowdveil.Area, or a dict with any of {', '.join(_NAMES)}."
        )
    return {name: value for name, value in (area or {}).items() if value is not None}


class AreaRequest:
    """Whatever is given is checked here, so that no budget is spent on a slip of the keyboard."""

    def __init__(self, area: Mapping[str, Any] | None, **defaults: str | None) -> None:
        self.given = given = _given(defaults) | _given(area)
        self.every = checked_every(given.get("every", "1h"))
        # The usual hour is a guess, where the one step of homes is what they are counted in.
        self.leaves_the_step = self.every == "1h" and "every" not in _given(area)
        self.box = Box.parse(given["bbox"]) if "bbox" in given else None
        self.zone_options = ZoneOptions.of(given)
        self.zone_is_known = "tz" in given or "bbox" not in self.missing
        self.zone = time_zone(given.get("tz"))  # UTC stands in for one that is not known.
        if "tz" not in given and self.zone_is_known:
            self.zone = zone_at(self.box or self._cells.box)
        now = datetime.now(UTC)
        given |= {key: dated(given[key], self.zone, now) for key in given.keys() & {"start", "end"}}
        self.start, self.end = (
            unix_seconds(given[name], self.zone, f"--{name}") if name in given else None
            for name in ("start", "end")
        )

    @property
    def missing(self) -> list[str]:
        """A file of zones brings its own box, and a lookup its cells too."""
        brought = ("bbox", "grid") if "lookup" in self.given else ("bbox",) * self._has_zones
        names = ("bbox", "grid", "start", "end")
        return [name for name in names if name not in (*self.given, *brought)]

    def grid(self) -> Grid | None:
        """The cells, where they are known already."""
        if "grid" in self.missing:
            self.zone_options.refuse_without_a_file()
            return None
        cells = self._cells  # which checks their size, too
        return None if "bbox" in self.missing else cells

    @cached_property
    def _cells(self) -> Grid:
        box = _SPECK if "bbox" in self.missing else self.box
        return cells_asked_for(self.given, box)

    def some_period(self) -> dict[str, Any]:
        """The arguments of the period, with a missing end made up."""
        start, end = self.start, self.end
        if start is None:
            start = unix_seconds("2000-01-03", self.zone, "") if end is None else end - 2 * DAY
        end = start + 2 * DAY if end is None else end
        first, last = (datetime.fromtimestamp(second, self.zone) for second in (start, end))
        return {"start": first, "end": last, "every": self.every, "tz": self.zone.key}

    def complete(self, **chosen: Any) -> Area:
        """In this request's zone, which its days were counted in, unless `tz` is chosen too."""
        return Area(**{"tz": self.zone.key, **self.given, **chosen})

    @property
    def _has_zones(self) -> bool:
        return "grid" in self.given and not is_cell_size(os.fspath(self.given["grid"]))
