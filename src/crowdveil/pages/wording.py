"""Areas, periods and guarantees in plain words."""

import math
import re
from datetime import datetime
from decimal import ROUND_HALF_UP, Decimal

from crowdveil.model.manifest import AreaRecord, Leakage
from crowdveil.model.period import DAY, WHOLE, Period
from crowdveil.model.rounding import figure_above

_PLURALS = {"person": "people", "child": "children", "aircraft": "aircraft"}
_STEPS = {"m": "minute", "min": "minute", "h": "hour", "d": "day", "w": "week", "mo": "month"}
_CELLS = {"zones": "zone", "places": "place"}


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


def about(count: float) -> str:
    """Rounded once, and just as `assets/numbers.js` does."""
    unit = Decimal("0.1" if count < 10 else "1")
    return f"{Decimal(f'{count:.9f}').quantize(unit, ROUND_HALF_UP):,}".removesuffix(".0")


def likely(low: float, high: float) -> str:
    return f"likely {about(low)} to {about(high)}"


def plural(noun: str) -> str:
    if noun.lower() in _PLURALS:
        return _PLURALS[noun.lower()]
    stem = re.sub(r"(?<=[^aeiou])y$", "ie", noun)
    return stem + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else plural(noun)}"


def listed(items: list[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def step_in_words(every: str, steps: int = 1) -> str:
    """Such as "hour" or "15 minutes", to follow "each"."""
    if every == WHOLE:
        return "period"
    unit = every.lstrip("0123456789")
    number, name = steps * int(every.removesuffix(unit)), _STEPS[unit]
    for small, large, ratio in (("minute", "hour", 60), ("hour", "day", 24)):
        if name == small and number % ratio == 0:
            number, name = number // ratio, large
    return name if number == 1 else f"{number} {name}s"


def moment_in_words(period: Period, step: int, steps: int = 1) -> str:
    """When some steps begin, or for weeks and months what they cover."""
    start, end = (int(period.edges[min(each, period.steps)]) for each in (step, step + steps))
    first = period.local(start)
    if period.every == "1mo" and steps == 1 and first.day == period.local(end).day == 1:
        return f"{first:%B %Y}"
    if period.every == WHOLE or end - start > 1.5 * DAY:
        return dates_in_words(first, period.local(end))
    clock = ", %H:%M" if first.hour or first.minute or period.step_seconds * steps % DAY else ""
    return f"{first:%A} {first.day} {first:%B %Y{clock}}"


def period_in_words(period: Period) -> str:
    return dates_in_words(period.local(period.start), period.local(period.end))


def dates_in_words(first: datetime, end: datetime) -> str:
    if first.hour or first.minute or end.hour or end.minute:
        return f"{first.day} {first:%B %Y, %H:%M} to {end.day} {end:%B %Y, %H:%M}"
    last = datetime.fromordinal(end.toordinal() - 1)
    if first.date() == last.date():
        return f"{first.day} {first:%B %Y}"
    opening = f"{first:%B}" if first.year == last.year else f"{first:%B %Y}"
    return f"{first.day} {opening} to {last.day} {last:%B %Y}"


def area_in_words(area: AreaRecord) -> str:
    """The line under a heading."""
    dates = dates_in_words(*map(datetime.fromisoformat, (area.start, area.end)))
    kind = "hexagon" if area.grid.startswith("h3:") else _CELLS.get(area.grid, "cell")
    step = f" · each {step_in_words(area.every)}" * (area.steps > 1)
    return f"{dates} · {counted(area.cells, kind)}{step} · times in {area.tz}"


def chosen_in_words(options: list[str]) -> str:
    """Such as "area and period were", to follow "The"."""
    names = {"bbox": "area", "grid": "cell size", "start": "period", "end": "period"}
    names["every"] = "step"
    chosen = list(dict.fromkeys(names[option] for option in options))
    return f"{listed(chosen)} {'were' if chosen[1:] else 'was'}"
