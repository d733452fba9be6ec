"""What a mechanism for a finite model is, and the filter of an observer who knows it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from crowdveil.leakage.finite.channels import Channel, normalised
from crowdveil.leakage.finite.model import FiniteModel
from crowdveil.model.arrays import Floats, Ints

REMEMBERED = 4  # releases that a policy may look at, besides the belief


@dataclass(frozen=True, eq=False)
class Situation:
    """All that is public before a step, for a batch of histories."""

    model: FiniteModel
    step: int
    belief: Floats  # (histories, states), of this step's state
    latest: tuple[Ints, ...] = ()  # releases, the newest first

    @classmethod
    def first(cls, model: FiniteModel, histories: int = 1) -> Self:
        return cls(model, 0, np.tile(model.chain.start, (histories, 1)))

    @cached_property
    def law(self) -> Floats:
        return self.model.law_of_counts(self.belief)

    def after(self, release: Ints, likelihood: Floats) -> Self:
        """Bayes' rule, and then a step of the chain."""
        joint = self.belief * likelihood[:, self.model.count_of_state]
        # Only counts that the model rules out can leave nothing, and then the filter starts anew.
        lost = joint.sum(axis=1) == 0
        joint[lost] = likelihood[lost][:, self.model.count_of_state]
        belief = self.model.chain.predict(normalised(joint))
        latest = (release, *self.latest[: REMEMBERED - 1])
        return replace(self, step=self.step + 1, belief=belief, latest=latest)

    def take(self, histories: Ints) -> Self:
        latest = tuple(release[histories] for release in self.latest)
        return replace(self, belief=self.belief[histories], latest=latest)


@dataclass(frozen=True, eq=False)
class Policy(ABC):
    """A mechanism that sees the present counts and the past releases, and nothing else.

    Its fields after `model` are arrays, which is how it is stored. It may run past its horizon.
    """

    model: FiniteModel
    prices: Floats  # of distortion at each step of the horizon: a higher one lowers it

    @abstractmethod
    def channel(self, now: Situation) -> Channel: ...

    @property
    def effort(self) -> int:
        """Roughly the multiplications for one history and step, to size simulations by."""
        return 10 * len(self.model.counts) ** 2

    def price(self, step: int) -> float:
        return float(self.prices[min(step, len(self.prices) - 1)])

    def counts_of(self, release: Ints) -> Ints:
        return self.model.counts[release]
