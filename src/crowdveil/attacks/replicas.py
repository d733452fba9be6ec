"""Picks the replica that fits what a mechanism measured."""

from crowdveil.attacks.capped_replica import CappedReplica
from crowdveil.attacks.sensor_replica import SensorReplica
from crowdveil.attacks.tracks import Crowd
from crowdveil.domain.arrays import Floats
from crowdveil.domain.errors import InputError
from crowdveil.domain.measurement import Measurement
from crowdveil.estimate.estimators import estimate_counts
from crowdveil.estimate.protocol import Estimate
from crowdveil.leakage.crowd_model import CrowdModel
from crowdveil.leakage.water_filling import WaterFilling
from crowdveil.mechanisms.protocol import Measured


def replica_of(
    measured: Measured, published: Floats, crowd: Crowd
) -> CappedReplica | SensorReplica:
    terms, measurements, model = measured.terms, measured.measurements, measured.model
    if terms.mechanism == "dp":
        return CappedReplica(crowd, terms, measurements, published)
    if "sensor" not in measurements:
        raise InputError(f"This crowdveil cannot audit the mechanism {terms.mechanism!r}. Upgrade.")

    def estimate(readings: Measurement) -> Estimate:
        return estimate_counts(terms, {"sensor": readings}, model, crowd.grid, crowd.period)

    plan = WaterFilling(CrowdModel.from_arrays(model), float(model["water_level"][0]))
    return SensorReplica(crowd, plan.read, estimate, measurements["sensor"], published)
