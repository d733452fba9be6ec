"""The one door through which values computed from raw data become public."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from statistics import NormalDist
from zoneinfo import ZoneInfo

from crowdveil.kernel.accounting import Budget, Price, cost, least_noise
from crowdveil.kernel.bounds import Contributions
from crowdveil.kernel.deriving import Rule
from crowdveil.kernel.locating import Located, Source
from crowdveil.kernel.noise import NoiseSource
from crowdveil.kernel.outline import Outline
from crowdveil.kernel.samplers import laplace_noise
from crowdveil.kernel.sums import Sum
from crowdveil.model.box import Box
from crowdveil.model.errors import TooFew
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Guarantee
from crowdveil.model.measurement import Measurement, Noise, Sensitivity
from crowdveil.model.period import Period

CHECK_SHARE = Fraction(3, 100)
PURE_CHECK = 4  # times that share
_FALSE_PASS = 0.0049  # the chance that an empty input passes the check


@dataclass
class _Account:
    price: Price
    shares: dict[str, Fraction] = field(default_factory=dict)
    of_person: Fraction = Fraction(0)


class Session:
    """One run's spending. It can never pass its price, for a unit or for a person.

    A price with a pure branch opens two accounts, one in ε and one in ρ. The noise is Laplace's,
    and both are charged, until `choose` closes one. That is (ε, δ)-DP although the choice follows
    noisy values. A transcript that ends within the pure limit is at most e^ε times as likely as
    under a neighbour, so those add nothing to δ. Any other is within the limit of ρ all along, so
    it is as likely as in a run that stops at that limit, and such a run is (ε, δ)-DP.
    """

    def __init__(
        self,
        price: Price,
        sources: Sequence[Source],
        noise: NoiseSource,
        allow_empty: bool,
        charge: Callable[[], Fraction],
    ) -> None:
        self.price, self.key = price, noise.key
        self._sources, self._noise, self._allow_empty = sources, noise, allow_empty
        self._charge, self._names = charge, (f"bound_{number}" for number in itertools.count())
        self._accounts = [_Account(branch) for branch in price.branches]
        self.measurements: dict[str, Measurement] = {}

    def contributions(self, grid: Grid, period: Period, rule: Rule) -> list[Contributions]:
        """Of each input."""
        found, spans = [], self.price.unit.span_of_step(period)
        for source in self._sources:
            located = source.locate(grid, period, rule)
            found.append(Contributions.of(located, spans, self.key, self._names))
        return found

    def outline(
        self, zone: ZoneInfo, box: Box | None, start: int | None, end: int | None
    ) -> Outline:
        (source,) = self._sources
        return Outline(source.in_zone(zone), self.price.unit, box, start, end)

    def unprotected(self, grid: Grid, period: Period) -> Located:
        """The rows themselves, for a mechanism that states no differential privacy."""
        if self.price.private:
            raise ValueError("A run that states a guarantee sees no rows.")
        return self._sources[0].locate(grid, period)

    @property
    def budgets(self) -> list[Budget]:
        """Those still open, the pure one first. The first gives the kind of the next noise."""
        return [account.price.budget for account in self._accounts]

    def choose(self, budget: Budget) -> None:
        """Keeps this one of `budgets`. `shares` and `left` are then of it alone."""
        self._accounts = [self._accounts[self.budgets.index(budget)]]

    @property
    def shares(self) -> dict[str, Fraction]:
        return self._accounts[0].shares

    @property
    def left(self) -> Fraction:
        return 1 - max(sum(each.shares.values(), Fraction(0)) for each in self._accounts)

    @property
    def spent_of_person(self) -> Fraction:
        return self._accounts[0].of_person

    def forecast(self, share: Fraction, sensitivity: Sensitivity) -> Noise:
        """The least noise that takes no more than this share of any open account."""
        noise, *in_rho = (
            least_noise(share * each.price.of_unit, sensitivity, each.price.budget.is_pure)
            for each in self._accounts
        )
        if in_rho and noise.scale < (scale := in_rho[0].scale * (1 + 1e-9)):
            return laplace_noise(Fraction(scale))
        return noise

    def measure(self, name: str, summed: Sum, share: Fraction) -> Measurement:
        """Adds the least noise that this share of the price pays for."""
        if name in self.shares or not 0 < share <= self.left:
            raise ValueError(f"Measuring {name} would overspend the budget.")
        noise = self.forecast(share * self.granted, summed.of_unit)
        for account in self._accounts:
            price, pure = account.price, account.price.budget.is_pure
            spent = account.of_person + cost(noise, summed.of_person, pure)
            if price.of_person is not None and spent > price.of_person * self.granted:
                raise ValueError(f"Measuring {name} would cost a person more than is stated.")
            account.shares[name], account.of_person = share, spent
            if len(self._accounts) > 1:  # It takes less than its share of one of them.
                account.shares[name] = cost(noise, summed.of_unit, pure) / price.of_unit
        self.measurements[name] = self._noise.measure(name, summed.exact, summed.of_unit, noise)
        return self.measurements[name]

    def require_someone(
        self, units: Callable[[], Sum], share: Fraction = CHECK_SHARE, stay_pure: bool = False
    ) -> float:
        """Whether a result exists is public too, so it is decided from a noisy number of units.

        A glance settles most inputs, and leaves the rest of the share to the result. The last look
        is Gaussian where it can be, since that sees fewer units; to `stay_pure` and see as few
        takes four times the share. It gives the number seen.
        """
        if self._allow_empty:
            return 0
        summed, chances = units(), []

        def look(name: str, part: Fraction, chance: float) -> float:
            chances.append(chance)
            seen = self.measure(name, summed, part)
            laplace = seen.noise.distribution == "discrete_laplace"
            reach = -math.log(2 * chance) if laplace else -NormalDist().inv_cdf(chance)
            # Integer noise passes a level plus 1 less often than continuous noise the level.
            passes = (least := int(seen.noisy.min())) >= seen.noise.scale * reach + 1
            return passes * least / math.sqrt(summed.of_unit.l2_squared)

        number = look("units", share / 8, 0.0005)
        if not number and len(self._accounts) > 1:
            number = look("units closer", share * 5 / 8, 0.0015)
        if not number:
            stay_pure &= len(self._accounts) > 1
            self.choose(self.budgets[0 if stay_pure else -1])
            share *= PURE_CHECK if stay_pure else 1
            number = look("units again", share - (1 - self.left), _FALSE_PASS - sum(chances))
        if not number:
            raise TooFew
        return number

    def settle(self, price: Price) -> None:
        """Gives the cost for a person, once the days have been chosen."""
        known = self.price
        if known.of_person is not None or (price.unit, price.budget) != (known.unit, known.budget):
            raise ValueError("Only an open price can be settled, and only for a person.")
        self.price = self._accounts[0].price = replace(price, pure=None)

    @property
    def guarantee(self) -> Guarantee:
        """It is for the costliest way that the run could have gone."""
        last = self._accounts[-1]
        assert last.of_person <= (last.price.of_person or 0)
        names = dict.fromkeys(source.fixes.protects for source in self._sources)
        stated = dict.fromkeys(("rho", "rho_whole_period")) if last.price.budget.is_pure else {}
        stated["protects"] = " and ".join(names) or None
        return self.price.guarantee.model_copy(update=stated)

    @cached_property
    def granted(self) -> Fraction:
        """The part of the price that was charged. Nothing is drawn before this is known."""
        return self._charge()
