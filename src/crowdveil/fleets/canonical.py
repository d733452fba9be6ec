"""The canonical pairs of any two matrices, exact or private, as their users hold them."""

import logging
import math
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from crowdveil.fleets.cca import Pairs, fit_pairs
from crowdveil.fleets.noisy_cca import pairs_from_moments
from crowdveil.kernel import Budget, Price, Run, Session, moments
from crowdveil.ledger.account import Request
from crowdveil.ledger.drawn import Drawn
from crowdveil.model.arrays import Floats
from crowdveil.model.display import Facts
from crowdveil.model.errors import InputError
from crowdveil.model.rounding import figure_above
from crowdveil.model.unit import Unit

_log = logging.getLogger(__name__)

MAX_ROWS = 2000
_FINEST, _MOST_SCALE = 1024, 2**29
_LARGEST = 1e100  # so that no square overflows


@dataclass(frozen=True, repr=False, eq=False)
class ConfidentialHeatmap(Facts):
    """A score for each column. It is computed from the columns themselves, so no ε covers it."""

    scores: Floats
    confidential: bool = True

    def _title(self) -> str:
        return "Heatmap (confidential: made from raw columns, with no privacy guarantee)"

    def _facts(self) -> dict[str, str]:
        highest = np.argsort(-self.scores, kind="stable")[:5]
        return {"Columns": f"{len(self.scores):,}", "Highest": ", ".join(map(str, highest))}


class CanonicalPairs(Facts):
    """The weights U and V that make two matrices' rows most correlated. Made by `cca` or `dp_cca`.

    Attributes:
        u: Shaped (rows of x, components), in the units of the data. It weighs centred columns.
        v: The same for y.
        correlations: Largest first, and lowered by any ridge. Zero beyond `rank`.
        rank: How many of the components exist. The others have zero weights.
        epsilon: With `delta`, the guarantee for each column. None if there is none.
    """

    def __init__(self, pairs: Pairs, budget: Budget | None) -> None:
        self._pairs = pairs
        self.u, self.v, self.correlations = pairs.u, pairs.v, pairs.correlations
        self.rank = pairs.rank
        self.epsilon = budget.epsilon if budget else None
        self.delta = budget.delta if budget else None

    @property
    def guarantee(self) -> str:
        """What is and is not protected, in words."""
        if self.epsilon is None:
            return "None. The result is as confidential as the matrices."
        return (
            f"ε = {figure_above(self.epsilon)}, δ = {self.delta:g} for adding, removing or "
            "changing one column of x and y together. It covers U, V and the correlations. It does "
            "not cover a heatmap, or someone who has a part in several columns."
        )

    def heatmap(self, x: ArrayLike, y: ArrayLike) -> ConfidentialHeatmap:
        """(Uᵀx)·(Vᵀy) for each centred column. It gives the columns away: do not publish it."""
        first, second = _matrices(x, y)
        if (len(first), len(second)) != (len(self.u), len(self.v)):
            raise InputError(f"x and y must have {len(self.u)} and {len(self.v)} rows, as before.")
        if self.epsilon is not None:
            _log.warning(
                "The heatmap is made from raw columns. It is confidential: no ε covers it."
            )
        return ConfidentialHeatmap(self._pairs.scores(first, second))

    def _title(self) -> str:
        return "Canonical pairs" + (" (confidential)" if self.epsilon is None else "")

    def _facts(self) -> dict[str, str]:
        correlations = ", ".join(f"{value:.3f}" for value in self.correlations)
        return {"Correlations": correlations, "Guarantee": self.guarantee}


def exact_pairs(x: ArrayLike, y: ArrayLike, components: int, ridge: float) -> CanonicalPairs:
    first, second = _matrices(x, y)
    check_analysis(components, ridge, min(len(first), len(second)), "rows of the smaller matrix")
    for name, matrix in (("x", first), ("y", second)):
        if (matrix == matrix[:, :1]).all():
            raise InputError(
                f"{name} is constant: its columns do not differ, so nothing correlates."
            )
    pairs = fit_pairs(first, second, components, ridge)
    if pairs.rank < components:
        _log.warning("Only %d of %d components exist. The rest are zero.", pairs.rank, components)
    return CanonicalPairs(pairs, None)


