"""Everything in a release, in memory. All of it is public."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import pairwise

import numpy as np

from crowdveil.model.arrays import Floats
from crowdveil.model.errors import InputError
from crowdveil.model.flows import FlowTable
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Manifest, Terms
from crowdveil.model.measurement import Measurement
from crowdveil.model.period import Period

DECIMALS = 3  # of an estimate


@dataclass(frozen=True)
class Measured:
    """What a mechanism gives. It depends on the traces only through noise."""

    terms: Terms
    measurements: dict[str, Measurement]
    model: dict[str, Floats] = field(default_factory=dict)  # what was fitted on a prior


@dataclass(frozen=True, eq=False)
class MeasuredPart:
    """What one run measured, with its own caps, noise and scale factor."""

    period: Period
    terms: Terms
    measurements: dict[str, Measurement]

    @property
    def noisy(self) -> np.ndarray:
        """The bounded counts plus their noise. They are fractions if units were weighted."""
        noisy, weight = self.measurements["counts"].noisy, self.terms.caps.weight
        exact_in_32_bits = noisy.dtype == np.int32 and weight.bit_count() == 1
        precision = np.float32 if exact_in_32_bits else np.float64
        return noisy if weight == 1 else np.divide(noisy, weight, dtype=precision)

    @property
    def noise_variance(self) -> float:
        """Of each of those."""
        return self.measurements["counts"].noise.variance / self.terms.caps.weight**2

    def of_value(self, value: int) -> "MeasuredPart":
        """As if only this value of a breakdown had been measured."""
        return self._changed(lambda each: replace(each, noisy=each.noisy[..., value]))

    @property
    def whole(self) -> "MeasuredPart":
        """Summed over a breakdown. A sum of Laplace draws has lighter tails than is said here."""

        def summed(each: Measurement) -> Measurement:
            noise, values = each.noise, each.noisy.shape[-1]
            times = values if noise.distribution == "discrete_gaussian" else Fraction(values**0.5)
            more = replace(noise, parameter=noise.parameter * times)
            return replace(each, noisy=each.noisy.sum(axis=-1), noise=more)

        return self._changed(summed)

    def _changed(self, change: Callable[[Measurement], Measurement]) -> "MeasuredPart":
        own, names = self.measurements, self.terms.by_value
        changed = {name: change(own[name]) for name in names if name in own}
        return MeasuredPart(self.period, self.terms.only_terms(by_value=[]), own | changed)


@dataclass(frozen=True, eq=False)
class Estimates:
    """The uncapped counts and their 90% intervals, by step and cell. In 32 bits, if many."""

    count: Floats
    low: Floats
    high: Floats

    @classmethod
    def together(cls, values: Sequence["Estimates"]) -> "Estimates":
        """The whole of a breakdown. Its intervals take the values' errors to be independent."""
        count = sum((each.count for each in values[1:]), values[0].count)
        below, above = (
            np.sqrt(sum((getattr(each, end) - each.count) ** 2 for each in values))
            for end in ("low", "high")
        )
        return cls(count, np.floor(np.maximum(count - below, 0)), np.ceil(count + above))


@dataclass(frozen=True, eq=False)
class Publication:
    manifest: Manifest
    grid: Grid
    period: Period
    measurements: dict[str, Measurement]
    model: dict[str, Floats]
    estimates: Estimates  # of the whole of a breakdown; for flows, of the trips out of each cell
    older: "Publication | None" = None  # as it was stored, if that was in an earlier format
    by_value: Sequence[Estimates] = ()  # of counts with a breakdown
    flows: FlowTable | None = None
    incoming: Estimates | None = None  # for flows: the trips into each cell

    @property
    def periods(self) -> list[Period]:
        return periods_of_parts(self.manifest, self.period)

    @property
    def measured(self) -> Measured:
        return Measured(self.manifest, self.measurements, self.model)

    @property
    def parts(self) -> list[MeasuredPart]:
        """With any breakdown summed."""
        parts = measured_parts(self.manifest, self.measurements, self.period)
        return [part.whole if self.by_value else part for part in parts]

    def of_counts(self, command: str) -> "Publication":
        if self.flows:
            raise InputError(
                f"{command} takes a release of counts, and this one holds flows. For trips by "
                "cell, make one with --count departures."
            )
        return self

    def is_same_draw(self, other: "Publication") -> bool:
        """Whether both come from the same noise, though another version may have estimated them."""
        return (
            self.manifest.area == other.manifest.area
            and self.measurements.keys() == other.measurements.keys()
            and all(
                np.array_equal(measurement.noisy, other.measurements[name].noisy)
                for name, measurement in self.measurements.items()
            )
        )

    def columns(self, value: int | None = None) -> dict[str, np.ndarray]:
        """The columns of the table of counts, after the cell, the time and the centre."""
        columns = dict(vars(self.estimates if value is None else self.by_value[value]))
        if "counts" in self.measurements:
            parts = measured_parts(self.manifest, self.measurements, self.period)
            first, *later = ((p if value is None else p.of_value(value)).noisy for p in parts)
            if first.dtype.kind == "i":  # The column keeps its type, so published rows stay alike.
                later = [np.rint(each).astype(np.int64) for each in later]
            columns["noisy"] = np.concatenate([first, *later]) if later else first
        return columns


def periods_of_parts(terms: Terms, period: Period) -> list[Period]:
    """The period of each run that made a release: one, unless days were appended."""
    ends = np.cumsum(
        [0, *(part.steps for part in terms.parts)] if terms.parts else [0, period.steps]
    )
    return [replace(period, edges=period.edges[first : end + 1]) for first, end in pairwise(ends)]


def name_in_part(name: str, number: int) -> str:
    """Parts are numbered from 1, and the first one's measurements have their plain names."""
    return name if number == 1 else f"{name}/{number}"


def measured_parts(
    terms: Terms, measurements: Mapping[str, Measurement], period: Period
) -> list[MeasuredPart]:
    """Of a `dp` release: one, unless days were appended."""
    if not terms.parts:
        return [MeasuredPart(period, terms, dict(measurements))]
    own: list[dict[str, Measurement]] = [{} for _ in terms.parts]
    for name, measurement in measurements.items():
        plain, _, number = name.rpartition("/")
        part, name = (int(number) - 1, plain) if number.isdigit() else (0, name)
        own[part][name] = measurement
    stated = ("privacy", "caps", "scale_factor", "scale_error", "noise_if_pure")
    return [
        MeasuredPart(
            steps,
            terms.only_terms(parts=[], **{name: getattr(part, name) for name in stated}),
            measured,
        )
        for part, steps, measured in zip(
            terms.parts, periods_of_parts(terms, period), own, strict=True
        )
    ]


def joined_period(old: Period, new: Period) -> Period:
    return replace(old, edges=np.append(old.edges, new.edges[1:]))
