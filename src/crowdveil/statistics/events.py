"""Events by cell and step, such as cases or pickups.

All of a unit's K events may fall in one cell and step, so its squared length can be K², where that
of K steps is only K. Few units pile up like that. So when K is chosen privately, so is a limit on
the squared length, and those above it are weighted down.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crowdveil.kernel import Bounded, Budget, Contributions, Rule, Session
from crowdveil.model.arrays import Ints
from crowdveil.model.errors import InputError
from crowdveil.model.measurement import Measurement
from crowdveil.statistics import cap_choice
from crowdveil.statistics.cap_choice import WEIGHT, Choice, Sizes
from crowdveil.statistics.counts import People
from crowdveil.statistics.error_model import REPEATS, Way

MOST_EVENTS = 100_000
_KNOTS_WEIGHTED = 2  # so that units from half the cap up are weighted, and larger ones sampled too


@dataclass(frozen=True)
class Events(People):
    """Each row counts, where and when it says."""

    counted, capped, rule = "events", "events", Rule.EVERY

    def __post_init__(self) -> None:
        super().__post_init__()
        if (cap := self.max_steps or 0) > MOST_EVENTS:
            raise InputError(f"--max-steps can be at most {MOST_EVENTS:,} events for one unit.")
        # Refuses noise too large to draw, before anything is charged.
        self.budget.forecast(self._shares.most["totals"] / 2, cap, cap**2)

    @cached_property
    def most(self) -> int:
        return MOST_EVENTS

    @property
    def _covers_all(self) -> bool:
        return False

    def _useful(self) -> dict[str, bool]:
        return super()._useful() | {"piles": self.max_steps is None}

    def _longest(self, cap: int) -> int:
        return cap**2

    def _longest_habit(self, way: Way) -> int:
        return way.cap**2

    def _plausible(self, histogram: Measurement, knots: Ints) -> int:
        up_to_the_cap = int((knots <= (self.max_steps or 0)).sum())
        return max(cap_choice.occupied(histogram), up_to_the_cap)

    def _ways(self, sizes: Sizes, budget: Budget) -> Iterator[Way]:
        """The lengths are guessed here, and measured once the cap is known."""
        if self.max_steps:
            yield from super()._ways(sizes, budget)
            return
        steps = self.unit.most_steps(self.period)
        for number, cap in enumerate(sizes.knots.tolist()):
            kept = np.minimum(sizes.knots, cap)
            lengths = np.ceil(kept * (1 + REPEATS * (kept - 1) / steps)).astype(np.int64)
            yield sizes.bounded(budget, cap, cap**2)
            if cap > 1 and not budget.is_pure:
                squared = int(lengths[max(number - _KNOTS_WEIGHTED, 0)])
                yield sizes.bounded(budget, cap, squared, lengths)

    def _keep(
        self, rows: Contributions, way: Way, sizes: Sizes | None, session: Session
    ) -> tuple[Bounded, Way, Choice]:
        kept = rows.capped(way.cap)
        if way.weight == 1 or sizes is None:
            return kept, way, Choice.of(way)
        limits = cap_choice.length_limits(way.cap**2, way.squared)
        votes = kept.sizes_by_norm(self._pooling.pool, limits, rows.axes[:2])
        piles = session.measure("piles", votes, self._shares.most["piles"] * session.left)
        variances = limits / float(session.left * way.budget.amount)
        mean = max(float(piles.noisy.sum()), 1) / (self.grid.size * self.period.steps)
        limit = cap_choice.choose_length(piles, limits, variances, mean)
        choice = Choice.of(sizes.bounded(way.budget, way.cap, way.cap**2)).and_then(limit)
        way = replace(way, squared=limit.cap, weight=WEIGHT, kept=1 / choice.scale_factor)
        return kept.weighted(rows.axes[:2], [limit.cap], [WEIGHT]), way, choice
