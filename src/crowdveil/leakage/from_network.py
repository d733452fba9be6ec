"""The estimator for adversarial releases: the network's own counts, and its own errors."""

from collections.abc import Mapping

import numpy as np

from crowdveil.leakage.finite.storage import reshaped
from crowdveil.model.arrays import Floats, Mask

# Added to the correlations, as they come from a few days, and the city moves on from the prior.
_UNSEEN = np.array([0.01, 0.01, 0.002])


class NetworkEstimate:
    detected = True

    def __init__(self, model: Mapping[str, Floats]) -> None:
        arrays = reshaped(model)
        self.mean, self.variance = arrays["released"], arrays["variance"]
        self._correlations = arrays["correlations"] + _UNSEEN

    def sum_variance(self, steps: Mask, cells: Mask) -> float:
        """An error is the sum of parts that its cell, its step and the whole release share."""
        sd = np.sqrt(self.variance[np.ix_(steps, cells)])
        alone = np.vdot(sd, sd)
        in_cell, at_step = (np.sum(sd.sum(axis=axis) ** 2) - alone for axis in (0, 1))
        pairs = [in_cell, at_step, sd.sum() ** 2 - in_cell - at_step - alone]
        return float(alone + self._correlations @ pairs)
