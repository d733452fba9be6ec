"""The estimator for least-leakage releases: the Kalman filter of the prior's model."""

from collections.abc import Mapping

import numpy as np

from crowdveil.estimate.intervals import nonnegative
from crowdveil.leakage.crowd_model import regime_of_step
from crowdveil.leakage.sensors import sensor_from
from crowdveil.model.arrays import Floats, Mask
from crowdveil.model.measurement import Measurement
from crowdveil.model.period import Period

# The share of a direction's day-to-day drift that lasts, as the city moves on from the prior.
_LASTING = 0.5
_ALIKE = 0.04  # how far the errors of separate directions go together all the same


class SensorEstimate:
    detected = True

    def __init__(self, readings: Measurement, model: Mapping[str, Floats], period: Period) -> None:
        self._plan = sensor_from(model)
        self._model = self._plan.model
        self._days = period.day_of_step
        typical = self._model.typical[regime_of_step(period)]
        self._filtered = self._plan.track(readings.noisy, typical)
        self.mean = nonnegative(self._filtered)

    @property
    def variance(self) -> Floats:
        return np.broadcast_to(self._plan.cell_variance, self.mean.shape)

    def sum_variance(self, steps: Mask, cells: Mask) -> float:
        """Each direction's error is autoregressive, plus the part of its drift left unmeasured."""
        plan, model = self._plan, self._model
        unmeasured = plan.error_variance / plan.predicted[1]
        memory = model.persistence * unmeasured
        pairs, running = np.zeros((2, len(memory)))
        for chosen in steps:
            running = memory * running + chosen
            pairs += chosen * (2 * running - 1)
        by_day = np.bincount(self._days, steps)
        drift = model.drift * (unmeasured * (1 - model.persistence) / (1 - memory)) ** 2
        over_time = plan.error_variance * pairs + drift * (
            by_day @ by_day + _LASTING * by_day.sum() ** 2
        )
        variance, spread = 0.0, 0.0
        for members, basis in model.blocks():
            variance += (cells[members] @ basis) ** 2 @ over_time[members]
            spread += cells[members] @ np.sqrt(basis**2 @ over_time[members])
        moved = steps @ (self.mean - self._filtered)[:, cells].sum(axis=1)
        return float(variance + _ALIKE * spread**2 + moved**2)
