"""Trips between cells.

A unit's trips by pair, by each end and by distance are one vector, which is weighted down to one
limit and measured at once. So all of those sums are of the same weighted trips. Several steps get
a second vector, of the pairs by slice of time and of the ends and totals by step.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from numbers import Integral
from typing import ClassVar, Literal

import numpy as np

from crowdveil.kernel import Budget, Contributions, Price, Rule, Session
from crowdveil.model.arrays import Ints
from crowdveil.model.axis import Axis
from crowdveil.model.errors import InputError
from crowdveil.model.flow_views import Ruler, Views, slices_of
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Caps, Terms, TripVector
from crowdveil.model.measurement import Noise
from crowdveil.model.period import Period
from crowdveil.model.pooling import Pooling
from crowdveil.model.publication import Measured
from crowdveil.model.unit import Unit
from crowdveil.statistics.cap_choice import WEIGHT
from crowdveil.statistics.trip_limits import Norms, bulk, ladder

MOST_PAIRS = 36_000_000
MOST_PAIR_STEPS = 5_000_000_000
MOST_TRIPS = 100_000
_MOST_SLICED = 20_000_000  # pairs, over all slices of time
_PAIR = 16  # what a trip adds to its pair, so that it can add less to the other views
_HISTOGRAM, _LEAST_FOR_STEPS = Fraction(4, 100), Fraction(40, 100)
_SEEN = 6  # deviations by which the sizes must stand out, or they are measured again
_EVEN = 0.9  # With this share of the trips kept, one factor is about right for everyone.


@dataclass(frozen=True)
class Flows:
    """Each trip counts in the step in which it starts."""

    grid: Grid
    period: Period
    budget: Budget
    unit: Unit
    max_steps: int | None = None  # the trips of a unit that keep their full weight

    counted: ClassVar[str] = "flows"
    capped: ClassVar[str] = "trips"
    rule: ClassVar[Rule] = Rule.TRIPS

    def __post_init__(self) -> None:
        cap = self.max_steps
        if cap is not None and not (isinstance(cap, Integral) and 1 <= cap <= MOST_TRIPS):
            raise InputError(
                f"--max-steps must be a whole number from 1 to {MOST_TRIPS:,}, not {cap!r}."
            )

    @property
    def most(self) -> int:
        """The most trips that a unit is expected to have."""
        return 1 if self.unit is Unit.TRIP else MOST_TRIPS

    @cached_property
    def price(self) -> Price:
        pooling = self.pooling
        return Price.of(self.budget, self.unit, pooling.spans_per_pool, 1).or_pure(pooling.spans)

    def forecast(self, cap: int) -> Noise:
        """About what a pair gets over the period, under this `max_steps`."""
        share = Fraction(3, 4) * (1 if self.period.steps == 1 else 1 - _LEAST_FOR_STEPS)
        noises = (
            each.budget.forecast(share * self.thinning(each.budget), cap, cap**2)
            for each in self.price.branches
        )
        return min(noises, key=lambda noise: noise.variance)

    def measure(self, session: Session) -> Measured:
        (rows,) = session.contributions(self.grid, self.fine[0], self.rule)
        return self.spend(rows, session, session.require_someone(rows.units))

    def spend(self, rows: Contributions, session: Session, units: float = 0) -> Measured:
        """Uses all that the session has left, or that the price allows for one person."""
        return _Spending(self, rows, session).measured()

    @cached_property
    def fine(self) -> tuple[Period, Ints]:
        """Steps that each lie within one unit's span, and the published step of each."""
        if self.unit is Unit.PERSON_DAY:
            return self.period.cut_at_midnight()
        return self.period, np.arange(self.period.steps)

    @cached_property
    def pooling(self) -> Pooling:
        return Pooling.of(self.fine[0], self.unit)

    def thinning(self, budget: Budget, slice_of_step: Ints | int = 0) -> Fraction:
        """Gaussian noise on a sum over d days costs a person d² times a day's ρ, and the price is
        for weeks. So a longer sum takes less of ρ, and is as noisy as its weeks added up."""
        spans, pools = self.pooling.span_of_step, self.pooling.spans_per_pool
        slices, _ = np.unique([slice_of_step + 0 * spans, spans], axis=1)
        days = np.bincount(slices)
        if budget.is_pure or days.max() == 1:
            return Fraction(1)
        needed = int(days @ days) if days.sum() == sum(pools) else sum(pools) ** 2
        return min(Fraction(sum(d * d for d in pools), needed), Fraction(1))


@dataclass(frozen=True)
class Commutes(Flows):
    """Each person counts once in a step, from home to work."""

    counted, rule = "commutes", Rule.COMMUTES

    @property
    def most(self) -> int:
        return self.period.steps


