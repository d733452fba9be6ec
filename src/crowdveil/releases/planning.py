"""What a release will be like, before any data is read."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Real

from crowdveil.estimate.changes import smallest_crowd
from crowdveil.model.area import Area, unpack, with_step
from crowdveil.model.display import Facts
from crowdveil.model.errors import InputError
from crowdveil.model.measurement import Noise
from crowdveil.model.rounding import figure_above
from crowdveil.releases.caveats import MUCH_QUIETER
from crowdveil.releases.methods import method_of
from crowdveil.releases.request import Asked
from crowdveil.statistics.area import cell_size

_STEPS = ("5m", "15m", "30m", "1h", "2h", "3h", "6h", "12h", "1d", "1w", "1mo", "all")


@dataclass(frozen=True, repr=False, kw_only=True)
class Plan(Facts):
    """What to expect. Without `max_steps` it is the worst case, in which every step is kept.

    Events have no such worst case: without `max_steps` the plan is for one event in each unit.
    """

    area: Area
    count: str = "people"
    epsilon: float
    delta: float
    unit: str
    epsilon_whole_period: float
    max_steps: int
    noise_sd: float  # of each count, before estimation
    smallest_crowd: dict[int, int]  # people in one cell that show 9 times in 10, by steps stayed
    noise_sd_by_cap: dict[int, float]  # if `max_steps` were given as each of these
    advice: list[str]
    error: float | None = None  # that was asked for
    every: str | None = None  # the finest step that reaches it, if ε was given too
    grid: str | None = None  # and the finest cells

    def _title(self) -> str:
        return "Plan (no data was read)"

    def _facts(self) -> dict[str, str]:
        who = "people" if self.count == "people" else f"{self.count} a step"
        pairs = method_of(self.count).command == "flows"
        where = "pair over the period" if pairs else "cell and step"
        crowds = (
            f"{people:,} {who} for {steps} step{'s' * (steps > 1)}"
            for steps, people in self.smallest_crowd.items()
        )
        caps = (f"{cap:,}: {sd:,.1f}" for cap, sd in self.noise_sd_by_cap.items())
        answer = f"needs ε = {figure_above(self.epsilon)}"
        if self.every:
            answer = f"is reached with --every {self.every} and --grid {self.grid}, or coarser"
        return {
            **({f"An error of {self.error:g}": answer} if self.error else {}),
            "Area": str(self.area),
            "Guarantee": f"ε = {figure_above(self.epsilon)}, δ = {self.delta:g} per {self.unit}",
            "Whole period": f"ε = {figure_above(self.epsilon_whole_period)} per "
            + self.unit.removesuffix("-day"),
            "Noise": f"standard deviation {self.noise_sd:,.1f} in each {where}, at a cap of "
            f"{self.max_steps:,}",
            "Noise by --max-steps": "; ".join(caps),
            **({} if pairs else {"Smallest sudden crowd": f"{', or '.join(crowds)}, in one cell"}),
            **{f"Note {number}": note for number, note in enumerate(self.advice, 1)},
        }


def planned(area: Area, asked: Asked) -> Plan:
    grid, period = unpack(area)
    rows, max_steps = asked.method.statistic.capped, asked.max_steps
    pairs = asked.method.command == "flows"
    events = rows != "steps" and not asked.method.rule.dwells
    assumed = 1 if events and max_steps is None else max_steps

    def forecast(cap: int, given: int | None, delta: float = asked.delta) -> Noise:
        return replace(asked, max_steps=given, delta=delta).counting(grid, period).forecast(cap)

    chosen = replace(asked, max_steps=assumed).counting(grid, period)
    most, stated = chosen.most, chosen.price.guarantee
    cap = min(assumed or most, most)
    noise = forecast(cap, assumed)
    advice = ["Patterns that repeat from day to day come out far more accurately than the noise."]
    advice *= period.steps > 1 and not pairs
    if asked.by:
        advice.append("Each value of the breakdown gets this noise, within the one budget.")
    if events and max_steps is None:
        advice.append(
            f"The cap will be chosen privately, and this plan is for one {rows[:-1]} in each unit. "
            "With more, the noise grows at least as the root of the cap, and at most as shown."
        )
    elif max_steps is None and most > 1:
        advice.append("The cap will be chosen privately. The noise is less if it comes out lower.")
    pure = replace(asked, max_steps=assumed, delta=0).counting(grid, period)
    if (quieter := _sd(pure.forecast(cap))) < MUCH_QUIETER * _sd(noise):
        whole = pure.price.guarantee.epsilon_whole_period
        advice.append(
            f"With --delta 0 the noise is {quieter:,.1f}, but ε over the whole period is "
            f"{figure_above(whole)} in place of {figure_above(stated.epsilon_whole_period)}."
        )
    if asked.delta and noise.distribution == "discrete_laplace":
        gaussian = chosen.budget.forecast(Fraction(1), cap, cap ** (1 + events))
        advice.append(
            "This is Laplace noise. With a ledger, in appended days, or if there are too few units "
            f"for it to tell from none, it is Gaussian and at least {_sd(gaussian):,.1f}."
        )
    others = {1, 3, 10, 30, cap} if events else {1, max(most // 8, 1), max(most // 2, 1), most}

    def kept(steps: int) -> int:
        """The events of a burst come from different units, so the cap drops none of them."""
        return steps if events else min(steps, cap)

    return Plan(
        area=area,
        count=asked.count,
        epsilon=stated.epsilon,
        delta=stated.delta,
        unit=stated.unit.value,
        epsilon_whole_period=stated.epsilon_whole_period,
        max_steps=cap,
        noise_sd=_sd(noise),
        smallest_crowd={
            steps: smallest_crowd(noise, grid.size * period.steps, steps, kept(steps))
            for steps in (1, 3)
            if steps <= period.steps and not pairs
        },
        noise_sd_by_cap={other: _sd(forecast(other, other)) for other in sorted(others)},
        advice=advice,
    )


def planned_for(error: float, area: Area, asked: Asked, people: int | None) -> Plan:
    """At the least ε whose noise is within the error, or with a given ε in the finest steps."""
    if not (isinstance(error, Real) and 0 < error < math.inf):
        raise InputError(f"--error must be a positive number of people, such as 5, not {error!r}.")
    if asked.epsilon is not None and (finest := _finest(error, area, asked, people)):
        return finest
    planned(area, replace(asked, epsilon=1))  # It refuses whatever else is wrong.
    fails, enough = 1e-4, 1e6
    while enough > fails * 1.001:
        middle = math.sqrt(fails * enough)
        reached = _reaching(error, area, replace(asked, epsilon=middle))
        fails, enough = (fails, middle) if reached else (middle, enough)
    epsilon = float(figure_above(enough).replace(",", ""))
    plan = replace(planned(area, replace(asked, epsilon=epsilon)), error=error)
    if asked.epsilon is not None:
        plan.advice.insert(0, f"At ε = {asked.epsilon:g} no step reaches it, on any grid.")
    return plan


def _finest(error: float, area: Area, asked: Asked, people: int | None) -> Plan | None:
    """A count's noise grows with the steps that a unit can be in, and not with the cells."""
    planned(area, asked)
    for every in _STEPS:
        with suppress(InputError):  # There are too many steps.
            if plan := _reaching(error, with_step(area, every), asked):
                break
    else:
        return None
    grid, _ = unpack(area)
    size, note = grid.label, "The noise is the same on any grid. --people gives the finest of use."
    if people:
        size = cell_size(grid.box, max(people / error, 1))
        note = f"In smaller cells, {people:,} people would average less than the error."
    return replace(plan, error=error, every=every, grid=size, advice=[note, *plan.advice])


def _reaching(error: float, area: Area, asked: Asked) -> Plan | None:
    try:
        plan = planned(area, asked)
    except InputError:  # The noise is too large to draw, or a step is too long for the unit.
        return None
    return plan if plan.noise_sd <= error else None


def _sd(noise: Noise) -> float:
    return math.sqrt(noise.variance)
