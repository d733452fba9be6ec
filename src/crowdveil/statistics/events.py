"""Events by cell and step, such as cases or pickups.

All of a unit's K events may fall in one cell and step, so its squared length can be K², where that
of K steps is only K. Few units pile up like that. So when K is chosen privately, so is a limit on
the squared length, and those above it are weighted down.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from crowdveil.kernel import Bounded, Contributions, Rule, Session
from crowdveil.model.arrays import Ints
from crowdveil.model.errors import InputError
from crowdveil.model.measurement import Measurement
from crowdveil.statistics import cap_choice
from crowdveil.statistics.cap_choice import WEIGHT, Choice
from crowdveil.statistics.counts import People

MOST_EVENTS = 100_000


@dataclass(frozen=True)
class Events(People):
    """Each row counts, where and when it says."""

    counted, capped, rule = "events", "events", Rule.EVERY

    def __post_init__(self) -> None:
        super().__post_init__()
        if (cap := self.max_steps or 0) > MOST_EVENTS:
            raise InputError(f"--max-steps can be at most {MOST_EVENTS:,} events for one unit.")
        # Refuses noise too large to draw, before anything is charged.
        self.budget.forecast(self._shares["totals"] / 2, cap, cap**2)

    @cached_property
    def most(self) -> int:
        return MOST_EVENTS

    @property
    def _covers_all(self) -> bool:
        return False

    def _useful(self) -> dict[str, bool]:
        # Laplace noise follows the sum of a unit's counts, however they are piled.
        return super()._useful() | {"piles": self.max_steps is None and not self.budget.is_pure}

    def _longest(self, cap: int, steps: int = 1) -> int:
        return cap**2

    def _plausible(self, sizes: Measurement, knots: Ints) -> tuple[Measurement, Ints]:
        return cap_choice.occupied(sizes, knots, cap_choice.SPARE_SIZES, self.max_steps)

    def _keep(
        self, rows: Contributions, cap: Choice, session: Session, shares: dict[str, Fraction]
    ) -> tuple[Bounded, Choice, int | None]:
        kept = rows.capped(cap.cap)
        if "piles" not in shares or cap.cap == 1:
            return kept, cap, cap.cap**2
        limits = cap_choice.length_limits(cap.cap**2, cap.cap)
        votes = kept.sizes_by_norm(self._pooling.pool, limits, rows.axes[:2])
        piles = session.measure("piles", votes, shares["piles"])
        piles, limits = cap_choice.occupied(piles, limits, cap_choice.SPARE_PILES)
        variances = limits / float(2 * self._least_share * self.budget.amount)
        mean = max(float(piles.noisy.sum()), 1) / (self.grid.size * self.period.steps)
        limit = cap_choice.choose_length(piles, limits, variances, mean)
        weighted = kept.weighted(rows.axes[:2], [limit.cap], [WEIGHT])
        return weighted, cap.and_then(limit), limit.cap
