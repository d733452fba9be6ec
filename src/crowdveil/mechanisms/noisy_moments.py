"""The measurement behind DP-CCA: the second moments of bounded columns, with noise."""

import math
from fractions import Fraction

import numpy as np

from crowdveil.model.arrays import Floats
from crowdveil.model.measurement import Measurement, Sensitivity
from crowdveil.privacy.accounting import Budget
from crowdveil.privacy.noise_source import NoiseSource
from crowdveil.privacy.spending import Spending

_FINEST, _MOST_SCALE = 1024, 2**29
_CHUNK = 1 << 14  # columns whose products, each up to 2²⁰, sum exactly in a double


def measure_moments(scaled: Floats, steps: int, budget: Budget, source: NoiseSource) -> Measurement:
    """The upper triangle of Σ zzᵀ, where z is a column on the lattice with a constant added.

    `scaled` is clamped to [−1, 1], and 1 becomes W = `steps`. The constant's row holds the sums
    and the number of columns, so centring needs no other look at the data.
    """
    size = len(scaled) + 1
    moments = np.zeros((size, size), np.int64)
    for first in range(0, scaled.shape[1], _CHUNK):
        columns = np.clip(np.rint(scaled[:, first : first + _CHUNK] * steps), -steps, steps)
        columns = np.vstack([columns, np.full(columns.shape[1], steps)])
        moments += (columns @ columns.T).astype(np.int64)
    upper = moments[np.triu_indices(size)]
    return Spending(budget, source).measure(
        "moments", upper, _sensitivity(size, steps), Fraction(1)
    )


def _sensitivity(size: int, steps: int) -> Sensitivity:
    """For adding, removing or changing one column z of `size` entries within ±W.

    The change is A = zzᵀ − yyᵀ, where y or z may be zero. ‖A‖² = ‖z‖⁴ + ‖y‖⁴ − 2(z·y)² is at most
    2·size²·W⁴, and each diagonal entry is within ±W². The upper triangle's squares sum to
    (‖A‖² + Σ diagonal²)/2 ≤ (size² + size/2)·W⁴, and Cauchy-Schwarz gives its L1 norm.
    """
    squared = (size**2 + (size + 1) // 2) * steps**4
    return Sensitivity(squared, math.isqrt(squared * size * (size + 1) // 2) + 1)


def lattice_steps(rows: int, budget: Budget) -> int:
    """The finest whose noise the samplers can draw. Noise that large drowns any rounding."""
    coarsest = budget.noise(Fraction(1), _sensitivity(rows + 1, 1)).scale
    return max(1, min(_FINEST, math.isqrt(int(_MOST_SCALE / coarsest))))
