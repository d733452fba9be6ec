"""`compare`: error against leakage, ε and attack success, for every mechanism that applies."""

import logging
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from crowdveil.api.attacking import check_seed, check_size, read_history, write_confidential
from crowdveil.api.comparison import CAUTION, Comparison
from crowdveil.api.counting import warn_if_days_are_utc
from crowdveil.api.ladders import FROM_A_PRIOR, Ladders
from crowdveil.attacks import small_group
from crowdveil.attacks.bits import Bits, fit_for_bits
from crowdveil.attacks.busiest_group import compare_on_busiest
from crowdveil.attacks.campaign import Campaign, Effort
from crowdveil.attacks.curves import Curves
from crowdveil.attacks.tracks import Crowd
from crowdveil.model.area import Area, unpack
from crowdveil.model.counted import Counted
from crowdveil.model.errors import InputError
from crowdveil.model.manifest import AreaRecord
from crowdveil.model.output import check_new_folder
from crowdveil.model.unit import Unit
from crowdveil.pages.comparison_page import render_comparison
from crowdveil.privacy.accounting import Budget
from crowdveil.privacy.noise_source import ExactNoise
from crowdveil.privacy.randomness import Randomness
from crowdveil.read.fixes import open_fixes
from crowdveil.read.options import Reading, ReadOptions, Traces
from crowdveil.traces.presence import require_presence

_log = logging.getLogger(__name__)

_MECHANISMS = ("dp", *FROM_A_PRIOR, "dmlm", "suppression", "eopdpr")
_EPSILONS = (0.1, 0.3, 1, 3, 10, 30, 100)
_EFFORT = Effort(targets=100, pairs=100, controls=4, linked_visits=150_000)
_MOST_CELL_STEPS, _MOST_SETTINGS = 5_000_000, 50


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
    **reading: Unpack[Reading],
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
    """
    grid, period = unpack(area)
    options, protected = ReadOptions.parse(**reading), Unit.parse(unit)
    protected.span_of_step(period)
    names, epsilons = _checked(mechanism, epsilon)
    check_seed(seed)
    check_size(grid, period, _MOST_CELL_STEPS, "Compare on a shorter period or a coarser --grid.")
    if output is not None:
        check_new_folder(Path(output), spends=False)
    warn_if_days_are_utc(area, protected)
    rng = np.random.default_rng(seed)

    with open_fixes(traces, options, period.zone) as fixes:
        presence = require_presence(fixes, grid, period)
        crowd, simulated = Crowd.read(presence, grid, period, rng), fixes.simulated
        past = read_history(history, traces, options, crowd, Counted.PEOPLE)
        model = fit_for_bits(crowd, past)
        curves = Curves(
            Campaign(crowd, past, seed, _EFFORT), Bits(model, crowd) if model else None, protected
        )
        source, prior = ExactNoise(Randomness(rng.bytes)), traces if history is None else history
        points, left_out = Ladders(curves, presence, source, epsilons, prior, options).climb(names)

    group = None
    if "eopdpr" in names:
        rivals = [name for name in small_group.MECHANISMS if name in names]
        found = compare_on_busiest(crowd, past, rivals, seed)
        if isinstance(found, str):
            left_out["eopdpr"] = found
        else:
            group = found.model_dump()
    for name, why in left_out.items():
        _log.warning("%s is left out. %s", name, why)
    result = Comparison(
        {
            "format_version": 1,
            "confidential": True,
            "simulated": simulated,
            "caution": CAUTION,
            "area": AreaRecord.of(grid, period).model_dump(mode="json"),
            "people": crowd.people,
            "unit": str(protected),
            "seed": int(seed),
            "rmse_of_zeros": math.sqrt(np.mean(crowd.counts**2)),
            "points": [point.model_dump() for point in points],
            "small_group": group,
            "left_out": left_out,
        }
    )
    if output is not None:
        page = render_comparison(result.scores, period)
        write_confidential(Path(output), "compare.json", result.scores, page)
    return result


def _checked(
    mechanism: str | Sequence[str] | None, epsilon: float | Sequence[float] | None
) -> tuple[list[str], list[float]]:
    names = [mechanism] if isinstance(mechanism, str) else list(mechanism or _MECHANISMS)
    for name in names:
        if name not in _MECHANISMS:
            raise InputError(f"--mechanism must be one of {', '.join(_MECHANISMS)}, not {name!r}.")
    given = np.ravel(np.array(_EPSILONS if epsilon is None else epsilon, object)).tolist()
    if epsilon is not None and "dp" not in names:
        raise InputError("--epsilon goes with --mechanism dp. Leave it out, or add that.")
    if not 1 <= len(given) <= _MOST_SETTINGS:
        raise InputError(f"Give from 1 to {_MOST_SETTINGS} values of --epsilon.")
    epsilons = sorted({Budget.checked(each, 0).epsilon for each in given})
    return [name for name in _MECHANISMS if name in names], epsilons
