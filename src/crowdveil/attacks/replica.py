"""A mechanism as the attacks need it: what it published, and what it would have for others."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self, TypeAlias

import numpy as np
from scipy import sparse

from crowdveil.attacks.findings import NoiseCheck
from crowdveil.attacks.tracks import Tracks
from crowdveil.model.arrays import Floats, Ints

Run: TypeAlias = Callable[[Floats, np.random.Generator], Floats]
FALSE_POSITIVE_RATE = 0.01


@dataclass(frozen=True, eq=False)
class SimulatedRelease:
    """Made with seeded noise and no budget, so it must never be published.

    It is no `Measured` or `Publication`, and nothing that writes a folder takes it.
    """

    values: Floats  # (runs, the coordinates asked for)


@dataclass(frozen=True, eq=False)
class Sighting:
    """What a release says of each cell and step."""

    counts: Floats  # as published
    readings: Floats  # the most direct evidence: `kept` × the true counts, plus noise
    noise_variance: Floats | float = 0.0
    kept: Floats | float = 1.0

    @classmethod
    def of_estimates(cls, published: Floats, truth: Floats) -> Self:
        """Where there are no readings, each cell's error stands for its noise."""
        return cls(published, published, np.mean((published - truth) ** 2, axis=0))


class Replica(Protocol):
    """A release is a row of coordinates. They fall into views, such as counts and habits."""

    @property
    def sighting(self) -> Sighting: ...

    def check(self, rng: np.random.Generator) -> NoiseCheck:
        """Refuses traces that the release was plainly not made from, and measures its noise."""

    def without(self, people: Tracks, rng: np.random.Generator) -> Sighting:
        """The same release had these people been absent, with the same noise where it can."""

    def signatures(self, people: Tracks, rng: np.random.Generator) -> list[sparse.csr_array]:
        """For each view, what each person adds to it on average, as people by coordinates."""

    def simulate(
        self, people: Tracks, groups: Floats, wanted: Ints, rng: np.random.Generator
    ) -> SimulatedRelease:
        """A release for each row of `groups`, which says how often each person is in it."""

    def likelihood_ratio(self, people: Tracks, rng: np.random.Generator) -> Floats:
        """Each person's AUC and true positive rate, shaped (2, people), for the best attacker
        who knows everyone else."""


@dataclass(frozen=True, eq=False)
class OfCounts:
    """Any mechanism that sees only the counts, as a function from them to what it publishes."""

    truth: Floats
    run: Run
    sighting: Sighting
    seed: int = 0  # of the run that gave `sighting`, if that was simulated too
    cellwise: bool = False  # it treats every count alike and alone, so it can run on a few

    def check(self, rng: np.random.Generator) -> NoiseCheck:
        return NoiseCheck(reason="This mechanism's noise cannot be set apart from its counts.")

    def without(self, people: Tracks, rng: np.random.Generator) -> Sighting:
        counts = self.run(self.truth - people.counts(), np.random.default_rng(self.seed))
        return Sighting(np.maximum(counts, 0), counts, self.sighting.noise_variance)

    def signatures(self, people: Tracks, rng: np.random.Generator) -> list[sparse.csr_array]:
        return [people.visits]

    def simulate(
        self, people: Tracks, groups: Floats, wanted: Ints, rng: np.random.Generator
    ) -> SimulatedRelease:
        if self.cellwise:
            return SimulatedRelease(self.run(groups @ people.visits[:, wanted], rng))
        counts = ((group @ people.visits).reshape(people.shape) for group in groups)
        return SimulatedRelease(np.array([self.run(each, rng).ravel()[wanted] for each in counts]))
