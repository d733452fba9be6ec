"""`manifest.json`: how a release was made. See docs/reference/release-folder.md."""

from fractions import Fraction
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from crowdveil.model.arrays import Ints
from crowdveil.model.definitions import Definitions
from crowdveil.model.grid import Grid
from crowdveil.model.measurement import Measurement, Noise, Sensitivity
from crowdveil.model.period import Period
from crowdveil.model.unit import Unit

FORMAT_VERSION = 4
MEANINGFUL_EPSILON = 10.0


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
    protects: str | None = None  # the column, `@file`, `@folder` or `@row` that identified the unit


class Leakage(Record):
    """Mutual information. It rests on the prior, and is not DP."""

    aggregate_bits_per_step: float
    worst_user_bits_per_step: float
    target_rmse: float
    # Upper bounds, the true values under a finite model, or what a trained network estimates.
    kind: Literal["bound", "filtered", "estimated"] = "bound"
    # Whom that figure is for: anyone at all, someone who moves as any one of the prior's people
    # did, or as they did on average.
    worst_user_of: Literal["anyone", "prior", "average"] = "anyone"


class FiniteRecord(Record):
    """How an `--exact` release was solved. The head count is disclosed as it is."""

    people: int
    places: list[int]  # cells, numbered from 0 in the order of the table; the rest are one place
    solver: str
    measure: Literal["distance", "rmse"]  # of `distortion`
    distortion: float
    aggregate_bits_per_step_se: float
    worst_user_bits_per_step_se: float
    lower_bound_bits_per_step: float


class LearnedRecord(Record):
    """What a fresh adversary learned from held-out days of the prior: lower bounds, in bits."""

    objective: str
    held_out_rmse: float
    aggregate_adversary_bits_per_step: float
    worst_user_adversary_bits_per_step: float


class HabitCap(Record):
    """How the `habits` measurement was bounded."""

    most_squared: int
    weight: PositiveInt
    band_seconds: int
    scale_factor: PositiveFloat
    scale_error: float
    # What 1 is in each row of losses that follows the bands: of the lighter units, then the rest.
    losses: list[PositiveInt] = []


class TripVector(Record):
    """How one measurement of flows was laid out and bounded."""

    views: dict[str, PositiveInt]  # end to end, and what one trip adds to each
    days_in_slice: int  # that pairs are summed over; 0 for single steps
    band_ends: list[int]  # of distance, in square metres
    power: Literal[1, 2]
    # On the sum of those powers of a unit's values. Of two, units within the first are set apart.
    limits: list[PositiveInt]
    weights: list[PositiveInt]  # what 1 is in the integers, within each limit
    scale_factor: PositiveFloat  # that the histograms suggest, for units under the last limit
    scale_error: float  # its standard error, as a share of it
    clumping: float  # the variance that their weights add to a count, for each trip in it


class Caps(Record):
    max_steps: PositiveInt
    of: str = "steps"  # what the cap limits
    chosen_privately: bool = False
    weight: PositiveInt = 1  # what 1 is in the integers of `counts` and `totals`
    habits: HabitCap | None = None
    most_squared: int | None = None  # the limit on the sum of one unit's squared counts
    vectors: dict[str, TripVector] | None = None  # of flows
    most_counted: int | None = None  # `count` takes a larger unit to have this many


class AreaChoice(Record):
    """The parts of the area that were chosen from noisy measurements."""

    chosen: list[Literal["bbox", "grid", "start", "end", "every"]]
    budget_share: float


class Part(Record):
    """The steps that one run added to an appended release."""

    start: str
    end: str
    steps: int
    privacy: Guarantee | None  # of that run alone
    scale_factor: PositiveFloat
    scale_error: float
    has_habits: bool
    sampler: str
    caps: Caps | None = None  # None only as formats 1 and 2 were stored
    noise_if_pure: float | None = None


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
    exact_parameter: str = Field(pattern=r"^[1-9]\d*(/[1-9]\d*)?$")  # σ² or b, as a fraction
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
    counted: str = "people"
    privacy: Guarantee | None  # None where the mechanism is not DP
    caps: Caps
    scale_factor: PositiveFloat = 1.0  # makes up for the steps that the cap dropped
    scale_error: float = 0.0  # its standard error, as a share of it
    budget_split: dict[str, float]
    noise_if_pure: float | None = None  # what δ = 0 would multiply the scaled noise by
    leakage: Leakage | None = None
    prior: PriorRecord | None = None
    exact: FiniteRecord | None = None
    learned: LearnedRecord | None = None
    area_choice: AreaChoice | None = None
    by_value: list[str] = []  # measurements whose last axis is the values of a breakdown
    parts: list[Part] = []  # empty unless days were appended

    @property
    def protects(self) -> str | None:
        return self.privacy.protects if self.privacy else None

    def only_terms(self, **changes: Any) -> "Terms":
        return Terms(**{name: getattr(self, name) for name in Terms.model_fields} | changes)


class _Heading(Record):
    format_version: int = FORMAT_VERSION
    crowdveil_version: str
    simulated: bool
    area: AreaRecord


class Manifest(Terms, _Heading):
    noun: str = "person"  # what one id stands for
    reading: dict[str, str | dict[str, str] | None] | None = None  # where they were recorded
    definitions: Definitions = Definitions()
    confidential: bool = False  # Exact flows have no noise.
    unlisted_high: float | None = None  # of flows: the upper bound of a pair that is left out
    ledger_receipt: str | None = None  # a digest of the noisy result, by which its ledger knows it
    sampler: str
    noise: dict[str, NoiseRecord]
    too_little_data: bool
    warnings: list[str]
