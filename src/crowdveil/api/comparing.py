"""`compare`: error against leakage, ε and attack success, for every mechanism that applies."""

import logging
import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from crowdveil.api.attacking import check_seed, check_size, read_history, write_confidential
from crowdveil.api.comparison import CAUTION, Comparison
from crowdveil.api.counting import warn_if_days_are_utc
from crowdveil.api.mechanism_choice import MechanismRequest, choose_mechanism
from crowdveil.attacks import small_group
from crowdveil.attacks.bits import Bits, fit_for_bits
from crowdveil.attacks.busiest_group import compare_on_busiest
from crowdveil.attacks.campaign import Campaign, Effort
from crowdveil.attacks.curves import Curves, Point
from crowdveil.attacks.tracks import Crowd
from crowdveil.domain.area import Area, unpack
from crowdveil.domain.counted import Counted
from crowdveil.domain.errors import InputError
from crowdveil.domain.manifest import AreaRecord
from crowdveil.domain.output import check_new_folder
from crowdveil.domain.progress import tracked
from crowdveil.domain.unit import Unit
from crowdveil.privacy.accounting import Budget
from crowdveil.privacy.noise_source import ExactNoise
from crowdveil.privacy.randomness import Randomness
from crowdveil.report.comparison_page import render_comparison
from crowdveil.traces.fixes import open_fixes
from crowdveil.traces.options import Columns, ReadOptions, Traces
from crowdveil.traces.presence import require_presence

_log = logging.getLogger(__name__)

_FROM_A_PRIOR = ("pamdrm-agg", "pamdrm-user")
_MECHANISMS = ("dp", *_FROM_A_PRIOR, "dmlm", "suppression", "eopdpr")
_EPSILONS = (0.1, 0.3, 1, 3, 10, 30, 100)
_RMSE_SHARES = (0.15, 0.3, 0.5, 0.7, 0.9)  # of the error of publishing a typical day
_DMLM_SHARES = (0.15, 0.3, 0.6, 1.2, 2.5, 5)
_SUPPRESSED = (2, 5, 10, 15, 30)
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
    columns: Columns | None = None,
    time_format: str | None = None,
    encoding: str = "utf-8",
    crs: str | int | None = None,
) -> Comparison:
    """Simulates each mechanism at several settings, and scores and attacks every one.

    The result is confidential, and choosing settings from it is itself a use of the private data.

    Args:
        history: Earlier traces of the same people: the attacker's priors, and the prior of the
            `pamdrm` mechanisms. If left out, the rows of `traces` before the period.
        epsilon: The values to try `dp` at, per `unit`. From 0.1 to 100 if left out.
        mechanism: Any of `"dp"`, `"pamdrm-agg"`, `"pamdrm-user"`, `"dmlm"`, `"suppression"` and
            `"eopdpr"`, which brings the small group's curves. All if left out.
        output: A new folder for `compare.json` and `report.html`, outside any release.
        seed: Picks the targets and the simulated noise.

    The other arguments are as for `release`.
    """
    grid, period = unpack(area)
    options, protected = ReadOptions.parse(columns, time_format, encoding, crs), Unit.parse(unit)
    protected.span_of_step(period)
    names, epsilons = _checked(mechanism, epsilon)
    check_seed(seed)
    check_size(grid, period, _MOST_CELL_STEPS, "Compare on a shorter period or a coarser --grid.")
    if output is not None:
        check_new_folder(Path(output))
    warn_if_days_are_utc(area, protected)
    rng, left_out = np.random.default_rng(seed), {}

    with open_fixes(traces, options, period.zone) as fixes:
        presence = require_presence(fixes, grid, period)
        crowd, simulated = Crowd.read(presence, grid, period, rng), fixes.simulated
        past = read_history(history, traces, options, crowd, Counted.PEOPLE)
        model = fit_for_bits(crowd, past)
        curves = Curves(
            Campaign(crowd, past, seed, _EFFORT), Bits(model, crowd) if model else None, protected
        )
        source = ExactNoise(Randomness(rng.bytes))

        def released(setting: str, **request: Any) -> Point:
            chosen = choose_mechanism(
                MechanismRequest(unit=protected, **request), grid, period, options
            )
            return curves.of_release(chosen.measure(presence, source), setting)

        spread = math.sqrt(np.mean(model.variance if model else crowd.counts**2))
        prior = {"prior": traces if history is None else history, "prior_is_public": True}
        aims = [max(float(f"{share * spread:.2g}"), 0.001) for share in _RMSE_SHARES]
        ladders: dict[str, list[Callable[[], Point]]] = {
            "dp": [partial(released, f"ε = {e:g}", mechanism="dp", epsilon=e) for e in epsilons],
            **{
                name: [
                    partial(released, f"RMSE {a:g}", mechanism=name, rmse=a, **prior) for a in aims
                ]
                for name in _FROM_A_PRIOR
            },
            "dmlm": [partial(curves.of_dmlm, share * spread) for share in _DMLM_SHARES],
            "suppression": [partial(curves.of_suppression, limit) for limit in _SUPPRESSED],
        }
        if past is None:
            reason = "It needs a prior. Give earlier traces as --history."
            left_out = {name: reason for name in _FROM_A_PRIOR if name in names}
        points = [curves.of_suppression(0)]
        for name, point in tracked(
            "Comparing", [(n, p) for n in names for p in ladders.get(n, [])]
        ):
            try:
                points += [] if name in left_out else [point()]
            except InputError as error:  # Such as a prior that is too short for a model.
                left_out[name] = str(error)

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
            "has_history": past is not None,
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
