"""A user's options and arrays, checked and turned into a background and a scan."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, cast, get_args

import numpy as np

from crowdveil.clusters.scan.background import Background
from crowdveil.clusters.scan.baselines import Baseline, Given, Proportional
from crowdveil.clusters.scan.detection import METHODS, Scan
from crowdveil.clusters.scan.evidence import Effect
from crowdveil.clusters.scan.graph import Graph
from crowdveil.clusters.scan.likelihood import LEAST_MEAN, AddedNoise
from crowdveil.clusters.scan.other_steps import OtherSteps
from crowdveil.clusters.scan.scatter import STAYING_PUT, Scatter
from crowdveil.clusters.scan.search import Search
from crowdveil.model.arrays import Floats, Mask
from crowdveil.model.errors import InputError

_log = logging.getLogger(__name__)

MAX_COUNT = 1e9
MAX_CELL_STEPS = 20_000_000
_MODELS = ("poisson", "overdispersed", "gaussian")
_SCALES = (1e-9, 1e6)
_MANY_ZEROS = 20


@dataclass(frozen=True)
class Options:
    method: str
    max_size: int | None
    penalty: float | None
    replicates: int
    seed: int | None
    max_clusters: int
    model: str | None
    dispersion: float | None
    effect: str | None

    def __post_init__(self) -> None:
        _check_choice("method", self.method, tuple(METHODS))
        _check_choice("model", self.model or "poisson", _MODELS)
        _check_choice("effect", self.effect or "ratio", get_args(Effect))
        check_number("replicates", self.replicates, 0, 1_000_000, whole=True)
        check_number("max_clusters", self.max_clusters, 1, 1000, whole=True)
        if self.max_size is not None:
            check_number("max_size", self.max_size, 1, whole=True)
        if self.seed is not None:
            check_number("seed", self.seed, 0, whole=True)
        if self.penalty is not None:
            check_number("penalty", self.penalty, 0, 1000)
        if self.dispersion is not None:
            check_number("dispersion", self.dispersion, 0, 100)
            if self.model == "poisson":
                raise InputError("Poisson counts have no dispersion. Leave the model out.")

    def scan(self, graph: Graph, steps: slice, longest: int | None = None) -> Scan:
        search = Search(graph, self.max_size, self.penalty)
        return Scan(
            self.method, search, steps, longest, self.max_clusters, self.replicates, self.seed
        )

    def background(
        self,
        counts: Floats,
        baseline: Baseline,
        noises: list[AddedNoise],
        name: Callable[[int], str],
        variance: Floats | None = None,
        stays: bool = False,
    ) -> Background:
        """`counts` has NaN where one is missing, and `name` says which cell a number means."""
        from_steps, noise = isinstance(baseline, OtherSteps), noises[0]
        model = self.model or ("overdispersed" if from_steps else "poisson")
        if variance is not None and self.model not in (None, "gaussian"):
            raise InputError("A variance goes with the gaussian model. Use that, or leave it out.")
        gaussian = model == "gaussian" or variance is not None
        effect = cast(Effect, self.effect or ("either" if from_steps else "ratio"))
        present = ~np.isnan(counts)
        if not present.any():
            raise InputError("There are no counts: every value is missing.")
        refuse(np.abs(counts) > MAX_COUNT, counts, name, "a count of", "The limit is a billion.")
        if not (noise.scale or gaussian):
            remedy = (
                "Exact counts are whole and not negative. If noise was added, give its epsilon or "
                "sigma. Otherwise round them, or use the gaussian model."
            )
            refuse((counts < 0) | (counts % 1 > 0), counts, name, "a count of", remedy)
        if noise.variance > 1 and np.nanmin(counts) == 0 and (counts == 0).sum() >= _MANY_ZEROS:
            _log.warning(
                "Many noisy counts are 0 and none is negative. If negative ones were raised to 0, "
                "the p-values are wrong: use the counts as they were."
            )
        if isinstance(baseline, Given | Proportional):
            due = baseline.mean if isinstance(baseline, Given) else baseline.population
            _check_empty_cells(counts, due == 0, noise, variance, effect, name)
        least = STAYING_PUT if stays and len(counts) > 1 and self.model != "poisson" else Scatter()
        return Background(
            baseline,
            noises,
            present,
            effect,
            gaussian,
            fits_scatter=model == "overdispersed" and self.dispersion is None,
            scatter=replace(least, square=float(self.dispersion or 0)),
            variance=None if variance is None else np.maximum(variance, LEAST_MEAN),
        )


def added_noise(counts: Floats, epsilon: float | None, sigma: float | None) -> AddedNoise:
    """Noise on counts that are all whole must have been discrete."""
    if epsilon is not None and sigma is not None:
        raise InputError("Give epsilon for Laplace noise or sigma for Gaussian noise, not both.")
    discrete = not (np.floor(counts) < counts).any()
    if epsilon is not None:
        check_number("epsilon", epsilon, 1 / _SCALES[1], round(1 / _SCALES[0]))
        return AddedNoise(1 / float(epsilon), laplace=True, discrete=discrete)
    if sigma is not None:
        check_number("sigma", sigma, *_SCALES)
        return AddedNoise(float(sigma), laplace=False, discrete=discrete)
    return AddedNoise()


def from_expected(counts: Floats, expected: Floats, noise: AddedNoise) -> Baseline:
    """Uneven expected counts that add up to the exact total were scaled to it, and are shares."""
    gaps = np.nansum(counts - expected, axis=1)
    if not noise.scale and np.ptp(expected) > 0 and (np.abs(gaps) < 0.05).all():
        return Proportional(expected)
    return Given(expected)


def checked_sizes(values: Floats, counts: Floats, what: str, name: Callable[[int], str]) -> Floats:
    """Expected counts, populations or variances. They may be missing where the count is."""
    values = np.where(np.isnan(counts) & np.isnan(values), 0.0, values)
    remedy = "Give a number that is not negative, or leave that cell's count out."
    for _, cell in np.argwhere(np.isnan(values))[:1]:
        raise InputError(f"{name(cell)} has a count, but not {what}. {remedy}")
    refuse((values < 0) | (values > 1e3 * MAX_COUNT), values, name, f"{what} of", remedy)
    return values


def refuse(wrong: Mask, values: Floats, name: Callable[[int], str], what: str, remedy: str) -> None:
    if wrong.any():
        step, cell = np.argwhere(wrong)[0]
        more = f" (one of {wrong.sum():,} such)" if wrong.sum() > 1 else ""
        raise InputError(f"{name(cell)} has {what} {values[step, cell]:g}{more}. {remedy}")


def refuse_too_large(steps: int, cells: int) -> None:
    if steps * cells > MAX_CELL_STEPS:
        raise InputError(
            f"{cells:,} cells × {steps:,} steps is more than the 20 million cell-steps that can be "
            "searched for hot spots. Use larger cells, or longer or fewer steps."
        )


def check_number(
    name: str, value: Any, least: float, most: float = math.inf, *, whole: bool = False
) -> None:
    is_number = isinstance(value, Integral if whole else Real)
    if not (is_number and least <= value <= most):
        bounds = f"from {least:g} to {most:,.0f}" if most < math.inf else f"of {least:g} or more"
        raise InputError(f"{name} must be a {'whole ' * whole}number {bounds}, not {value!r}.")


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"There is no {name} {value!r}. Choose from: {', '.join(choices)}.")


def _check_empty_cells(
    counts: Floats,
    empty: Mask,
    noise: AddedNoise,
    variance: Floats | None,
    effect: Effect,
    name: Callable[[int], str],
) -> None:
    """No relative risk makes something of nothing."""
    cause = "an expected count or a population of 0, but a count of"
    if not noise.scale and variance is None:
        remedy = "That cannot happen by chance or by risk. Correct it, or leave the cell out."
        refuse(empty & (counts > 0), counts, name, cause, remedy)
    elif effect == "ratio":
        spread = np.sqrt(noise.variance + (0 if variance is None else variance))
        for step, cell in np.argwhere(empty & (counts > 10 * spread))[:1]:
            _log.warning(
                "%s has %s %g. Only the effect 'extra' or 'either' can find a cluster there.",
                name(cell), cause, counts[step, cell],
            )  # fmt: skip
