"""`totals`: sums of a release over larger zones and steps."""

import os
from pathlib import Path

import pyarrow as pa

from crowdveil.model.errors import InputError
from crowdveil.model.output import check_file, staged
from crowdveil.model.zones import ZoneOptions
from crowdveil.releases.result import Release, open_release
from crowdveil.releases.totals import Totals, summed
from crowdveil.store.folder import is_release
from crowdveil.store.tables import check_table_name, write_table


def totals(
    release: str | os.PathLike[str] | Release,
    *,
    grid: str | os.PathLike[str] | None = None,
    every: str | None = None,
    whole: bool = False,
    zone_id: str | None = None,
    zone_crs: str | int | None = None,
    output: str | os.PathLike[str] | None = None,
) -> Totals:
    """Sums a release of counts or flows over larger zones and steps. It spends nothing.

    Each sum has its own 90% interval, and the column `unit` says what is counted.

    Args:
        release: A release, or its folder.
        grid: A file of zones, a cell size, or `"all"` for the whole area. Each cell goes to the
            zone that holds its centre. The release's own cells if left out.
        every: Such as `"1d"`, `"1w"`, `"1mo"` or `"all"`. The release's own steps if left out.
        whole: Sums the values of a breakdown too.
        zone_id: The field of a zones file that identifies a zone.
        zone_crs: The coordinate system of a zones file that states none.
        output: A `.csv` or `.parquet` file to write.

    Example:
        >>> city = crowdveil.simulate(people=1000, days=1)
        >>> made = crowdveil.release(city.table, city.area("5km"), epsilon=1)
        >>> crowdveil.totals(made, grid="all", every="1d").unit
        'person-hours'
    """
    if output is not None:
        check_table_name(output := Path(output))
        check_file(output)
        if output.exists() and is_release(output.parent):
            raise InputError(f"{output} is a part of a release. Write the totals to another file.")
    made = release if isinstance(release, Release) else open_release(release)
    found = summed(made, grid, ZoneOptions(zone_id, zone_crs), every, whole)
    if output is not None:
        nothing = pa.RecordBatch.from_pylist([], found.table.schema)
        with staged(Path(output)) as draft:
            write_table(found.table.to_batches() or [nothing], draft)
    return found
