"""`compare`: error against leakage, ε and attack success, for every mechanism that applies."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from crowdveil.api.options import ReadingAndLooks, apart
from crowdveil.attacks.comparing import compare_mechanisms
from crowdveil.attacks.result import Comparison
from crowdveil.kernel import Source
from crowdveil.model.area import Area
from crowdveil.model.unit import Unit
from crowdveil.read.options import ReadOptions, Traces


def compare(
    traces: Traces,
    area: Area,
    *,
    history: Traces | None = None,
    unit: str = "person",
    epsilon: float | Sequence[float] | None = None,
    mechanism: str | Sequence[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    seed: int = 0,
    **shared: Unpack[ReadingAndLooks],
) -> Comparison:
    """Simulates each mechanism at several settings, and scores and attacks every one.

    The result is confidential, and choosing settings from it is itself a use of the private data.

    Args:
        history: Earlier traces of the same people: the attacker's priors, and the prior of the
            mechanisms that need one. If left out, the rows of `traces` before the period.
        epsilon: The values to try `dp` at, per `unit`. From 0.1 to 100 if left out.
        mechanism: Any of `"dp"`, `"pamdrm-agg"`, `"pamdrm-user"`, `"adversarial"`, `"dmlm"`,
            `"suppression"` and `"eopdpr"`, which brings the small group's curves. All if left out.
        output: A new folder for `compare.json` and `report.html`, outside any release.
        seed: Picks the targets and the simulated noise.

    The other arguments are as for `release`.

    Example:
        >>> city = crowdveil.simulate(people=100, days=1)
        >>> area = city.area("5km", "12h")
        >>> found = crowdveil.compare(city.table, area, mechanism="dp", epsilon=1)
        >>> found.table["mechanism"].to_pylist()[-1]
        'dp'
    """
    protected, (reading, look) = Unit.parse(unit), apart(shared)
    options = replace(ReadOptions.parse(**reading), trips=protected is Unit.TRIP)
    source = Source(traces, options, by_id=True)
    chosen = mechanism, epsilon
    return compare_mechanisms(source, area, history, protected, chosen, output, seed, look)
