"""`aggregate`: the true counts."""

import os
from pathlib import Path
from typing import Unpack

from crowdveil.kernel import Source
from crowdveil.model.area import Area, unpack
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_file, staged
from crowdveil.read.options import Reading, ReadOptions, Traces
from crowdveil.read.sources import trace_files
from crowdveil.releases.exact import Counts
from crowdveil.releases.methods import method_of
from crowdveil.releases.request import Asked
from crowdveil.store.tables import check_table_name, write_table


def aggregate(
    traces: Traces,
    area: Area,
    *,
    count: str = "people",
    unit: str = "person",
    engine: str = "duckdb",
    output: str | os.PathLike[str] | None = None,
    **reading: Unpack[Reading],
) -> Counts:
    """Counts the people or events in each cell and step exactly (confidential).

    Args:
        unit: `"trip"` for a table with no person.
        output: A `.csv` or `.parquet` file to write.

    The other arguments are as for `release`.

    Example:
        >>> city = crowdveil.simulate(people=100, days=1)
        >>> crowdveil.aggregate(city.table, city.area("5km", "12h")).to_numpy().shape
        (2, 16)
    """
    grid, period = unpack(area)
    options = Asked.of({"count": count, "unit": unit}).reading(ReadOptions.parse(**reading))
    if output is not None:
        output = Path(output)
        check_table_name(output)
        check_file(output)
        if output.exists() and any(map(output.samefile, trace_files(traces))):
            raise InputError(f"{output} is one of the traces. Write the counts to another file.")
    with Source(traces, options, engine) as source:
        found = source.require(grid, period, method_of(count).statistic.rule)
        counts = Counts(area, found.counts(), source.fixes.simulated, count)
    if output is not None:
        with staged(output) as draft:
            write_table(counts._rows(), draft)
    return counts
