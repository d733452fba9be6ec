"""How the prior's people shared out their time, in stretches like the period to be released.

Shares of the whole prior would not do. An id that lasts a day, or a person who is only there in
the released hours, would seem almost always absent, and so seem to leak almost nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from crowdveil.model.arrays import Ints, Mask
from crowdveil.model.period import Period

_MOST_STRETCHES = 7


@dataclass(frozen=True, eq=False)
class Whereabouts:
    """A row for each person and stretch in which they were seen, and a column for each cell."""

    shares: sparse.csr_array  # of the stretch's steps
    usual: sparse.csr_array  # the same person's, of all the prior's steps

    @property
    def spread(self) -> sparse.csr_array:
        """The mean square of being in each cell, about its usual share."""
        return self.shares + self.usual.multiply(self.usual - 2 * self.shares)


def stretch_of_step(past: Period, recorded: Mask, period: Period) -> Ints:
    """Numbers the latest stretches of the period's length and hours, with −1 for other steps.

    If the prior is too short for one, all of it is the stretch.
    """
    stretches, number, end = np.full(past.steps, -1), 0, past.steps
    for first in np.flatnonzero(past.slot_of_step == period.slot_of_step[0])[::-1]:
        steps = slice(first, first + period.steps)
        if steps.stop <= end and number < _MOST_STRETCHES and recorded[steps].all():
            stretches[steps], number, end = number, number + 1, first
    return stretches if number else recorded - 1
