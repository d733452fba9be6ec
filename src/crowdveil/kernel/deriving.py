"""Trips, homes and workplaces, in SQL that every engine runs alike.

Whatever looks at several rows is grouped by person, and under `person-day` by day as well. So a
unit's trips come from its own fixes alone. Homes take many days, and are refused that unit.
"""

from dataclasses import dataclass
from datetime import time
from enum import Enum, auto
from functools import partial

from crowdveil.engine.scanning import Store
from crowdveil.model.box import UNITS_PER_DEGREE
from crowdveil.model.definitions import WORKING_HOURS, Definitions
from crowdveil.model.period import HOUR, Period
from crowdveil.model.unit import Unit
from crowdveil.read.fixes import FAULTS
from crowdveil.read.placing import in_period_sql, step_sql
from crowdveil.read.stays import trips_between_stays

HAS_ID_AND_TIME = "step NOT IN (-1, -2)"  # By the codes of FAULTS.
_HAS_PLACE = f"step NOT BETWEEN {1 - len(FAULTS)} AND -1"  # The last is only outside the area.


class Rule(Enum):
    """What one person's fixes in one step come to."""

    LAST = auto()  # 1, in the cell of the last. Of two at one instant, the higher cell wins.
    ANY = auto()  # 1 in each cell that has any
    EVERY = auto()  # 1 for each row
    DISTINCT = auto()  # 1 for each different time and place
    TRIPS = auto()  # 1 for each trip that starts, with its origin and destination
    DEPARTURES = auto()  # 1 for each trip that starts, wherever it goes
    ARRIVALS = auto()  # 1 for each trip that ends, wherever it is from
    HOME = auto()  # 1, in the cell of most nights
    COMMUTES = auto()  # 1, from there to the cell of most working hours

    @property
    def travels(self) -> bool:
        return self in (Rule.TRIPS, Rule.DEPARTURES, Rule.ARRIVALS)

    @property
    def dwells(self) -> bool:
        return self in (Rule.HOME, Rule.COMMUTES)

    @property
    def places(self) -> tuple[str, ...]:
        return ("origin", "destination") if self in (Rule.TRIPS, Rule.COMMUTES) else ("cell",)


@dataclass(frozen=True)
class Travelling:
    """A row is a trip already, or else ids of trips join fixes, or else stays part them."""

    rule: Rule
    period: Period
    unit: Unit
    definitions: Definitions
    has_ids: bool

    @property
    def columns(self) -> dict[str, str]:
        """What a scan keeps of each fix, beside its time, cell and part."""
        kept = {"end_micros": "end_micros", "end_cell": "CASE WHEN is_trip THEN end_cell END"}
        if self.has_ids:
            trip = "0" if self.unit is Unit.TRIP else "(md5_number_lower(trip) >> 1)::BIGINT"
            return kept | {"trip": trip}
        return kept | {x: f"TRY_CAST({x} * {UNITS_PER_DEGREE} AS INTEGER)" for x in ("lat", "lon")}

    @property
    def may_be_late(self) -> bool:
        """A row is of the day of its start. Its arrival counts then or, `late`, on the next."""
        return self.rule is Rule.ARRIVALS and self.unit is Unit.PERSON_DAY

    def rows(self, store: Store, table: str) -> str:
        period, midnights = self.period, self.period.daily()
        day, in_days = "0", "true"
        if self.unit is Unit.PERSON_DAY:  # No other day is paid for.
            day, (first, last) = step_sql(midnights), midnights[[0, -1]] * 10**6
            in_days = f"micros >= {first} AND micros < {last}"
        own = f"SELECT *, {day} AS day FROM {table} WHERE {HAS_ID_AND_TIME} AND {in_days}"
        fixes = f"FROM ({own}) WHERE end_cell IS NULL AND {_HAS_PLACE}"
        if self.has_ids:
            found = f"""SELECT person, day, [a[1], a[2], b[1], b[2], b[3]] AS trip FROM (
                SELECT person, day, min((micros, cell)) AS a, max((micros, cell, part)) AS b
                {fixes} AND trip IS NOT NULL GROUP BY person, day, trip)"""
        else:
            least = self.definitions.stay_seconds, self.definitions.stay_metres
            finding = partial(trips_between_stays, seconds=least[0], metres=least[1])
            store.define(name := f"trips_{table}", finding, 5)
            found = f"""SELECT person, day, unnest({name}(fixes)) AS trip FROM (
                SELECT person, day, list((micros, cell, part, lat, lon)) AS fixes
                {fixes} GROUP BY person, day)"""
        trips = f"""SELECT person, day, micros, cell, end_micros, end_cell, part
            FROM ({own}) WHERE end_cell IS NOT NULL
            UNION ALL
            SELECT person, day, trip[1], trip[2], trip[3], trip[4], trip[5] FROM ({found})"""
        when, places, counted = "micros", "cell", "cell >= 0"
        if self.rule is Rule.TRIPS:
            places, counted = (
                "cell AS origin, end_cell AS destination",
                "least(cell, end_cell) >= 0",
            )
        elif self.rule is Rule.ARRIVALS:
            when, places, counted = "end_micros", "end_cell AS cell", "end_cell >= 0"
            if self.may_be_late:
                places += f", {step_sql(midnights, when)} - day AS late"
                counted += f" AND {step_sql(midnights, when)} - day IN (0, 1)"
        return f"""SELECT person, {step_sql(period.edges, when)}::INTEGER AS step, {places}, part,
                count(*) AS n
            FROM ({trips}) WHERE {in_period_sql(period, when)} AND {counted} GROUP BY ALL"""


