"""What each kind of count is called. A line here words a new statistic on every page."""

from dataclasses import dataclass, replace

from crowdveil.model.manifest import Manifest
from crowdveil.pages.wording import plural, step_in_words


@dataclass(frozen=True)
class Kind:
    """Its texts may hold {noun}, {nouns} and {step}."""

    heading: str
    things: str  # what a count is a number of
    counted: str  # follows "how many" and the things, and leads up to the cells
    meaning: str
    adds_up: bool = False  # Nothing is counted twice in a sum over steps.
    ways: tuple[str, str] = ("", "")  # of flows: what their origins and destinations have
    in_all: str = "{things}"  # what a sum over cells is a number of

    @property
    def is_flows(self) -> bool:
        return any(self.ways)


_SEVERAL = " One {noun} can have several, so it is not a number of {nouns}."
_KINDS = {
    "people": Kind(
        "Where the crowds were",
        "{nouns}",
        "were in each of",
        "A count is the number of {nouns} in the source data last seen in that place during that "
        "{step}. It is not the whole population, and it says nothing about journeys.",
    ),
    "visitors": Kind(
        "Where the visitors went",
        "{nouns}",
        "came to each of",
        "A count is the number of different {nouns} in the source data seen in that place at any "
        "time during that {step}. One {noun} can count in several places, so a sum "
        "over places is a number of visits, not of {nouns}.",
        in_all="visits",
    ),
    "homes": Kind(
        "Where the nights were spent",
        "{nouns}",
        "had their home in each of",
        "Each {noun} in the source data counts once in a {step}, in the place with most of that "
        "{noun}’s nights. That is a guess at a home, and not a census.",
    ),
    "events": Kind(
        "Where the events happened",
        "events",
        "happened in each of",
        "A count is the number of events in the source data that happened in that place during "
        f"that {{step}}.{_SEVERAL}",
        adds_up=True,
    ),
    "departures": Kind(
        "Where trips started",
        "trips",
        "started in each of",
        f"A count is the number of trips that began in that place during that {{step}}.{_SEVERAL}",
        adds_up=True,
    ),
    "arrivals": Kind(
        "Where trips ended",
        "trips",
        "ended in each of",
        f"A count is the number of trips that ended in that place during that {{step}}.{_SEVERAL}",
        adds_up=True,
    ),
    "flows": Kind(
        "Where trips went",
        "trips",
        "were made between",
        "A flow is the number of trips from one place to another. A trip counts when it starts, "
        f"and only if both its ends are in the area. An arrow is not its route.{_SEVERAL}",
        adds_up=True,
        ways=(" leaving", " arriving"),
    ),
    "commutes": Kind(
        "From home to work",
        "commuters",
        "went from home to work between",
        "Each {noun} counts once in a {step}: from the place with most nights to the place "
        "with most working hours. Both are guesses from the traces, and an arrow is not a route.",
        ways=(" living there", " working there"),
    ),
}


def kind_of(manifest: Manifest) -> Kind:
    kind, step = _KINDS[manifest.counted], step_in_words(manifest.area.every)
    words = {"noun": manifest.noun, "nouns": plural(manifest.noun)}
    words |= {"step": "step" if " " in step else step, "things": kind.things.format(**words)}
    meaning = kind.meaning.removesuffix(_SEVERAL) if manifest.noun == "trip" else kind.meaning
    things, in_all, meaning = (each.format(**words) for each in (kind.things, kind.in_all, meaning))
    return replace(kind, things=things, in_all=in_all, meaning=meaning)


def sum_unit(kind: Kind, manifest: Manifest) -> str:
    """Someone who is counted again at each step must not be read as several."""
    if kind.adds_up or manifest.area.steps == 1 or kind.in_all != kind.things:
        return kind.in_all
    step, one = step_in_words(manifest.area.every), "commuter" if kind.is_flows else manifest.noun
    return f"{one}-steps of {step}" if " " in step else f"{one}-{step}s"
