"""`entropy` and `correlate`: where a fleet's vehicles mix, and where two fleets move together."""

import os
import unicodedata
from dataclasses import replace
from typing import Unpack

from crowdveil.api.canonical import check_analysis
from crowdveil.api.fleet_request import FleetRequest
from crowdveil.fleets.results import Correlation, Entropy
from crowdveil.model.area import Area, unpack
from crowdveil.model.errors import InputError
from crowdveil.read.options import Columns, Reading, ReadOptions, Traces
from crowdveil.traces.fleets import FleetInput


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
    ledger: str | os.PathLike[str] | None = None,
    name: str | None = None,
    fresh: bool = False,
    **reading: Unpack[Reading],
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
    """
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
        sampler=sampler,
    )
    inputs = [FleetInput(traces, ReadOptions.parse(**reading))]
    maps, account = request.run(inputs, ledger=ledger, name=name, fresh=fresh, output=output)
    result = Entropy(maps)
    account.deliver(result.save, result._is_in)
    return result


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
    ledger: str | os.PathLike[str] | None = None,
    name: str | None = None,
    fresh: bool = False,
    columns_b: Columns | None = None,
    **reading: Unpack[Reading],
) -> Correlation:
    """A heatmap of where two fleets move together, private for each vehicle in either or both.

    Call it as `correlate(taxis, buses, area, …)` or as `correlate(traces, area, split=…, …)`.

    Args:
        split: A column and its two values, such as `"mode=taxi,bus"`. The values are published.
        components: How many canonical pairs make up the heatmap.
        ridge: Added to each fleet's covariance, as a share of its mean variance.
        columns_b: For the second input, where its columns are not those of the first.

    The other arguments are as for `entropy`.
    """
    if isinstance(traces_b, Area):
        traces_b, area = None, traces_b
    if area is None:
        raise InputError("Missing the area: correlate(traces_a, traces_b, crowdveil.Area(…)).")
    grid, period = unpack(area)
    if grid.size < 2:
        raise InputError("The area has one cell, and a correlation needs many. Use a finer --grid.")
    check_analysis(components, ridge, period.steps, "steps", dash="--")
    read = ReadOptions.parse(**reading)
    if (traces_b is None) == (split is None):
        raise InputError(
            "Give the fleets as two inputs, or as one with a column to split it by, such as "
            "--split mode=taxi,bus. An input of many files is a folder, or a glob in quotes."
        )
    if traces_b is not None:
        read_b = ReadOptions.parse(**(reading | {"columns": columns_b})) if columns_b else read
        fleets = ["A", "B"]
        inputs = [FleetInput(traces_a, read, name="A"), FleetInput(traces_b, read_b, name="B")]
    elif columns_b is not None:
        raise InputError("--columns-b goes with a second input. Use --columns.")
    else:
        column, fleets = _split(split)
        inputs = [FleetInput(traces_a, replace(read, label=column), labels=fleets)]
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
        sampler=sampler,
        cca=(int(components), float(ridge)),
    )
    maps, account = request.run(inputs, ledger=ledger, name=name, fresh=fresh, output=output)
    result = Correlation(maps)
    account.deliver(result.save, result._is_in)
    return result


def _split(split: object) -> tuple[str, list[str]]:
    column, _, values = unicodedata.normalize("NFC", str(split)).partition("=")
    fleets = [value.strip() for value in values.split(",")]
    if not (column.strip() and all(fleets) and len(fleets) == len({*map(str.lower, fleets)}) == 2):
        raise InputError(
            f"--split {split!r} must be a column and two of its values, such as mode=taxi,bus. "
            "They are published, so they are never taken from the data."
        )
    return column.strip(), fleets
