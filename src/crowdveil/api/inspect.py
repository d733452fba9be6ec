"""`inspect`: how traces are understood."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from crowdveil.engine.doubts import outside_of
from crowdveil.kernel import Source
from crowdveil.model.area import Area, unpack
from crowdveil.model.area_request import AreaRequest
from crowdveil.model.errors import InputError
from crowdveil.model.period import time_zone
from crowdveil.model.unit import Unit
from crowdveil.read.fixes import Fixes
from crowdveil.read.options import Reading, ReadOptions, Traces
from crowdveil.read.summary import summarise
from crowdveil.releases.exact import Inspection


def inspect(
    traces: Traces,
    area: Area | Mapping[str, Any] | None = None,
    *,
    unit: str = "person",
    tz: str | None = None,
    **reading: Unpack[Reading],
) -> Inspection:
    """Shows how traces are understood, and the rows that would be dropped (confidential).

    Args:
        area: With one, the rows outside it are counted too. For places by id, a dict with only
            `lookup`, or zones as `grid`, will do.
        unit: `"trip"` for a table with no person.
        tz: Without an area, the zone of the times that are shown, and of those with no offset.

    The other arguments are as for `release`.

    Example:
        >>> crowdveil.inspect(crowdveil.simulate(people=100, days=1).table).people
        100
    """
    options = replace(ReadOptions.parse(**reading), trips=Unit.parse(unit) is Unit.TRIP)
    if area is not None and tz is not None:
        raise InputError("Give the time zone once, as part of the area.")
    grid, zone = None, time_zone(tz)
    if isinstance(area, Mapping):
        wanted = AreaRequest(area)
        grid, zone = wanted.grid(), wanted.zone
        area = None if options.place and wanted.missing == ["start", "end"] else wanted.complete()
    if area:
        grid, zone = unpack(area)[0], unpack(area)[1].zone
    with Source(traces, options, quiet_as="") as source:
        fixes, outside = source.in_zone(zone, grid), {}
        assert isinstance(fixes, Fixes)
        if area:
            found = source.locate(*unpack(area))
            outside = outside_of(found.scanned, found.grid.box, found.period, ())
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
