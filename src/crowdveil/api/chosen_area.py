"""A release whose area is chosen, in whole or in part, from a share of its own budget."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from zoneinfo import ZoneInfo

from crowdveil.api.charging import Account, zones_digest
from crowdveil.api.counting import warn_if_days_are_utc
from crowdveil.api.mechanism_choice import MechanismRequest
from crowdveil.api.release_job import Outcome, mechanism_for, packed, unpacked
from crowdveil.engine.scanning import RemoteFixes
from crowdveil.mechanisms.area_choice import AreaChooser
from crowdveil.mechanisms.capped_counts import CappedCounts
from crowdveil.model.area import Area, unpack
from crowdveil.model.area_request import AreaRequest
from crowdveil.model.counted import Counted
from crowdveil.model.errors import InputError
from crowdveil.model.manifest import AreaChoice, Guarantee
from crowdveil.model.period import Period
from crowdveil.model.progress import working
from crowdveil.model.unit import Unit
from crowdveil.privacy.drawn import Drawn
from crowdveil.privacy.noise_source import NoiseSource
from crowdveil.privacy.spending import Spending
from crowdveil.read.fixes import Fixes
from crowdveil.read.options import ReadOptions
from crowdveil.traces.outline import Outline
from crowdveil.traces.presence import require_presence


class ChosenArea:
    def __init__(
        self,
        area: AreaRequest,
        request: MechanismRequest,
        counted: Counted,
        read: ReadOptions,
        may_be_empty: bool,
    ) -> None:
        self._area, self._may_be_empty, self._grid = area, may_be_empty, area.grid()
        # The options are tried on a stand-in area, before anything is spent on the real one.
        stand_in = Area(bbox="0,0,1,1", grid="1deg", **area.some_period())
        grid, period = unpack(stand_in)
        mechanism = mechanism_for(request, counted, grid, period, read)
        assert isinstance(mechanism, CappedCounts)
        self._mechanism = mechanism
        self.period: Period | None = None if None in (area.start, area.end) else period
        warn_if_days_are_utc(stand_in, request.unit)

    @property
    def zone(self) -> ZoneInfo:
        return self._area.zone

    def guarantee(self) -> Guarantee:
        """As if the counts took it all: over several days, the area's share costs less."""
        if self._mechanism.unit is Unit.PERSON_DAY and self.period is None:
            raise InputError(
                "With --unit person-day the cost depends on the days, and a ledger is charged "
                "before they could be chosen. Give --start and --end."
            )
        return self._mechanism.guarantee()

    def options(self) -> dict[str, object]:
        area, grid = self._area, self._grid
        return {
            "bbox": area.box and area.box.degrees,
            "grid": grid.label if grid else area.given.get("grid"),
            "zones": grid and zones_digest(grid),
            "start": area.start,
            "end": area.end,
            "every": area.every,
            "tz": area.zone.key,
        }

    def draw(
        self, fixes: Fixes | RemoteFixes, source: NoiseSource, account: Account
    ) -> tuple[Drawn, None]:
        area = self._area
        outline = Outline(fixes, self._grid.box if self._grid else area.box, area.start, area.end)
        outline.require_readable(self._may_be_empty)
        with _tally_held_back():
            return account.draw(lambda: self._add_noise(fixes, outline, source)), None

    def outcome(self, drawn: Drawn) -> Outcome:
        if refusal := drawn.facts.get("refusal"):
            raise InputError(refusal)
        return unpacked(drawn, *unpack(self._area.complete(**drawn.facts["chosen"])))

    def _add_noise(
        self, fixes: Fixes | RemoteFixes, outline: Outline, source: NoiseSource
    ) -> Drawn:
        budget, unit, area = self._mechanism.budget, self._mechanism.unit, self._area
        spending = Spending(budget, source)
        try:
            chooser = AreaChooser(area, budget, unit, outline, spending)
            chosen = chooser.choose(self._grid.box if self._grid else area.box)
            grid, period = unpack(area.complete(**chosen))
            share = 1 - spending.left
            mechanism = replace(self._mechanism, period=period, cells=grid.size, area_share=share)
        except InputError as refusal:
            # A refusal made from noisy values is a result like any other, and is paid for.
            used = 1 - spending.left
            text = f"{refusal}\nLooking for the area spent {float(used):.0%} of this run's budget."
            return Drawn({"refusal": text, "share_spent": str(used)})
        presence = require_presence(fixes, grid, period, mechanism.counted, may_be_empty=True)
        with working("Adding noise"):
            measured = mechanism.spend(presence, spending)
        choice = AreaChoice.model_validate({"chosen": area.missing, "budget_share": share})
        terms = measured.terms.model_copy(update={"area_choice": choice})
        return packed(replace(measured, terms=terms), fixes.simulated, chosen=chosen)


@contextmanager
def _tally_held_back() -> Iterator[None]:
    """The rows outside show how the area came out. Told before the ledger has the result, the
    curator could interrupt the run and draw again under the same charge."""
    log = logging.getLogger(require_presence.__module__)
    held: list[logging.LogRecord] = []

    def hold(record: logging.LogRecord) -> bool:
        held.append(record)
        return False

    log.addFilter(hold)
    try:
        yield
    finally:
        log.removeFilter(hold)
    for record in held:
        log.handle(record)
