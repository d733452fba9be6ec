"""What a guarantee protects."""

from enum import StrEnum

import numpy as np

from crowdveil.model.arrays import Ints
from crowdveil.model.errors import InputError
from crowdveil.model.period import Period


class Unit(StrEnum):
    """Neighbouring inputs differ by all the rows of one of these."""

    PERSON = "person"
    PERSON_DAY = "person-day"
    TRIP = "trip"

    @classmethod
    def parse(cls, text: str) -> "Unit":
        try:
            return cls(text)
        except ValueError:
            raise InputError(f"--unit must be person, person-day or trip, not {text!r}.") from None

    def span_of_step(self, period: Period) -> Ints:
        """Numbers the spans of time that split an id into units, and gives each step's."""
        if self is not Unit.PERSON_DAY:
            return np.zeros(period.steps, np.int64)
        if period.straddles_midnight:
            # One day's rows could then move the person's place in a step of the day before.
            raise InputError(
                f"With --unit person-day every step must lie inside one local day, and --every "
                f"{period.every} crosses midnight in {period.zone.key}. Use --every 1d or a step "
                "shorter than a day, which crowdveil totals can sum, or --unit person."
            )
        return period.day_of_step

    def most_steps(self, period: Period) -> int:
        """The most steps that one unit can be present in."""
        return int(np.bincount(self.span_of_step(period)).max())

    def called(self, noun: str) -> str:
        """Such as `vehicle` or `vehicle-day`."""
        return f"{noun}-day" if self is Unit.PERSON_DAY else noun
