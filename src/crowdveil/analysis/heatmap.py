"""Where two fleets move together: cells are the observations, and steps the variables."""

import numpy as np

from crowdveil.analysis.cca import fit_pairs
from crowdveil.domain.arrays import Floats
from crowdveil.domain.fleet_manifest import Analysis

_LOOK_AHEAD = 2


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
        u=pairs.u[:, :components].tolist(),
        v=pairs.v[:, :components].tolist(),
    )
