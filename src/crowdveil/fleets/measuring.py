"""What is measured for the location entropy of one or two fleets.

A unit may be in both fleets. Within one input its id shows that, and it gets half of each fleet's
bound. Two inputs need not agree on ids, so their sums are stacked, as if any unit were in both.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

from crowdveil.fleets.limit_choice import choose_limit, ladder, scale_factor
from crowdveil.fleets.manifest import Bound, FleetTerms, Form
from crowdveil.kernel import Budget, Contributions, Price, Rule, Session, stacked
from crowdveil.model.arrays import Ints
from crowdveil.model.axis import Axis
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import NoiseRecord
from crowdveil.model.measurement import Measurement
from crowdveil.model.period import Period
from crowdveil.model.unit import Unit

ENTROPY_WEIGHT = 1024  # one nat, in the measured integers
_ROOM = {1: 2**20, 2: 2**28}  # for a unit's weighted term, by the power of the norm
_MOST_SAMPLED = 4096  # pairs, where the cap on the entropy of visits is chosen
# In percent; the entropy or the counts get the rest. Stays are summed over days, which costs
# person-days much more over the whole period, so those get less.
_PERCENT = {"sizes": 3, "lengths": 3, "stays": 62}
_PERCENT_OVER_DAYS = {"sizes": 1, "lengths": 1, "stays": 20}


@dataclass(frozen=True)
class LocationEntropy:
    grid: Grid
    period: Period
    budget: Budget
    unit: Unit
    form: Form
    max_steps: int | None
    max_visits: int | None

    def __post_init__(self) -> None:
        # Refuses a budget too small to draw noise for, before anything is read or charged.
        cap, step = self.max_steps or _MOST_SAMPLED, 5 * ENTROPY_WEIGHT
        room = _ROOM[self._power]
        largest = (cap * step, cap * step**2) if self.form == "visits" else (room, room)
        self.budget.forecast(Fraction(1, 3 if self.form == "visits" else 12), *largest)

    @cached_property
    def price(self) -> Price:
        """The counts and the entropy keep the days apart, and the rest are sums over all days."""
        days = int(self.unit.span_of_step(self.period)[-1]) + 1
        return Price.of(self.budget, self.unit, [days], Fraction(sum(self._shares.values())))

    def measure(self, session: Session) -> FleetTerms:
        inputs = session.contributions(self.grid, self.period, self._rule)
        session.require_someone(lambda: stacked([rows.units(_fleet(rows)) for rows in inputs]))
        shares = {name: share * session.left for name, share in self._shares.items()}
        if self.form == "visits":
            bounds = {"entropy": self._measure_entropy(inputs, session, shares)}
        else:
            shares["counts"] = session.left - sum(shares.values())
            bounds = {"counts": self._measure_sum("counts", "sizes", inputs, session, shares)}
            if "stays" in shares:
                bounds["stays"] = self._measure_sum("stays", "lengths", inputs, session, shares)
        return FleetTerms(
            privacy=session.guarantee,
            cap_chosen_privately=self.max_steps is None,
            bounds=bounds,
            budget_split={name: float(share) for name, share in session.shares.items()},
            noise={name: NoiseRecord.of(made) for name, made in session.measurements.items()},
        )

    def _measure_sum(
        self,
        name: str,
        norms_name: str,
        inputs: Sequence[Contributions],
        session: Session,
        shares: dict[str, Fraction],
    ) -> list[Bound]:
        """`counts` has 1 for each step and cell of a unit, and `stays` adds up its steps."""
        power, room, stays = self._power, _ROOM[self._power], name == "stays"
        over, given = inputs[0].axes[stays:2], None if stays else self.max_steps
        longest = self.unit.most_steps(self.period) ** (power - 1) if stays else 1
        rungs = ladder(min(int(self._sizes[-1]) * longest, room), given)
        votes = stacked([rows.histogram(_fleet(rows), rungs, over, power) for rows in inputs])
        norms = session.measure(norms_name, votes, shares[norms_name])
        noise = self.budget.forecast(shares[name], len(inputs), len(inputs)).scale
        spared = noise * math.sqrt(math.prod(axis.size for axis in over))
        bounds = []
        for noisy in norms.noisy:
            limit = min(given or choose_limit(noisy, norms.noise, rungs, spared), room)
            weight = room // limit if power == 1 else math.isqrt(room // limit)
            factor = scale_factor(noisy, norms.noise, rungs, limit, power)
            bounds.append(Bound(limit=limit, weight=weight, scale_factor=factor))
        sums, each = [], len(bounds) // len(inputs)
        for number, rows in enumerate(inputs):
            own, fleet = bounds[number * each :][:each], _fleet(rows)
            limits, weights = [b.limit for b in own], [b.weight for b in own]
            sums.append(rows.weighted(over, limits, weights, power, fleet).sum(fleet, *over))
        session.measure(name, stacked(sums), shares[name])
        return bounds

    def _measure_entropy(
        self, inputs: Sequence[Contributions], session: Session, shares: dict[str, Fraction]
    ) -> list[Bound]:
        cap, fleets = self.max_steps, sum(_fleet(rows).size for rows in inputs)
        if cap is None:
            votes = [rows.once_each().histogram(_fleet(rows), self._sizes) for rows in inputs]
            sizes = session.measure("sizes", stacked(votes), shares["sizes"])
            cap = min(max(self._cap_from(sizes, session.left), fleets), _MOST_SAMPLED)
        assert self.max_visits is not None
        sums = [
            rows.entropy((_fleet(rows), *rows.axes[:2]), cap, self.max_visits, ENTROPY_WEIGHT)
            for rows in inputs
        ]
        session.measure("entropy", stacked(sums), session.left)
        return [Bound(limit=cap, weight=ENTROPY_WEIGHT, scale_factor=1.0)] * fleets

    def _cap_from(self, sizes: Measurement, share: Fraction) -> int:
        noise = self.budget.forecast(share, 1, 1).scale
        spared = noise * math.sqrt(self.grid.size * self.period.steps)
        return max(choose_limit(row, sizes.noise, self._sizes, spared) for row in sizes.noisy)

    @cached_property
    def _shares(self) -> dict[str, Fraction]:
        """Of the sums over all days."""
        percents = _PERCENT_OVER_DAYS if self.unit.span_of_step(self.period)[-1] else _PERCENT
        if self.form == "visits":
            names = ["sizes"] if self.max_steps is None else []
        else:
            names = list(percents) if self.period.steps > 1 else ["sizes"]
        return {name: Fraction(percents[name], 100) for name in names}

    @property
    def _rule(self) -> Rule:
        return Rule.DISTINCT if self.form == "visits" else Rule.ANY

    @property
    def _power(self) -> Literal[1, 2]:
        """Laplace noise needs the L1 norm bounded, and Gaussian noise the L2 norm."""
        return 1 if self.budget.is_pure else 2

    @cached_property
    def _sizes(self) -> Ints:
        return ladder(min(2 * self.grid.size * self.unit.most_steps(self.period), 2**17))


def _fleet(rows: Contributions) -> Axis:
    return rows.axes[2]
