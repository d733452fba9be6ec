"""The estimator for `--exact` releases: the policy's own output, with errors from its filter."""

from collections.abc import Mapping

import numpy as np

from crowdveil.leakage.finite.channels import normalised
from crowdveil.leakage.finite.running import Runner
from crowdveil.leakage.finite.stored_group import StoredGroup
from crowdveil.model.arrays import Floats, Mask

_STAY = 4  # steps, for which someone in a cell that is not followed is taken to remain there


class GroupEstimate:
    """The model has one group, so its states are the count vectors."""

    detected = True

    def __init__(self, arrays: Mapping[str, Floats]) -> None:
        self._group = group = StoredGroup.from_arrays(arrays)
        runner, posteriors, likelihoods = Runner(group.policy), [], []
        for released in group.released:
            before = runner.now.law
            likelihoods.append(runner.replay(released[None]))
            posteriors.append(normalised(before * likelihoods[-1]))
        self._likelihoods, self._posteriors = np.vstack(likelihoods), np.vstack(posteriors)
        self.mean = group.layout.by_cell(group.released)

    @property
    def variance(self) -> Floats:
        counts, released = self._group.policy.model.counts, self._group.released
        expected, shares = self._posteriors @ counts, self._group.layout.shares
        squared = np.maximum(self._posteriors @ counts**2 - (2 * expected - released) * released, 0)
        variance: Floats = np.outer(squared[:, -1], shares**2)
        variance += np.outer(expected[:, -1], shares * (1 - shares))
        variance[:, self._group.layout.followed] = squared[:, :-1]
        return variance

    def sum_variance(self, steps: Mask, cells: Mask) -> float:
        """The filter carries the first two moments of the sum's error along with the belief."""
        layout, model = self._group.layout, self._group.policy.model
        share = float(layout.shares[cells].sum())
        weights = np.append(cells[layout.followed], share)
        moments = np.outer([1, 0, 0], model.chain.start)
        for chosen, released, likelihood in zip(
            steps, self._group.released, self._likelihoods, strict=True
        ):
            chance, first, second = moments * likelihood / (moments[0] @ likelihood)
            error = chosen * (model.counts - released) @ weights
            moments = model.chain.predict(
                np.array(
                    [chance, first + error * chance, second + error * (2 * first + error * chance)]
                )
            )
        elsewhere = steps @ self._posteriors @ model.counts[:, -1]
        scatter = elsewhere * share * max(1 - share, 0) * min(steps.sum(), _STAY)
        return float(max(moments[2].sum(), 0) + scatter)
