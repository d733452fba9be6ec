"""What a count counts."""

from enum import StrEnum

from crowdveil.model.errors import InputError


class Counted(StrEnum):
    PEOPLE = "people"  # each once in a step, where they were last seen
    EVENTS = "events"  # every row, such as a case or a pickup

    @property
    def capped(self) -> str:
        """What a cap limits."""
        return "steps" if self is Counted.PEOPLE else "events"

    @classmethod
    def parse(cls, text: str) -> "Counted":
        try:
            return cls(text)
        except ValueError:
            raise InputError(f"--count must be people or events, not {text!r}.") from None
