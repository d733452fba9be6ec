"""A broken source of noise, which audits and the replay test must catch."""

from dataclasses import replace
from fractions import Fraction

from replay import Recorder

from crowdveil.kernel.samplers import gaussian_noise, laplace_noise


class Stingy(Recorder):
    """Draws with a share of the σ² or b that is due. Unless `admitted`, it records the full one."""

    def __init__(self, share, admitted=True):
        super().__init__(0)
        self._share, self._admitted = share, admitted

    def measure(self, name, exact, sensitivity, noise):
        kind = gaussian_noise if noise.distribution == "discrete_gaussian" else laplace_noise
        less = kind(max(noise.parameter * Fraction(self._share), Fraction(1, 64)))
        made = super().measure(name, exact, sensitivity, less)
        return made if self._admitted else replace(made, noise=noise)
