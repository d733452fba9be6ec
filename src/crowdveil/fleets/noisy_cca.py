"""Canonical pairs from noisy second moments (Imtiaz and Sarwate)."""

import math

import numpy as np

from crowdveil.fleets.cca import Pairs, pairs_of
from crowdveil.model.measurement import Measurement


def pairs_from_moments(
    measurement: Measurement, steps: int, rows: tuple[int, int], components: int, ridge: float
) -> tuple[Pairs, bool]:
    """The pairs of the scaled data, and whether the noise is as large as either covariance.

    Noise leaves the covariance with eigenvalues near and below zero, which whitening would blow
    up. So it is made positive semidefinite, and gets a ridge as large as the noise's own norm.
    """
    size = sum(rows) + 1
    moments = np.zeros((size, size))
    moments[np.triu_indices(size)] = measurement.noisy / steps**2
    moments += np.triu(moments, 1).T
    sd = math.sqrt(measurement.noise.variance) / steps**2
    columns = max(moments[-1, -1], sd, 1)
    mean = np.clip(moments[-1, :-1] / columns, -1, 1)
    measured = moments[:-1, :-1] / columns - np.outer(mean, mean)
    variances, directions = np.linalg.eigh(measured)
    covariance = (directions * np.maximum(variances, 0)) @ directions.T
    # The noise on the mean comes in twice, through the product that centres the moments.
    blur = 2 * sd / columns * (1 + np.linalg.norm(mean))
    own = np.split(np.diag(covariance), [rows[0]])
    for_x, for_y = (float(blur * math.sqrt(len(part)) + ridge * part.mean()) for part in own)
    pairs = pairs_of(mean, covariance, rows[0], components, (for_x, for_y))
    blocks = measured[: rows[0], : rows[0]], measured[rows[0] :, rows[0] :]
    tops = [(variances[-1], size), *((np.linalg.eigvalsh(one)[-1], len(one)) for one in blocks)]
    return pairs, any(top < 2 * blur * math.sqrt(width) for top, width in tops)
