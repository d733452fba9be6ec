"""The true leakage of a policy, from two filters.

One filter is the public's. The other also knows one person's whole path, and follows the others'
counts. A person's leakage is E[log p(releases | path) − log p(releases)], the sum over the steps
of the divergence between the two filters' predictions.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from crowdveil.leakage.finite.channels import Table, Uniforms, draw, normalised
from crowdveil.leakage.finite.model import Viewpoint
from crowdveil.leakage.finite.policy import Policy, Situation
from crowdveil.model.arrays import Floats, Ints

_EFFORT = 4e10  # multiplications for a full measurement: a few seconds
_LEAST_EPISODES, _MOST_STEPS, _MOST_BRANCHES = 16, 120_000, 50_000


@dataclass(frozen=True)
class Figure:
    mean: float
    error: float  # its standard error, which is zero after enumeration

    @classmethod
    def of(cls, samples: Floats) -> Self:
        return cls.tidied(samples.mean(), samples.std(ddof=1) / len(samples) ** 0.5)

    @classmethod
    def tidied(cls, mean: float, error: float = 0.0) -> Self:
        """Nothing is left of rounding errors, or of chance below zero."""
        return cls(max(0.0, round(float(mean), 13)), round(float(error), 13))


@dataclass(frozen=True)
class Scores:
    """Means over the steps. Leakage is in bits."""

    distortion: Figure
    aggregate: Figure
    users: tuple[Figure, ...]  # of one member of each group
    people: tuple[int, ...]

    @property
    def worst_user(self) -> Figure:
        return max(self.users, key=lambda user: user.mean)

    @property
    def average_user(self) -> Figure:
        shares = normalised(np.array(self.people, float))
        means, errors = np.array([(user.mean, user.error) for user in self.users]).T
        return Figure(float(shares @ means), float(np.linalg.norm(shares * errors)))

    def of(self, objective: str) -> Figure:
        users = {"worst-user": self.worst_user, "average-user": self.average_user}
        return users.get(objective, self.aggregate)


@dataclass(frozen=True, eq=False)
class Insider:
    """The filter of someone who knows one person's path, for a batch of histories."""

    view: Viewpoint
    person: Ints  # their state at this step
    others: Floats  # the belief about the others' state at this step

    @classmethod
    def first(cls, view: Viewpoint, person: Ints) -> Self:
        return cls(view, person, np.tile(view.others.start, (len(person), 1)))

    def spread(self, by_others: Floats, vectors: int) -> Floats:
        """Rows over the others' states, summed into rows over count vectors."""
        slots = self.view.count_of[self.person] + vectors * np.arange(len(self.person))[:, None]
        sums = np.bincount(slots.ravel(), by_others.ravel(), vectors * len(self.person))
        return sums.reshape(-1, vectors).astype(np.float64, copy=False)

    def gather(self, by_count: Floats) -> Floats:
        return np.take_along_axis(by_count, self.view.count_of[self.person], axis=1)

    def after(self, likelihood: Floats, person: Ints) -> Self:
        others = self.view.others.predict(normalised(self.others * self.gather(likelihood)))
        return replace(self, person=person, others=others)

    def take(self, histories: Ints) -> Self:
        return replace(self, person=self.person[histories], others=self.others[histories])

    @property
    def moves(self) -> Floats:
        return self.view.person.transition[self.person]


def measure(policy: Policy, rng: np.random.Generator, share: float = 1.0) -> Scores:
    """Enumerates if that is cheap, and otherwise simulates. `share` scales the work."""
    model, steps = policy.model, len(policy.prices)
    people = tuple(group.people for group in model.groups)
    states = max(len(group.start) for group in model.groups)
    branches = math.log(states) + (steps - 1) * math.log(states * len(model.counts))
    few = branches <= math.log(min(_MOST_BRANCHES, _EFFORT / 4 / len(people) / policy.effort))
    if few and isinstance(policy.channel(Situation.first(model)), Table):
        exact = [_enumerate(policy, view) for view in model.viewpoints]
        distortion, aggregate, *users = (
            Figure.tidied(mean) for mean in (*exact[0][:2], *(e[2] for e in exact))
        )
        return Scores(distortion, aggregate, tuple(users), people)
    episodes = max(episodes_for(policy, share) // len(people), _LEAST_EPISODES)
    runs = [_simulate(policy, view, episodes, rng.random) for view in model.viewpoints]
    distortions, aggregates, _ = np.hstack(runs)
    users = [Figure.of(run[2]) for run in runs]
    if model.people == 1:  # The same figure, and this estimate of it varies less.
        users = [Figure.of(aggregates)]
    return Scores(Figure.of(distortions), Figure.of(aggregates), tuple(users), people)


def episodes_for(policy: Policy, share: float) -> int:
    states = len(policy.model.count_of_state)
    effort = policy.effort + 2 * states * sum(map(len, policy.model.chain.kernels))
    affordable = share * min(_EFFORT / effort, _MOST_STEPS) / len(policy.prices)
    return max(int(affordable), _LEAST_EPISODES)


def _simulate(policy: Policy, view: Viewpoint, episodes: int, uniforms: Uniforms) -> Floats:
    """(distortion, aggregate or the person's leakage; episodes)"""
    model, now = policy.model, Situation.first(policy.model, episodes)
    insider = Insider.first(view, draw(np.tile(view.person.start, (episodes, 1)), uniforms))
    totals = np.zeros((3, episodes))
    for _ in policy.prices:
        channel, informed = policy.channel(now), insider.spread(insider.others, len(model.counts))
        release = channel.emit(draw(informed, uniforms), uniforms)
        likelihood = channel.likelihood(release)
        totals[0] += channel.distortion(now.law, model.distortion)
        totals[1] += channel.information(now.law, likelihood) / math.log(2)
        totals[2] += channel.divergence(informed, now.law, likelihood) / math.log(2)
        now = now.after(release, likelihood)
        insider = insider.after(likelihood, draw(insider.moves, uniforms))
    return totals / len(policy.prices)


def _enumerate(policy: Policy, view: Viewpoint) -> Floats:
    """The same three, summed over every path of the person and every history of releases."""
    model, totals = policy.model, np.zeros(3)
    (person,) = view.person.start.nonzero()
    chance, insider = view.person.start[person], Insider.first(view, person)
    now = Situation.first(model, len(person))
    for step in range(len(policy.prices)):
        channel, informed = policy.channel(now), insider.spread(insider.others, len(model.counts))
        assert isinstance(channel, Table)
        totals[0] += chance @ channel.distortion(now.law, model.distortion)
        totals[1] += chance @ channel.information(now.law, now.law) / math.log(2)
        totals[2] += chance @ channel.divergence(informed, now.law, now.law) / math.log(2)
        if step + 1 == len(policy.prices):
            break
        onward = channel.outputs(informed)[:, :, None] * insider.moves[:, None]
        parent, release, person = onward.nonzero()
        chance = chance[parent] * onward[parent, release, person]
        every_release = np.indices(now.law.shape)[1].T
        likelihood = np.array(list(map(channel.likelihood, every_release)))[release, parent]
        now = now.take(parent).after(release, likelihood)
        insider = insider.take(parent).after(likelihood, person)
    return totals / len(policy.prices)
