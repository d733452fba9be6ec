"""`flows`: from traces to the trips between cells."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from crowdveil.api.options import ReadingAndLooks
from crowdveil.model.area import Area
from crowdveil.read.options import Traces
from crowdveil.releases.publishing import published
from crowdveil.releases.result import Flows, Release


def flows(
    traces: Traces,
    area: Area | Mapping[str, Any] | None = None,
    *,
    epsilon: float | None = None,
    no_privacy: bool = False,
    commutes: bool = False,
    delta: float | None = None,
    unit: str | None = None,
    max_steps: int | None = None,
    by: str | None = None,
    stay: str | None = None,
    stay_radius: str | None = None,
    night: str | None = None,
    sampler: str = "builtin",
    append: str | os.PathLike[str] | Release | None = None,
    output: str | os.PathLike[str] | None = None,
    noun: str | None = None,
    allow_empty: bool = False,
    ledger: str | os.PathLike[str] | None = None,
    name: str | None = None,
    fresh: bool = False,
    engine: str = "duckdb",
    **reading: Unpack[ReadingAndLooks],
) -> Flows:
    """Publishes the number of trips from each cell to each other. Every call spends the budget.

    A trip is a row with two ends, or the fixes that share the column `trip`, or else the way from
    one stay to the next. It counts in the step in which it starts, if both ends are in the area.

    Args:
        area: The cells and steps, as an `Area` or a dict of its arguments.
        every: Such as `"1h"`, `"1d"`, `"1w"` or `"1mo"`. The period is one step if left out.
        no_privacy: In place of `epsilon`: makes the exact flows, which are confidential.
        commutes: Counts each person once, from home to where they spend most working hours.
        max_steps: The trips of a unit that keep their full weight. Chosen privately if left out.

    The other arguments are as for `release`.

    Example:
        >>> city = crowdveil.simulate(people=1000, days=1)
        >>> made = crowdveil.flows(city.table, city.area("5km"), epsilon=1)
        >>> made.table.column_names
        ['origin', 'destination', 'time', 'count', 'low', 'high']
    """
    made = published("flows", dict(locals(), count="commutes" if commutes else None))
    assert isinstance(made, Flows)
    return made
