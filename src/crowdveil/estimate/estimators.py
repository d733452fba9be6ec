"""Picks the estimator that fits a mechanism's measurements."""

from collections.abc import Mapping

from crowdveil.estimate.from_counts import CountsEstimate
from crowdveil.estimate.from_group import GroupEstimate
from crowdveil.estimate.from_network import NetworkEstimate
from crowdveil.estimate.from_sensor import SensorEstimate
from crowdveil.estimate.protocol import Estimate
from crowdveil.model.arrays import Floats
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Terms
from crowdveil.model.measurement import Measurement
from crowdveil.model.period import Period
from crowdveil.model.publication import measured_parts


def estimate_counts(
    terms: Terms,
    measurements: Mapping[str, Measurement],
    model: Mapping[str, Floats],
    grid: Grid,
    period: Period,
) -> Estimate:
    """The same inputs always give the same estimate."""
    if terms.exact:
        return GroupEstimate(model)
    if terms.learned:
        return NetworkEstimate(model)
    if "sensor" in measurements:
        return SensorEstimate(measurements["sensor"], model, period)
    return CountsEstimate(measured_parts(terms, measurements, period), grid, period)
