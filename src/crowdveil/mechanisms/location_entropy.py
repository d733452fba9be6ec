"""What is measured for the location entropy of one or two fleets, private for each unit.

`Visits` handles each unit without regard to any other, so adding or removing a unit changes each
sum below by its own terms and no more. A unit may be in both fleets. Within one input its id
shows that, and it gets half of each fleet's bound. Two inputs need not agree on ids, so any unit
is taken to be in both, and the sensitivities are multiplied by `inputs`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from crowdveil.fleets.manifest import Bound, FleetTerms, Form
from crowdveil.mechanisms.limit_choice import choose_limit, histogram, ladder, scale_factor
from crowdveil.model.arrays import Ints
from crowdveil.model.manifest import Guarantee, NoiseRecord
from crowdveil.model.measurement import Measurement, Sensitivity
from crowdveil.model.period import Period
from crowdveil.model.unit import Unit
from crowdveil.privacy.accounting import Budget
from crowdveil.privacy.noise_source import NoiseSource
from crowdveil.privacy.spending import Spending
from crowdveil.traces.visits import Terms, Visits, whole_root

ENTROPY_WEIGHT = 1024  # one nat, in the measured integers
_ROOM = {1: 2**20, 2: 2**28}  # for a unit's weighted term, by the power of the norm
_MOST_SAMPLED = 4096  # pairs, where the cap on the entropy of visits is chosen
# In percent; the entropy or the counts get the rest. Stays are summed over days, which costs
# person-days much more over the whole period, so those get less.
_PERCENT = {"sizes": 3, "lengths": 3, "stays": 62}
_PERCENT_OVER_DAYS = {"sizes": 1, "lengths": 1, "stays": 20}


def entropy_change(max_visits: int) -> float:
    """The most that one unit changes a place's entropy (To, Nguyen and Shahabi), in nats."""
    if max_visits == 1:
        return math.log(2)
    return max(math.log(2), math.log(max_visits) - math.log(math.log(max_visits)) - 1)


