"""Everything in a release, in memory. All of it is public."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from crowdveil.model.arrays import Floats
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Manifest, Terms
from crowdveil.model.measurement import Measurement
from crowdveil.model.period import Period
from crowdveil.model.pooling import Pooling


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


@dataclass(frozen=True, eq=False)
class MeasuredPart:
    """What one run measured, with its own caps, noise and scale factor."""

    period: Period
    terms: Terms
    measurements: dict[str, Measurement]


def measured_parts(
    terms: Terms, measurements: Mapping[str, Measurement], period: Period
) -> list[MeasuredPart]:
    """Of a `dp` release: one, unless days were appended."""
    if not terms.parts:
        return [MeasuredPart(period, terms, dict(measurements))]
    assert terms.privacy
    found, step, pool = [], 0, 0
    for part, own in zip(terms.parts, periods_of_parts(terms, period), strict=True):
        pools = Pooling.of(own, terms.privacy.unit).pools * part.has_habits
        rows = dict.fromkeys(("counts", "totals"), slice(step, step + own.steps))
        rows |= {"habits": slice(pool, pool + pools)} if pools else {}
        cut = {
            name: replace(measurements[name], noisy=measurements[name].noisy[some])
            for name, some in rows.items()
            if name in measurements
        }
        caps = terms.caps.model_copy(update={} if pools else {"habits": None})
        stated = {"scale_factor": part.scale_factor, "scale_error": part.scale_error}
        update: dict[str, object] = {**stated, "privacy": part.privacy, "caps": caps, "parts": []}
        found.append(MeasuredPart(own, terms.model_copy(update=update), cut))
        step, pool = step + own.steps, pool + pools
    return found


def joined_period(old: Period, new: Period) -> Period:
    return replace(old, edges=np.append(old.edges, new.edges[1:]))
