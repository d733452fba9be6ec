"""An adversarial release, run again with the network that its folder stores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from crowdveil.attacks.findings import NoiseCheck
from crowdveil.attacks.likelihood_ratio import gaussian_rates
from crowdveil.attacks.noise_check import wrong_traces
from crowdveil.attacks.replica import Sighting, SimulatedRelease
from crowdveil.attacks.tracks import Crowd, Tracks
from crowdveil.leakage.release_network import Reading
from crowdveil.model.arrays import Floats, Ints

_CELLS_AT_ONCE = 3000  # over all the runs of a batch, which then stays in the processor's cache
_RERUNS = 8


@dataclass(frozen=True, eq=False)
class NetworkReplica:
    crowd: Crowd
    rerun: Callable[[Floats, np.random.Generator], Reading]
    published: Floats
    target_rmse: float

    @cached_property
    def sighting(self) -> Sighting:
        return Sighting.of_estimates(self.published, self.crowd.counts)

    def without(self, people: Tracks, rng: np.random.Generator) -> Sighting:
        counts = self._run(self.crowd.counts - people.counts(), rng).astype(np.float64)
        return Sighting(counts, counts, self.sighting.noise_variance)

    def signatures(self, people: Tracks, rng: np.random.Generator) -> list[sparse.csr_array]:
        return [people.visits]

    def simulate(
        self, people: Tracks, groups: Floats, wanted: Ints, rng: np.random.Generator
    ) -> SimulatedRelease:
        values, at_once = [], max(_CELLS_AT_ONCE // people.shape[1], 1)
        for first in range(0, len(groups), at_once):
            counts = (groups[first : first + at_once] @ people.visits).reshape(-1, *people.shape)
            released = self._run(counts.swapaxes(0, 1), rng).swapaxes(0, 1)
            values.append(released.reshape(len(counts), -1)[:, wanted])
        return SimulatedRelease(np.vstack(values, dtype=np.float64))

    def likelihood_ratio(self, people: Tracks, rng: np.random.Generator) -> Floats:
        """The gains follow from the earlier releases, and each reading has unit Gaussian noise.

        This attacker is also told the readings that were published as zero.
        """
        gain = self.rerun(self.crowd.counts, rng).gain[people.step, people.cell]
        return gaussian_rates(np.bincount(people.person, gain**2, people.people).astype(float))

    def check(self, rng: np.random.Generator) -> NoiseCheck:
        """The release should be about as near to a rerun as other reruns are."""
        truth = self.crowd.counts
        first, *others = (self._run(truth, rng) for _ in range(_RERUNS))
        usual = max(np.mean((other - first) ** 2) for other in others)
        if np.mean((self.published - first) ** 2) > 2 * usual + self.target_rmse**2:
            raise wrong_traces("its counts are further from them than its network would put them")
        return NoiseCheck(reason="A network's noise cannot be set apart from its forecasts.")

    def _run(self, counts: Floats, rng: np.random.Generator) -> Floats:
        released: Floats = self.rerun(counts, rng).released
        return released
