"""`audit.json`. See docs/reference/stored-formats.md."""

from enum import StrEnum
from typing import Self

import numpy as np
from pydantic import Field
from scipy import special

from crowdveil.model.arrays import Floats
from crowdveil.model.manifest import AreaRecord, Guarantee, Record
from crowdveil.model.period import Period

SLIGHT_GAIN, LARGE_GAIN = 0.05, 0.5
_MOST_POINTS = 2000
_VAGUE_GAIN = 0.2  # an interval that reaches this far has not shown that the gain is slight


class Figure(Record):
    """With its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of_mean(cls, shares: Floats) -> Self:
        """Of values between 0 and 1, one for each target."""
        mean, reach = float(shares.mean()), _reach(shares)
        return cls(value=mean, low=max(mean - reach, 0), high=min(mean + reach, 1))

    @classmethod
    def of_gain(cls, control: Floats, attack: Floats) -> Self:
        """The share of a control's error that an attack removes, paired target by target."""
        scale = float(control.mean())
        if scale < 1e-9:  # There was nothing left to learn.
            return cls(value=0, low=0, high=0)
        left = float(attack.mean()) / scale
        reach = _reach((attack - left * control) / scale)
        return cls(value=1 - left, low=1 - left - reach, high=min(1 - left + reach, 1))

    def over_guessing(self) -> "Figure":
        """An AUC as a gain: the share of a coin's mistakes that are avoided."""
        return Figure(value=2 * self.value - 1, low=2 * self.low - 1, high=2 * self.high - 1)


def _reach(values: Floats) -> float:
    if len(values) < 2:
        return 1.0
    return float(
        special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    )


class Outcome(StrEnum):
    NOT_RUN = "not run"
    TOO_WEAK = "too weak"
    UNCLEAR = "unclear"
    RESISTED = "resisted"
    PARTIAL = "partial"
    SUCCEEDED = "succeeded"

    @classmethod
    def of(cls, gain: Figure, on_true_counts: Figure) -> "Outcome":
        if gain.value >= SLIGHT_GAIN and gain.low > 0:
            return cls.SUCCEEDED if gain.value >= LARGE_GAIN else cls.PARTIAL
        if on_true_counts.value < SLIGHT_GAIN:
            return cls.TOO_WEAK
        if gain.value >= SLIGHT_GAIN or gain.high > _VAGUE_GAIN or on_true_counts.low <= 0:
            return cls.UNCLEAR
        return cls.RESISTED


class Attack(Record):
    """Every figure of an attack that was not run is null."""

    outcome: Outcome = Outcome.NOT_RUN
    reason: str | None = None  # why it was not run
    targets: int = 0


class Ceiling(Record):
    """The most that the whole period's (ε, δ) allows any attacker."""

    epsilon: float
    delta: float
    auc: float
    tpr: float


class Distinguishing(Attack):
    """`tpr` is the true positive rate at 1% false positives. `raw` is on the true counts."""

    auc: float | None = None
    auc_interval: tuple[float, float] | None = None
    auc_worst_off: float | None = None
    tpr: float | None = None
    auc_raw: float | None = None
    auc_raw_interval: tuple[float, float] | None = None
    tpr_raw: float | None = None


class Informed(Distinguishing):
    method: str | None = None


class Membership(Distinguishing):
    """Its own figures are the classifier's."""

    informed: Informed
    ceiling: Ceiling | None
    exceeds_ceiling: bool


class Errors(Record):
    prior: float  # with no release
    control: float  # with the release that lacks the target
    attack: float


class ByPerson(Record):
    mean: Errors
    typical: Errors  # the median
    worst_off: Errors  # the person whose error fell most from the control's


class Located(Record):
    distance_m: ByPerson
    jensen_shannon: ByPerson
    gain: Figure  # in distance, over the control


class Localisation(Attack):
    """`release` and `raw` are keyed by attacker. The gains are the better attacker's."""

    gain: Figure | None = None
    gain_raw: Figure | None = None
    release: dict[str, Located] | None = None
    raw: dict[str, Located] | None = None


class Recovered(Record):
    """Shares of a person's visits that the best-matching trajectory has."""

    accuracy: float
    accuracy_worst_off: float
    random_linking: float
    control: float  # linking the release that lacks the targets
    gain_over_random: Figure
    gain: Figure  # over the control, or over random linking if that is less


class Recovery(Attack):
    steps: int = 0
    release: Recovered | None = None
    raw: Recovered | None = None


class Accuracy(Record):
    rmse: float
    rmse_of_zeros: float
    busy_cells: int
    busy_relative_error: float
    true_total: float
    released_total: float
    step_total_relative_error: float
    busiest_cells: int
    busiest_overlap: float
    busiest_overlap_by_step: float
    interval_coverage: float | None
    busy_interval_coverage: float | None


class NoiseCheck(Record):
    """The noise that is really in the folder, as a multiple of what its manifest states."""

    ratio: float | None = None
    values: int = 0
    too_little: bool = False
    reason: str | None = None  # why it could not be measured


class CountsCheck(Record):
    """The published counts that are not what this version estimates from the measurements."""

    differing: int = 0
    rmse: float | None = None  # of those counts, against the truth
    rmse_estimated_again: float | None = None
    too_close: bool = False  # to the truth, to have come from the measurements


class Verdict(Record):
    level: str
    recommendation: str = ""  # one of the keys of `advice.ANSWERS`; empty in earlier audits
    headline: str
    reasons: list[str] = Field(default_factory=list)
    changes: list[str] = Field(default_factory=list)
    findings: dict[str, str]  # a sentence or two for each attack, and for the error
    limits: list[str]


class Series(Record):
    """What the page draws: the truth first, and then the release."""

    times: list[str]
    totals: list[list[float]]
    cells: list[list[float]]  # the means of the busiest

    @classmethod
    def of(cls, period: Period, truth: Floats, released: Floats) -> Self:
        steps = slice(None, None, -(-period.steps // _MOST_POINTS))
        cells, both = truth.sum(axis=0).argsort()[::-1][:_MOST_POINTS], (truth, released)
        return cls(
            times=[f"{moment:%Y-%m-%dT%H:%M}" for moment in period.local_starts[steps]],
            totals=[each.sum(axis=1, dtype=float)[steps].round(3).tolist() for each in both],
            cells=[each.mean(axis=0, dtype=float)[cells].round(3).tolist() for each in both],
        )


class Scores(Record):
    format_version: int = 1
    confidential: bool = True
    simulated: bool
    mechanism: str
    privacy: Guarantee | None
    noun: str = "person"
    area: AreaRecord
    people: int
    seed: int
    membership: Membership
    localisation: Localisation
    recovery: Recovery
    error: Accuracy
    noise: NoiseCheck
    counts: CountsCheck = CountsCheck()
    series: Series | None = None


class Findings(Scores):
    verdict: Verdict
