"""Where and when to count: a grid and a period, both public."""

import copy
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from crowdveil.model.box import UNITS_PER_DEGREE, Box
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid, SquareGrid
from crowdveil.model.lookups import PlaceGrid, read_lookup
from crowdveil.model.period import (
    WHOLE,
    Moment,
    Period,
    checked_every,
    dated,
    time_zone,
    unix_seconds,
)
from crowdveil.model.zones import ZoneOptions, read_zones

MAX_CELL_STEPS = 200_000_000


class Area:
    """The cells and steps to count in. They are published, so do not read them off the traces.

    To have any part chosen privately, give `release` a dict of the other arguments instead.

    Args:
        bbox: West, south, east and north, in degrees. A file of zones or a lookup needs none.
        grid: `"1km"`, `"500m"`, `"0.01deg"`, `"h3:8"`, or the path of a file of zones.
            With `lookup` it may be left out, and each place is then a cell.
        start: An ISO date or time, `"today"` or `"yesterday"`, or a `date` or `datetime`.
        end: The same; it lies outside the period.
        every: `"15m"`, `"1h"`, `"24h"`; `"1d"`, `"1w"` or `"1mo"` for local days, weeks from Monday
            or months; or `"all"` for one step. If left out `"1h"`, but for flows and homes
            `"all"`.
        tz: The IANA zone of days, of `start` and `end`, and of every time shown. By default that
            of the ledger or of the release appended to, or else of the area's centre.
        zone_id: The field of a zones file that identifies a zone.
        zone_name: The field that names a zone on the page. By default one with a usual name.
        zone_crs: The coordinate system of a zones file that states none, such as `"EPSG:32618"`.
            Without zones, it is that of the lookup.
        lookup: A public table or GIS file of stations, towers or stops, with `id`, `lat`, `lon` and
            perhaps `name`, for rows that give a place by its id.
        lookup_columns: Such as `"id=code,lat=y,lon=x"`, where its names are not usual ones.
        lookup_encoding: UTF-8 if left out, or on the command line that of `--encoding`.
    """

    def __init__(
        self,
        *,
        bbox: str | Sequence[float] | None = None,
        grid: str | os.PathLike[str] | None = None,
        start: Moment | None = None,
        end: Moment | None = None,
        every: str | None = None,
        tz: str | None = None,
        zone_id: str | None = None,
        zone_name: str | None = None,
        zone_crs: str | int | None = None,
        lookup: str | os.PathLike[str] | None = None,
        lookup_columns: str | Mapping[str, str] | None = None,
        lookup_encoding: str | None = None,
    ) -> None:
        cells = lookup if grid is None else grid
        if cells is None or start is None or end is None:
            given: dict[str, object] = {"--grid": cells, "--start": start, "--end": end}
            if cells is None:
                given = {"--bbox": bbox, **given}
            raise InputError(
                f"Missing {', '.join(name for name, value in given.items() if value is None)}. "
                "The area and the period are published, so you choose them. For example: "
                "--bbox=-122.53,37.60,-122.35,37.83 --grid 1km --start 2008-05-19 --end 2008-05-26"
            )
        zone = None if tz is None else time_zone(tz)
        self._zone_given, self._now = zone is not None, datetime.now(UTC)
        self._asked = start, end, every if every is None else checked_every(every)
        box = None if bbox is None else Box.parse(bbox)
        self._grid = cells_asked_for(locals(), box)
        self._set_period(zone or zone_at(box or self._grid.box))

    def _set_period(self, zone: ZoneInfo) -> None:
        start, end = (dated(moment, zone, self._now) for moment in self._asked[:2])
        every = self._asked[2] or "1h"
        self._period = Period.between(
            unix_seconds(start, zone, "--start"), unix_seconds(end, zone, "--end"), every, zone
        )
        refuse_too_many_cell_steps(self._grid, self._period)

    @property
    def cells(self) -> int:
        """How many cells there are."""
        return self._grid.size

    @property
    def steps(self) -> int:
        """How many steps there are."""
        return self._period.steps

    def __str__(self) -> str:
        return describe_area(self._grid, self._period)

    def __repr__(self) -> str:
        return f"<Area: {self}>"


def describe_area(grid: Grid, period: Period) -> str:
    steps = f"{period.steps:,} step{'s' * (period.steps > 1)}"
    length = "" if period.every == WHOLE else f" of {period.every}"
    return (
        f"{grid.size:,} cells ({grid.label}) × {steps}{length}, "
        f"{period.local(period.start):%Y-%m-%d %H:%M} to "
        f"{period.local(period.end):%Y-%m-%d %H:%M} {period.zone.key}"
    )


