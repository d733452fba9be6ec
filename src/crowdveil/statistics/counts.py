"""People by cell and step: capped counts, and cheap measurements that sharpen them."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from numbers import Integral
from typing import ClassVar

import numpy as np

from crowdveil.kernel import CHECK_SHARE, Bounded, Budget, Contributions, Price, Rule, Session
from crowdveil.model.arrays import Ints
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Caps, Terms
from crowdveil.model.measurement import Measurement, Noise
from crowdveil.model.period import Period
from crowdveil.model.pooling import Pooling
from crowdveil.model.publication import Measured
from crowdveil.model.unit import Unit
from crowdveil.statistics import cap_choice
from crowdveil.statistics.cap_choice import Choice
from crowdveil.statistics.habits import measure_habits

# The most that each side measurement takes, in percent. The counts get the rest, since they alone
# show what is unusual. Person-days are more numerous, so their histograms need less; and pooling
# them costs more over the whole period.
_PERCENT = {"sizes": 5, "totals": 4, "lengths": 2, "habits": 39, "piles": 4}
_PERCENT_BY_DAY = {"sizes": 1, "totals": 2, "lengths": 1, "habits": 21, "piles": 2}


@dataclass(frozen=True)
class People:
    """Each counts once in a step, in the cell of their last fix there."""

    grid: Grid
    period: Period
    budget: Budget
    unit: Unit
    max_steps: int | None

    counted: ClassVar[str] = "people"
    capped: ClassVar[str] = "steps"  # what `max_steps` limits
    rule: ClassVar[Rule] = Rule.LAST

    def __post_init__(self) -> None:
        cap = self.max_steps
        if cap is not None and not (isinstance(cap, Integral) and cap >= 1):
            raise InputError(f"--max-steps must be a whole number from 1 up, not {cap!r}.")
        self.unit.span_of_step(self.period)  # Refuses steps that straddle two units.

    @cached_property
    def most(self) -> int:
        """The highest cap that could matter."""
        return self.unit.most_steps(self.period)

    @cached_property
    def price(self) -> Price:
        """For the costliest split, as the split follows the noise."""
        pooled = sum(share for name, share in self._shares.items() if name != "totals")
        return Price.of(self.budget, self.unit, self._pooling.spans_per_pool, Fraction(pooled))

    def forecast(self, cap: int) -> Noise:
        """The most noise that the counts can get under this cap."""
        return self.budget.forecast(self._least_share, cap, self._longest(cap))

    def measure(self, session: Session) -> Measured:
        (rows,) = session.contributions(self.grid, self.period, self.rule)
        session.require_someone(rows.units)
        return self.spend(rows, session)

    def spend(self, rows: Contributions, session: Session) -> Measured:
        """Uses all that the session has left."""
        shares = {name: share * session.left for name, share in self._shares.items()}
        choice = self._choose_cap(rows, session, shares)
        kept, choice, most_squared = self._keep(rows, choice, session, shares)
        step, cell, _ = rows.axes
        counts, habits = kept.sum(step, cell), None
        if "totals" in shares:
            totals = session.measure("totals", kept.sum(step), shares["totals"])
        if "habits" in shares:
            mean = max(float(totals.noisy.mean()) / kept.one / cell.size, 1e-6)
            noise = self.budget.forecast(self._least_share, choice.cap, most_squared or choice.cap)
            longest = self._longest(choice.cap, self._pooling.most_steps_in_band)
            habits = measure_habits(
                kept, self._pooling, session, shares, choice.cap, longest, mean, noise.scale
            )
        session.measure("counts", counts, session.left)
        terms = Terms(
            mechanism="dp",
            counted=self.counted,
            privacy=session.guarantee,
            caps=Caps(
                max_steps=choice.cap,
                of=self.capped,
                chosen_privately=self.max_steps is None and self.most > 1,
                weight=kept.one,
                habits=habits,
                most_squared=most_squared,
            ),
            scale_factor=choice.scale_factor,
            scale_error=choice.scale_error,
            budget_split={name: float(share) for name, share in session.shares.items()},
        )
        return Measured(terms, session.measurements)

    @cached_property
    def _pooling(self) -> Pooling:
        return Pooling.of(self.period, self.unit)

    @cached_property
    def _shares(self) -> dict[str, Fraction]:
        """The most that each side measurement can take, whatever the data."""
        percent = _PERCENT_BY_DAY if self.unit is Unit.PERSON_DAY else _PERCENT
        return {name: Fraction(percent[name], 100) for name, on in self._useful().items() if on}

    @property
    def _least_share(self) -> Fraction:
        return (1 - CHECK_SHARE) * (1 - sum(self._shares.values()))

    def _useful(self) -> dict[str, bool]:
        if self._covers_all:
            return {}
        # Habits are worth their share only if each of them sums several steps.
        habits = self.period.steps >= 3 * self._pooling.bands * self._pooling.pools
        lengths = habits and self.most > 1 and not self.budget.is_pure
        return {"sizes": self.most > 1, "totals": True, "lengths": lengths, "habits": habits}

    @property
    def _covers_all(self) -> bool:
        """A given cap that covers every step leaves nothing to choose or to make up for."""
        return self.max_steps is not None and self.max_steps >= self.most

    def _longest(self, cap: int, steps: int = 1) -> int:
        """The squared length that a unit's counts can reach, if so many steps are added up."""
        return cap * min(cap, steps)

    def _choose_cap(
        self, rows: Contributions, session: Session, shares: dict[str, Fraction]
    ) -> Choice:
        if "sizes" not in shares:
            return Choice(self.most, 1.0, 0.0)
        knots = cap_choice.size_knots(self.most, self.max_steps)
        votes = rows.histogram(
            self._pooling.pool, np.arange(1, self.most + 1), spread=cap_choice.spread_over(knots)
        )
        sizes, knots = self._plausible(session.measure("sizes", votes, shares["sizes"]), knots)
        noises = (self.budget.forecast(self._least_share, knot, knot) for knot in knots.tolist())
        variances = np.array([noise.scale**2 for noise in noises])
        cell_steps = self.grid.size * self.period.steps
        return cap_choice.choose_step_cap(sizes, knots, variances, cell_steps, self.max_steps)

    def _plausible(self, sizes: Measurement, knots: Ints) -> tuple[Measurement, Ints]:
        return sizes, knots

    def _keep(
        self, rows: Contributions, cap: Choice, session: Session, shares: dict[str, Fraction]
    ) -> tuple[Bounded, Choice, int | None]:
        """Also the factor for all that is dropped, and any limit on a unit's squared length."""
        return rows.capped(cap.cap), cap, None
