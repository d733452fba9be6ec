"""Error against leakage, ε and attack success, for every mechanism that applies."""

import logging
import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from crowdveil.attacks import small_group
from crowdveil.attacks.bits import Bits, fit_for_bits
from crowdveil.attacks.busiest_group import compare_on_busiest
from crowdveil.attacks.campaign import Campaign, Effort
from crowdveil.attacks.comparison_page import render_comparison
from crowdveil.attacks.curves import Curves
from crowdveil.attacks.inputs import check_seed, check_size, read_history, write_confidential
from crowdveil.attacks.ladders import FROM_A_PRIOR, Ladders
from crowdveil.attacks.result import CAUTION, Comparison
from crowdveil.attacks.tracks import Crowd
from crowdveil.kernel import Budget, Rule, Source
from crowdveil.model.area import Area, unpack
from crowdveil.model.errors import InputError
from crowdveil.model.manifest import AreaRecord
from crowdveil.model.output import check_new_folder
from crowdveil.model.unit import Unit
from crowdveil.pages.look import Look
from crowdveil.read.options import Traces

_log = logging.getLogger(__name__)

_MECHANISMS = ("dp", *FROM_A_PRIOR, "dmlm", "suppression", "eopdpr")
_EPSILONS = (0.1, 0.3, 1, 3, 10, 30, 100)
_EFFORT = Effort(targets=100, pairs=100, controls=4, linked_visits=150_000)
_MOST_CELL_STEPS, _MOST_SETTINGS = 5_000_000, 50


def compare_mechanisms(
    source: Source,
    area: Area,
    history: Traces | None,
    protected: Unit,
    chosen: tuple[str | Sequence[str] | None, float | Sequence[float] | None],
    output: str | os.PathLike[str] | None,
    seed: int,
    look: Look,
) -> Comparison:
    """`chosen` is the mechanisms and the values of ε, as they were given."""
    grid, period = unpack(area)
    protected.span_of_step(period)
    names, epsilons = _checked(*chosen)
    check_seed(seed)
    check_size(grid, period, _MOST_CELL_STEPS, "Compare on a shorter period or a coarser --grid.")
    if output is not None:
        check_new_folder(Path(output), spends=False)
    rng = np.random.default_rng(seed)

    with source:
        crowd, simulated = Crowd.read(source.require(grid, period), rng), source.fixes.simulated
        past = read_history(history, source, crowd, Rule.LAST)
        model = fit_for_bits(crowd, past)
        curves = Curves(
            Campaign(crowd, past, seed, _EFFORT), Bits(model, crowd) if model else None, protected
        )
        prior = source.traces if history is None else history
        points, left_out = Ladders(curves, source, rng, epsilons, prior).climb(names)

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
        page = render_comparison(result.scores, look)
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
