"""Scale factors from a direct reading of all that was dropped."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from crowdveil.estimate.intervals import Z_90
from crowdveil.model.measurement import Measurement

_LOG_RATIOS = np.linspace(-7, 7, 1401)  # of what was dropped to what the first guess says


def measured_factor(
    guess: float, doubts: Mapping[float, float], measurements: Mapping[str, Measurement]
) -> tuple[float, float]:
    """The factor, and its error as a share of it.

    `doubts` gives the chance of each standard deviation that the logarithm of that ratio may have.
    """

    def summed(*names: str) -> tuple[float, float]:
        """From those of the measurements that there are, with the variance."""
        found = [measurements[name] for name in names if name in measurements]
        precisions = np.array(
            [1 / (each.noisy.size * each.noise.variance + 1e-6) for each in found]
        )
        sums = np.array([each.noisy.sum(dtype=np.float64) for each in found])
        return float(precisions @ sums / precisions.sum()), float(1 / precisions.sum())

    (kept, kept_variance), (dropped, variance) = summed("counts", "totals"), summed("dropped")
    rates = (guess - 1) * np.exp(_LOG_RATIOS)
    variances = variance + rates**2 * (kept_variance + (0.01 * kept) ** 2)
    misfit = (dropped - rates * max(kept, 0)) ** 2 / variances + np.log(variances)
    priors = [np.log(chance / sd) - (_LOG_RATIOS / sd) ** 2 / 2 for sd, chance in doubts.items()]
    chances = np.cumsum(special.softmax(np.logaddexp.reduce(priors) - misfit / 2))
    low, factor, high = 1 + np.interp([0.05, 0.5, 0.95], chances, rates)
    return float(factor), float(min((high - low) / 2 / Z_90 / factor, 1))
