"""The null hypothesis: fitted to a map, and able to draw more maps like it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Self

import numpy as np

from crowdveil.clusters.scan.baselines import Baseline, Proportional
from crowdveil.clusters.scan.evidence import Effect
from crowdveil.clusters.scan.graph import Graph
from crowdveil.clusters.scan.likelihood import LEAST_MEAN, AddedNoise, Law
from crowdveil.clusters.scan.other_steps import OtherSteps
from crowdveil.clusters.scan.scatter import Scatter, fit_scatter, moments
from crowdveil.clusters.scan.series import Series
from crowdveil.model.arrays import Floats, Mask

_MOST_DISPERSION = 20.0
_WIDE = 16.0  # Under noise of this variance, a count's own shape makes no difference.


@dataclass(frozen=True, eq=False)
class Background:
    baseline: Baseline
    noises: list[AddedNoise]  # one for each step
    present: Mask
    effect: Effect
    gaussian: bool = False
    fits_scatter: bool = False
    scatter: Scatter = field(default_factory=Scatter)
    variance: Floats | None = None  # of Gaussian counts, if not the mean

    @property
    def learnt(self) -> OtherSteps | None:
        return self.baseline if isinstance(self.baseline, OtherSteps) else None

    @property
    def is_plain_poisson(self) -> bool:
        varies = self.fits_scatter or self.scatter.linear or self.scatter.square
        return not (self.noises[0].scale or self.gaussian or varies or self.learnt)

    @property
    def is_conditional(self) -> bool:
        """Exact Poisson counts that follow population are tested given their total."""
        is_shared_out = isinstance(self.baseline, Proportional)
        return is_shared_out and self.is_plain_poisson and self.effect == "ratio"

    @property
    def is_swayed_by_clusters(self) -> bool:
        is_shared_out = isinstance(self.baseline, Proportional) and not self.is_conditional
        return is_shared_out or bool(self.learnt) or (self.fits_scatter and len(self.noises) == 1)

    def with_scatter_of(self, counts: Floats, rest: Series, graph: Graph, longest: int) -> Self:
        fitted = fit_scatter(counts, self._noise, rest, self.learnt, graph, self.scatter, longest)
        return replace(self, scatter=fitted)

    def series(self, counts: Floats, ordinary: Mask | None = None) -> Series:
        """The counts beside a baseline fitted to the `ordinary` ones, or to all."""
        fitted = self.present if ordinary is None else self.present & ordinary
        predicted, scatter = self.baseline.predict(counts, fitted), self.scatter
        usual = mean = np.maximum(predicted, LEAST_MEAN)
        # Raising a negative estimate alone would bias the excess, and by less in the replicates
        # than in the real map. So the count is raised with it.
        seen = counts - np.minimum(predicted, 0) if self.noises[0].scale else counts
        if self.fits_scatter and len(counts) == 1:
            due = mean[fitted]
            (square,) = moments((seen[fitted] - due) ** 2, due + self._noise[0], due[None] ** 2)
            scatter = Scatter(square=min(float(square), _MOST_DISPERSION))
        if self.learnt:
            # A cell that has been empty on the like steps is not sure to stay so.
            mean, usual = np.maximum(mean, self._floors[0]), np.maximum(mean, self._floors[1])
        passing = (usual if self.variance is None else self.variance) + self._noise
        lasting = scatter.variance(usual)
        if self.learnt:
            passing *= self._inflation
            lasting *= self._inflation
        return Series(
            seen, mean * (1 + scatter.allowance), passing, lasting, self._growth, self._tails,
            self.present, Law(self.noises[0], self.gaussian, scatter.square),
            len(counts) == 1 or self.is_plain_poisson, self.effect,
            counts.sum(axis=1) if self.is_conditional else None,
        )  # fmt: skip

    def replicator(self, counts: Floats, law: Law) -> Callable[[np.random.Generator], Series]:
        """Draws maps without clusters, noise included, and estimates their baselines afresh."""
        mean = self.learnt.smooth if self.learnt else self.baseline.predict(counts, self.present)
        mean = np.maximum(mean, 0) * self.present
        if self.is_conditional:
            totals = counts.sum(axis=1).astype(np.int64)
            shares = mean / np.maximum(mean.sum(axis=1, keepdims=True), LEAST_MEAN)
            return lambda rng: self.series(rng.multinomial(totals, shares).astype(np.float64))
        variance = mean if self.variance is None else self.variance
        if len(counts) == 1:
            variance = variance + law.dispersion * mean**2
            return lambda rng: self.series(law.draw(rng, mean, variance) * self.present)
        simulated = replace(self, scatter=replace(self.scatter, unruly=1.0, allowance=0.0))
        is_normal = self.gaussian or self._noise.min() >= _WIDE
        # Normal counts and Gaussian noise take one draw between them.
        merged = np.array([[is_normal and not noise.laplace] for noise in self.noises])
        deviation, apart, first = np.sqrt(variance + self._noise * merged), [], 0
        for noise, steps in groupby(self.noises):
            part = slice(first, first := first + len(list(steps)))
            apart += [] if merged[part.start] else [(noise, part)]

        def draw(rng: np.random.Generator) -> Series:
            drawn = self.scatter.drifted(mean, rng)
            if is_normal:
                drawn = drawn + deviation * rng.standard_normal(mean.shape)
            else:
                drawn = rng.poisson(drawn).astype(np.float64)
            for noise, part in apart:
                drawn[part] += noise.draw(rng, drawn[part].shape)
            drawn *= self.present
            return simulated.series(drawn)

        return draw

    @cached_property
    def _noise(self) -> Floats:
        return np.array([[noise.variance] for noise in self.noises])

    @cached_property
    def _tails(self) -> Floats:
        return np.array([2 * noise.scale * noise.variance * noise.laplace for noise in self.noises])

    @cached_property
    def _floors(self) -> tuple[Floats, Floats]:
        assert self.learnt
        least = 0.5 / self.learnt.known
        return least, np.maximum(least, self.learnt.smooth / 2)

    @cached_property
    def _inflation(self) -> Floats:
        assert self.learnt
        return (1 + self.learnt.error) * self.scatter.unruly

    @cached_property
    def _growth(self) -> Floats:
        """A learnt level's error is the same at every step of a run."""
        lengths = np.arange(1, len(self.noises) + 1)
        wider = 1 + lengths / (np.median(self.learnt.known) if self.learnt else np.inf)
        return np.column_stack([wider, wider * self.scatter.carried(len(lengths))])
