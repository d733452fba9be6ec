"""Where two fleets move together: cells are the observations, and steps the variables."""

import numpy as np

from crowdveil.fleets.cca import fit_pairs, refitted_correlations
from crowdveil.fleets.manifest import Analysis
from crowdveil.model.arrays import Floats

_LOOK_AHEAD = 2
_FEWEST_SHUFFLES, _MOST_SHUFFLES = 3, 19
_SHUFFLING_WORK = 2 * 10**10  # in multiplications, or about a second or two


def correlation_heatmap(
    x: Floats, y: Floats, components: int, ridge: float
) -> tuple[Floats, Analysis]:
    """Each cell's score, and what it was made with.

    The correlations are those of the variates themselves, as a ridge lowers the singular values.
    """
    pairs = fit_pairs(x, y, min(components + _LOOK_AHEAD, len(x)), ridge)
    first, second = pairs.variates(x, y)
    products = first * second
    spreads = np.sqrt((first**2).sum(axis=1) * (second**2).sum(axis=1))
    correlations = np.minimum(products.sum(axis=1) / np.where(spreads > 0, spreads, 1), 1)
    return products[:components].sum(axis=0), Analysis(
        components=components,
        ridge=ridge,
        correlations=correlations[:components].tolist(),
        next_correlations=correlations[components : pairs.rank].tolist(),
        chance_correlation=_chance_correlation(x, y, ridge),
        u=pairs.u[:, :components].tolist(),
        v=pairs.v[:, :components].tolist(),
    )


def _chance_correlation(x: Floats, y: Floats, ridge: float) -> float:
    """The highest first correlation with one fleet's cells shuffled.

    The weights are fitted to the very cells they are judged on, so unrelated maps correlate too.
    They beat the highest of n shuffles once in n + 1 times. The seed is fixed so that a stored
    result comes out the same; it hides nothing, as private maps already hold their noise.
    """
    steps, cells = x.shape
    work = steps * (cells * (steps + 100) + 20 * steps**2)
    shuffles = min(max(_SHUFFLING_WORK // work, _FEWEST_SHUFFLES), _MOST_SHUFFLES)
    rng = np.random.default_rng(0)
    orders = (rng.permutation(cells) for _ in range(shuffles))
    return float(refitted_correlations(x, y, ridge, orders).max())
