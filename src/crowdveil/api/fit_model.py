"""`fit_model`: a finite model of how the people in some traces move."""

import json
import os
from numbers import Integral
from pathlib import Path
from typing import Any, Unpack

from crowdveil.kernel import Source
from crowdveil.leakage.finite.fitting import fit_movement
from crowdveil.leakage.finite.model import refuse_too_many_states
from crowdveil.leakage.paths import Paths
from crowdveil.leakage.people import steps_by_person
from crowdveil.model.area import Area, unpack
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_file, staged
from crowdveil.read.options import Reading, ReadOptions, Traces

_MOST_ORDER = 8


def fit_model(
    traces: Traces,
    area: Area,
    *,
    places: int = 3,
    people: int | None = None,
    order: int = 1,
    output: str | os.PathLike[str] | None = None,
    **reading: Unpack[Reading],
) -> dict[str, Any]:
    """A model for `solve`. It has no noise, so it is as confidential as the traces.

    Args:
        traces: As for `release`, and so are the reading options.
        area: The cells and steps.
        places: How many of the busiest cells to follow. One more place stands for the other
            cells and for being absent.
        people: The size of the group. Everyone in the traces if left out.
        order: How many of a person's last places their next one depends on.
        output: A JSON file to write.

    Example:
        >>> city = crowdveil.simulate(people=100, days=2)
        >>> crowdveil.fit_model(city.table, city.area("5km"), places=2, people=3)["places"][-1]
        'elsewhere'
    """
    grid, period = unpack(area)
    for name, value in {
        "places": places,
        "people": 1 if people is None else people,
        "order": order,
    }.items():
        if not (isinstance(value, Integral) and value >= 1):
            raise InputError(f"--{name} must be a whole number from 1, not {value!r}.")
    if order > min(_MOST_ORDER, period.steps - 1):
        raise InputError(f"--order can be at most {_MOST_ORDER}, and less than the period's steps.")
    places = min(places, grid.size)
    refuse_too_many_states([(people or 1, (places + 1) ** order)])
    if output is not None:
        check_file(Path(output))
        if Path(output).suffix.lower() != ".json":
            raise InputError(f"A model is written as JSON, so {output} must end in .json.")
    options = ReadOptions.parse(**reading)
    with Source(traces, options, by_id=True) as source:
        presence = source.require(grid, period)
        person, step, cell = steps_by_person(presence)
        people = people or presence.people()
    paths = Paths(person, step, cell, period.steps, grid.size)
    followed = paths.busiest()[0][:places]
    refuse_too_many_states([(people, (len(followed) + 1) ** order)])
    start, transition = fit_movement(paths.among(followed), len(followed) + 1, order)
    model = {
        "places": [*grid.ids().take(followed).to_pylist(), "elsewhere"],
        "groups": [
            {"people": int(people), "start": start.tolist(), "transition": transition.tolist()}
        ],
    }
    if output is not None:
        with staged(Path(output)) as draft:
            draft.write_text(json.dumps(model, indent=1) + "\n", encoding="utf-8")
    return model
