"""The arguments of `release` that say what is measured, and the statistic that they stand for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from crowdveil.kernel import Budget
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.period import Moment, Period
from crowdveil.model.publication import Publication
from crowdveil.model.unit import Unit
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.releases.methods import method_of
from crowdveil.statistics.counts import People
from crowdveil.statistics.protocol import Statistic

MECHANISMS = ("dp", "pamdrm-agg", "pamdrm-user", "adversarial")
_OF_A_PRIOR = "prior prior_is_public prior_epsilon prior_start prior_end rmse distortion"


@dataclass(frozen=True, kw_only=True)
class Asked:
    """The ledger knows a request by these names, so they stay as they are."""

    count: str = "people"
    mechanism: str = "dp"
    unit: Unit = Unit.PERSON
    epsilon: float | None = None
    delta: float = 1e-6
    max_steps: int | None = None
    prior: Traces | Publication | None = None
    prior_is_public: bool = False
    prior_epsilon: float | None = None
    prior_start: Moment | None = None
    prior_end: Moment | None = None
    rmse: float | None = None
    distortion: float | None = None
    exact: bool = False
    places: int | None = None
    objective: str | None = None

    def __post_init__(self) -> None:
        name = self.mechanism
        if name not in MECHANISMS:
            raise InputError(f"--mechanism must be one of {', '.join(MECHANISMS)}, not {name!r}.")
        method_of(self.count)
        if name != "adversarial":
            self._refuse("--mechanism adversarial", "objective")
        if name == "dp":
            self._refuse("--mechanism pamdrm-agg", f"{_OF_A_PRIOR} exact places")
            return
        if self.count != "people" or self.unit is Unit.TRIP:
            given = "--unit trip" if self.count == "people" else f"--count {self.count}"
            raise InputError(f"{given} goes with --mechanism dp: {name} models people who move.")
        self._refuse("--mechanism dp", "epsilon max_steps")
        if name == "adversarial":
            self._refuse("--mechanism pamdrm-agg or pamdrm-user", "exact")
        if not self.exact:
            self._refuse("--exact", "places")
        if name != "pamdrm-agg" or self.exact:
            self._refuse("--mechanism pamdrm-agg, without --exact", "prior_epsilon")
        if self.prior is None:
            raise InputError("Missing --prior: an earlier release's folder, or traces.")

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Asked":
        """Those that are None take their defaults."""
        known = {name: value for name, value in given.items() if value is not None}
        known["unit"] = Unit.parse(known.get("unit", "person"))
        return cls(**known)

    @property
    def is_private(self) -> bool:
        return not self.exact and self.mechanism != "adversarial"

    def reading(self, read: ReadOptions) -> ReadOptions:
        counts_rows = method_of(self.count).counts_rows
        return replace(read, counts_rows=counts_rows, trips=self.unit is Unit.TRIP)

    def counting(self, grid: Grid, period: Period) -> People:
        budget = Budget.checked(self.epsilon, self.delta)
        return method_of(self.count).statistic(grid, period, budget, self.unit, self.max_steps)

    def statistic(self, grid: Grid, period: Period, read: ReadOptions) -> Statistic:
        if self.mechanism == "dp":
            return self.counting(grid, period)
        from crowdveil.releases.from_prior import fitted  # It loads much of SciPy.

        self.unit.span_of_step(period)  # Refuses steps that straddle two units.
        return fitted(self, grid, period, read)

    def _refuse(self, owner: str, names: str) -> None:
        for name in names.split():
            if (value := getattr(self, name)) is not None and value is not False:
                option = "--" + name.replace("_", "-")
                raise InputError(f"{option} goes with {owner}. Leave it out, or use that.")