def refuse_too_many_pairs(grid: Grid, period: Period, parts: int = 1) -> None:
    pairs, each = grid.size**2 * parts, f" for each of {parts} values" * (parts > 1)
    if pairs > MOST_PAIRS:
        raise InputError(
            f"Flows can be between {math.isqrt(MOST_PAIRS // parts):,} cells at most{each}, and "
            f"this area has {grid.size:,}. Use a coarser --grid or a smaller --bbox."
        )
    if pairs * period.steps > MOST_PAIR_STEPS:
        raise InputError(
            f"Flows between {grid.size:,} cells can have {MOST_PAIR_STEPS // pairs:,} steps at "
            f"most{each}, and this period has {period.steps:,}. Use a longer --every, a shorter "
            "period or a coarser --grid."
        )


class _Spending:
    """One run. Every choice in it follows from public inputs and from what it has measured."""

    def __init__(self, flows: Flows, rows: Contributions, session: Session) -> None:
        self.flows, self.rows, self.session = flows, rows, session
        self.ruler, self.parts = Ruler.of(flows.grid), rows.axes[-1].size
        self.pairs, self.whole = flows.grid.size**2 * self.parts, 0 * flows.fine[1]
        self.given = flows.max_steps or (1 if flows.most == 1 else None)
        self.full_weight = 1  # the trips of a unit at the latest limit
        self.lengths: dict[str, tuple[Contributions, Norms]] = {}
        ends = np.union1d(ladder(1, flows.most, 2**0.5), [self.given or 1])
        votes = rows.histogram(flows.pooling.pool, ends)
        seen = session.measure("sizes", votes, _HISTOGRAM / (1 if len(ends) > 1 else 4))
        if len(ends) > 1 and bulk(seen)[0] < _SEEN:
            session.choose(session.budgets[-1])  # Gaussian noise shows few units better.
            seen = session.measure("sizes again", votes, 4 * _HISTOGRAM)
        self.sizes = Norms.of(seen, ends)

    def measured(self) -> Measured:
        flows, session, vectors = self.flows, self.session, {}
        session.choose(self._better_budget())
        if (most := max(int(self.sizes.ends[-1]), self.given or 1)) > 1:
            self._measure_total(most)
        if flows.period.steps > 1:
            clear = self._clearness(session.budgets[0], flows.period.steps * self.pairs)
            more = Fraction(round(45 * clear / math.hypot(1, clear)), 100)
            vectors["steps"] = self._measure_vector("steps", _LEAST_FOR_STEPS + more)
        vectors["period"] = whole = self._measure_vector("period", Fraction(1))
        terms = Terms(
            mechanism="dp",
            counted=flows.counted,
            privacy=session.guarantee,
            caps=Caps(
                max_steps=self.given or self.full_weight,
                most_counted=most if flows.most > 1 else None,
                of=flows.capped,
                chosen_privately=self.given is None,
                weight=WEIGHT,
                vectors=vectors,
            ),
            scale_factor=whole.scale_factor,
            scale_error=whole.scale_error,
            by_value=[n for n in ("trips", *vectors) if n in session.shares and self.parts > 1],
            budget_split={name: float(share) for name, share in session.shares.items()},
        )
        return Measured(terms, session.measurements)

    def _noise(self, budget: Budget, slices: Ints | int = 0) -> float:
        """The deviation for a norm of 1, if the whole budget went on it."""
        noise = budget.forecast(self.flows.thinning(budget, slices), WEIGHT, WEIGHT**2)
        return max(math.sqrt(noise.variance) / WEIGHT, 1e-9)

    def _clearness(self, budget: Budget, values: float) -> float:
        """The mean of so many values that share the trips, over the noise for a typical unit."""
        size = self.sizes.trips.sum() / self.sizes.units.sum()
        noise = self._noise(budget) * size ** (1 if budget.is_pure else 0.6)
        return float(self.sizes.trips.sum() / values / noise)

    @cached_property
    def _days_in_slice(self) -> int | None:
        """The fewest for which the pairs fit, where 0 stands for single steps."""
        period = self.flows.period
        options = 0, *ladder(1, int(period.day_of_step[-1]) + 1, 2**0.5).tolist()
        most = _MOST_SLICED // self.pairs
        return next((days for days in options if 0 < slices_of(period, days)[-1] < most), None)

    def _views(self, name: str, budget: Budget) -> Views:
        period, of_step = self.flows.period, self.flows.fine[1]
        # An end needs less of a view of its own as the sum of its noisy pairs gets clear.
        sums = self.pairs / self.flows.grid.size**0.5 * (period.steps if name == "steps" else 1)
        ends = math.ceil(3 / math.hypot(1, self._clearness(budget, sums) / 2))
        if name == "period":
            times = {"pairs": _PAIR, "origins": ends, "destinations": ends, "distances": 1}
            if self.sizes.ends[-1] == 1:  # No other total is measured, and this one is cheap.
                times["totals"] = 1 if budget.is_pure else 4
            return Views.of(times, self.ruler, self.whole, self.whole)
        times = {"origins": 2 * ends, "destinations": 2 * ends, "totals": ends}
        times |= {} if self._days_in_slice is None else {"pairs": _PAIR}
        slices = slices_of(period, self._days_in_slice or 0)[of_step]
        return Views.of(times, self.ruler, slices, of_step)

    def _norms(self, name: str, budget: Budget) -> tuple[Contributions | None, Norms]:
        """Also the viewed rows, if it took them to know the norms."""
        views = self._views(name, budget)
        power: Literal[1, 2] = 1 if budget.is_pure else 2
        one = views.norm_of_trip(power)
        if budget.is_pure or self.given or self.sizes.ends[-1] == 1:
            return None, self.sizes.scaled(one, power, power)
        if name not in self.lengths:
            rows = self.rows.viewed(list(views.named.values()), self.ruler)
            ends = ladder(one, one * int(self.sizes.ends[-1]) ** 2, 2)
            votes = rows.histogram(self.flows.pooling.pool, ends, (views.slices, *rows.axes[1:]), 2)
            seen = self.session.measure(f"{name} lengths", votes, _HISTOGRAM)
            shows = bulk(seen)[0] > _SEEN - 2  # Otherwise, some trips are taken to be repeated.
            norms = Norms.of(seen, ends, self.sizes) if shows else self.sizes.scaled(one, 2, 1.4)
            self.lengths[name] = rows, norms
        return self.lengths[name]

    def _better_budget(self) -> Budget:
        """Lengths are measured only if Gaussian noise would win with no trip ever repeated."""
        first, last = self.session.budgets[0], self.session.budgets[-1]
        if first == last or self.given:
            return first
        laplace = self._error(first, self._norms("period", first)[1])
        shortest = self.sizes.scaled(self._views("period", last).norm_of_trip(2), 2)
        if self._error(last, shortest) > laplace:
            return first
        return last if self._error(last, self._norms("period", last)[1]) < laplace else first

    def _error(self, budget: Budget, norms: Norms) -> float:
        return norms.best(self._noise(budget) / _PAIR, self.pairs)[0]

    def _measure_total(self, most: int) -> None:
        """All the trips, up to so many a unit. Its share is the one that balances the error that
        it brings to every pair against the pairs' own."""
        budget = self.session.budgets[0]
        own = self._error(budget, self._norms("period", budget)[1])
        ratio = 2 * (most * self._noise(budget)) ** 2 / self.flows.grid.size / own
        best = ratio ** (1 / 3 if budget.is_pure else 1 / 2)
        share = Fraction(min(math.ceil(100 * best), 20), 100)
        axes = Axis.by_step("whole", self.whole), self.rows.axes[-1]
        summed = self.rows.weighted((), [most], [WEIGHT], 1).sum(*axes)
        self.session.measure("trips", summed, share * self.flows.thinning(budget))

    def _measure_vector(self, name: str, of_left: Fraction) -> TripVector:
        session, budget = self.session, self.session.budgets[0]
        views, (rows, norms) = self._views(name, budget), self._norms(name, budget)
        rows = rows or self.rows.viewed(list(views.named.values()), self.ruler)
        share, slices, power = session.left * of_left, views.slices.of_step, norms.power
        assert slices is not None
        noise = self._noise(budget, slices) / float(share) ** (1 / power) / _PAIR
        # The steps are there to show what is unusual, which must not be scaled up by much.
        _, limit = norms.best(noise, self.pairs * views.slices.size, _EVEN * (name == "steps"))
        limit = views.norm_of_trip(power) * self.given**power if self.given else limit
        self.full_weight = norms.size_at(limit)
        over, limits, weights = (views.slices, *rows.axes[1:]), [limit], [WEIGHT]
        # Light units lose nothing, so what they do must not be scaled up with the rest. Each unit
        # is of one kind, so a table of their own is free, and can have far less noise.
        light = norms.ends[norms.ends <= max(limit / 3**power, min(norms.ends[0], limit / 2))]
        apart = name == "period" and len(light) and 2 * self.pairs <= _MOST_SLICED
        if apart and norms.weighed(limit)[0] < _EVEN:
            limits.insert(0, int(light[-1]))
            weights.insert(0, int(WEIGHT * (limit / limits[0]) ** (1 / power)))
            rows, norms = rows.parted(over, limits[0], power), norms.above(limits[0])
        kept = rows.weighted(over, limits, weights, power, rows.axes[2] if weights[1:] else None)
        summed = kept.sum(views.slices, *rows.axes[1:])
        session.measure(name, summed, share * self.flows.thinning(budget, slices))
        share_kept, clumping = norms.weighed(limit)
        # Those who lose trips may all have one value of a breakdown.
        doubt = 0.03 + (1 - share_kept) * (0.4 if self.parts == 1 else 1.5)
        doubt += 0.2 * ("sizes again" in session.shares)
        return TripVector(
            views={name: view.times for name, view in views.named.items()},
            days_in_slice=(self._days_in_slice or 0) if name == "steps" else 0,
            band_ends=list(self.ruler.ends),
            power=power,
            limits=limits,
            weights=weights,
            scale_factor=round(1 / share_kept, 6),
            scale_error=round(doubt, 6) if "trips" in session.shares else 0,
            clumping=round(clumping, 6),
        )
