"""What a stay, a night and a breakdown are taken to be. They are public, and recorded."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import time
from functools import cached_property

from crowdveil.model.errors import InputError
from crowdveil.model.period import DAY, HOUR

OTHER = "other"
MOST_VALUES = 100
WORKING_HOURS = time(9), time(17)  # from Monday to Friday
USUAL = {"stay": "15m", "stay_radius": "200m", "night": "20:00-06:00"}


@dataclass(frozen=True)
class Definitions:
    """As they were typed. Those that a statistic has no use for are None."""

    breakdown: str | None = None  # such as mode=bus,tram
    stay: str | None = None
    stay_radius: str | None = None
    night: str | None = None

    def __post_init__(self) -> None:
        _ = self.meaning

    @property
    def meaning(self) -> dict[str, object]:
        """By option, the same however it was spelled."""
        return {
            "by": (self.column, self.by),
            "stay": self.stay_seconds,
            "stay_radius": self.stay_metres,
            "night": self.night_times,
        }

    @property
    def column(self) -> str | None:
        return self.breakdown and self.breakdown.partition("=")[0].strip()

    @cached_property
    def by(self) -> tuple[str, ...]:
        """The values of the breakdown, ending in the one that takes the rest."""
        if self.breakdown is None:
            return ()
        listed = unicodedata.normalize("NFC", self.breakdown).partition("=")[2].split(",")
        values = [value.strip() for value in listed if value.strip().lower() != OTHER]
        distinct = len({value.lower() for value in values if value})
        if not (self.column and 0 < distinct == len(values) <= MOST_VALUES):
            raise InputError(
                f"--by {self.breakdown!r} must be a column and from 1 to {MOST_VALUES} different "
                "values, such as mode=bus,tram. They are published, so they are never taken from "
                "the data."
            )
        return *values, OTHER

    @property
    def stay_seconds(self) -> float:
        units = {"s": 1, "m": 60, "min": 60, "h": HOUR, "d": DAY}
        return _amount(self.stay, "stay", units, 0, 366 * DAY, "0, or a duration such as 15m or 2h")

    @property
    def stay_metres(self) -> float:
        wanted = "a length from 1m to 1000km, such as 200m"
        return _amount(self.stay_radius, "stay_radius", {"m": 1, "km": 1000}, 1, 1e6, wanted)

    @property
    def night_times(self) -> tuple[time, time]:
        clock = r"\s*([01]?\d|2[0-4])(?::([0-5]\d))?\s*"
        text = USUAL["night"] if self.night is None else self.night
        if match := re.fullmatch(f"{clock}[-\u2013]{clock}", text):
            dusk, dawn = (time(int(match[at]) % 24, int(match[at + 1] or 0)) for at in (1, 3))
            if dusk != dawn:
                return dusk, dawn
        raise InputError(f"--night must be two local times, such as 20:00-06:00, not {text!r}.")


def _amount(
    text: str | None, name: str, units: dict[str, int], least: float, most: float, wanted: str
) -> float:
    typed = (USUAL[name] if text is None else text).strip().lower()
    match = re.fullmatch(rf"(\d+\.?\d*|\.\d+)\s*({'|'.join(units)})", typed)
    amount = float(match[1]) * units[match[2]] if match else 0 if typed == "0" else -1
    if not least <= amount <= most:
        raise InputError(f"--{name.replace('_', '-')} must be {wanted}, not {text!r}.")
    return amount
