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
    is_flows: bool = False
    in_all: str = "{things}"  # what a sum over cells is a number of


_TRIP = "One {noun} can make several, so it is not a number of {nouns}."
_KINDS = {
    "people": Kind(
        "Where the crowds were",
        "{nouns}",
        "were in each of",
        "A count is the number of {nouns} in the source data that were last seen in that place "
        "during that {step}. It is not the whole population, and it says nothing about journeys.",
    ),
    "visitors": Kind(
        "Where the visitors went",
        "{nouns}",
        "came to each of",
        "A count is the number of different {nouns} in the source data that were seen in that "
        "place at any time during that {step}. One {noun} can count in several places, so a sum "
        "over places is a number of visits, not of {nouns}.",
        in_all="visits",
    ),
    "homes": Kind(
        "Where the nights were spent",
        "{nouns}",
        "had their home in each of",
        "Each {noun} in the source data counts once in a {step}, in the place where it was seen on "
        "most nights. That is a guess at a home, and not a census.",
    ),
    "events": Kind(
        "Where the events happened",
        "events",
        "happened in each of",
        "A count is the number of events in the source data that happened in that place during "
        "that {step}. One {noun} can have several, so it is not a number of {nouns}.",
        adds_up=True,
    ),
    "departures": Kind(
        "Where trips started",
        "trips",
        "started in each of",
        f"A count is the number of trips that started in that place during that {{step}}. {_TRIP}",
        adds_up=True,
    ),
    "arrivals": Kind(
        "Where trips ended",
        "trips",
        "ended in each of",
        f"A count is the number of trips that ended in that place during that {{step}}. {_TRIP}",
        adds_up=True,
    ),
    "flows": Kind(
        "Where trips went",
        "trips",
        "were made between",
        "A flow is the number of trips from one place to another. A trip counts when it starts, "
        f"and only if both its ends are in the area. An arrow is not its route. {_TRIP}",
        adds_up=True,
        is_flows=True,
    ),
    "commutes": Kind(
        "From home to work",
        "commuters",
        "went from home to work between",
        "Each {noun} counts once in a {step}: from where it was seen on most nights to where it "
        "spent most working hours. Both are guesses from the traces, and an arrow is not a route.",
        is_flows=True,
    ),
}


def kind_of(manifest: Manifest) -> Kind:
    kind, step = _KINDS[manifest.counted], step_in_words(manifest.area.every)
    words = {"noun": manifest.noun, "nouns": plural(manifest.noun)}
    words |= {"step": "step" if " " in step else step, "things": kind.things.format(**words)}
    meaning = kind.meaning
    if manifest.noun == "trip":
        meaning = meaning.partition(" One {noun}")[0]
    elif manifest.noun == "person":
        meaning = meaning.replace("it was", "they were").replace("it spent", "they spent")
    texts = {"things": kind.things, "in_all": kind.in_all, "meaning": meaning}
    return replace(kind, **{name: text.format(**words) for name, text in texts.items()})  # type: ignore[arg-type]


def sum_unit(kind: Kind, manifest: Manifest) -> str:
    """Someone who is counted again at each step must not be read as several."""
    if kind.adds_up or manifest.area.steps == 1 or kind.in_all != kind.things:
        return kind.in_all
    step, one = step_in_words(manifest.area.every), "commuter" if kind.is_flows else manifest.noun
    return f"{one}-steps of {step}" if " " in step else f"{one}-{step}s"
