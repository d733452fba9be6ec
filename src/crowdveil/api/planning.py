"""`plan`: what a release will be like, before any data is read."""

import math
from dataclasses import dataclass

from crowdveil.api.counting import warn_if_days_are_utc
from crowdveil.estimate.crowds import smallest_crowd
from crowdveil.mechanisms.capped_counts import CappedCounts
from crowdveil.mechanisms.capped_events import CappedEvents
from crowdveil.model.area import Area, unpack
from crowdveil.model.counted import Counted
from crowdveil.model.display import Facts
from crowdveil.model.measurement import Noise
from crowdveil.model.rounding import figure_above
from crowdveil.model.unit import Unit
from crowdveil.privacy.accounting import Budget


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

    def _title(self) -> str:
        return "Plan (no data was read)"

    def _facts(self) -> dict[str, str]:
        who = "people" if self.count == Counted.PEOPLE else "events a step"
        crowds = (
            f"{people:,} {who} for {steps} step{'s' * (steps > 1)}"
            for steps, people in self.smallest_crowd.items()
        )
        caps = (f"{cap:,}: {sd:,.1f}" for cap, sd in self.noise_sd_by_cap.items())
        return {
            "Area": str(self.area),
            "Guarantee": f"ε = {figure_above(self.epsilon)}, δ = {self.delta:g} per {self.unit}",
            "Whole period": f"ε = {figure_above(self.epsilon_whole_period)} per person",
            "Noise": f"standard deviation {self.noise_sd:,.1f} in each cell and step, at a cap of "
            f"{self.max_steps:,}",
            "Noise by --max-steps": "; ".join(caps),
            "Smallest sudden crowd": f"{', or '.join(crowds)}, in one cell",
            **{f"Note {number}": note for number, note in enumerate(self.advice, 1)},
        }


def plan(
    area: Area,
    *,
    count: str = "people",
    epsilon: float,
    delta: float = 1e-6,
    unit: str = "person",
    max_steps: int | None = None,
) -> Plan:
    """The noise to expect and the smallest crowd that would show. The arguments are `release`'s."""
    grid, period = unpack(area)
    budget, protected = Budget.checked(epsilon, delta), Unit.parse(unit)
    events = Counted.parse(count) is Counted.EVENTS

    def mechanism(cap: int | None, budget: Budget = budget) -> CappedCounts:
        return (CappedEvents if events else CappedCounts)(period, grid.size, budget, protected, cap)

    assumed = 1 if events and max_steps is None else max_steps
    chosen = mechanism(assumed)
    warn_if_days_are_utc(area, protected)
    most = chosen.most_steps
    cap = min(assumed or most, most)
    noise = chosen.counts_noise(cap)
    advice = ["Patterns that repeat from day to day come out far more accurately than the noise."]
    if events and max_steps is None:
        advice.append(
            "The cap will be chosen privately, and this plan is for one event in each unit. With "
            "more, the noise grows at least as the root of the cap, and at most as shown."
        )
    elif max_steps is None and most > 1:
        advice.append("The cap will be chosen privately. The noise is less if it comes out lower.")
    if mechanism(assumed, Budget(budget.epsilon, 0)).counts_noise(cap).variance < noise.variance:
        advice.append("With this cap, --delta 0 gives less noise and a stronger guarantee.")
    others = {1, 3, 10, 30, cap} if events else {1, max(most // 8, 1), max(most // 2, 1), most}

    def kept(steps: int) -> int:
        """The events of a burst come from different units, so the cap drops none of them."""
        return steps if events else min(steps, cap)

    return Plan(
        area=area,
        count=count,
        epsilon=budget.epsilon,
        delta=budget.delta,
        unit=protected.value,
        epsilon_whole_period=chosen.guarantee().epsilon_whole_period,
        max_steps=cap,
        noise_sd=_sd(noise),
        smallest_crowd={
            steps: smallest_crowd(noise, grid.size * period.steps, steps, kept(steps))
            for steps in (1, 3)
            if steps <= period.steps
        },
        noise_sd_by_cap={
            other: _sd(mechanism(other).counts_noise(other)) for other in sorted(others)
        },
        advice=advice,
    )


def _sd(noise: Noise) -> float:
    return math.sqrt(noise.variance)
