"""Areas, periods and guarantees in plain words."""

import math

from crowdveil.model.manifest import Leakage
from crowdveil.model.period import DAY, HOUR, Period
from crowdveil.model.rounding import figure_above


def guessing_limit(epsilon: float, delta: float) -> str:
    """At even odds, no test between two neighbours is right more often than (e^ε + δ)/(e^ε + 1)."""
    odds = math.exp(min(epsilon, 50))
    percent = math.ceil(100 * (odds + delta) / (odds + 1))
    if percent > 99:
        return "could be right nearly every time"
    return f"is right at most {percent} times in 100"


def leakage_in_words(leakage: Leakage) -> str:
    about = {"bound": "at most", "filtered": "about", "estimated": "an estimated"}[leakage.kind]
    whom = {
        "anyone": "any one person at all",
        "prior": "any one person who moves as someone in the prior did",
        "average": "a person who moves as the prior's people did on average",
    }[leakage.worst_user_of]
    restless = ". Someone who moves more than the others can leak several times that"
    return (
        f"{about} {figure_above(leakage.aggregate_bits_per_step)} bits a step on the counts, if "
        f"they move as the prior did, and {about} "
        f"{figure_above(leakage.worst_user_bits_per_step)} on {whom}"
        + (", beyond what the others' movements say" if leakage.kind == "bound" else "")
        + (restless if leakage.worst_user_of == "average" else "")
    )


def step_in_words(period: Period) -> str:
    """Such as "hour" or "15 minutes", to follow "each"."""
    seconds = period.step_seconds
    size, name = next(
        (size, name)
        for size, name in ((DAY, "day"), (HOUR, "hour"), (60, "minute"))
        if seconds % size == 0
    )
    return name if seconds == size else f"{seconds // size} {name}s"


def period_in_words(period: Period) -> str:
    first, end = period.local(period.start), period.local(period.end)
    if first.hour or first.minute or end.hour or end.minute:
        return f"{first.day} {first:%B %Y, %H:%M} to {end.day} {end:%B %Y, %H:%M}"
    last = period.local(period.end - 1)
    if first.date() == last.date():
        return f"{first.day} {first:%B %Y}"
    opening = f"{first:%B}" if first.year == last.year else f"{first:%B %Y}"
    return f"{first.day} {opening} to {last.day} {last:%B %Y}"


def cells_in_words(label: str) -> str:
    if label.startswith("h3:"):
        return f"hexagons (H3 resolution {label.removeprefix('h3:')})"
    if label in ("zones", "places"):
        return label
    size = label.rstrip("degkm")
    unit = label.removeprefix(size)
    return f"cells of {size}{'°' if unit == 'deg' else ' ' + unit}"


def chosen_in_words(options: list[str]) -> str:
    """Such as "area and period were", to follow "The"."""
    names = {"bbox": "area", "grid": "cell size", "start": "period", "end": "period"}
    *others, last = dict.fromkeys(names[option] for option in options)
    return f"{', '.join(others)} and {last} were" if others else f"{last} was"
