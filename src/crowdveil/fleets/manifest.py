"""`manifest.json` of `entropy` and `correlate`. See docs/reference/stored-formats.md."""

from typing import Literal, TypeAlias

from pydantic import Field

from crowdveil.model.manifest import AreaRecord, Guarantee, NoiseRecord, Record

FORMAT_VERSION = 1

Form: TypeAlias = Literal["distinct", "visits"]


class Bound(Record):
    """How one fleet's part of one measurement was bounded."""

    limit: int  # on a unit's pairs, or on the norm of its stays
    weight: int  # what 1 is in the measurement's integers
    scale_factor: float  # makes up for the units that were above the limit


class FleetTerms(Record):
    """What the mechanism states about its own run."""

    privacy: Guarantee
    cap_chosen_privately: bool
    bounds: dict[str, list[Bound]]  # by measurement, then by fleet
    budget_split: dict[str, float]
    noise: dict[str, NoiseRecord]


class Analysis(Record):
    components: int
    ridge: float
    correlations: list[float]  # of each pair of variates over the cells
    next_correlations: list[float]  # of up to two more pairs, which the heatmap leaves out
    chance_correlation: float | None = None  # what the first reaches with the cells shuffled
    u: list[list[float]]  # steps × components
    v: list[list[float]]


class FleetManifest(Record):
    """The exact version has no `privacy`, and nothing from there to `noise_floors`."""

    kind: Literal["entropy", "correlation"]
    format_version: int = FORMAT_VERSION
    crowdveil_version: str
    confidential: bool
    simulated: bool
    area: AreaRecord
    fleets: list[str]
    inputs: int
    noun: str = "vehicle"  # what one id stands for
    form: Form
    max_visits: int | None
    privacy: Guarantee | None = None
    sampler: str | None = None
    cap_chosen_privately: bool = False
    bounds: dict[str, list[Bound]] = Field(default_factory=dict)
    budget_split: dict[str, float] = Field(default_factory=dict)
    noise: dict[str, NoiseRecord] = Field(default_factory=dict)
    noise_floors: list[float] = Field(default_factory=list)  # of the mean entropy, by fleet
    cca: Analysis | None = None
    too_little_data: bool
    warnings: list[str]
