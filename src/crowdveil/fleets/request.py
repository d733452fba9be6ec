"""The way from traces to entropy maps, which `entropy` and `correlate` share."""

import logging
import unicodedata
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import TypeVar, cast

import numpy as np

from crowdveil.fleets.manifest import FORMAT_VERSION, FleetTerms, Form
from crowdveil.fleets.mapping import Mapper
from crowdveil.fleets.maps import FleetMaps
from crowdveil.fleets.measuring import LocationEntropy
from crowdveil.fleets.results import Correlation, Entropy
from crowdveil.kernel import Budget, Located, Rule, Run, Session, Source, entropy_of
from crowdveil.ledger.account import Request, area_options, not_private
from crowdveil.ledger.drawn import Drawn
from crowdveil.model.area import Area, in_default_zone, unpack
from crowdveil.model.arrays import Floats
from crowdveil.model.claims import checked_noun
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.output import check_new_folder
from crowdveil.model.period import Period
from crowdveil.model.progress import working
from crowdveil.model.unit import Unit
from crowdveil.pages.look import Look
from crowdveil.read.usual_names import noun_of

_log = logging.getLogger(__name__)

_MAX_CELLS, _MAX_STEPS, _MAX_CELL_STEPS = 1_000_000, 2000, 25_000_000
_USUAL_VISITS, _MOST_VISITS, _MOST_PAIRS = 10, 1000, 100_000
_Result = TypeVar("_Result", Entropy, Correlation)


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
    cca: tuple[int, float] | None = None
    noun: str | None
    look: Look

    def __post_init__(self) -> None:
        checked_noun(self.noun)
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

    def run(self, sources: Sequence[Source], request: Request, kind: type[_Result]) -> _Result:
        grid, period = unpack(in_default_zone(self.area, request.zone))
        unit = Unit.parse(self.unit)
        for source in sources:
            source.options = replace(source.options, trips=unit is Unit.TRIP)
        if self.no_privacy:
            result = kind(self._exact(sources, request, grid, period), self.look)
            if request.output is not None:
                result.save(request.output)
            return result
        budget, cap = (
            Budget.checked(self.epsilon, self.delta),
            self.max_steps and int(self.max_steps),
        )
        form = cast(Form, self.form)
        mechanism = LocationEntropy(grid, period, budget, unit, form, cap, self._visit_cap)
        options = area_options(grid, period) | {
            **asdict(budget),
            "unit": self.unit,
            "form": form,
            "max_steps": cap,
            "max_visits": self._visit_cap,
            "sampler": request.sampler,
            "fleets": self.fleets,
            "cca": self.cca,
            "reading": [
                {
                    k: v
                    for k, v in (each.options.request | {"label": each.options.label}).items()
                    if v
                }
                for each in sources
            ],
        }

        def measure(session: Session) -> Drawn:
            with working("Measuring"):
                terms = mechanism.measure(session).model_dump(mode="json")
            return Drawn({"terms": terms, "format_version": FORMAT_VERSION}, session.measurements)

        with Run(replace(request, options=options), mechanism.price, period, sources) as run:
            drawn = run.draw(measure)
        if drawn.facts["format_version"] > FORMAT_VERSION:
            raise InputError("A later crowdveil stored this result. Upgrade to open it.")
        terms = FleetTerms.model_validate(drawn.facts["terms"])
        simulated, protects = drawn.facts["simulated"], terms.privacy.protects
        mapper = self._mapper(grid, period, len(sources), simulated, protects)
        with working("Estimating the entropy"):
            maps = mapper.estimated(terms, drawn.measurements, request.sampler)
        if maps.manifest.too_little_data:
            _log.warning("There is too little data for the noise. The report says so.")
        result = kind(maps, self.look)
        run.account.deliver(result.save, result._is_in)
        return result

    @property
    def _visit_cap(self) -> int | None:
        if self.max_visits is not None:
            return int(self.max_visits)
        return _USUAL_VISITS if self.form == "visits" and not self.no_privacy else None

    def _exact(
        self, sources: Sequence[Source], request: Request, grid: Grid, period: Period
    ) -> FleetMaps:
        if request.ledger is not None or request.name is not None or request.fresh:
            raise not_private()
        if request.output is not None:
            check_new_folder(Path(request.output), spends=False)
        rule, entropy = Rule.DISTINCT if self.form == "visits" else Rule.ANY, []
        with ExitStack() as opened:
            for source in map(opened.enter_context, sources):
                entropy.append(self._exact_entropy(source.require(grid, period, rule)))
            simulated = all(source.fixes.simulated for source in sources)
        return self._mapper(grid, period, len(sources), simulated).exact(np.concatenate(entropy))

    def _exact_entropy(self, found: Located) -> Floats:
        """Where each vehicle counts once, it is the log of their number."""
        step, cell, fleet = found.axes
        return entropy_of(found.scanned.store, found.rows, (fleet, step, cell), self._visit_cap)

    def _mapper(
        self, grid: Grid, period: Period, inputs: int, simulated: bool, protects: str | None = None
    ) -> Mapper:
        noun = "trip" if Unit.parse(self.unit) is Unit.TRIP else noun_of(protects or "")
        noun = "vehicle" if noun == "unit" else noun  # Its column does not say what it is.
        analysis = cast(Form, self.form), self._visit_cap, self.cca
        return Mapper(grid, period, self.fleets, inputs, *analysis, simulated, self.noun or noun)


def split_of(split: object) -> tuple[str, list[str]]:
    column, _, values = unicodedata.normalize("NFC", str(split)).partition("=")
    fleets = [value.strip() for value in values.split(",")]
    if not (column.strip() and all(fleets) and len(fleets) == len({*map(str.lower, fleets)}) == 2):
        raise InputError(
            f"--split {split!r} must be a column and two of its values, such as mode=taxi,bus. "
            "They are published, so they are never taken from the data."
        )
    return column.strip(), fleets


def _check_cap(option: str, cap: int | None, most: int) -> None:
    if cap is not None and not (isinstance(cap, Integral) and 1 <= cap <= most):
        raise InputError(f"{option} must be a whole number from 1 to {most:,}, not {cap!r}.")
