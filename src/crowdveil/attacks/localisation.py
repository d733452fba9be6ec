"""Where was this person? The Bayesian attack of Pyrgelis, Troncoso and De Cristofaro.

`bayes` multiplies the prior by each cell's share of the release. `likelihood` knows the noise and
how full each cell usually is, so it looks for the one person too many.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, spatial, special

from crowdveil.attacks.replica import Replica, Sighting
from crowdveil.attacks.tracks import Crowd, Tracks
from crowdveil.leakage.crowd_model import regime_of_step
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.period import HOUR, Period

ATTACKERS = ("bayes", "likelihood")
_OTHER_KIND_OF_DAY, _ANY_TIME = 0.1, 0.005  # what such a visit weighs, beside one at the same time
_LIKE_ANYONE = 0.1  # visits of the whole crowd that are added to each prior
_BELIEF_VALUES = 2_000_000  # A person with more visits × cells is scored on some of their visits.
_UNEXPECTED = 0.05  # people to allow for in a cell where the history saw no one else


@dataclass(frozen=True, eq=False)
class History:
    """An earlier period, with the visits of the crowd's sample in the sample's order."""

    period: Period
    counts: Floats
    tracks: Tracks


@dataclass(frozen=True, eq=False)
class Priors:
    """Where people usually are at each time of a weekday, or of a day at the weekend."""

    history: History
    period: Period

    def of(self, person: int, steps: Ints) -> tuple[Floats, Floats]:
        """For each of these steps the person's prior, and how many others to expect."""
        past_steps, cells = self.history.tracks.of(person)
        where = np.arange(len(cells)), cells
        visited = sparse.csr_array((np.ones(len(cells)), where), (len(cells), self._usual.shape[1]))
        regimes = self._regimes[1][steps]
        own = (self._likeness[:, self._past_regime[past_steps]] @ visited)[regimes]
        prior = own + _LIKE_ANYONE * self._anyone[regimes]
        others = np.maximum(self._usual[regimes] - own / self._seen[regimes], 0)
        return prior / prior.sum(axis=1, keepdims=True), others

    @cached_property
    def _usual(self) -> Floats:
        by_regime = np.zeros((self._likeness.shape[1], self.history.counts.shape[1]))
        np.add.at(by_regime, self._past_regime, self.history.counts)
        usual: Floats = self._likeness @ by_regime / self._seen
        return usual

    @cached_property
    def _anyone(self) -> Floats:
        spread = self._usual + 0.01 * self._usual.mean()
        shares: Floats = spread / spread.sum(axis=1, keepdims=True)
        return shares

    @cached_property
    def _seen(self) -> Floats:
        busy = self.history.counts.sum(axis=1) > 0
        days = self.history.period.day_of_step
        recorded = self._past_regime[np.isin(days, days[busy])]
        seen: Floats = self._likeness[:, recorded].sum(axis=1, keepdims=True)
        return seen

    @cached_property
    def _regimes(self) -> tuple[Ints, Ints]:
        return np.unique(regime_of_step(self.period), return_inverse=True)

    @cached_property
    def _past_regime(self) -> Ints:
        return regime_of_step(self.history.period)

    @cached_property
    def _likeness(self) -> Floats:
        """How much a visit in each regime of the history says about each regime of the release."""
        slots = self.period.slots_per_day
        now, then = self._regimes[0][:, None], np.arange(2 * slots)
        apart = np.abs(now % slots - then % slots)
        hours = np.minimum(apart, slots - apart) * self.period.step_seconds / HOUR
        same_kind = now // slots == then // slots
        likeness: Floats = np.where(same_kind, 1, _OTHER_KIND_OF_DAY) * np.exp(-hours) + _ANY_TIME
        return likeness


def errors_by_person(
    replica: Replica, crowd: Crowd, priors: Priors, groups: list[Ints], rng: np.random.Generator
) -> Floats:
    """Shaped (people, prior and then each attacker's control and attack, metres and JS).

    The control is the same attack on the release without the target's group.
    """
    errors = []
    for group in groups:
        sightings = replica.without(crowd.sample.take(group), rng), replica.sighting
        for person in group:
            stride = -(-crowd.sample.sizes[person] // max(_BELIEF_VALUES // crowd.grid.size, 20))
            steps, cells = (each[::stride] for each in crowd.sample.of(person))
            prior, others = priors.of(person, steps)
            beliefs = [prior]
            beliefs += [share_posterior(prior, each.counts[steps]) for each in sightings]
            beliefs += [_likelihood(prior, others, each, steps) for each in sightings]
            distances = spatial.distance.cdist(crowd.points[cells], crowd.points)
            errors.append([belief_errors(belief, cells, distances) for belief in beliefs])
    return np.array(errors)


def share_posterior(prior: Floats, counts: Floats) -> Floats:
    """The prior stands where the release shows nobody in any cell that it allows."""
    product = prior * np.maximum(counts, 0)
    total = product.sum(axis=-1, keepdims=True)
    return np.where(total > 0, product / np.maximum(total, 1e-300), prior)


def belief_errors(belief: Floats, truth: Ints, distances: Floats) -> tuple[float, float]:
    """The mean expected distance from the truth, and the mean Jensen-Shannon distance to it."""
    right = belief[np.arange(len(truth)), truth]
    apart = jensen_shannon(np.column_stack([right, 1 - right]).clip(0), np.array([1.0, 0.0]))
    return float(np.vdot(belief, distances) / len(truth)), float(np.sqrt(apart).mean())


def jensen_shannon(first: Floats, second: Floats) -> Floats:
    """The divergence in bits, along the last axis."""
    middle = (first + second) / 2
    nats = (special.rel_entr(first, middle) + special.rel_entr(second, middle)).sum(axis=-1) / 2
    bits: Floats = np.maximum(nats, 0) / np.log(2)
    return bits


def _likelihood(prior: Floats, others: Floats, sighting: Sighting, steps: Ints) -> Floats:
    """If the others' count is Poisson with mean b, one more person makes a count y likelier by
    y/b. Under noise of variance σ² that becomes about (y + σ²)/(b + σ²)."""
    kept, noise = (
        np.broadcast_to(each, sighting.readings.shape)[steps]
        for each in (sighting.kept, sighting.noise_variance)
    )
    ratio = np.maximum(sighting.readings[steps] + noise, 0) / (
        kept * (others + _UNEXPECTED) + noise
    )
    return share_posterior(prior, 1 - kept + kept * ratio)
