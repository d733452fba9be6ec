"""`cca` and `dp_cca`: canonical correlation analysis of any two matrices."""

from numpy.typing import ArrayLike

from crowdveil.fleets.canonical import CanonicalPairs, exact_pairs, private_pairs
from crowdveil.kernel import Budget


def cca(x: ArrayLike, y: ArrayLike, *, components: int = 1, ridge: float = 0) -> CanonicalPairs:
    """Exact canonical correlation analysis, with no privacy.

    Args:
        x: Variables in rows and observations in columns: the transpose of scikit-learn's layout.
        y: Other variables of the same observations.
        components: The number of pairs, K.
        ridge: Added to each covariance's diagonal, as a share of that diagonal's mean.

    Example:
        >>> crowdveil.cca([[1, 2, 3, 5]], [[2, 4, 6, 10]]).correlations.round(3).tolist()
        [1.0]
    """
    return exact_pairs(x, y, components, ridge)


def dp_cca(
    x: ArrayLike,
    y: ArrayLike,
    *,
    bounds_x: tuple[ArrayLike, ArrayLike],
    bounds_y: tuple[ArrayLike, ArrayLike],
    epsilon: float,
    delta: float = 1e-6,
    components: int = 1,
    ridge: float = 0,
    sampler: str = "builtin",
) -> CanonicalPairs:
    """Canonical correlation analysis with noise on the covariance. Every call spends the budget.

    U, V and the correlations are (ε, δ)-private for each column. A vehicle that visits many cells
    is in many columns, and is not protected: use `correlate` for that.

    Args:
        bounds_x: Public lowest and highest values, as numbers or one for each row. They centre
            and scale the data, and values outside are clamped. Do not read them off the data.
        bounds_y: The same for y.
        epsilon: The privacy budget.
        delta: 0 gives pure DP, with discrete Laplace noise.
        ridge: As for `cca`, on top of a ridge that is sized to the noise.
        sampler: As for `release`. The other arguments are as for `cca`.

    Example:
        >>> x = [[0, 1] * 5000]
        >>> pairs = crowdveil.dp_cca(x, x, bounds_x=(0, 1), bounds_y=(0, 1), epsilon=1)
        >>> bool(pairs.correlations[0] > 0.9)
        True
    """
    budget = Budget.checked(epsilon, delta)
    return private_pairs(x, y, bounds_x, bounds_y, budget, components, ridge, sampler)
