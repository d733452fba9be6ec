"""What a release will be like, before any data is read."""

import math
from dataclasses import dataclass, replace

from crowdveil.estimate.changes import smallest_crowd
from crowdveil.model.area import Area, unpack
from crowdveil.model.display import Facts
from crowdveil.model.measurement import Noise
from crowdveil.model.rounding import figure_above
from crowdveil.releases.methods import method_of
from crowdveil.releases.request import Asked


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
        who = "people" if self.count == "people" else f"{self.count} a step"
        pairs = method_of(self.count).command == "flows"
        where = "pair over the period" if pairs else "cell and step"
        crowds = (
            f"{people:,} {who} for {steps} step{'s' * (steps > 1)}"
            for steps, people in self.smallest_crowd.items()
        )
        caps = (f"{cap:,}: {sd:,.1f}" for cap, sd in self.noise_sd_by_cap.items())
        return {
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
    if forecast(cap, assumed, 0).variance < noise.variance:
        advice.append("With this cap, --delta 0 gives less noise and a stronger guarantee.")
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


def _sd(noise: Noise) -> float:
    return math.sqrt(noise.variance)
