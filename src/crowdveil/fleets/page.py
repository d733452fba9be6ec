"""The `report.html` of `entropy` and `correlate`."""

from typing import Any

import numpy as np

from crowdveil.fleets.maps import FleetMaps
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.box import UNITS_PER_DEGREE
from crowdveil.model.claims import weak_claim, who_is_protected
from crowdveil.model.grid import SquareGrid
from crowdveil.pages import wording
from crowdveil.pages.cells import cell_facts
from crowdveil.pages.rendering import packed, packed_json, render

_MOST_OUTLINES = 6000
_PLACES = 12
_MOST_POINTS = 200  # of a line
_MOST_CHARTS = 4


def render_fleet_page(maps: FleetMaps) -> str:
    manifest, grid, period = maps.manifest, maps.grid, maps.period
    top = maps.ranking[:_PLACES]
    cells = _cells_shown(maps, top)
    layers = [*maps.means] if maps.scores is None else [*maps.means, maps.scores, maps.quiet]
    components = []
    if analysis := manifest.cca:
        weights = np.array([analysis.u, analysis.v]).transpose(2, 0, 1)[:_MOST_CHARTS]
        components = [_chart(pair, min(pair.min(), 0), max(pair.max(), 0)) for pair in weights]
    return render(
        "fleets/assets/fleets.html",
        manifest=manifest,
        privacy=manifest.privacy,
        weak=manifest.privacy and weak_claim(manifest.privacy, manifest.noun),
        protected=manifest.privacy and who_is_protected(manifest.privacy, manifest.noun),
        analysis=analysis,
        names=[name if len(name) > 1 else f"Fleet {name}" for name in manifest.fleets],
        step=wording.step_in_words(period),
        dates=wording.period_in_words(period),
        cells=wording.cells_in_words(manifest.area.grid),
        ends=[f"{t.day} {t:%b, %H:%M}" for t in (period.local_starts[0], period.local_starts[-1])],
        guessing_limit=wording.guessing_limit,
        cells_shown=len(cells),
        places=_places(maps, top, np.searchsorted(cells, top)),
        components=components,
        facts=packed_json(
            _lattice(grid) if isinstance(grid, SquareGrid) else cell_facts(grid, cells)
        ),
        values=packed(np.array(layers)[:, cells].round(3).astype(np.dtype("<f4")).tobytes()),
    )


def _cells_shown(maps: FleetMaps, top: Ints) -> Ints:
    """A square grid is drawn as a picture, whatever its size. Outlines are slow, and so are few."""
    if isinstance(maps.grid, SquareGrid):
        return np.arange(maps.grid.size)
    return np.union1d(np.argsort(-maps.means.sum(axis=0), kind="stable")[:_MOST_OUTLINES], top)


def _lattice(grid: SquareGrid) -> dict[str, Any]:
    sizes = np.array([grid.box.west, grid.box.south, grid.cell_width, grid.cell_height])
    return {"lattice": [*(sizes / UNITS_PER_DEGREE).tolist(), grid.columns, grid.rows]}


def _places(maps: FleetMaps, top: Ints, positions: Ints) -> list[dict[str, Any]]:
    if not len(top):
        return []
    facts, highest = cell_facts(maps.grid, top), maps.entropy[:, :, top].max()
    return [
        {
            "position": int(position),
            "label": label,
            "centre": centre,
            "score": None if maps.scores is None else maps.scores[cell],
            "means": maps.means[:, cell],
            "chart": _chart(maps.entropy[:, :, cell], 0, highest),
        }
        for cell, position, label, centre in zip(
            top, positions, facts["labels"], facts["centres"], strict=True
        )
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