def private_pairs(
    x: ArrayLike,
    y: ArrayLike,
    bounds_x: tuple[ArrayLike, ArrayLike],
    bounds_y: tuple[ArrayLike, ArrayLike],
    budget: Budget,
    components: int,
    ridge: float,
    sampler: str,
) -> CanonicalPairs:
    first, second = _matrices(x, y, least_columns=0)
    rows = len(first), len(second)
    check_analysis(components, ridge, min(rows), "rows of the smaller matrix")
    low, high = np.hstack([_bounds(bounds_x, rows[0], "x"), _bounds(bounds_y, rows[1], "y")])
    middle, half = (low + high) / 2, (high - low) / 2
    scaled = (np.vstack([first, second]) - middle[:, None]) / half[:, None]
    # The finest lattice whose noise can be drawn. Noise that large drowns any rounding.
    coarsest = budget.forecast(Fraction(1), (len(scaled) + 2) ** 2, (len(scaled) + 2) ** 2).scale
    steps = max(1, min(_FINEST, math.isqrt(int(_MOST_SCALE / coarsest))))

    def measure(session: Session) -> Drawn:
        session.measure("moments", moments(scaled * steps, steps), Fraction(1))
        return Drawn({}, session.measurements)

    request = Request(command="dp_cca", sampler=sampler)
    with Run(request, Price.of(budget, Unit.PERSON), None, []) as run:
        measured = run.draw(measure).measurements["moments"]
    pairs, drowned = pairs_from_moments(measured, steps, rows, components, ridge)
    if drowned:
        _log.warning(
            "The noise is as large as the covariance of x or of y, so U and V mean little. They "
            "need more columns, fewer rows, tighter bounds or a larger epsilon."
        )
    mean_x, mean_y = np.split(middle + half * np.r_[pairs.mean_x, pairs.mean_y], [rows[0]])
    u, v = pairs.u / half[: rows[0], None], pairs.v / half[rows[0] :, None]
    return CanonicalPairs(replace(pairs, u=u, v=v, mean_x=mean_x, mean_y=mean_y), budget)


def check_analysis(components: int, ridge: float, most: int, of_what: str, dash: str = "") -> None:
    if not (isinstance(components, Integral) and 1 <= components <= most):
        raise InputError(
            f"{dash}components must be a whole number from 1 to {most:,}, the number of {of_what}, "
            f"not {components!r}."
        )
    if not (isinstance(ridge, Real) and 0 <= ridge <= 1e6):
        raise InputError(f"{dash}ridge must be a number from 0 to a million, not {ridge!r}.")


def _matrices(x: ArrayLike, y: ArrayLike, least_columns: int = 1) -> tuple[Floats, Floats]:
    first, second = _matrix(x, "x"), _matrix(y, "y")
    if first.shape[1] != second.shape[1] or first.shape[1] < least_columns:
        raise InputError(
            f"x has {first.shape[1]:,} columns and y has {second.shape[1]:,}. Both need a column "
            "for each observation; transpose them if the observations are rows."
        )
    return first, second


def _matrix(values: ArrayLike, name: str) -> Floats:
    try:
        matrix = np.atleast_2d(np.asarray(values, np.float64))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a matrix of numbers.") from None
    if matrix.ndim != 2 or not 1 <= len(matrix) <= MAX_ROWS:
        raise InputError(
            f"{name} has the shape {matrix.shape}. It must be a matrix of 1 to {MAX_ROWS:,} rows, "
            "with the variables in rows and the observations in columns."
        )
    if not (np.abs(matrix) <= _LARGEST).all():
        raise InputError(f"{name} holds NaN or a value beyond 1e100. Drop or fill those columns.")
    return matrix


def _bounds(bounds: tuple[ArrayLike, ArrayLike], rows: int, name: str) -> Floats:
    try:
        low, high = (np.broadcast_to(np.asarray(end, np.float64), rows) for end in bounds)
    except (TypeError, ValueError):
        low = high = np.full(rows, math.nan)
    if not ((low >= -_LARGEST) & (high <= _LARGEST)).all() or (high - low < 1 / _LARGEST).any():
        raise InputError(
            f"bounds_{name} must be (lowest, highest) with the lowest below the highest, each a "
            f"number or {rows:,} numbers, one for each row."
        )
    return np.array([low, high])
