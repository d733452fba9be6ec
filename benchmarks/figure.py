"""One measured number, and its target if it has one."""

from dataclasses import dataclass

REPEATS = 20


@dataclass
class Figure:
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    def __post_init__(self):
        self.value = float(self.value)

    def __str__(self):
        bounds = {"≥": self.at_least, "≤": self.at_most}
        target = ", ".join(f"{sign} {end:.4g}" for sign, end in bounds.items() if end is not None)
        too_low = self.at_least is not None and self.value < self.at_least
        too_high = self.at_most is not None and self.value > self.at_most
        verdict = "MISSED" if too_low or too_high else "met" if target else ""
        return f"{self.name} | {self.value:,.4g} | {target} | {verdict}"
