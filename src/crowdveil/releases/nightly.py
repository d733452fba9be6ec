"""An output with `{date}` in its name: one unchanging command, and a folder for each night."""

import os
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from crowdveil.ledger.account import Request
from crowdveil.model.area import Area, in_default_zone, unpack
from crowdveil.model.area_request import AreaRequest
from crowdveil.model.errors import InputError
from crowdveil.model.period import days_back, time_zone
from crowdveil.releases.result import Release, open_release
from crowdveil.store.folder import is_release

DATE = "{date}"


def is_nightly(output: str | os.PathLike[str] | None) -> bool:
    return output is not None and DATE in os.fspath(output)


def tonight(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that append to the latest folder, which is the output if the night is done."""
    pattern, area = Path(arguments["output"]), arguments["area"]
    nights = _nights(pattern)
    earlier = open_release(nights[max(nights)]) if nights else arguments["append"]
    if earlier is not None and not isinstance(earlier, Release):
        earlier = open_release(earlier)
    zone = Request.of("", arguments).zone
    zone = time_zone(earlier._publication.manifest.area.tz) if earlier else zone
    if isinstance(area, Area):
        area = in_default_zone(area, zone)
        end, zone = unpack(area)[1].end, unpack(area)[1].zone
    else:
        if earlier and days_back((area or {}).get("start")) is not None:
            area = {**area, "start": None}  # A night that was missed is made up.
        asked = AreaRequest(area, tz=zone.key if zone else None)
        if asked.end is None or not asked.zone_is_known:
            missing = "--end, such as --end today" if asked.end is None else "--tz"
            raise InputError(f"An output with {DATE} is named after its last day. Give {missing}.")
        area, end, zone = {**area, "end": asked.given["end"]}, asked.end, asked.zone
    day = datetime.fromtimestamp(end - 1, zone).date().isoformat()
    if day in nights:
        earlier = earlier if day == max(nights) else open_release(nights[day])
    elif nights and day < max(nights):
        raise InputError(
            f"{nights[max(nights)]} holds {day} already, and measuring it again would spend its "
            "budget again. Take the day's rows from there."
        )
    folder = pattern.with_name(pattern.name.replace(DATE, day))
    return {**arguments, "area": area, "append": earlier, "output": folder}


def _nights(pattern: Path) -> dict[str, Path]:
    if DATE in str(pattern.parent) or pattern.name.count(DATE) > 1:
        raise InputError(f"Put {DATE} once, in the last name of the output: releases/{DATE}.")
    before, after = map(re.escape, pattern.name.split(DATE))
    found = {}
    for folder in pattern.parent.iterdir() if pattern.parent.is_dir() else []:
        if named := re.fullmatch(rf"{before}(\d{{4}}-\d\d-\d\d){after}", folder.name):
            if is_release(folder):
                found[named[1]] = folder
            elif not folder.is_dir() or any(folder.iterdir()):
                raise InputError(f"{folder} is named like a night, and is not a whole release.")
    return found
