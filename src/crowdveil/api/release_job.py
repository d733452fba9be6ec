"""The private half of `release`: from the traces to what a ledger stores."""

from dataclasses import dataclass
from typing import Any, Protocol
from zoneinfo import ZoneInfo

from crowdveil.api.charging import Account, area_options
from crowdveil.api.mechanism_choice import MechanismRequest, choose_mechanism
from crowdveil.engine.scanning import RemoteFixes
from crowdveil.mechanisms.capped_counts import CappedCounts
from crowdveil.mechanisms.capped_events import CappedEvents
from crowdveil.mechanisms.protocol import Measured, Mechanism, Priced
from crowdveil.model.arrays import Ints
from crowdveil.model.counted import Counted
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Guarantee, Terms
from crowdveil.model.period import Period
from crowdveil.model.progress import working
from crowdveil.model.publication import Estimates
from crowdveil.privacy.drawn import Drawn
from crowdveil.privacy.noise_source import NoiseSource
from crowdveil.read.fixes import Fixes
from crowdveil.read.options import ReadOptions
from crowdveil.traces.presence import require_presence


@dataclass(frozen=True)
class Outcome:
    """Public: all that the rest of a release is made from."""

    measured: Measured
    grid: Grid
    period: Period
    simulated: bool
    published: Estimates | None = None  # of the first steps, where they are public already


class Job(Protocol):
    """Made from public inputs alone. The area is given, chosen privately, or an earlier one's."""

    @property
    def zone(self) -> ZoneInfo: ...

    @property
    def period(self) -> Period | None:
        """The steps that it reads, where they are known in advance."""

    def guarantee(self) -> Guarantee | None:
        """Of this run alone."""

    def options(self) -> dict[str, object]:
        """What identifies its area in a request."""

    def draw(
        self, fixes: Fixes | RemoteFixes, source: NoiseSource, account: Account
    ) -> tuple[Drawn, Ints | None]:
        """Also gives the true counts, where the curator is to be told the true error."""

    def outcome(self, drawn: Drawn) -> Outcome: ...


@dataclass(frozen=True)
class GivenArea:
    grid: Grid
    period: Period
    mechanism: Mechanism
    counted: Counted
    may_be_empty: bool

    @property
    def zone(self) -> ZoneInfo:
        return self.period.zone

    def guarantee(self) -> Guarantee | None:
        return self.mechanism.guarantee() if isinstance(self.mechanism, Priced) else None

    def options(self) -> dict[str, object]:
        return area_options(self.grid, self.period)

    def draw(
        self, fixes: Fixes | RemoteFixes, source: NoiseSource, account: Account
    ) -> tuple[Drawn, Ints | None]:
        presence = require_presence(
            fixes, self.grid, self.period, self.counted, may_be_empty=self.may_be_empty
        )
        with working("Adding noise"):
            drawn = account.draw(
                lambda: packed(self.mechanism.measure(presence, source), fixes.simulated)
            )
        return drawn, presence.counts() if drawn.facts["terms"]["leakage"] else None

    def outcome(self, drawn: Drawn) -> Outcome:
        return unpacked(drawn, self.grid, self.period)


def mechanism_for(
    request: MechanismRequest, counted: Counted, grid: Grid, period: Period, read: ReadOptions
) -> Mechanism:
    if counted is Counted.EVENTS and request.mechanism != "dp":
        raise InputError(
            f"--count events goes with --mechanism dp: {request.mechanism} models people who move."
        )
    chosen = choose_mechanism(request, grid, period, read)
    if counted is Counted.PEOPLE:
        return chosen
    assert isinstance(chosen, CappedCounts)
    return CappedEvents(period, grid.size, chosen.budget, chosen.unit, chosen.max_steps)


def request_options(request: MechanismRequest, guarantee: Guarantee | None) -> dict[str, object]:
    """A prior may be a table in memory, so it is known by the cost that it leads to."""
    of_prior = guarantee.rho if guarantee and request.prior is not None else None
    return {**vars(request), "prior": of_prior and f"{of_prior:.5g}"}


def reading_options(read: ReadOptions) -> dict[str, object]:
    return read.request


def packed(measured: Measured, simulated: bool, **more: Any) -> Drawn:
    facts = {"terms": measured.terms.model_dump(mode="json"), "simulated": simulated, **more}
    return Drawn(facts, measured.measurements, measured.model)


def unpacked(drawn: Drawn, grid: Grid, period: Period) -> Outcome:
    terms = Terms.model_validate(drawn.facts["terms"])
    measured = Measured(terms, drawn.measurements, drawn.arrays)
    return Outcome(measured, grid, period, drawn.facts["simulated"])
