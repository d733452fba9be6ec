"""The way from traces to entropy maps, which `entropy` and `correlate` share."""

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import cast

import numpy as np

from crowdveil.api.charging import Account, area_options
from crowdveil.api.counting import warn_if_days_are_utc
from crowdveil.fleets.manifest import FORMAT_VERSION, FleetTerms, Form
from crowdveil.fleets.mapping import Mapper
from crowdveil.fleets.maps import FleetMaps
from crowdveil.mechanisms.location_entropy import LocationEntropy
from crowdveil.model.area import Area, unpack
from crowdveil.model.arrays import Floats
from crowdveil.model.errors import InputError
from crowdveil.model.progress import working
from crowdveil.model.unit import Unit
from crowdveil.privacy.accounting import Budget
from crowdveil.privacy.drawn import Drawn
from crowdveil.privacy.noise_source import noise_source
from crowdveil.traces.fleets import FleetInput, FleetReader
from crowdveil.traces.visits import Visits

_log = logging.getLogger(__name__)

_MAX_CELLS, _MAX_STEPS, _MAX_CELL_STEPS = 1_000_000, 2000, 25_000_000
_USUAL_VISITS, _MOST_VISITS, _MOST_PAIRS = 10, 1000, 100_000


@dataclass(frozen=True, kw_only=True)
class FleetRequest:
    """The public options. `cca` is the components and the ridge, for two fleets."""

    area: Area
    fleets: list[str]
    epsilon: float | None
    no_privacy: bool
    delta: float
    unit: str
    form: str
    max_steps: int | None
    max_visits: int | None
    sampler: str
    cca: tuple[int, float] | None = None

    def __post_init__(self) -> None:
        grid, period = unpack(self.area)
        if (
            grid.size > _MAX_CELLS
            or period.steps > _MAX_STEPS
            or grid.size * period.steps > _MAX_CELL_STEPS
        ):
            raise InputError(
                f"The area has {grid.size:,} cells and {period.steps:,} steps. The limits for "
                f"entropy are {_MAX_CELLS:,} cells, {_MAX_STEPS:,} steps and 25 million "
                "cell-steps. Use a coarser --grid, a longer --every or a shorter period."
            )
        if self.form not in ("distinct", "visits"):
            raise InputError(f"--form must be distinct or visits, not {self.form!r}.")
        if self.max_visits is not None and self.form != "visits":
            raise InputError("--max-visits goes with --form visits. Add that, or leave it out.")
        _check_cap("--max-visits", self.max_visits, _MOST_VISITS)
        _check_cap("--max-steps", self.max_steps, _MOST_PAIRS)
        if self.no_privacy and not (self.epsilon is None and self.max_steps is None):
            raise InputError(
                "--no-privacy makes the exact version, which takes no --epsilon or --max-steps. "
                "Leave out one or the other."
            )

    def run(
        self,
        inputs: Sequence[FleetInput],
        *,
        ledger: str | os.PathLike[str] | None,
        name: str | None,
        fresh: bool,
        output: str | os.PathLike[str] | None,
    ) -> tuple[FleetMaps, Account]:
        grid, period = unpack(self.area)
        unit, source = Unit.parse(self.unit), noise_source(self.sampler)
        mechanism = None if self.no_privacy else self._mechanism(unit, len(inputs))
        account = Account(
            "correlate" if self.cca else "entropy",
            self._options(inputs, mechanism),
            mechanism.guarantee() if mechanism else None,
            period,
            ledger=ledger,
            name=name,
            fresh=fresh,
            output=output,
        )
        drawn = account.stored
        if drawn is None:
            warn_if_days_are_utc(self.area, unit)
            spans = unit.span_of_step(period)
            reader = FleetReader(grid, period, spans, self.form == "visits", ledger is not None)
            visits, simulated = reader.read(inputs)
            if mechanism is None:
                entropy = np.stack([self._exact_entropy(fleet) for fleet in visits])
                return self._mapper(len(inputs), simulated).exact(entropy), account

            def add_noise() -> Drawn:
                with working("Adding noise"):
                    terms, measurements = mechanism.measure(visits, source)
                facts = {"terms": terms.model_dump(mode="json"), "simulated": simulated}
                return Drawn(facts | {"format_version": FORMAT_VERSION}, measurements)

            drawn = account.draw(add_noise)
            visits.clear()  # They are large, and nothing after the noise may use them.
        if drawn.facts["format_version"] > FORMAT_VERSION:
            raise InputError("A later crowdveil stored this result. Upgrade to open it.")
        with working("Estimating the entropy"):
            maps = self._mapper(len(inputs), drawn.facts["simulated"]).estimated(
                FleetTerms.model_validate(drawn.facts["terms"]), drawn.measurements, self.sampler
            )
        if maps.manifest.too_little_data:
            _log.warning("There is too little data for the noise. The report says so.")
        return maps, account

    @property
    def _visit_cap(self) -> int | None:
        if self.max_visits is not None:
            return int(self.max_visits)
        return _USUAL_VISITS if self.form == "visits" and not self.no_privacy else None

    def _mechanism(self, unit: Unit, inputs: int) -> LocationEntropy:
        grid, period = unpack(self.area)
        budget, form = Budget.checked(self.epsilon, self.delta), cast(Form, self.form)
        cap = self.max_steps and int(self.max_steps)
        return LocationEntropy(period, grid.size, budget, unit, form, cap, self._visit_cap, inputs)

    def _options(
        self, inputs: Sequence[FleetInput], mechanism: LocationEntropy | None
    ) -> dict[str, object]:
        if mechanism is None:
            return {}
        return area_options(*unpack(self.area)) | {
            **asdict(mechanism.budget),
            "unit": self.unit,
            "form": self.form,
            "max_steps": mechanism.max_steps,
            "max_visits": mechanism.max_visits,
            "sampler": self.sampler,
            "fleets": self.fleets,
            "cca": self.cca,
            "reading": [{k: v for k, v in asdict(part.options).items() if v} for part in inputs],
        }

    def _exact_entropy(self, fleet: Visits) -> Floats:
        if self.form == "visits":
            return fleet.entropy(self._visit_cap)
        return np.log(np.maximum(fleet.units_present(), 1.0))

    def _mapper(self, inputs: int, simulated: bool) -> Mapper:
        grid, period = unpack(self.area)
        form = cast(Form, self.form)
        return Mapper(grid, period, self.fleets, inputs, form, self._visit_cap, self.cca, simulated)


def _check_cap(option: str, cap: int | None, most: int) -> None:
    if cap is not None and not (isinstance(cap, Integral) and 1 <= cap <= most):
        raise InputError(f"{option} must be a whole number from 1 to {most:,}, not {cap!r}.")
