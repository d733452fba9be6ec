"""Runs an adversarial release's network again on other counts, for attacks. Never to publish."""

from collections.abc import Callable

import numpy as np

from crowdveil.leakage.crowd_model import regime_of_step
from crowdveil.leakage.finite.storage import reshaped
from crowdveil.leakage.layers import Array
from crowdveil.leakage.release_network import Reading, TrainedRelease
from crowdveil.model.arrays import Floats
from crowdveil.model.period import Period
from crowdveil.model.publication import Measured


def rerunner(
    measured: Measured, period: Period
) -> Callable[[Floats, np.random.Generator], Reading]:
    """It takes true counts: (steps, cells), or (steps, runs, cells).

    It works in single precision, since attacks need thousands of runs.
    """
    stored = reshaped(measured.model)
    arrays: dict[str, Array] = {name: part.astype(np.float32) for name, part in stored.items()}
    trained, regime = TrainedRelease.from_arrays(arrays), regime_of_step(period)
    return lambda counts, rng: trained.run(counts.astype(np.float32), regime, rng.random)
