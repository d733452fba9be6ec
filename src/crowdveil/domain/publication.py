"""Everything in a release, in memory. All of it is public."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from crowdveil.domain.arrays import Floats
from crowdveil.domain.grid import Grid
from crowdveil.domain.manifest import Manifest, Terms
from crowdveil.domain.measurement import Measurement
from crowdveil.domain.period import Period


@dataclass(frozen=True, eq=False)
class Estimates:
    """The uncapped counts and their 90% intervals, by step and cell."""

    count: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Publication:
    manifest: Manifest
    grid: Grid
    period: Period
    measurements: dict[str, Measurement]
    model: dict[str, Floats]
    estimates: Estimates

    @property
    def periods(self) -> list[Period]:
        return periods_of_parts(self.manifest, self.period)

    def is_same_draw(self, other: "Publication") -> bool:
        """Whether both come from the same noise, though another version may have estimated them."""
        mine, theirs = self.manifest, other.manifest
        return (mine.area, mine.noise) == (theirs.area, theirs.noise) and all(
            np.array_equal(measurement.noisy, other.measurements[name].noisy)
            for name, measurement in self.measurements.items()
        )

    @property
    def columns(self) -> dict[str, Floats]:
        """The columns of the table of counts, after the cell, the time and the centre."""
        columns = dict(vars(self.estimates))
        if "counts" in self.measurements:
            columns["noisy"] = self.measurements["counts"].noisy
        return columns


def periods_of_parts(terms: Terms, period: Period) -> list[Period]:
    """The period of each run that made a release: one, unless days were appended."""
    ends = np.cumsum(
        [0, *(part.steps for part in terms.parts)] if terms.parts else [0, period.steps]
    )
    return [replace(period, edges=period.edges[first : end + 1]) for first, end in pairwise(ends)]


def joined_period(old: Period, new: Period) -> Period:
    return replace(old, edges=np.append(old.edges, new.edges[1:]))