def unpack(area: Area) -> tuple[Grid, Period]:
    """The parts of an area, which are not public API."""
    if not isinstance(area, Area):
        raise InputError("The area must be a crowdveil.Area(bbox=…, grid=…, start=…, end=…).")
    return area._grid, area._period


def zone_at(box: Box) -> ZoneInfo:
    """That of its centre. On the high seas it is a whole number of hours from UTC."""
    from tzfpy import get_tz  # It loads the outline of every zone.

    lon = ((box.west + box.width / 2) / UNITS_PER_DEGREE + 180) % 360 - 180
    return time_zone(get_tz(lon, box.middle_latitude), "Give --tz, since the area's own zone")


def in_default_zone(area: Area, zone: ZoneInfo | None) -> Area:
    """The same area, with its start and end read in `zone` unless it has been given one."""
    unpack(area)
    if zone is None or area._zone_given:
        return area
    moved = copy.copy(area)
    moved._zone_given = True
    moved._set_period(zone)
    return moved


def with_default_step(area: Area, every: str) -> Area:
    """The same area, in steps of `every` unless it has been given its own."""
    unpack(area)
    return with_step(area, area._asked[2] or every)


def with_step(area: Area, every: str) -> Area:
    changed = copy.copy(area)
    changed._asked = *area._asked[:2], every
    changed._set_period(area._period.zone)
    return changed


def refuse_too_many_cell_steps(grid: Grid, period: Period, values: int = 1) -> None:
    if (size := grid.size * period.steps * values) > MAX_CELL_STEPS:
        each = f" × {values} values of --by" * (values > 1)
        raise InputError(
            f"{grid.size:,} cells × {period.steps:,} steps{each} is {size:,} cell-steps, and the "
            "limit is 200 million. Use a coarser --grid, a longer --every, a smaller --bbox or a "
            "shorter period."
        )


def square_grid(label: str, box: Box) -> SquareGrid | None:
    """The grid that a label such as `500m` stands for, if it is such a label."""
    size = re.fullmatch(r"([0-9]*\.?[0-9]+)(km|m|deg)", label)
    return None if size is None else SquareGrid.of_size(label, box, float(size[1]), size[2])


def is_cell_size(text: str) -> bool:
    return bool(
        re.fullmatch(r"[0-9]*\.?[0-9]+(km|m|deg)|h3:[0-9]{1,2}", text.lower().replace(" ", ""))
    )


def cells_asked_for(given: Mapping[str, Any], box: Box | None) -> Grid:
    """`given` has arguments of `Area`, with `grid` or `lookup` among them."""
    text = None if given.get("grid") is None else os.fspath(given["grid"])
    zones = ZoneOptions.of(given)
    reading = given.get("lookup_columns"), given.get("lookup_encoding")
    if given.get("lookup") is None:
        if any(reading):
            raise InputError("--lookup-columns and --lookup-encoding go with --lookup.")
        return make_grid(str(text), box, zones)
    has_zones = text is not None and not is_cell_size(text)
    lookup = read_lookup(given["lookup"], *reading, None if has_zones else zones.zone_crs)
    if not has_zones:
        box, zones = box or Box.around(*lookup.points), replace(zones, zone_crs=None)
        zones.refuse_without_a_file()
    grid = PlaceGrid(lookup, box) if text is None and box else make_grid(str(text), box, zones)
    grid.lookup = lookup
    return grid


def make_grid(text: str, box: Box | None, zones: ZoneOptions) -> Grid:
    label = text.lower().replace(" ", "")
    if not is_cell_size(text):
        if not text or not Path(text).exists():
            raise InputError(
                f"--grid {text!r} is neither a cell size (1km, 500m, 0.01deg, h3:8) nor a file "
                "of zones."
            )
        return read_zones(Path(text), zones, box)
    if box is None:
        raise InputError(
            f"Missing --bbox. --grid {text} needs the area to cover, as "
            "--bbox=west,south,east,north in degrees."
        )
    zones.refuse_without_a_file()
    if squares := square_grid(label, box):
        return squares
    from crowdveil.model.hexagons import HexagonGrid  # H3 is loaded only when used.

    return HexagonGrid.covering(box, int(label.removeprefix("h3:")))