@dataclass(frozen=True)
class LocationEntropy:
    period: Period
    cells: int
    budget: Budget
    unit: Unit
    form: Form
    max_steps: int | None
    max_visits: int | None
    inputs: int

    def __post_init__(self) -> None:
        # Refuses a budget too small to draw noise for, before anything is read or charged.
        self.budget.noise(min(self.shares.values()), self._histogram_sensitivity(2))
        if self.form == "visits":
            largest = self._entropy_sensitivity(self.max_steps or _MOST_SAMPLED)
            self.budget.noise(self.shares["entropy"], largest)
        else:
            share = min(self.shares["counts"], self.shares.get("stays", Fraction(1)))
            self.budget.noise(share, self._weighted_sensitivity)

    @cached_property
    def shares(self) -> dict[str, Fraction]:
        percents = _PERCENT if self._spans == 1 else _PERCENT_OVER_DAYS
        if self.form == "visits":
            names = ["sizes"] if self.max_steps is None else []
        else:
            names = list(percents) if self.period.steps > 1 else ["sizes"]
        shares = {name: Fraction(percents[name], 100) for name in names}
        main = "entropy" if self.form == "visits" else "counts"
        return shares | {main: 1 - sum(shares.values(), Fraction(0))}

    def guarantee(self) -> Guarantee:
        """One person is a unit on each of d days.

        The counts and the entropy keep the days apart, so their cost adds up. The rest are sums
        over all days, which multiplies their sensitivity by d: d² times the ρ, or d times pure ε.
        """
        budget, days = self.budget, self._spans
        pooled = sum((self.shares.get(name, 0) for name in _PERCENT), Fraction(0))
        multiple = (1 - pooled) * days + pooled * days**self._power
        return budget.guarantee(self.unit, multiple)

    def measure(
        self, fleets: Sequence[Visits], source: NoiseSource
    ) -> tuple[FleetTerms, dict[str, Measurement]]:
        spending = Spending(self.budget, source)
        if self.form == "visits":
            bounds = {"entropy": self._measure_entropy(fleets, spending, source.key())}
        else:
            presence = [fleet.presence() for fleet in fleets]
            bounds = {"counts": self._measure_sum("counts", "sizes", presence, spending)}
            if "stays" in self.shares:
                stays = [fleet.stays() for fleet in fleets]
                bounds["stays"] = self._measure_sum("stays", "lengths", stays, spending)
        terms = FleetTerms(
            privacy=self.guarantee(),
            cap_chosen_privately=self.max_steps is None,
            bounds=bounds,
            budget_split={name: float(share) for name, share in spending.shares.items()},
            noise={name: NoiseRecord.of(made) for name, made in spending.measurements.items()},
        )
        return terms, spending.measurements

    def _measure_sum(
        self, name: str, norms_name: str, fleets: Sequence[Terms], spending: Spending
    ) -> list[Bound]:
        power, room, share = self._power, _ROOM[self._power], self.shares[name]
        given = self.max_steps if name == "counts" else None
        longest = self.unit.most_steps(self.period) ** (power - 1) if name == "stays" else 1
        rungs = ladder(min(int(self._sizes[-1]) * longest, room), given)
        norms = self._measure_norms(norms_name, [f.norms(power) for f in fleets], rungs, spending)
        noise = self.budget.noise(share, self._weighted_sensitivity).scale / room ** (1 / power)
        bounds = []
        for noisy in norms.noisy:
            spared = noise * math.sqrt(math.prod(fleets[0].shape))
            limit = min(given or choose_limit(noisy, norms.noise, rungs, spared), room)
            bounds.append(
                Bound(
                    limit=limit,
                    weight=int(whole_root(np.array(room // limit), power)),
                    scale_factor=scale_factor(noisy, norms.noise, rungs, limit, power),
                )
            )
        sums = [f.weighted_sum(b.limit, room, power) for f, b in zip(fleets, bounds, strict=True)]
        spending.measure(name, np.stack(sums), self._weighted_sensitivity, share)
        return bounds

    def _measure_entropy(
        self, fleets: Sequence[Visits], spending: Spending, key: int
    ) -> list[Bound]:
        cap = self.max_steps
        if cap is None:
            sizes = self._measure_norms("sizes", [f.sizes for f in fleets], self._sizes, spending)
            noise = self.budget.noise(self.shares["entropy"], self._histogram_sensitivity(1))
            spared = noise.scale * math.sqrt(self.cells * self.period.steps)
            cap = max(choose_limit(row, sizes.noise, self._sizes, spared) for row in sizes.noisy)
            cap = min(max(cap, len(fleets)), _MOST_SAMPLED)
        entropy = np.stack([f.sampled(cap, key).entropy(self.max_visits) for f in fleets])
        whole = np.rint(entropy * ENTROPY_WEIGHT).astype(np.int64)
        spending.measure("entropy", whole, self._entropy_sensitivity(cap), self.shares["entropy"])
        return [Bound(limit=cap, weight=ENTROPY_WEIGHT, scale_factor=1.0)] * len(fleets)

    def _measure_norms(
        self, name: str, norms: Sequence[Ints], rungs: Ints, spending: Spending
    ) -> Measurement:
        exact = np.stack([histogram(fleet, rungs) for fleet in norms])
        sensitivity = self._histogram_sensitivity(len(norms))
        return spending.measure(name, exact, sensitivity, self.shares[name])

    @staticmethod
    def _histogram_sensitivity(fleets: int) -> Sensitivity:
        """A unit adds 1 to at most one bin of each fleet."""
        return Sensitivity(l2_squared=fleets, l1=fleets)

    @property
    def _weighted_sensitivity(self) -> Sensitivity:
        """In each of its k fleets of an input, a unit's term has Σ (weight × value)ᵖ ≤ room/k."""
        room = _ROOM[self._power]
        if self.budget.is_pure:
            return Sensitivity(l2_squared=self.inputs * room**2, l1=self.inputs * room)
        return Sensitivity(l2_squared=self.inputs * room)

    def _entropy_sensitivity(self, cap: int) -> Sensitivity:
        """A unit keeps at most `cap` pairs of an input, and moves only those pairs' entropy.

        Each moves by `entropy_change` or less. Rounding both ends to integers adds at most 1, and
        the hundredth covers the error of the floating-point entropy, which is below a millionth.
        """
        assert self.max_visits is not None
        step = math.floor(ENTROPY_WEIGHT * entropy_change(self.max_visits) + 1.01)
        return Sensitivity(l2_squared=self.inputs * cap * step**2, l1=self.inputs * cap * step)

    @property
    def _power(self) -> int:
        """Laplace noise needs the L1 norm bounded, and Gaussian noise the L2 norm."""
        return 1 if self.budget.is_pure else 2

    @cached_property
    def _spans(self) -> int:
        return int(self.unit.span_of_step(self.period)[-1]) + 1

    @cached_property
    def _sizes(self) -> Ints:
        return ladder(min(2 * self.cells * self.unit.most_steps(self.period), 2**17))
