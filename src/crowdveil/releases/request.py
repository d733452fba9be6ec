"""The arguments of `release` that say what is measured, and the statistic that they stand for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from crowdveil.kernel import Budget, Rule, Source
from crowdveil.model.area import refuse_too_many_cell_steps
from crowdveil.model.definitions import USUAL, Definitions
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.period import Moment, Period
from crowdveil.model.publication import Publication
from crowdveil.model.unit import Unit
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.releases.methods import Method, method_of
from crowdveil.statistics.counts import People
from crowdveil.statistics.flows import Flows, refuse_too_many_pairs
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
    by: str | None = None
    stay: str | None = None
    stay_radius: str | None = None
    night: str | None = None

    def __post_init__(self) -> None:
        name = self.mechanism
        if name not in MECHANISMS:
            raise InputError(f"--mechanism must be one of {', '.join(MECHANISMS)}, not {name!r}.")
        self._check_definitions()
        if name != "adversarial":
            self._refuse("--mechanism adversarial", "objective")
        if name == "dp":
            self._refuse("--mechanism pamdrm-agg", f"{_OF_A_PRIOR} exact places")
            return
        if self.count != "people" or self.unit is Unit.TRIP:
            given = "--unit trip" if self.count == "people" else f"--count {self.count}"
            raise InputError(f"{given} goes with --mechanism dp: {name} models people who move.")
        self._refuse("--mechanism dp", "epsilon max_steps by")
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
        known |= {name: str(known[name]) for name in ("by", *USUAL) if name in known}
        known["unit"] = Unit.parse(known.get("unit", "person"))
        return cls(**known)

    @property
    def is_private(self) -> bool:
        return not self.exact and self.mechanism != "adversarial"

    @property
    def method(self) -> Method:
        return method_of(self.count)

    @property
    def definitions(self) -> Definitions:
        return Definitions(self.by, self.stay, self.stay_radius, self.night)

    def reading(self, read: ReadOptions) -> ReadOptions:
        read = reading_for(read, self.method, self.unit, self.definitions)
        if read.trips or read.trip:
            self._refuse("trips that have no ids", "stay stay_radius")
        return read

    def source(self, traces: Traces, read: ReadOptions, engine: str, **more: Any) -> Source:
        options, definitions = self.reading(read), self.definitions
        return Source(traces, options, engine, definitions=definitions, unit=self.unit, **more)

    def counting(self, grid: Grid, period: Period) -> People | Flows:
        budget = Budget.checked(self.epsilon, self.delta)
        refuse_too_large(self.method, grid, period, self.definitions)
        return self.method.statistic(grid, period, budget, self.unit, self.max_steps)

    def statistic(self, grid: Grid, period: Period, read: ReadOptions) -> Statistic:
        if self.mechanism == "dp":
            return self.counting(grid, period)
        from crowdveil.releases.from_prior import fitted  # It loads much of SciPy.

        self.unit.span_of_step(period)  # Refuses steps that straddle two units.
        return fitted(self, grid, period, read)

    def _check_definitions(self) -> None:
        method, given = self.method, self.definitions
        if "night" not in method.definitions:
            self._refuse("--count homes or --commutes", "night")
        if "stay" not in method.definitions:
            self._refuse("flows, departures or arrivals", "stay stay_radius")
        if not given.stay_seconds:
            self._refuse("a --stay above 0", "stay_radius")
        if method.rule.dwells and self.unit is not Unit.PERSON:
            raise InputError(
                f"{self.count.capitalize()} need --unit person: a home is found from all of a "
                f"person's nights, so one {self.unit} could move it."
            )

    def _refuse(self, owner: str, names: str) -> None:
        for name in names.split():
            if (value := getattr(self, name)) is not None and value is not False:
                option = "--" + name.replace("_", "-")
                raise InputError(f"{option} goes with {owner}. Leave it out, or use that.")


def reading_for(
    read: ReadOptions, method: Method, unit: Unit, definitions: Definitions
) -> ReadOptions:
    return replace(
        read,
        counts_rows=method.rule is Rule.EVERY,
        journeys=method.rule.travels,
        trips=unit is Unit.TRIP,
        label=definitions.column,
    )


def refuse_too_large(method: Method, grid: Grid, period: Period, definitions: Definitions) -> None:
    refuse_too_many_cell_steps(grid, period, values := len(definitions.by) or 1)
    if method.command == "flows":
        refuse_too_many_pairs(grid, period, values)
