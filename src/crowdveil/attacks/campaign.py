"""Runs each attack on a release and on the true counts, at a size that finishes in minutes."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from crowdveil.attacks import findings, membership, recovery, summaries
from crowdveil.attacks.baselines import Suppressed
from crowdveil.attacks.findings import Figure, Outcome
from crowdveil.attacks.likelihood_ratio import ceilings
from crowdveil.attacks.localisation import ATTACKERS, History, Priors, errors_by_person
from crowdveil.attacks.replica import Replica
from crowdveil.attacks.tracks import Crowd, steps_of
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.manifest import Guarantee

_ROUNDING = 0.002  # of an AUC or a rate found by convolution
# Budgets of work, in cell-steps: simulated, estimated again for a control, and held as beliefs.
_SIMULATED, _ESTIMATED, _BELIEVED = 400_000_000, 10_000_000, 150_000_000
_LEAST_LINKED_STEPS = 3


@dataclass(frozen=True)
class Effort:
    targets: int = 300  # the most people that localisation and recovery are scored on
    pairs: int = 200  # of simulated releases, for training and again for testing
    controls: int = 30  # releases made again, each without a few of the targets
    linked_visits: int = 2_000_000  # Recovery takes the busiest run of steps that has no more.


@dataclass(frozen=True, eq=False)
class Campaign:
    """The same seed picks the same targets and crowds, so results can be compared in pairs."""

    crowd: Crowd
    history: History | None
    seed: int
    effort: Effort = field(default_factory=Effort)
    _raw_recovery: dict[int, findings.Recovered] = field(default_factory=dict, init=False)

    def membership(self, replica: Replica, privacy: Guarantee | None) -> findings.Membership:
        informed, worst = self._informed(replica)
        if self._raw_membership is None:
            reason = f"It needs at least {membership.LEAST_PEOPLE} people to draw crowds from."
            trained = findings.Distinguishing(reason=reason)
        else:
            rates = self._classify(replica)
            trained = summaries.distinguishing(
                rates, self._raw_membership, Figure.of_mean(rates[0])
            )
            worst = np.maximum(worst, [Figure.of_mean(each).low for each in rates])
        return against_ceiling(trained, informed, worst, privacy)

    def localisation(self, replica: Replica) -> findings.Localisation:
        if self.history is None:
            return findings.Localisation(
                reason="There is no history to build priors from. Give earlier traces of the same "
                "people as --history."
            )
        release, raw = self._locate(replica), self._raw_localisation
        gain, gain_raw = (
            max((each.gain for each in located.values()), key=lambda figure: figure.value)
            for located in (release, raw)
        )
        return findings.Localisation(
            outcome=Outcome.of(gain, gain_raw),
            targets=sum(map(len, self._groups)),
            gain=gain,
            gain_raw=gain_raw,
            release=release,
            raw=raw,
        )

    def recovery(self, replica: Replica) -> findings.Recovery:
        crowd = self.crowd
        fullest = max(each.sum(axis=1).max() for each in (crowd.counts, replica.sighting.counts))
        steps = min(int(self.effort.linked_visits / fullest), crowd.period.steps)
        if steps < _LEAST_LINKED_STEPS:
            return findings.Recovery(
                reason=f"It needs at least {_LEAST_LINKED_STEPS} steps, each of at most "
                f"{self.effort.linked_visits // _LEAST_LINKED_STEPS:,} people."
            )
        busiest = np.convolve(crowd.counts.sum(axis=1), np.ones(steps), "valid").argmax()
        window = slice(int(busiest), int(busiest) + steps)
        seen = np.flatnonzero(crowd.sample.during(window.start, window.stop).sizes >= 2)
        if len(seen) < 2:
            return findings.Recovery(reason="Too few people were seen twice to have trajectories.")
        targets = seen[: self.effort.targets]
        if steps not in self._raw_recovery:
            self._raw_recovery[steps] = self._recover(self._truth, window, targets)
        release, raw = self._recover(replica, window, targets), self._raw_recovery[steps]
        return findings.Recovery(
            outcome=Outcome.of(release.gain, raw.gain),
            targets=len(targets),
            steps=steps,
            release=release,
            raw=raw,
        )

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @cached_property
    def _truth(self) -> Replica:
        return Suppressed.up_to(0, self.crowd.counts)

    @cached_property
    def _pairs(self) -> int:
        return int(np.clip(_SIMULATED / 4 / self.crowd.counts.size, 50, self.effort.pairs))

    def _classify(self, replica: Replica) -> Floats:
        targets = max(self.effort.targets // 5, 2)
        return membership.classifier_rates(replica, self.crowd, targets, self._pairs, self._rng())

    @cached_property
    def _raw_membership(self) -> Floats | None:
        return self._classify(self._truth) if self.crowd.people >= membership.LEAST_PEOPLE else None

    def _informed(self, replica: Replica) -> tuple[findings.Informed, Floats]:
        """Also the AUC and the rate that it is sure to reach against someone."""
        rates = replica.likelihood_ratio(self.crowd.sample, self._rng())
        sure = rates.max(axis=1)
        decisive = Figure(value=sure[0], low=sure[0], high=sure[0])
        found = summaries.distinguishing(rates, np.ones((2, 2)), decisive)
        return findings.Informed(**dict(found), method="likelihood ratio"), sure

    @cached_property
    def _groups(self) -> list[Ints]:
        """Each is a fiftieth of the crowd or less, so a control lacks little but its target."""
        assert self.history
        crowd, known = self.crowd, np.flatnonzero(self.history.tracks.sizes)
        controls = int(np.clip(_ESTIMATED / crowd.counts.size, 2, self.effort.controls))
        most = min(self.effort.targets, controls * max(crowd.people // 50, 1))
        work = np.cumsum(crowd.sample.sizes[known]) * crowd.grid.size
        targets = known[: min(most, max(int((work < _BELIEVED).sum()), 10))]
        return np.array_split(targets, min(controls, len(targets)))

    def _locate(self, replica: Replica) -> dict[str, findings.Located]:
        assert self.history
        priors = Priors(self.history, self.crowd.period)
        errors = errors_by_person(replica, self.crowd, priors, self._groups, self._rng())
        return {
            attacker: summaries.located(errors[:, [0, 2 * number + 1, 2 * number + 2]])
            for number, attacker in enumerate(ATTACKERS)
        }

    @cached_property
    def _raw_localisation(self) -> dict[str, findings.Located]:
        return self._locate(self._truth)

    def _recover(self, replica: Replica, window: slice, targets: Ints) -> findings.Recovered:
        crowd, period = self.crowd, steps_of(self.crowd.period, window.start, window.stop)
        truth = crowd.sample.take(targets).during(window.start, window.stop)
        # The control lacks all its targets at once, so they are a small part of the crowd.
        absent = targets[: max(crowd.people // 10, 2)]
        lacking = replica.without(crowd.sample.take(absent), self._rng())
        people, fewer = (
            recovery.whole_people(s.counts[window]) for s in (replica.sighting, lacking)
        )
        attack, control, random = (
            recovery.best_matches(trajectories, truth)
            for trajectories in (
                recovery.recover(people, crowd.points, period, self._rng()),
                recovery.recover(fewer, crowd.points, period, self._rng()),
                recovery.link_at_random(people, self._rng()),
            )
        )
        return summaries.recovered(attack, control[: len(absent)], random)


def against_ceiling(
    trained: findings.Distinguishing,
    informed: findings.Informed,
    worst: Floats,
    privacy: Guarantee | None,
) -> findings.Membership:
    """`worst` is the AUC and the rate that an attack is sure to reach against someone."""
    ceiling, exceeds = None, False
    if privacy:
        epsilon, delta = privacy.epsilon_whole_period, privacy.delta
        auc, tpr = ceilings(epsilon, delta)
        ceiling = findings.Ceiling(epsilon=epsilon, delta=delta, auc=auc, tpr=tpr)
        exceeds = bool((worst > np.add([auc, tpr], _ROUNDING)).any())
    return findings.Membership(
        **dict(trained), informed=informed, ceiling=ceiling, exceeds_ceiling=exceeds
    )
