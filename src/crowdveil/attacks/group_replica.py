"""An `--exact` release, run again with the policy that its folder stores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from crowdveil.attacks.findings import NoiseCheck
from crowdveil.attacks.noise_check import wrong_traces
from crowdveil.attacks.replica import Sighting, SimulatedRelease
from crowdveil.attacks.tracks import Crowd, Tracks
from crowdveil.leakage.finite.running import Runner
from crowdveil.leakage.finite.stored_group import StoredGroup
from crowdveil.model.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class GroupReplica:
    """The head count stays as it is, so a person who is left out is taken to be elsewhere."""

    crowd: Crowd
    group: StoredGroup
    published: Floats

    @cached_property
    def sighting(self) -> Sighting:
        return Sighting.of_estimates(self.published, self.crowd.counts)

    def without(self, people: Tracks, rng: np.random.Generator) -> Sighting:
        others = (self.crowd.counts - people.counts())[:, self.group.layout.followed]
        counts = self.group.layout.by_cell(self._run(others[None], rng)[0])
        return Sighting(counts, counts, self.sighting.noise_variance)

    def signatures(self, people: Tracks, rng: np.random.Generator) -> list[sparse.csr_array]:
        return [people.visits]

    def simulate(
        self, people: Tracks, groups: Floats, wanted: Ints, rng: np.random.Generator
    ) -> SimulatedRelease:
        (steps, cells), layout = people.shape, self.group.layout
        followed = (np.arange(steps)[:, None] * cells + layout.followed).ravel()
        counts = (groups @ people.visits[:, followed]).reshape(len(groups), steps, -1)
        releases = self._run(counts, rng)
        return SimulatedRelease(np.array([layout.by_cell(r).ravel()[wanted] for r in releases]))

    def likelihood_ratio(self, people: Tracks, rng: np.random.Generator) -> Floats:
        """The manifest discloses the head count, which settles it for whoever knows the others."""
        return np.ones((2, people.people))

    def check(self, rng: np.random.Generator) -> NoiseCheck:
        people = self.group.policy.model.people
        # Appended steps may bring other people in place of the first ones.
        if self.crowd.people < people or self.crowd.counts.sum(axis=1).max() > people:
            raise wrong_traces(f"it is of {people:,} people, and they hold {self.crowd.people:,}")
        return NoiseCheck(reason="A finite model's policy adds no noise that could be set apart.")

    def _run(self, followed: Floats, rng: np.random.Generator) -> Ints:
        """From the counts in the followed cells to releases, both (runs, steps, places)."""
        elsewhere = self.group.policy.model.people - followed.sum(axis=2, keepdims=True)
        counts = np.concatenate([followed, elsewhere], axis=2).astype(np.int64)
        runner = Runner(self.group.policy, len(counts))
        return np.stack([runner.step(now, rng.random) for now in counts.swapaxes(0, 1)], axis=1)
