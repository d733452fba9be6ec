"""The `report.html` of `entropy` and `correlate`."""

from typing import Any

import numpy as np

from crowdveil.fleets.maps import FleetMaps
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.claims import protection_in_words, weak_claim, who_is_protected
from crowdveil.model.grid import SquareGrid
from crowdveil.pages.cells import cell_facts, cell_names, cells_in_words, shape_facts
from crowdveil.pages.look import Look
from crowdveil.pages.packing import Rounded, packed
from crowdveil.pages.rendering import Page, render
from crowdveil.pages.surroundings import Surroundings
from crowdveil.pages.view import MOST_CELLS
from crowdveil.pages.wording import listed, plural

_PLACES = 12
_MOST_POINTS = 200  # of a line
_MOST_CHARTS = 4


def render_fleet_page(maps: FleetMaps, look: Look) -> Page:
    manifest, grid, period = maps.manifest, maps.grid, maps.period
    top = maps.ranking[:_PLACES]
    cells = _cells_shown(maps, top)
    layers = [*maps.means] if maps.scores is None else [*maps.means, maps.scores, maps.quiet]
    components = []
    if analysis := manifest.cca:
        weights = np.array([analysis.u, analysis.v]).transpose(2, 0, 1)[:_MOST_CHARTS]
        components = [_chart(pair, min(pair.min(), 0), max(pair.max(), 0)) for pair in weights]
    around = Surroundings.of(grid.box, not manifest.simulated)
    look, places = look.within(around.bounds), _places(maps, top, cells, around)
    drawn = shape_facts if len(cells) > 2 * MOST_CELLS else cell_facts  # too many to name
    names = [name if len(name) > 1 else f"Fleet {name}" for name in manifest.fleets]
    heading = f"Where many different {plural(manifest.noun)} go"
    return render(
        "fleets/assets/fleets.html",
        "fleets/assets/fleets.js",
        look,
        heading="Where two fleets move together" if analysis else heading,
        manifest=manifest,
        privacy=manifest.privacy,
        weak=manifest.privacy and weak_claim(manifest.privacy, manifest.noun),
        protected=manifest.privacy and who_is_protected(manifest.privacy, manifest.noun),
        summary=_summary(maps, names, [place["label"] for place in places[:3]], around),
        analysis=analysis,
        around=around,
        names=names,
        ends=[f"{t.day} {t:%b, %H:%M}" for t in (period.local_starts[0], period.local_starts[-1])],
        cells_shown=len(cells),
        places=places,
        components=components,
        facts=packed(
            {
                "cells": drawn(grid, cells, around),
                "around": around.facts(look),
                "layers": [Rounded(each[cells], 1e4) for each in layers],
            }
        ),
    )


def _summary(
    maps: FleetMaps, fleets: list[str], top: list[str], around: Surroundings
) -> dict[str, str]:
    manifest, analysis = maps.manifest, maps.manifest.cca
    where = cells_in_words(maps.grid, around)
    said = {
        "What is shown": f"Where {listed(fleets)} are busy at matching times, in {where}."
        if analysis
        else f"How widely each place is shared among different {plural(manifest.noun)}, in {where}."
    }
    if top and not manifest.too_little_data:
        said["Top places"] = f"{listed([f'“{name}”' for name in top])}."
    if analysis and analysis.chance_correlation is not None:
        said["How alike"] = (
            f"The two fleets’ maps agree by {analysis.correlations[0]:.2f}, where 1 is full "
            f"agreement and unrelated fleets would reach {analysis.chance_correlation:.2f}."
        )
    said["Who is protected"] = (
        protection_in_words(manifest.privacy, manifest.noun)
        if manifest.privacy
        else "Nobody. These figures have no noise."
    )
    return said


def _cells_shown(maps: FleetMaps, top: Ints) -> Ints:
    """A square grid is drawn as a picture, whatever its size. Outlines are slow, and so are few."""
    if isinstance(maps.grid, SquareGrid):
        return np.arange(maps.grid.size)
    return np.union1d(np.argsort(-maps.means.sum(axis=0), kind="stable")[:MOST_CELLS], top)


def _places(maps: FleetMaps, top: Ints, shown: Ints, around: Surroundings) -> list[dict[str, Any]]:
    highest = maps.entropy[:, :, top].max(initial=0)
    return [
        {
            "position": int(np.searchsorted(shown, cell)),
            "label": label,
            "id": maps.grid.ids()[cell].as_py(),
            "score": None if maps.scores is None else maps.scores[cell],
            "means": maps.means[:, cell],
            "chart": _chart(maps.entropy[:, :, cell], 0, highest),
        }
        for cell, label in zip(top, cell_names(maps.grid, top, around), strict=True)
    ]


def _chart(series: Floats, low: float, high: float) -> dict[str, Any]:
    """Each fleet's line over time, and the height of zero, in a box of 100 by 100."""
    parts = np.array_split(series, min(series.shape[1], _MOST_POINTS), axis=1)
    points = np.column_stack([part.mean(axis=1) for part in parts * (2 if len(parts) == 1 else 1)])
    scale = 100 / max(high - low, 1e-12)
    across = np.linspace(0, 100, points.shape[1])
    lines = [
        " ".join(f"{x:.1f},{100 - (y - low) * scale:.1f}" for x, y in zip(across, row, strict=True))
        for row in points
    ]
    return {"lines": lines, "zero": round(100 + low * scale, 1)}
