"""Everything in a release, in memory. All of it is public."""

from dataclasses import dataclass

import numpy as np

from crowdveil.domain.arrays import Floats
from crowdveil.domain.grid import Grid
from crowdveil.domain.manifest import Manifest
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
