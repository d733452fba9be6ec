"""`aggregate`: the true counts."""

import os
from pathlib import Path
from typing import Unpack

from crowdveil.model.area import Area, unpack, with_default_step
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_file, staged
from crowdveil.read.options import Reading, ReadOptions, Traces
from crowdveil.read.sources import trace_files
from crowdveil.releases.exact import Counts
from crowdveil.releases.methods import method_of
from crowdveil.releases.request import Asked, refuse_too_large
from crowdveil.store.tables import check_table_name, write_table


def aggregate(
    traces: Traces,
    area: Area,
    *,
    count: str = "people",
    unit: str = "person",
    by: str | None = None,
    stay: str | None = None,
    stay_radius: str | None = None,
    night: str | None = None,
    engine: str = "duckdb",
    output: str | os.PathLike[str] | None = None,
    **reading: Unpack[Reading],
) -> Counts:
    """Counts the people, events, trips or homes in each cell and step exactly (confidential).

    Args:
        unit: `"trip"` for a table with no person. `"person-day"` finds trips within each day.
        output: A `.csv` or `.parquet` file to write.

    The other arguments are as for `release`.

    Example:
        >>> city = crowdveil.simulate(people=100, days=1)
        >>> crowdveil.aggregate(city.table, city.area("5km", "12h")).to_numpy().shape
        (2, 16)
    """
    method, defined = method_of(count, "release"), {"by": by, "stay": stay, "night": night}
    asked = Asked.of(defined | {"stay_radius": stay_radius, "count": count, "unit": unit})
    grid, period = unpack(area := with_default_step(area, method.usual_step))
    refuse_too_large(method, grid, period, asked.definitions)
    source = asked.source(traces, ReadOptions.parse(**reading), engine)
    if output is not None:
        output = Path(output)
        check_table_name(output)
        check_file(output)
        if output.exists() and any(map(output.samefile, trace_files(traces))):
            raise InputError(f"{output} is one of the traces. Write the counts to another file.")
    with source:
        found = source.require(grid, period, method.rule)
        counts = Counts(area, found.by_part(), source.fixes.simulated, count, asked.definitions.by)
    if output is not None:
        with staged(output) as draft:
            write_table(counts._rows(), draft)
    return counts
