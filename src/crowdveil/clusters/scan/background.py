"""The null hypothesis: fitted to a map, and able to draw more maps like it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from crowdveil.clusters.scan.baselines import Baseline, Proportional
from crowdveil.clusters.scan.evidence import Effect, Evidence
from crowdveil.clusters.scan.likelihood import LEAST_MEAN, Law
from crowdveil.model.arrays import Floats, Mask

_MOST_DISPERSION = 20.0
_CLIP = 4.0  # standard deviations, so that a cluster is not taken for ordinary scatter


@dataclass(frozen=True, eq=False)
class Background:
    baseline: Baseline
    law: Law
    present: Mask
    effect: Effect
    fits_dispersion: bool = False
    variance: Floats | None = None  # of Gaussian counts, if not the mean

    @property
    def is_conditional(self) -> bool:
        """Exact Poisson counts that follow population are tested given their total."""
        return (
            isinstance(self.baseline, Proportional)
            and self.law.is_exact_poisson
            and not self.fits_dispersion
            and self.effect == "ratio"
        )

    @property
    def is_swayed_by_clusters(self) -> bool:
        is_shared_out = isinstance(self.baseline, Proportional) and not self.is_conditional
        return is_shared_out or self.fits_dispersion

    def evidence(self, counts: Floats, ordinary: Mask | None = None) -> Evidence:
        """The counts beside a baseline fitted to the `ordinary` ones, or to all."""
        fitted = self.present if ordinary is None else self.present & ordinary
        expectation = self.baseline.predict(counts, fitted)
        mean = np.maximum(expectation.mean, LEAST_MEAN)
        # Raising a negative estimate alone would bias the excess, and by less in the replicates
        # than in the real map. So the count is raised with it.
        seen = counts - np.minimum(expectation.mean, 0) if self.law.noise.scale else counts
        law = self.law
        if self.fits_dispersion:
            squares = (seen - mean) ** 2 / (1 + expectation.error)
            dispersion = _dispersion(squares[fitted], mean[fitted], law.noise.variance)
            law = replace(law, dispersion=dispersion)
        totals = counts.sum(axis=1) if self.is_conditional else None
        variance = self._variance(mean, law)
        return Evidence(seen, mean, variance, self.present, law, self.effect, totals)

    def simulator(self, counts: Floats, law: Law) -> Callable[[np.random.Generator], Floats]:
        """Draws maps without clusters, noise included."""
        mean = np.maximum(self.baseline.fit(counts, self.present), 0) * self.present
        if self.is_conditional:
            totals = counts.sum(axis=1).astype(np.int64)
            shares = mean / np.maximum(mean.sum(axis=1, keepdims=True), LEAST_MEAN)
            return lambda rng: rng.multinomial(totals, shares).astype(np.float64)
        variance = self._variance(mean, law)
        return lambda rng: law.draw(rng, mean, variance) * self.present

    def _variance(self, mean: Floats, law: Law) -> Floats:
        if self.variance is not None:
            return self.variance
        return mean + law.dispersion * mean**2 if law.dispersion else mean


def _dispersion(squares: Floats, mean: Floats, noise_variance: float) -> float:
    """By moments, with each count weighted by its precision at the estimate so far."""
    plain, extra, dispersion = mean + noise_variance, mean**2, 0.0
    for _ in range(8):
        variance = plain + dispersion * extra
        weights = extra / variance**2
        beyond = np.minimum(squares, _CLIP**2 * variance) - plain
        before = dispersion
        dispersion = float(np.clip(weights @ beyond / (weights @ extra), 0, _MOST_DISPERSION))
        if abs(dispersion - before) <= 0.02 * dispersion:
            break
    return dispersion
