"""An area as it was asked for, of which any part may be missing."""

import inspect
import os
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from crowdveil.model.area import Area, is_cell_size, make_grid
from crowdveil.model.box import Box
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.period import DAY, step_seconds, time_zone, unix_seconds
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

    def __init__(self, area: Mapping[str, Any] | None, **defaults: str) -> None:
        self.given = given = defaults | _given(area)
        self.zone = time_zone(given.get("tz"))
        self.every: str = given.get("every", "1h").strip().lower()
        step_seconds(self.every)
        self.start, self.end = (
            unix_seconds(given[name], self.zone, f"--{name}") if name in given else None
            for name in ("start", "end")
        )
        self.box = Box.parse(given["bbox"]) if "bbox" in given else None
        self.zone_options = ZoneOptions(given.get("zone_id"), given.get("zone_crs"))

    @property
    def missing(self) -> list[str]:
        """A file of zones brings its own box."""
        names = [name for name in ("bbox", "grid", "start", "end") if name not in self.given]
        return [name for name in names if name != "bbox" or not self._has_zones]

    def grid(self) -> Grid | None:
        """The cells, where they are known already."""
        if "grid" not in self.given:
            self.zone_options.refuse_without_a_file()
            return None
        box = _SPECK if "bbox" in self.missing else self.box
        grid = make_grid(os.fspath(self.given["grid"]), box, self.zone_options)
        return None if box is _SPECK else grid

    def some_period(self) -> dict[str, Any]:
        """The arguments of the period, with a missing end made up."""
        start, end = self.start, self.end
        if start is None:
            start = unix_seconds("2000-01-03", self.zone, "") if end is None else end - 2 * DAY
        end = start + 2 * DAY if end is None else end
        first, last = (datetime.fromtimestamp(second, self.zone) for second in (start, end))
        return {"start": first, "end": last, "every": self.every, "tz": self.given.get("tz")}

    def complete(self, **chosen: Any) -> Area:
        return Area(**self.given, **chosen)

    @property
    def _has_zones(self) -> bool:
        return "grid" in self.given and not is_cell_size(os.fspath(self.given["grid"]))
