"""What an analyst asks of a query's accuracy, and the answer that comes back."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from fractions import Fraction
from numbers import Real
from typing import Self

from crowdveil.model.display import Facts
from crowdveil.model.errors import InputError
from crowdveil.model.manifest import MEANINGFUL_EPSILON
from crowdveil.model.rounding import as_typed, figure_above
from crowdveil.queries.certificate import Interval


@dataclass(frozen=True, repr=False, kw_only=True)
class Answer(Facts):
    """The answer to a query, which may be published.

    The chance that it is certified and yet misses the requested error is at most 1 − `confidence`.
    That is a share of all answers, and not of the certified ones alone.
    """

    statistic: str  # count, sum or mean
    answer: float | None  # None, as is the interval, if the request was infeasible
    low: float | None
    high: float | None
    certified: bool
    relative_error: float | None  # what the interval allows, or the nearest feasible; or no bound
    requested_error: float
    confidence: float
    feasible: bool
    epsilon: float  # what the answer cost, in pure DP: 0 if the request was infeasible
    epsilon_needed: float | None  # to make an infeasible request feasible
    note: str
    protects: str | None = None  # the column, `@file`, `@folder` or `@row` that identified a unit

    def to_json(self) -> str:
        """Every field, as `query --json` prints it."""
        return json.dumps(asdict(self), indent=2, allow_nan=False)

    def _title(self) -> str:
        said = "Certified" if self.certified else "Not certified" if self.feasible else "Infeasible"
        weak = ". Its ε is too large to hide whether anyone is in the data: it only lists no ids."
        return said + weak * (self.epsilon > MEANINGFUL_EPSILON)

    def _facts(self) -> dict[str, str]:
        facts = {}
        if self.feasible:
            facts[self.statistic.capitalize()] = f"{self.answer:,.10g}"
            facts[f"{100 * self.confidence:.10g}% interval"] = (
                f"{self.low:,.10g} to {self.high:,.10g}"
            )
        error = self.relative_error
        kind = "at most" if self.feasible else "the nearest feasible is"
        reached = "no bound" if error is None else f"{kind} {figure_above(error)}"
        facts["Relative error"] = f"{reached}; {self.requested_error:g} was asked for"
        facts["Cost"] = f"ε = {figure_above(self.epsilon)}" if self.feasible else "nothing"
        if self.protects:
            facts["Cost"] += f" for each id in {self.protects}"
        return facts | ({"Note": self.note} if self.note else {})


@dataclass(frozen=True)
class Accuracy:
    """Numbers are read as the decimals that were typed, so that 0.3 of 10 is exactly 3."""

    error: Fraction
    confidence: float
    at_least: Fraction | None

    @classmethod
    def checked(cls, error: float | None, confidence: float, at_least: float | None) -> Self:
        if not (isinstance(error, Real) and 1e-12 <= error <= 1e12):
            given = "It is missing." if error is None else f"It is {error!r}."
            raise InputError(
                f"--relative-error must be a positive number, such as 0.05 for 5%. {given}"
            )
        if not (isinstance(confidence, Real) and 0 < confidence <= 1 - 1e-12):
            raise InputError(
                f"--confidence must lie between 0 and 1, such as 0.95, not {confidence!r}."
            )
        if at_least is not None and not (isinstance(at_least, Real) and 1e-100 < at_least < 1e100):
            raise InputError(
                f"--at-least must be a positive number, not {at_least!r}. Leave it out if no lower "
                "bound on the answer is public."
            )
        return cls(as_typed(error), float(confidence), as_typed(at_least) if at_least else None)

    @property
    def miss(self) -> float:
        return float(1 - as_typed(self.confidence))

    @property
    def options(self) -> dict[str, object]:
        """As part of a ledger's request."""
        bound = self.at_least and float(self.at_least)
        return {"error": float(self.error), "confidence": self.confidence, "at_least": bound}

    def refusal(
        self, statistic: str, epsilon: float, half_width: Callable[[float], Fraction]
    ) -> Answer | None:
        """The answer to an infeasible request, from public values alone. None if it is feasible."""
        if self.at_least is None or half_width(epsilon) <= self.error * self.at_least:
            return None
        too_small, enough = epsilon, 1e9
        while enough > too_small * (1 + 1e-7):
            middle = math.sqrt(too_small * enough)
            if half_width(middle) <= self.error * self.at_least:
                enough = middle
            else:
                too_small = middle
        nearest = _decimal_above(half_width(epsilon) / self.at_least)
        return Answer(
            statistic=statistic,
            answer=None,
            low=None,
            high=None,
            certified=False,
            relative_error=nearest,
            requested_error=float(self.error),
            confidence=self.confidence,
            feasible=False,
            epsilon=0.0,
            epsilon_needed=enough,
            note=f"The data were not read. Ask for a relative error of {figure_above(nearest)}, "
            f"or for ε = {figure_above(enough)}.",
        )

    def answer(
        self, statistic: str, interval: Interval, epsilon: float, *, sampled: bool = False
    ) -> Answer:
        """`sampled` says that people were left out at random, which the interval cannot cover."""
        counted = statistic == "count"
        error = interval.relative_error(self.at_least)
        if sampled or (counted and interval.answer < 0):
            error = None
        if counted:
            interval = interval.within(Fraction(0))
        certified = error is not None and error <= self.error
        if sampled:
            note = "It is of the people who were kept, not of everyone, so it is never certified."
        elif self.at_least is not None and interval.high < self.at_least:
            note = "The interval lies below the stated lower bound, which is probably wrong."
        else:
            note = "" if certified else "The budget is spent all the same."
        number: Callable[[Fraction], float] = math.floor if counted else float
        return Answer(
            statistic=statistic,
            answer=number(interval.answer),
            low=number(interval.low),
            high=number(interval.high),
            certified=certified,
            relative_error=None if error is None else _decimal_above(error),
            requested_error=float(self.error),
            confidence=self.confidence,
            feasible=True,
            epsilon=epsilon,
            epsilon_needed=None,
            note=note,
        )


def _decimal_above(value: Fraction) -> float:
    nearest = float(value)
    return nearest if as_typed(nearest) >= value else math.nextafter(nearest, math.inf)
