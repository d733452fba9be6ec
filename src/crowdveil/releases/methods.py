"""The table of methods. A line here offers a statistic, and enrols it in the replay test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from crowdveil.estimate.flows import FlowsEstimate
from crowdveil.estimate.from_counts import CountsEstimate
from crowdveil.estimate.protocol import Estimate
from crowdveil.estimate.together import Together, apart
from crowdveil.kernel import Rule
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Terms
from crowdveil.model.period import WHOLE, Period
from crowdveil.model.publication import Measured, measured_parts
from crowdveil.statistics.counts import People
from crowdveil.statistics.events import Events
from crowdveil.statistics.flows import Commutes, Flows
from crowdveil.statistics.homes import Homes
from crowdveil.statistics.trip_ends import Arrivals, Departures
from crowdveil.statistics.visitors import Visitors


@dataclass(frozen=True)
class Method:
    """The estimator of counts is given all appended parts, and that of flows one at a time."""

    statistic: type[People | Flows]
    estimator: Callable[..., Any] = CountsEstimate

    @property
    def rule(self) -> Rule:
        return self.statistic.rule

    @property
    def command(self) -> str:
        return "release" if len(self.rule.places) == 1 else "flows"

    @property
    def usual_step(self) -> str:
        return WHOLE if self.rule.dwells or self.command == "flows" else "1h"

    @property
    def adds_up(self) -> bool:
        """Whether nothing is counted twice in a sum over steps."""
        return self.rule is Rule.EVERY or self.rule.travels

    @property
    def definitions(self) -> tuple[str, ...]:
        """The options that say what it counts."""
        return ("stay", "stay_radius") * self.rule.travels + ("night",) * self.rule.dwells


METHODS = {
    "people": Method(People),
    "events": Method(Events),
    "visitors": Method(Visitors),
    "departures": Method(Departures),
    "arrivals": Method(Arrivals),
    "homes": Method(Homes),
    "flows": Method(Flows, FlowsEstimate),
    "commutes": Method(Commutes, FlowsEstimate),
}


def method_of(count: str, command: str | None = None) -> Method:
    """Of those that `command` publishes, if one is named."""
    known = [name for name, method in METHODS.items() if command in (None, method.command)]
    if count not in known:
        other = f" For {count}, use crowdveil {METHODS[count].command}." if count in METHODS else ""
        raise InputError(f"--count must be one of {', '.join(known)}, not {count!r}.{other}")
    return METHODS[count]


def estimate_values(measured: Measured, grid: Grid, period: Period) -> list[Estimate]:
    """One for each value of a breakdown, or just one. The same inputs always give the same."""
    terms = measured.terms
    if terms.mechanism != "dp":
        from crowdveil.leakage.estimates import estimate_from_model  # It loads much of SciPy.

        return [estimate_from_model(measured, period)]
    parts = measured_parts(terms, measured.measurements, period)
    each = zip(*map(apart, parts), strict=True) if terms.by_value else [parts]
    return [method_of(terms.counted).estimator(own, grid, period) for own in each]


def estimate_counts(measured: Measured, grid: Grid, period: Period) -> Estimate:
    return whole_of(estimate_values(measured, grid, period), measured.terms)


def whole_of(values: Sequence[Estimate], terms: Terms) -> Estimate:
    error = max((part.scale_error for part in terms.parts), default=terms.scale_error)
    return values[0] if len(values) == 1 else Together(values, error)
