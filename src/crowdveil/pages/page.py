"""The `report.html` of a release of counts or of flows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crowdveil.estimate.intervals import total_interval
from crowdveil.estimate.protocol import Estimate
from crowdveil.model.arrays import Mask
from crowdveil.model.claims import weak_claim, who_is_protected
from crowdveil.model.flows import FlowTable
from crowdveil.model.publication import Publication
from crowdveil.pages import wording
from crowdveil.pages.cells import cell_facts, cells_in_words
from crowdveil.pages.flows import FlowView, Sums
from crowdveil.pages.kinds import kind_of, sum_unit
from crowdveil.pages.layers import count_layers
from crowdveil.pages.look import Look
from crowdveil.pages.packing import packed
from crowdveil.pages.rendering import Page, render
from crowdveil.pages.summary import Summary
from crowdveil.pages.surroundings import Surroundings
from crowdveil.pages.view import View

_MOST_BYTES = 5_400_000  # of data, which keeps a page under 6 MB


def render_counts(
    made: Publication, values: Sequence[Estimate], whole: Estimate, look: Look
) -> Page:
    """`values` has one estimate for each value of a breakdown, or else just the whole."""
    name = _capital(kind_of(made.manifest).things)

    def total(steps: Mask, cells: Mask) -> tuple[float, float, float]:
        count = float(
            (made.estimates.count @ cells.astype(made.estimates.count.dtype))[steps].sum()
        )
        return count, *total_interval(whole, steps, cells, count)

    def data(view: View) -> tuple[dict[str, Any], FlowTable | None]:
        return {"layers": count_layers(made, values, whole, view, name)}, None

    return _render(made, View.of(made, 1 + len(made.by_value)), data, total, look)


def render_flows(made: Publication, sums: Sums, look: Look) -> Page:
    kind = kind_of(made.manifest)
    names = [_capital(kind.things) + way for way in kind.ways]

    def total(steps: Mask, cells: Mask) -> tuple[float, float, float]:
        found = sums(steps - 1, cells - 1, np.zeros(len(cells), np.int64), None)
        return found.count.item(), found.low.item(), found.high.item()

    def data(view: View) -> tuple[dict[str, Any], FlowTable | None]:
        flows = FlowView(made, sums, view)
        groups, is_all, pairs = flows.facts()
        layers = flows.layers(names)
        return {"layers": layers, "flows": groups, "hasEveryPair": is_all}, pairs

    return _render(
        made, View.of(made, 2 + 2 * len(made.manifest.definitions.by)), data, total, look
    )


def _render(
    made: Publication,
    view: View,
    data: Callable[[View], tuple[dict[str, Any], FlowTable | None]],
    total: Callable[[Mask, Mask], tuple[float, float, float]],
    look: Look,
) -> Page:
    manifest, grid, kind = made.manifest, made.grid, kind_of(made.manifest)
    around = Surroundings.of(grid.box, not manifest.simulated)
    look, privacy = look.within(around.bounds), manifest.privacy
    overall = total(np.ones(made.period.steps, np.bool_), np.ones(grid.size, np.bool_))
    while True:
        (own, pairs), cells = data(view), cell_facts(grid, view.cells, around)
        own["layers"][0]["overall"] = [[each] for each in overall]  # just as the summary has it
        by_frame = np.add.reduceat(made.estimates.count.sum(axis=1, dtype=float), view.starts)
        step = wording.step_in_words(made.period.every, view.stride if kind.adds_up else 1)
        facts = packed(
            own
            | view.facts()
            | {"cells": cells, "around": around.facts(look), "addsUp": kind.adds_up}
            | {"isComplete": len(view.cells) == grid.size, "isExact": manifest.confidential}
            | {"dates": wording.period_in_words(made.period), "chartTitle": f"Each {step}"}
            | {"inAll": kind.in_all if kind.in_all != kind.things else ""}
            | {"opening": int((by_frame / view.lengths).argmax())}
        )
        if len(facts) <= _MOST_BYTES or len(view.cells) == 1:
            break
        view = view.halved()
    summary = Summary(made, kind, view, cells["names"], total, overall, pairs)
    exact = manifest.confidential
    return render(
        "pages/assets/release/release.html",
        "pages/assets/release/start.js",
        look,
        manifest=manifest,
        kind=kind,
        heading=kind.heading + (f" in {around.name}" if around.name else ""),
        confidential=exact
        and "Confidential: exact figures with no noise. Do not publish this page.",
        weak=not exact and weak_claim(privacy, manifest.noun, manifest.leakage is not None),
        protected=privacy and who_is_protected(privacy, manifest.noun),
        lead=summary.lead(cells_in_words(grid, around)),
        summary=summary.sentences(),
        # The summary says in plain words what those about ε do, so they go further down.
        cautions=[
            each for each in manifest.warnings if "ε" not in each and not manifest.confidential
        ],
        around=around,
        timed=len(view.starts) > 1,
        layers=own["layers"],
        sum_unit=_capital(sum_unit(kind, manifest)),
        reduced=view.left_out(grid.size)
        + ["only the larger flows"] * (not own.get("hasEveryPair", True)),
        facts=facts,
    )


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
