"""`manifest.json`: everything public about how a release was made. See docs/release-format.md."""

from fractions import Fraction
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from crowdveil.domain.arrays import Ints
from crowdveil.domain.grid import Grid
from crowdveil.domain.measurement import Measurement, Noise, Sensitivity
from crowdveil.domain.period import Period
from crowdveil.domain.unit import Unit

FORMAT_VERSION = 1


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class AreaRecord(Record):
    bbox: tuple[float, float, float, float]
    grid: str  # a size, `h3:N`, or `zones`: never the path of a file
    start: str
    end: str
    every: str
    tz: str
    cells: int
    steps: int

    @classmethod
    def of(cls, grid: Grid, period: Period) -> Self:
        return cls(
            bbox=grid.box.degrees,
            grid=grid.label,
            start=period.local(period.start).isoformat(),
            end=period.local(period.end).isoformat(),
            every=period.every,
            tz=period.zone.key,
            cells=grid.size,
            steps=period.steps,
        )


class Guarantee(Record):
    """Differential privacy. It holds whatever the traces are and whatever an attacker knows."""

    epsilon: float
    delta: float
    unit: Unit
    epsilon_whole_period: float  # for all the rows of one person
    rho: float | None  # the same two in zCDP; None under pure DP
    rho_whole_period: float | None


class Leakage(Record):
    """Upper bounds on mutual information. The first rests on the prior's model; neither is DP."""

    aggregate_bits_per_step: float
    worst_user_bits_per_step: float
    target_rmse: float


class HabitCap(Record):
    """How the `habits` measurement was bounded."""

    most_squared: int
    weight: int
    band_seconds: int
    scale_factor: float
    scale_error: float


class Caps(Record):
    max_steps: int
    chosen_privately: bool = False
    habits: HabitCap | None = None


class PriorRecord(Record):
    kind: Literal["traces", "release"]
    start: str
    end: str
    protected: bool
    privacy: Guarantee | None = None  # of a prior that is a release
    note: str


class NoiseRecord(Record):
    distribution: Literal["discrete_gaussian", "discrete_laplace"]
    scale: float
    exact_parameter: str  # σ² or b, as a fraction
    l2_sensitivity_squared: int
    l1_sensitivity: int | None
    shape: tuple[int, ...]

    @classmethod
    def of(cls, measurement: Measurement) -> Self:
        return cls(
            distribution=measurement.noise.distribution,
            scale=measurement.noise.scale,
            exact_parameter=str(measurement.noise.parameter),
            l2_sensitivity_squared=measurement.sensitivity.l2_squared,
            l1_sensitivity=measurement.sensitivity.l1,
            shape=measurement.noisy.shape,
        )

    def measurement(self, name: str, noisy: Ints) -> Measurement:
        return Measurement(
            name,
            noisy.reshape(self.shape),
            Noise(self.distribution, Fraction(self.exact_parameter)),
            Sensitivity(self.l2_sensitivity_squared, self.l1_sensitivity),
        )


class Terms(Record):
    """What a mechanism states about its own run."""

    mechanism: str
    privacy: Guarantee
    caps: Caps
    scale_factor: float = 1.0  # makes up for the steps that the cap dropped
    scale_error: float = 0.0  # its standard error, as a share of it
    budget_split: dict[str, float]
    leakage: Leakage | None = None
    prior: PriorRecord | None = None


class _Heading(Record):
    format_version: int = FORMAT_VERSION
    crowdveil_version: str
    simulated: bool
    area: AreaRecord


class Manifest(Terms, _Heading):
    sampler: str
    noise: dict[str, NoiseRecord]
    too_little_data: bool
    warnings: list[str]
