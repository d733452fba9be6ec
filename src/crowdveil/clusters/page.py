"""The `report.html` of a search for hot spots."""

import math

from crowdveil.clusters.record import Search, Spot
from crowdveil.clusters.wording import LEVEL
from crowdveil.model.claims import protection_in_words, weak_claim
from crowdveil.pages.look import Look
from crowdveil.pages.packing import packed
from crowdveil.pages.rendering import Page, render
from crowdveil.pages.surroundings import Surroundings
from crowdveil.pages.wording import about, counted

_MOST_CELLS_LISTED = 10


def render_hotspots(search: Search, look: Look) -> Page:
    real = search.on_earth and not search.simulated
    around = Surroundings(search.area or (0, 0, 1, 1), real and search.area is not None)
    look, privacy = look.within(around.bounds), search.privacy
    facts = search.model_dump(include={"cells", "spots"}) | {"scaleBar": search.on_earth}
    return render(
        "clusters/assets/hotspots.html",
        "clusters/assets/hotspots.js",
        look,
        search=search,
        around=around,
        level=LEVEL,
        weak=privacy and weak_claim(privacy, search.noun),
        protected=privacy and protection_in_words(privacy, search.noun),
        stories=[_story(search, spot) for spot in search.spots],
        members=[_members(spot) for spot in search.spots],
        facts=packed(facts | {"level": LEVEL, "around": search.area and around.facts(look)}),
    )


def _members(spot: Spot) -> list[int]:
    """The cells that stand out most."""
    excess = spot.layers.get("excess", spot.layers["observed"])
    return sorted(spot.cells, key=lambda cell: -(excess[cell] or 0))[:_MOST_CELLS_LISTED]


def _story(search: Search, spot: Spot) -> dict[str, str]:
    name = search.cells["names"][_members(spot)[0]]
    others = f", and {counted(spot.size - 1, 'cell')} joined to it" * (len(spot.cells) > 1)
    unit = search.units[spot.steps[1] - spot.steps[0] > 1]
    roughly = "Seemingly" if (spot.p_value or 0) > LEVEL else "About"
    more = f"{roughly} {about(max(spot.observed - spot.expected, 0))} more {unit}".strip()
    said = {
        "Where": f"{name}{others}.",
        "When": spot.when and f"{spot.when}.",
        "How many": f"{more} than usual: {about(max(spot.observed, 0))}, where "
        f"{about(spot.expected)} would be expected.",
        "Could it be chance?": _chance(spot.p_value),
    }
    return {label: sentence for label, sentence in said.items() if sentence}


def _chance(p_value: float | None) -> str:
    if p_value is None:
        return "That was not tested."
    share = f"about 1 search in {math.floor(round(1 / p_value, 6)):,}"
    if p_value > LEVEL:
        share = "most searches" if p_value > 0.5 else f"about {100 * p_value:.0f} searches in 100"
    answer = "Very unlikely" if p_value <= 0.01 else "Unlikely" if p_value <= LEVEL else "Yes"
    at_most = " or fewer" * (p_value <= LEVEL)
    return f"{answer}. If nothing unusual had happened, {share}{at_most} would find as much."
