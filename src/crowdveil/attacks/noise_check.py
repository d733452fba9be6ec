"""Holds a release's measurements against the traces: are these its traces, and is the noise there?

The simulated attacks take the manifest's word for the noise. This looks at the folder itself.
"""

import math

import numpy as np

from crowdveil.attacks.findings import NoiseCheck
from crowdveil.domain.arrays import Floats
from crowdveil.domain.errors import InputError

_FALSE_ALARM = 1e-6
_KURTOSIS = 6  # of Laplace noise. Integer noise of variance v has at most this plus 1/v.
_CLEAR = 9  # standard deviations, which even one Laplace draw passes only 3 times in a million


def wrong_traces(sign: str) -> InputError:
    return InputError(
        f"These are not the traces that the release was made from: {sign}. Give all of the same "
        "files, with the same --columns and --time-format."
    )


def check_noise(residuals: Floats, variance: float) -> NoiseCheck:
    """`residuals` should be pure noise of this variance."""
    size, energy = residuals.size, float(np.vdot(residuals, residuals))
    fourth_moment = _KURTOSIS * variance**2 + variance
    if energy > 1.1 * size * variance + 2 * _CLEAR * math.sqrt(size * fourth_moment) + _CLEAR or (
        abs(residuals.sum()) > _CLEAR * (math.sqrt(size * variance) + 1)
    ):
        raise wrong_traces("its measurements are further from them than its noise explains")
    # Maurer's bound on how far a sum of squares can fall short by chance.
    shortfall = math.sqrt(-2 * size * fourth_moment * math.log(_FALSE_ALARM))
    if shortfall >= size * variance:
        return NoiseCheck(values=size, reason="Too few values show the noise alone.")
    return NoiseCheck(
        ratio=math.sqrt(energy / (size * variance)),
        values=size,
        too_little=energy < size * variance - shortfall,
    )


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
