"""`entropy` and `correlate`: where a fleet's vehicles mix, and where two fleets move together."""

import os
from dataclasses import replace
from typing import Unpack

from crowdveil.api.options import ReadingAndLooks, apart
from crowdveil.fleets.canonical import check_analysis
from crowdveil.fleets.request import FleetRequest, split_of
from crowdveil.fleets.results import Correlation, Entropy
from crowdveil.kernel import Source
from crowdveil.ledger.account import Request
from crowdveil.model.area import Area, unpack
from crowdveil.model.errors import InputError
from crowdveil.read.options import Columns, ReadOptions, Traces


def entropy(
    traces: Traces,
    area: Area,
    *,
    epsilon: float | None = None,
    no_privacy: bool = False,
    form: str = "distinct",
    delta: float = 1e-6,
    unit: str = "person",
    max_steps: int | None = None,
    max_visits: int | None = None,
    sampler: str = "builtin",
    output: str | os.PathLike[str] | None = None,
    noun: str | None = None,
    allow_empty: bool = False,
    ledger: str | os.PathLike[str] | None = None,
    name: str | None = None,
    fresh: bool = False,
    engine: str = "duckdb",
    **shared: Unpack[ReadingAndLooks],
) -> Entropy:
    """The location entropy of each cell and step, and the places ranked by it.

    Args:
        no_privacy: In place of `epsilon`: makes the exact version, which is confidential.
        form: `"distinct"` is the log of the number of vehicles seen. `"visits"` is the entropy of
            their shares of the fixes, which needs far more noise.
        max_steps: The cap on a unit's (cell, step) pairs. Chosen privately if left out.
        max_visits: For `"visits"`: the fixes counted for a vehicle in one cell and step. If left
            out it is 10, and the exact version has no cap.

    The other arguments are as for `release`, with a vehicle as the person.

    Example:
        >>> city = crowdveil.simulate(people=1000, days=1)
        >>> crowdveil.entropy(city.table, city.area("2km", "6h"), epsilon=1).places.column_names
        ['rank', 'cell', 'lat', 'lon', 'entropy']
    """
    reading, look = apart(shared)
    request = FleetRequest(
        area=area,
        fleets=["A"],
        epsilon=epsilon,
        no_privacy=no_privacy,
        delta=delta,
        unit=unit,
        form=form,
        max_steps=max_steps,
        max_visits=max_visits,
        noun=noun,
        look=look,
    )
    source = Source(traces, ReadOptions.parse(**reading), engine)
    return request.run([source], Request.of("entropy", locals()), Entropy)


def correlate(
    traces_a: Traces,
    traces_b: Traces | Area | None = None,
    area: Area | None = None,
    *,
    split: str | None = None,
    epsilon: float | None = None,
    no_privacy: bool = False,
    components: int = 1,
    ridge: float = 1,
    form: str = "distinct",
    delta: float = 1e-6,
    unit: str = "person",
    max_steps: int | None = None,
    max_visits: int | None = None,
    sampler: str = "builtin",
    output: str | os.PathLike[str] | None = None,
    noun: str | None = None,
    allow_empty: bool = False,
    ledger: str | os.PathLike[str] | None = None,
    name: str | None = None,
    fresh: bool = False,
    columns_b: Columns | None = None,
    engine: str = "duckdb",
    **shared: Unpack[ReadingAndLooks],
) -> Correlation:
    """A heatmap of where two fleets move together, private for each vehicle in either or both.

    Call it as `correlate(taxis, buses, area, …)` or as `correlate(traces, area, split=…, …)`.

    Args:
        split: A column and its two values, such as `"mode=taxi,bus"`. The values are published.
        components: How many canonical pairs make up the heatmap.
        ridge: Added to each fleet's covariance, as a share of its mean variance.
        columns_b: For the second input, where its columns are not those of the first.

    The other arguments are as for `entropy`.

    Example:
        >>> city = crowdveil.simulate(people=2000, days=1)
        >>> area = city.area("2km", "6h")
        >>> made = crowdveil.correlate(city.table, area, split="mode=taxi,bus", no_privacy=True)
        >>> made.heatmap.column_names
        ['cell', 'lat', 'lon', 'score']
    """
    if isinstance(traces_b, Area):
        traces_b, area = None, traces_b
    if area is None:
        raise InputError("Missing the area: correlate(traces_a, traces_b, crowdveil.Area(…)).")
    grid, period = unpack(area)
    if grid.size < 2:
        raise InputError("The area has one cell, and a correlation needs many. Use a finer --grid.")
    check_analysis(components, ridge, period.steps, "steps", dash="--")
    reading, look = apart(shared)
    read = ReadOptions.parse(**reading)
    if (traces_b is None) == (split is None):
        raise InputError(
            "Give the fleets as two inputs, or as one with a column to split it by, such as "
            "--split mode=taxi,bus. An input of many files is a folder, or a glob in quotes."
        )
    if traces_b is not None:
        read_b = ReadOptions.parse(**(reading | {"columns": columns_b})) if columns_b else read
        fleets = ["A", "B"]
        inputs = [
            Source(traces_a, read, engine, name="Fleet A"),
            Source(traces_b, read_b, engine, name="Fleet B"),
        ]
    elif columns_b is not None:
        raise InputError("--columns-b goes with a second input. Use --columns.")
    else:
        column, fleets = split_of(split)
        inputs = [Source(traces_a, replace(read, label=column), engine, fleets)]
    request = FleetRequest(
        area=area,
        fleets=fleets,
        epsilon=epsilon,
        no_privacy=no_privacy,
        delta=delta,
        unit=unit,
        form=form,
        max_steps=max_steps,
        max_visits=max_visits,
        noun=noun,
        look=look,
        cca=(int(components), float(ridge)),
    )
    return request.run(inputs, Request.of("correlate", locals()), Correlation)