@dataclass(frozen=True)
class Dwelling:
    """A place wins by its nights or hours, then by its fixes, and then by its latest one.

    Outside the area the places are squares of 0.01°, so that a guest is not taken for a resident.
    """

    rule: Rule
    period: Period
    definitions: Definitions

    @property
    def columns(self) -> dict[str, str]:
        """`slot` numbers the nights by even numbers, and the working hours by odd ones."""
        period, (at_night, night) = self.period, self._window(*self.definitions.night_times)
        slot = f"WHEN {at_night} THEN 2 * {night}"
        if self.rule is Rule.COMMUTES:
            at_work, day = self._window(*WORKING_HOURS)
            weekday = f"({day} + {period.local(period.start).weekday()} + 6) % 7"
            hour = f"(micros // {10**6} - ({period.daily(WORKING_HOURS[0], 1)[0]})) // {HOUR}"
            slot += f" WHEN {at_work} AND {weekday} < 5 THEN 2 * ({hour}) + 1"
        elsewhere = "-1 - (floor(lat * 100 + 9000) * 36001 + floor(lon * 100 + 18000))"
        return {
            "slot": f"CASE WHEN {in_period_sql(period)} THEN CASE {slot} END END",
            "own_step": f"CASE WHEN {in_period_sql(period)} THEN {step_sql(period.edges)} END",
            "place": f"CASE WHEN cell < 0 THEN TRY_CAST({elsewhere} AS INTEGER) ELSE cell END",
        }

    def rows(self, store: Store, table: str) -> str:
        places = f"""SELECT person, own_step AS step, slot % 2 AS works, place,
                count(DISTINCT slot) AS slots, sum(fixes) AS fixes, max((micros, part)) AS last
            FROM {table} WHERE slot IS NOT NULL AND {_HAS_PLACE} GROUP BY ALL"""
        best = "max((slots, place >= 0, fixes, last, place)) FILTER (works = {})"
        work = best.format(int(self.rule is Rule.COMMUTES))
        named = (f"{x}[5] AS {name}" for x, name in zip(("home", "work"), self.rule.places))  # noqa: B905
        return f"""SELECT person, step, {", ".join(named)}, greatest(home[4], work[4])[2] AS part,
                1 AS n
            FROM (SELECT person, step, {best.format(0)} AS home, {work} AS work
                FROM ({places}) GROUP BY person, step)
            WHERE home[2] AND work[2]"""

    def _window(self, opens: time, closes: time) -> tuple[str, str]:
        """Whether the local clock is between the two, and in which day. The first is 1."""
        opened, closed = (step_sql(self.period.daily(each, 1)) for each in (opens, closes))
        return f"{opened} = {closed} + {int(opens < closes)}", opened
