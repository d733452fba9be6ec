"""Runs a policy on true data, one step at a time."""

import numpy as np

from crowdveil.leakage.finite.chains import rank
from crowdveil.leakage.finite.channels import Uniforms
from crowdveil.leakage.finite.eopdpr import Eopdpr
from crowdveil.leakage.finite.policy import Policy, Situation
from crowdveil.model.arrays import Floats, Ints


class Runner:
    """Several runs side by side. Each remembers its own releases, and nothing else."""

    def __init__(self, policy: Policy, runs: int = 1) -> None:
        self._policy, self.now = policy, Situation.first(policy.model, runs)

    def step(self, counts: Ints, uniforms: Uniforms) -> Ints:
        """(runs, places) in and out."""
        channel = self._policy.channel(self.now)
        release = channel.emit(rank(counts), uniforms)
        self.now = self.now.after(release, channel.likelihood(release))
        return self._policy.counts_of(release)

    def replay(self, released: Ints) -> Floats:
        """Takes in counts that were released earlier, and gives their likelihood."""
        release = rank(released)
        likelihood = self._policy.channel(self.now).likelihood(release)
        self.now = self.now.after(release, likelihood)
        return likelihood


def run(policy: Policy | Eopdpr, places: Ints, uniforms: Uniforms) -> Ints:
    """From everyone's places, (runs, steps, people), to released counts, (runs, steps, places)."""
    one_at, released = np.eye(policy.model.places, dtype=np.int64), []
    if isinstance(policy, Eopdpr):
        own = None
        for at_step in places.swapaxes(0, 1):
            own = policy.release(at_step, own, uniforms)
            released.append(one_at[own].sum(axis=1))
    else:
        runner = Runner(policy, len(places))
        released = [runner.step(one_at[at].sum(axis=1), uniforms) for at in places.swapaxes(0, 1)]
    return np.stack(released, axis=1)
