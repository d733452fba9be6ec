"""Holds a release's published counts against its measurements.

The guarantee covers the counts only if they were computed from the measurements alone.
"""

import math

import numpy as np
from scipy import special

from crowdveil.attacks.findings import CountsCheck
from crowdveil.attacks.tracks import side_by_side
from crowdveil.model.arrays import Floats
from crowdveil.model.publication import Publication, measured_parts
from crowdveil.releases.methods import estimate_values

_ROUNDING = 0.01  # of a person
_FAR_CLOSER = 0.25  # as a share of the squared error
_LUCK = 1e-6


def check_counts(made: Publication, truth: Floats) -> CountsCheck:
    """Another version's estimator gives other counts, so a difference alone proves nothing."""
    values = estimate_values(made.measured, made.grid, made.period)
    # The earlier parts of an appended release were estimated before the later ones were known.
    last = slice(-made.periods[-1].steps, None)
    published = side_by_side([each.count[last] for each in made.by_value or [made.estimates]])
    mean = side_by_side([each.mean[last] for each in values])
    again = side_by_side([each.mean[last] * each.detected for each in values])
    differs = np.abs(published - again) > _ROUNDING
    if not differs.any():
        return CountsCheck()
    exact = truth[last][differs]

    def squared_error(counts: Floats) -> float:
        return float(np.mean((counts[differs] - exact) ** 2))

    # An honest estimator may well beat ours by trusting the noisy counts, or by giving zeros.
    honest = [again, mean, np.zeros_like(mean)]
    if "counts" in made.measurements:
        part = measured_parts(made.manifest, made.measurements, made.period)[-1]
        noisy = part.noisy.clip(0).astype(np.float64).reshape(mean.shape)
        honest += [noisy, noisy * part.terms.scale_factor]
    # In few cells it may also be lucky. One cell's errors go together, so each counts once.
    cells = np.count_nonzero(differs.any(axis=0))
    share = min(_FAR_CLOSER, float(special.fdtri(cells, cells, _LUCK)))
    error = squared_error(published)
    return CountsCheck(
        differing=len(exact),
        rmse=math.sqrt(error),
        rmse_estimated_again=math.sqrt(squared_error(again)),
        too_close=error < share * min(map(squared_error, honest)),
    )
