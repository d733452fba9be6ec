"""The estimator that fits a release made from a prior."""

from crowdveil.estimate.protocol import Estimate
from crowdveil.leakage.from_group import GroupEstimate
from crowdveil.leakage.from_network import NetworkEstimate
from crowdveil.leakage.from_sensor import SensorEstimate
from crowdveil.model.period import Period
from crowdveil.model.publication import Measured


def estimate_from_model(measured: Measured, period: Period) -> Estimate:
    if measured.terms.exact:
        return GroupEstimate(measured.model)
    if measured.terms.learned:
        return NetworkEstimate(measured.model)
    return SensorEstimate(measured.measurements["sensor"], measured.model, period)
