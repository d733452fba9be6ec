"""People who are in a district all the time.

The cap leaves little of them in the counts, and less in the habits. So they are read from the
losses.
"""

from collections.abc import Iterator

import numpy as np

from crowdveil.estimate.chunks import weighted_sum
from crowdveil.estimate.crowds import Crowd
from crowdveil.estimate.districts import Readings, districts
from crowdveil.estimate.intervals import Z_90
from crowdveil.estimate.remainder import Remainder
from crowdveil.estimate.surplus import Surplus
from crowdveil.model.arrays import Floats


def add_residents(
    crowds: list[Crowd], mean: Floats, remainder: Remainder, surplus: Surplus
) -> None:
    """Adds them to `crowds`, and moves them to their cells in `mean`.

    The area's total held them all along, but they were spread over its ordinary counts.
    """
    if not (residents := list(_residents(mean, remainder, surplus))):
        return
    own = [crowd for crowd in crowds if crowd.ratio]
    moved, fixed = (sum(crowd.people.sum() for crowd in each) for each in (residents, own))
    share = min(moved / max(mean.sum() - fixed, 1), 0.5)
    mean *= 1 - share
    for crowd in own:
        mean[crowd.steps, crowd.cells] += share * crowd.people
    for crowd in residents:
        mean[:, crowd.cells] += crowd.people
    crowds += residents


def _residents(mean: Floats, remainder: Remainder, surplus: Surplus) -> Iterator[Crowd]:
    """What was kept of them is what the counts hold beyond the estimate."""
    evidence, losses = remainder.evidence, surplus.losses
    weights = losses.steps / evidence.scale_factor
    counted = evidence.sum_by(np.zeros(len(mean), np.int64), weights)[0]
    beyond, sd = counted - weighted_sum(weights, mean), np.sqrt(weights**2 @ evidence.variance)
    for layer, variance in enumerate(surplus.variance()):
        readings = Readings(surplus.values[layer], variance, counted, evidence.heavy_tails)
        for cells, lost, doubt in districts(readings, remainder.raster):
            # What they take is missing from all others, but here that was read with the losses.
            usual = surplus.usual.sum(axis=0) / (surplus.usual.sum() + 1e-9)
            given_back = usual[cells] @ lost / lost.max() * min(lost.sum(), surplus.usual.sum() / 2)
            surplus.expect(np.outer(np.arange(len(surplus.shares)) == layer, lost), cells)
            # From here, all is for each step that they lost.
            weighed = lost / (lost @ lost)
            kept = max(weighed @ beyond[cells], 1e-3)
            most = weighed @ counted[cells] + Z_90 * sd * np.linalg.norm(weighed)
            possible = np.clip(most * (evidence.most_factor - 1), 0, 1)
            people = np.outer(losses.steps, kept * lost) / weights.sum()
            ratio = (kept * lost.sum() + possible * (lost.sum() + given_back)) / people.sum()
            # The habits lack what was kept of them, so a sum that leans on those may too.
            error = np.sqrt(doubt).sum() / people.sum() + 1 / Z_90
            yield Crowd(slice(0, len(mean)), cells, people, float(ratio), float(error))
