"""The one door through which values computed from raw data become public."""

import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cached_property
from statistics import NormalDist
from zoneinfo import ZoneInfo

from crowdveil.kernel.accounting import Price, cost, least_noise
from crowdveil.kernel.bounds import Contributions
from crowdveil.kernel.locating import Located, Rule, Source
from crowdveil.kernel.noise import NoiseSource
from crowdveil.kernel.outline import Outline
from crowdveil.kernel.sums import Sum
from crowdveil.model.box import Box
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Guarantee
from crowdveil.model.measurement import Measurement
from crowdveil.model.period import Period

CHECK_SHARE = Fraction(3, 100)
# A glance settles most inputs, and leaves the rest of the share to the result. Each look has its
# part of the share, and the chance that an empty input passes it: under 1 in 200 together.
_LOOKS = (("units", Fraction(1, 8), 0.0005), ("units again", Fraction(7, 8), 0.004))


class TooFew(InputError):
    """The noisy number of units cannot be told from none."""


class Session:
    """One run's spending. It can never pass its price, for a unit or for a person."""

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
        self.shares: dict[str, Fraction] = {}
        self.measurements: dict[str, Measurement] = {}
        self.spent_of_person = Fraction(0)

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
    def left(self) -> Fraction:
        return 1 - sum(self.shares.values(), Fraction(0))

    def measure(self, name: str, summed: Sum, share: Fraction) -> Measurement:
        """Adds the least noise that this share of the price pays for."""
        price = self.price
        if name in self.shares or not 0 < share <= self.left:
            raise ValueError(f"Measuring {name} would overspend the budget.")
        amount = share * price.of_unit * self.granted
        noise = least_noise(amount, summed.of_unit, price.budget.is_pure)
        spent = self.spent_of_person + cost(noise, summed.of_person)
        if price.of_person is not None and spent > price.of_person * self.granted:
            raise ValueError(f"Measuring {name} would cost a person more than is stated.")
        self.shares[name], self.spent_of_person = share, spent
        self.measurements[name] = self._noise.measure(name, summed.exact, summed.of_unit, noise)
        return self.measurements[name]

    def require_someone(self, units: Callable[[], Sum], share: Fraction = CHECK_SHARE) -> None:
        """Whether a result exists is public too, so it is decided from noisy numbers of units."""
        if self._allow_empty:
            return
        summed = units()
        for name, part, chance in _LOOKS:
            seen = self.measure(name, summed, share * part)
            if seen.noise.distribution == "discrete_laplace":
                reach = -math.log(2 * chance)
            else:
                reach = -NormalDist().inv_cdf(chance)
            # Integer noise passes a level plus 1 less often than continuous noise the level.
            if (seen.noisy >= seen.noise.scale * reach + 1).all():
                return
        raise TooFew

    def settle(self, price: Price) -> None:
        """Gives the cost for a person, once the days have been chosen."""
        known = self.price
        if known.of_person is not None or (price.unit, price.budget) != (known.unit, known.budget):
            raise ValueError("Only an open price can be settled, and only for a person.")
        self.price = price

    @property
    def guarantee(self) -> Guarantee:
        """It is for the costliest way that the run could have gone."""
        assert self.spent_of_person <= (self.price.of_person or 0)
        names = dict.fromkeys(source.fixes.protects for source in self._sources)
        return self.price.guarantee.model_copy(update={"protects": " and ".join(names) or None})

    @cached_property
    def granted(self) -> Fraction:
        """The part of the price that was charged. Nothing is drawn before this is known."""
        return self._charge()
