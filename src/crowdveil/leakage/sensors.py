"""Restores a city-scale plan from what its release stored."""

from collections.abc import Mapping

import numpy as np

from crowdveil.leakage.crowd_model import CrowdModel
from crowdveil.leakage.linear_sensor import LinearSensor
from crowdveil.leakage.user_sensor import UserSensor
from crowdveil.leakage.water_filling import WaterFilling
from crowdveil.model.arrays import Floats


def sensor_from(arrays: Mapping[str, Floats]) -> LinearSensor:
    model = CrowdModel.from_arrays(arrays)
    if "water_level" in arrays:
        return WaterFilling(model, float(arrays["water_level"][0]))
    rows, cells = arrays["sensor_rows"].astype(np.int64), np.bincount(model.block_of_cell)
    # A plan that measures nothing has no entries to store.
    entries = np.split(arrays.get("sensor", np.zeros(0)), np.cumsum(rows * cells)[:-1])
    matrices = [
        part.astype(np.int64).reshape(height, width)
        for part, height, width in zip(entries, rows, cells, strict=True)
    ]
    return UserSensor(model, matrices, int(arrays["sensor_scale"][0]))
