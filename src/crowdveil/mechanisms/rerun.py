"""Runs an adversarial release's network again on other counts, for attacks. Never to publish."""

from collections.abc import Callable

import numpy as np

from crowdveil.domain.arrays import Floats, Ints
from crowdveil.domain.period import Period
from crowdveil.leakage.crowd_model import regime_of_step
from crowdveil.leakage.finite.storage import reshaped
from crowdveil.leakage.release_network import TrainedRelease
from crowdveil.mechanisms.protocol import Measured


def rerunner(measured: Measured, period: Period) -> Callable[[Ints, np.random.Generator], Floats]:
    """From true counts, (steps, cells), to published ones."""
    trained, regime = TrainedRelease.from_arrays(reshaped(measured.model)), regime_of_step(period)
    return lambda counts, rng: np.asarray(trained.run(counts, regime, rng.random).released)
