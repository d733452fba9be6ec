"""The public half of `release`: from noisy measurements to estimates and a manifest."""

import logging
from importlib.metadata import version

from crowdveil.api.released import Release
from crowdveil.estimate.caveats import caveats
from crowdveil.estimate.estimators import estimate_counts
from crowdveil.estimate.intervals import with_intervals
from crowdveil.estimate.protocol import too_little_data
from crowdveil.mechanisms.protocol import Measured
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import AreaRecord, Manifest, NoiseRecord
from crowdveil.model.period import Period
from crowdveil.model.progress import working
from crowdveil.model.publication import Estimates, Publication

_log = logging.getLogger(__name__)


def publish(
    measured: Measured,
    grid: Grid,
    period: Period,
    sampler: str,
    simulated: bool,
    published: Estimates | None = None,
) -> Release:
    """Everything after the noise. It is handed nothing confidential.

    The first steps keep the estimates that were `published` for them.
    """
    terms, measurements = measured.terms, measured.measurements
    with working("Estimating the counts"):
        estimate = estimate_counts(terms, measurements, measured.model, grid, period)
        estimates = with_intervals(estimate)
    if published:
        for column, rows in vars(published).items():
            getattr(estimates, column)[: len(rows)] = rows
    manifest = Manifest(
        crowdveil_version=version("crowdveil"),
        simulated=simulated,
        area=AreaRecord.of(grid, period),
        **dict(terms),
        sampler=sampler,
        noise={name: NoiseRecord.of(measurement) for name, measurement in measurements.items()},
        too_little_data=too_little_data(estimate),
        warnings=caveats(terms, estimate, period),
    )
    if manifest.too_little_data:
        _log.warning("There is too little data for the noise. The report says so.")
    return Release(
        Publication(manifest, grid, period, measurements, measured.model, estimates), estimate
    )
