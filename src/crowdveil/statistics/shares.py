"""Shares out the budget between the counts and the cheap measurements that sharpen them."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from crowdveil.kernel import Budget
from crowdveil.model.axis import Axis
from crowdveil.model.pooling import Pooling
from crowdveil.statistics.error_model import Way, expected_error
from crowdveil.statistics.habits import room_taken

# The most that each takes, in percent. The counts get the rest, since they alone show what is
# unusual. Person-days are more numerous, so their histograms need less; and pooling them costs more
# over the whole period. The habits' share also pays for more totals, or for the losses alone.
_PERCENT = {"sizes": 5, "totals": 4, "lengths": 2, "habits": 49, "piles": 4, "losses": 10}
_PERCENT_BY_DAY = {"sizes": 1, "totals": 2, "lengths": 1, "habits": 21, "piles": 2, "losses": 3}
_LOSSES_COST = 0.02  # the most that measuring them alone should add to the error
_KEEPS = 0.9  # They are measured unless a unit that is always there keeps this share.
_DOUBTFUL = 0.12  # the error of a scale factor, as a share of it
# Eighths of the habits' share that they take, and that the totals take.
_SPLITS = ((0, 0), (0, 2), (0, 4), (4, 0), (4, 2), (4, 4), (6, 0), (6, 2), (8, 0))


@dataclass(frozen=True)
class Shares:
    pooling: Pooling
    cells: int
    by_day: bool
    wanted: frozenset[str]

    @cached_property
    def most(self) -> dict[str, Fraction]:
        """Whatever the data. Habits are worth a share only if each of them sums several steps."""
        percent = _PERCENT_BY_DAY if self.by_day else _PERCENT
        names = self.wanted - ({"habits", "lengths"} if self._steps_in_habit < 3 else set())
        return {name: Fraction(percent[name], 100) for name in percent if name in names}

    @property
    def pooled(self) -> Fraction:
        """The most that goes to sums over several days."""
        apart = ("totals", "losses")
        return sum((share for name, share in self.most.items() if name not in apart), Fraction(0))

    @property
    def axis_of_losses(self) -> Axis:
        pooling = self.pooling
        return pooling.pool if "habits" in self.most else Axis.by_step("day", pooling.span_of_step)

    def of_sizes(self, asked: Budget, budgets: list[Budget], enough: float = 0) -> Fraction:
        """What buys as sharp a histogram from these budgets as its share does from the one asked
        for, or a rougher one if noise of scale `enough` will do."""
        if "sizes" not in self.most:
            return Fraction(0)
        least = asked.forecast(self.most["sizes"] * Fraction(97, 100), 1, 1).scale
        scale = Fraction(min(max(least, enough), 4 * least))
        shares = (1 / (b.amount * (scale if b.is_pure else 2 * scale**2)) for b in budgets)
        return min(max(shares), Fraction(1, 10))

    def at_most(self, way: Way, limit: int) -> dict[str, Fraction]:
        """Of what is left after the sizes, if a unit can have `limit` rows."""
        shares = {name: share for name, share in self.most.items() if name != "sizes"}
        loses_little = 2 * way.keeps >= limit
        useless = {"losses": way.keeps >= _KEEPS * limit, "piles": way.weight == 1}
        if way.budget.is_pure:
            # The variance of Laplace noise goes as the square of a share, so splitting pays less.
            useless["totals"] = self.cells * shares.get("totals", 0) ** 2 < 1
            useless["habits"] = (self._steps_in_habit + 1) * shares.get("habits", 0) < 2
            useless["losses"] = loses_little
            useless["lengths"] = True
        if loses_little and "habits" in shares and not self.by_day:
            shares["habits"] -= Fraction(_PERCENT["losses"], 100)
        return {name: share for name, share in shares.items() if not useless.get(name)}

    def least_for_counts(self, way: Way, limit: int) -> Fraction:
        shares = self.at_most(way, limit)
        return 1 - sum(shares.values()) + shares.get("losses", Fraction(0)) * ("habits" in shares)

    def best(
        self, way: Way, limit: int, mean: float, totals_taken: bool = False
    ) -> tuple[float, dict[str, Fraction]]:
        """The least error in counts of this mean, and the shares that give it."""

        def error(shares: dict[str, Fraction]) -> float:
            if self.rides(way, limit, shares):
                taken = shares["habits"] * room_taken(way, limit)
                shares = shares | {"habits": shares["habits"] - taken, "losses": taken}
            return expected_error(way, self.pooling, self.cells, mean, shares)

        most = self.at_most(way, limit)
        if losses := most.get("losses"):  # Less where the error follows the noise closely.
            cost = max(math.sqrt(error({"losses": losses}) / error({})) - 1, _LOSSES_COST)
            most["losses"] *= Fraction(round(100 * _LOSSES_COST / cost), 100)
            if not self._could_show(way, limit, mean, float(most["losses"])):
                del most["losses"]
        spare, splits = most.pop("habits", Fraction(0)), []
        for of_habits, of_totals in _SPLITS if spare else _SPLITS[:1]:
            if of_totals and totals_taken:
                continue
            split = {name: share for name, share in most.items() if of_habits or name != "lengths"}
            if of_habits and not way.budget.is_pure:
                split.pop("losses", 0)  # They ride along.
            eighth = (spare - split.get("losses", 0)) / 8
            split["habits"] = of_habits * eighth
            split["totals"] = split.get("totals", 0) + of_totals * eighth
            splits.append({name: share for name, share in split.items() if share})
        return min(((error(split), split) for split in splits), key=lambda pair: pair[0])

    def rides(self, way: Way, limit: int, shares: dict[str, Fraction]) -> bool:
        """Whether the losses are measured along with the habits."""
        is_gaussian = not way.budget.is_pure
        return is_gaussian and "habits" in shares and "losses" in self.at_most(way, limit)

    def in_doubt(self, way: Way, limit: int, mean: float) -> bool:
        """Whether a sharper scale factor is worth a share, which costs more under Laplace noise."""
        if not way.budget.is_pure:
            return way.doubt > _DOUBTFUL
        worst, known = (
            self.best(replace(way, doubt=d), limit, mean)[0] for d in (4 * way.doubt, 0)
        )
        return worst > 1.4 * known

    def _could_show(self, way: Way, limit: int, mean: float, share: float) -> bool:
        """Whether the losses would stand out if all that the sizes allow lay in one cell."""
        rows = mean * self.cells * len(self.pooling.band_of_step)
        lost, most = rows * (1 - way.kept + 2 * way.doubt * way.kept), limit - way.keeps
        variance = Way(way.budget, 1, 1, 2**10).variance(share or 1e-9) * self.pooling.pools
        return lost > 3 * most * math.sqrt(variance)

    @property
    def _steps_in_habit(self) -> float:
        return len(self.pooling.band_of_step) / self.pooling.bands / self.pooling.pools
