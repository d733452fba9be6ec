"""The table of methods. A line here offers a statistic, and enrols it in the replay test."""

from collections.abc import Callable
from dataclasses import dataclass

from crowdveil.estimate.from_counts import CountsEstimate
from crowdveil.estimate.protocol import Estimate
from crowdveil.kernel import Rule
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.period import Period
from crowdveil.model.publication import Measured, MeasuredPart, measured_parts
from crowdveil.statistics.counts import People
from crowdveil.statistics.events import Events


@dataclass(frozen=True)
class Method:
    statistic: type[People]
    estimator: Callable[[list[MeasuredPart], Grid, Period], Estimate]

    @property
    def counts_rows(self) -> bool:
        return self.statistic.rule is Rule.EVERY


METHODS = {
    "people": Method(People, CountsEstimate),
    "events": Method(Events, CountsEstimate),
}


def method_of(count: str) -> Method:
    if count not in METHODS:
        raise InputError(f"--count must be {' or '.join(METHODS)}, not {count!r}.")
    return METHODS[count]


def estimate_counts(measured: Measured, grid: Grid, period: Period) -> Estimate:
    """The same inputs always give the same estimate."""
    terms = measured.terms
    if terms.mechanism == "dp":
        parts = measured_parts(terms, measured.measurements, period)
        return method_of(terms.counted).estimator(parts, grid, period)
    from crowdveil.leakage.estimates import estimate_from_model  # It loads much of SciPy.

    return estimate_from_model(measured, period)
