"""Holds a release's measurements against the traces: are these its traces, and is the noise there?

The simulated attacks take the manifest's word for the noise. This looks at the folder itself.
"""

import math

import numpy as np
from scipy import special

from crowdveil.attacks.findings import NoiseCheck
from crowdveil.model.arrays import Floats
from crowdveil.model.errors import InputError
from crowdveil.model.measurement import Noise

_QUANTILES = (0.25, 0.5, 0.75, 1)
_FALSE_ALARM = 1e-6 / (len(_QUANTILES) + 1)  # of each test: the quantiles, and the sum of squares
_WIDE = 1000  # a σ from which the discrete Gaussian is a rounded normal, to 7 digits
_KURTOSIS = 6  # of Laplace noise. Integer noise of variance v has at most this plus 1/v.
_CLEAR = 9  # standard deviations, which even one Laplace draw passes only 3 times in a million


def wrong_traces(sign: str) -> InputError:
    return InputError(
        f"These are not the traces that the release was made from: {sign}. Give all of the same "
        "files, with the same --columns and --time-format."
    )


def check_noise(residuals: Floats, noise: Noise) -> NoiseCheck:
    """`residuals` should be independent draws of this noise."""
    variance = noise.variance
    size, energy = residuals.size, float(np.vdot(residuals, residuals))
    fourth_moment = _KURTOSIS * variance**2 + variance
    if energy > 1.1 * size * variance + 2 * _CLEAR * math.sqrt(size * fourth_moment) + _CLEAR or (
        abs(residuals.sum()) > _CLEAR * (math.sqrt(size * variance) + 1)
    ):
        raise wrong_traces("its measurements are further from them than its noise explains")
    if _chance_within(0, noise) ** size >= _FALSE_ALARM:  # Even all zeros could be chance.
        return NoiseCheck(values=size, reason="Too few values show the noise alone.")
    # Maurer's bound on how far a sum of squares can fall short by chance.
    shortfall = math.sqrt(-2 * size * fourth_moment * math.log(_FALSE_ALARM))
    return NoiseCheck(
        ratio=math.sqrt(energy / (size * variance)),
        values=size,
        too_little=energy < size * variance - shortfall or _too_many_small(residuals, noise),
    )


def against_claims(found: NoiseCheck, share: float) -> NoiseCheck:
    """`share` is the stated noise over what the stated ε and ρ need."""
    if share >= 0.99:
        return found
    return NoiseCheck(ratio=share * (found.ratio or 1), values=found.values, too_little=True)


def _too_many_small(residuals: Floats, noise: Noise) -> bool:
    """Exact for any number of values: how many lie within a given reach of zero is binomial."""
    size, reaches = residuals.size, np.sort(np.abs(residuals), axis=None)
    ranks = [math.ceil(quantile * size) - 1 for quantile in _QUANTILES]
    return any(
        special.bdtrc(rank, size, _chance_within(math.ceil(reaches[rank]), noise)) < _FALSE_ALARM
        for rank in ranks
    )


def _chance_within(reach: int, noise: Noise) -> float:
    """That a draw is from −`reach` to `reach`."""
    scale = noise.scale
    if noise.distribution == "discrete_laplace":
        return 1 - 2 * math.exp(-(reach + 1) / scale) / (1 + math.exp(-1 / scale))
    if scale > _WIDE:
        return math.erf((reach + 0.5) / (scale * math.sqrt(2)))
    weights = np.exp(-0.5 * (np.arange(1, 10 * scale + 2) / scale) ** 2)
    return min(float((1 + 2 * weights[:reach].sum()) / (1 + 2 * weights.sum())), 1)


def check_sum(name: str, noisy: Floats, variance: float, sums: Floats, people: int) -> None:
    """`sums` is what each of a sample of the people adds to the measurement, all told."""
    expected = people * float(sums.mean())
    sampling = people * (people / len(sums) - 1) * float(sums.var())
    # Which events a limit on their squares keeps is a matter of chance too.
    doubt = math.sqrt(noisy.size * variance + sampling + expected) + 1
    if abs(float(noisy.sum()) - expected) > _CLEAR * doubt:
        raise wrong_traces(
            f"its noisy {name} add up to {noisy.sum():,.0f}, and they would give {expected:,.0f}"
        )
