"""What an `--exact` release stores: its policy, its places and the counts that it drew."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from crowdveil.leakage.finite.channels import Uniforms
from crowdveil.leakage.finite.group_map import GroupMap
from crowdveil.leakage.finite.policy import Policy
from crowdveil.leakage.finite.running import Runner
from crowdveil.leakage.finite.storage import flattened, policy_arrays, policy_from, reshaped
from crowdveil.model.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class StoredGroup:
    policy: Policy
    layout: GroupMap
    released: Ints  # (steps, places)

    @classmethod
    def from_arrays(cls, flat: Mapping[str, Floats]) -> Self:
        arrays = reshaped(flat)
        policy = policy_from(arrays)
        assert isinstance(policy, Policy)
        return cls(policy, GroupMap.from_arrays(arrays), arrays["released"].astype(np.int64))

    def arrays(self) -> dict[str, Floats]:
        released = self.released.astype(np.float64)
        return flattened(
            {**policy_arrays(self.policy), **self.layout.arrays(), "released": released}
        )

    def extended(self, counts: Ints, uniforms: Uniforms) -> Self:
        """With releases for more true counts, (steps, cells), carrying on from those so far."""
        runner = Runner(self.policy)
        for released in self.released:
            runner.replay(released[None])
        by_place = self.layout.by_place(counts, self.policy.model.people)
        drawn = [runner.step(true[None], uniforms) for true in by_place]
        return replace(self, released=np.vstack([self.released, *drawn]))
