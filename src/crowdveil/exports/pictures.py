"""One figure for a result: its map, its top places, and its guarantee below them."""

import io
import math
import textwrap
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import CenteredNorm, Normalize, PowerNorm
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, PathPatch
from matplotlib.path import Path as Outline
from matplotlib.ticker import MaxNLocator

from crowdveil.exports.atlas import MOST_BARS, Atlas, Scene
from crowdveil.model.arrays import Floats
from crowdveil.model.printable import printable
from crowdveil.pages.coast import land_in
from crowdveil.pages.gazetteer import distance_in_words
from crowdveil.pages.surroundings import Surroundings

_INK, _LAND, _WATER = "#1f4e79", "#f4f2ec", "#cfe0ea"
_CAPTIONED = ("Area", "Guarantee", "Worst case", "Whole period", "Protects", "Note")
_STYLE: Any = {"text.parse_math": False, "font.size": 9}  # A dollar in a name stays text.
_MOST_OUTLINES, _MOST_TOWNS = 20_000, 12


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows it without pyplot."""
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def write_picture(atlas: Atlas, file: Path) -> None:
    with mpl.rc_context(_STYLE):
        figure_of(atlas).savefig(file, dpi=150, metadata={"Title": atlas.title})


@mpl.rc_context(_STYLE)
def figure_of(atlas: Atlas) -> Figure:
    scene, figure = atlas.scene(), _Figure((12, 7.5), layout="constrained")
    right = ["bars", "series" if scene.series else "bars"]
    axes = figure.subplot_mosaic([[*["map"] * bool(scene.around), each] for each in right])
    if scene.around:
        _map(axes["map"], scene, scene.around)
    _bars(axes["bars"], scene)
    if scene.series:
        label, times, (count, low, high) = scene.series
        clock = np.array([each.replace(tzinfo=None) for each in times], "datetime64[s]")
        chart = axes["series"]
        chart.fill_between(clock, low, high, color=_INK, alpha=0.2, linewidth=0)
        chart.plot(clock, count, color=_INK, linewidth=1)
        chart.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))  # type: ignore[no-untyped-call]
        chart.set_title(_wrapped(label, 70), loc="left", fontsize=9)
        chart.set_ylim(0)
    secret = "CONFIDENTIAL, not for publication. " * atlas.confidential
    figure.suptitle(_wrapped(secret + scene.heading, 110), x=0.01, ha="left", fontsize=14)
    facts = [f"{name}: {fact}" for name, fact in atlas.facts.items() if name.startswith(_CAPTIONED)]
    caption = _wrapped("  ·  ".join([atlas.title, *facts]), 200)
    figure.supxlabel(caption, x=0.01, ha="left", fontsize=7.5, color="#444")
    return figure


def _bars(axes: Axes, scene: Scene) -> None:
    values, low, high = np.reshape([bar[1:] for bar in scene.bars], (-1, 3)).T
    rows, spread = np.arange(len(values)), np.maximum([values - low, high - values], 0)
    axes.barh(rows, values, color="#8fb4d4", xerr=spread if spread.any() else None, ecolor=_INK)
    axes.set_yticks(rows, [_wrapped(bar[0][:110], 40) for bar in scene.bars], fontsize=7.5)
    axes.set_title(_wrapped(scene.bars_legend or scene.legend, 70), loc="left", fontsize=9)
    axes.set_ylim(max(len(rows), MOST_BARS) - 0.4, -0.6)
    axes.spines[["top", "right"]].set_visible(False)


def _map(axes: Axes, scene: Scene, around: Surroundings) -> None:
    (west, south, east, north), squeeze = around.area, math.cos(math.radians(around.middle[0]))
    margin = 0.06 * max(north - south, (east - west) * squeeze, 0.005)
    west, east = west - margin / squeeze, east + margin / squeeze
    south, north = south - margin, north + margin
    axes.set(xlim=(west, east), ylim=(south, north), xticks=[], yticks=[], aspect=1 / squeeze)
    axes.set_facecolor(_WATER if around.real else _LAND)
    shores = land_in(around.bounds) if around.real else []
    _land(axes, [np.cumsum(np.reshape(ring, (-1, 2)), axis=0) / 1e6 for ring in shores])
    _cells(axes, scene, around)
    for *ends, size in [] if scene.arrows is None else scene.arrows[::-1].tolist():
        assert scene.arrows is not None
        share, (x, y) = size / scene.arrows[0, 4], np.reshape(ends, (2, 2)).T
        start, end = np.c_[around.unwrapped(x), y].tolist()
        style = {"connectionstyle": "arc3,rad=0.15", "arrowstyle": "-|>", "mutation_scale": 7}
        axes.add_patch(
            FancyArrowPatch(start, end, color="#111", lw=0.3 + 3 * share, alpha=0.6, **style)  # type: ignore[arg-type]
        )
    named: list[Floats] = []
    for town in around.towns:
        at = np.array([(town.lon - west) / (east - west), (town.lat - south) / (north - south)])
        is_clear = all((abs(at - other) > (0.25, 0.07)).any() for other in named)
        if (abs(at - 0.5) < (0.4, 0.46)).all() and is_clear and len(named) < _MOST_TOWNS:
            halo = {"fc": "white", "alpha": 0.6, "lw": 0, "pad": 1}
            axes.text(town.lon, town.lat, town.name, ha="center", fontsize=7, bbox=halo)
            named.append(at)
    metres = float(f"{(east - west) * squeeze * 111_320 / 5:.1g}")
    bar = west + margin / 2 + np.array([0, metres / 111_320 / squeeze])
    axes.plot(bar, [south + margin / 3] * 2, color="black", linewidth=1.5)
    axes.text(bar[1], south + margin / 3, f"  {distance_in_words(metres)}", va="center", fontsize=7)


def _land(axes: Axes, shores: list[Floats]) -> None:
    """Land, then the lakes in it, then the islands in those."""
    rings = np.array([shapely.Polygon(each) for each in shores], object)
    inner, _ = shapely.STRtree(rings).query(rings, predicate="contains")[::-1]
    depths = np.bincount(inner, minlength=len(rings))  # Each ring contains itself.
    for ring in np.argsort(depths):
        colour = _LAND if depths[ring] % 2 or not depths[ring] else _WATER
        axes.add_patch(PathPatch(Outline(shores[ring]), fc=colour, ec="#9ab", lw=0.4))


def _cells(axes: Axes, scene: Scene, around: Surroundings) -> None:
    values, top = scene.values, max(float(np.abs(scene.values).max(initial=0)), 1e-9)
    norm: Normalize = CenteredNorm(0, top) if (values < 0).any() else PowerNorm(0.5, 0, top)
    colours = mpl.colormaps["RdBu_r" if (values < 0).any() else "YlOrRd"]
    drawn = np.flatnonzero(np.abs(values) > top / 500)  # The land shows where there is nobody.
    outlines = [_outline(shape, around) for shape in shapely.orient_polygons(scene.shapes[drawn])]
    cells = PathCollection(outlines, array=values[drawn], norm=norm, cmap=colours, alpha=0.8, lw=0)
    cells.set_rasterized(len(drawn) > _MOST_OUTLINES)
    axes.add_collection(cells, autolim=False)
    axes.figure.colorbar(
        cells,
        ax=axes,
        location="bottom",
        shrink=0.7,
        pad=0.02,
        label=scene.legend,
        ticks=MaxNLocator(4),
    )


def _outline(shape: shapely.Geometry, around: Surroundings) -> Outline:
    rings = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(shape)))
    closed = (Outline(np.c_[around.unwrapped(at[:, 0]), at[:, 1]], closed=True) for at in rings)
    return Outline.make_compound_path(*closed)


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width)
