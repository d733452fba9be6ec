"""Chooses the box, the period and the cell size from noisy votes.

Along each axis, a coarse histogram of each person's middle finds the crowd. Two finer ones, of
each person's own two ends, then give the edges. Every bin is fixed in advance or follows from
earlier noisy results, and the empty ones get noise too.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from fractions import Fraction
from typing import Any

import numpy as np

from crowdveil.kernel import ACTIVITY_WEIGHT, TICKS_PER_DEGREE, TURN, Outline, Session, Vote
from crowdveil.model.area import Area, unpack
from crowdveil.model.area_request import AreaRequest
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.box import UNITS_PER_DEGREE, Box
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid, metres_per_degree
from crowdveil.model.manifest import AreaChoice
from crowdveil.model.measurement import Measurement
from crowdveil.model.period import DAY, Period
from crowdveil.model.publication import Measured
from crowdveil.model.unit import Unit
from crowdveil.statistics.counts import People
from crowdveil.statistics.extents import (
    Zoom,
    clear_of_noise,
    likeliest_run,
    reach,
    round_size,
    with_tails,
)
from crowdveil.statistics.flows import Flows

# In thousandths of the budget. Later histograms get what the first shows them to need.
_FIRST_SHARE, _LEAST_SHARE, _MOST_SHARE, _ACTIVITY_SHARE = 30, 1, 25, 10
_AMPLE_CLARITY = 120  # people, in standard deviations of one bin's noise
_MOST_FOUND = 0.75  # If fewer of the people stand out, the rest are looked for.
_DAYS = date(1900, 1, 2).toordinal(), date(2199, 12, 31).toordinal()
_COARSE_DAYS = 64
_FEWEST_CELLS, _MOST_CELLS, _MOST_CELL_STEPS = 4, 10_000, 2_000_000
_LEAST_METRES = 100


class ChosenArea:
    """A statistic whose area is chosen, in whole or in part, from a share of its own budget."""

    def __init__(
        self, wanted: AreaRequest, counting: Callable[[Grid, Period], People | Flows]
    ) -> None:
        self.wanted, self._counting, self._grid = wanted, counting, wanted.grid()
        self.chosen: dict[str, Any] = {}
        # The options are tried on a stand-in area, before anything is spent on the real one.
        stand_in = counting(*unpack(Area(bbox="0,0,1,1", grid="1deg", **wanted.some_period())))
        self.period = None if None in (wanted.start, wanted.end) else stand_in.period
        # As if the counts took it all: a person's votes cost no more than one unit's.
        self.price = stand_in.price
        if stand_in.unit is Unit.PERSON_DAY:
            if not wanted.zone_is_known:
                raise InputError(
                    "A person-day is a local day, so its zone must be known before the area is "
                    "chosen. Give --tz, such as America/Los_Angeles, or --bbox, or a ledger that "
                    "has a zone."
                )
            if self.period is None:
                self.price = replace(self.price, of_person=None, pure=None)

    def measure(self, session: Session) -> Measured:
        wanted, box = self.wanted, self._grid.box if self._grid else self.wanted.box
        slack = 0 if wanted.zone_is_known else DAY  # for the zone that the box turns out to be in
        start, end = (
            None if second is None else second + way * slack
            for second, way in ((wanted.start, -1), (wanted.end, 1))
        )
        chooser = _Chooser(wanted, session.outline(wanted.zone, box, start, end), session)
        session.choose(session.budgets[-1])
        people = session.require_someone(chooser.outline.people)
        checked = session.left
        if box is None:
            box = chooser.box()
            self.chosen["bbox"] = ",".join(map(str, box.degrees))
        if not wanted.zone_is_known:
            chooser.request = local = AreaRequest(wanted.given | self.chosen)
            self.chosen["tz"] = local.zone.key
            if local.missing:
                chooser.outline = session.outline(local.zone, None, local.start, local.end)
        self.chosen |= chooser.choose(box)
        statistic = self._counting(*unpack(wanted.complete(**self.chosen)))
        if self.price.of_person is None:
            session.settle(statistic.price)
        share = float(checked - session.left)
        choice = AreaChoice.model_validate({"chosen": wanted.missing, "budget_share": share})
        (rows,) = session.contributions(statistic.grid, statistic.period, statistic.rule)
        measured = statistic.spend(rows, session, people)
        return replace(measured, terms=measured.terms.only_terms(area_choice=choice))


@dataclass(frozen=True)
class _Axis:
    name: str
    whole: tuple[int, int]
    coarse: int  # the width of a coarse bin
    fewest_bins: int
    votes: Callable[[Vote, Ints], Any]

    @property
    def coarse_edges(self) -> Ints:
        return np.append(np.arange(*self.whole, self.coarse), self.whole[1])


@dataclass
class _Chooser:
    request: AreaRequest
    outline: Outline
    session: Session
    _share: Fraction = Fraction(_FIRST_SHARE, 1000)
    _people: float = 0  # as the first histogram shows them

    def choose(self, box: Box) -> dict[str, Any]:
        """The other missing arguments of `Area`, once the box is known."""
        request, chosen = self.request, dict[str, Any]()
        start, end = request.start, request.end
        if start is None or end is None:
            days = self._days()
            chosen |= {name: date.fromordinal(day).isoformat() for name, day in days.items()}
            start = self._midnight(days["start"]) if start is None else start
            end = self._midnight(days["end"]) if end is None else end
        if "grid" in request.missing:
            period = Period.between(start, end, request.every, request.zone)
            chosen["grid"] = self._cell_size(box, period)
        return chosen

    def box(self) -> Box:
        degree = TICKS_PER_DEGREE
        lat = _Axis("lat", (0, TURN // 2), degree, 100, self.outline.latitudes)
        south, north = self._edges_of_box(lat, self._middles(lat))
        found = self._middles(_Axis("lon", (0, TURN), degree, 100, self.outline.longitudes))
        # The seam goes in the middle of the widest gap, which may or may not be the antimeridian.
        taken = np.flatnonzero(found)
        gaps = np.diff(taken, append=taken[0] + 360)
        seam = int(taken[gaps.argmax()] + (gaps.max() + 1) // 2) % 360

        def votes(vote: Vote, edges: Ints) -> Any:
            return self.outline.longitudes(vote, edges, seam * degree)

        lon = _Axis("lon", (0, TURN), degree, 100, votes)
        west, east = self._edges_of_box(lon, np.roll(found, -seam))
        if east - west == TURN:
            west, east = 0, TURN
        else:
            west, east = (west + seam * degree) % TURN, (east + seam * degree - 1) % TURN + 1
        edges = west - TURN // 2, south - TURN // 4, east - TURN // 2, north - TURN // 4
        return Box(*(edge * (UNITS_PER_DEGREE // degree) for edge in edges))

    def _edges_of_box(self, axis: _Axis, middles: Floats) -> tuple[int, int]:
        """The fewer the people, the more of the outskirts the noise hides, so a margin is added."""
        zoom = self._finer(axis, middles)
        ends = [*self._reach(axis, "low", zoom), *self._reach(axis, "high", zoom)]
        low, high = min(ends), max(ends)
        # One bin at least, or a station that lies on an edge would fall outside.
        bins = max(round(min(0.03 + 2 / self._clarity, 0.25) * (high - low) / zoom.width), 1)
        margin = bins * zoom.width
        return max(low - margin, axis.whole[0]), min(high + margin, axis.whole[1])

    def _days(self) -> dict[str, int]:
        def votes(vote: Vote, days: Ints) -> Any:
            return self.outline.times(vote, np.array([*map(self._midnight, days.tolist())]))

        axis = _Axis("time", _DAYS, _COARSE_DAYS, 400, votes)
        zoom = self._finer(axis, self._middles(axis))
        days = {}
        if self.request.start is None:
            days["start"] = self._reach(axis, "low", zoom)[0]
        if self.request.end is None:
            days["end"] = self._reach(axis, "high", zoom)[1]
        return days

    def _cell_size(self, box: Box, period: Period) -> str:
        """As many cells as leave an average one's level, over the whole period, near its noise.

        With K of the T steps kept, a person adds K/T to the level. Its noise grows as √K under
        Gaussian noise, and as K under Laplace noise.
        """
        budget, unit = self.session.price.budget, self.session.price.unit
        pure = budget.is_pure
        exact = self.outline.activity(
            box, period.start, period.end, period.step_seconds, 0 if pure else 0.5
        )
        activity = self.session.measure("area/activity", exact, Fraction(_ACTIVITY_SHARE, 1000))
        left = float(self.session.left * budget.amount)
        strength = left / math.sqrt(2 * unit.most_steps(period)) if pure else (2 * left) ** 0.5
        spans = unit.span_of_step(period)[-1] + 1
        cells = 2 * activity.noisy[0] / ACTIVITY_WEIGHT * strength * math.sqrt(spans)
        cells = max(min(cells, _MOST_CELLS, _MOST_CELL_STEPS / period.steps), _FEWEST_CELLS)
        northward, eastward = metres_per_degree(box.middle_latitude)
        height, width = box.height * northward, box.width * eastward
        side = max(math.sqrt(height * width / cells), max(height, width) / cells)
        metres = round_size(max(side / UNITS_PER_DEGREE, _LEAST_METRES), (1, 1.5, 2, 3, 5, 7.5))
        return f"{metres}m" if metres < 1000 else f"{metres / 1000:g}km"

    def _middles(self, axis: _Axis) -> Floats:
        votes = self._measure(axis, "middle", axis.coarse_edges)
        if not (found := clear_of_noise(votes)).any():
            raise self._too_few()
        if not self._people:
            self._people = found.sum()
            needed = math.ceil(_FIRST_SHARE * (_AMPLE_CLARITY / self._clarity) ** 2)
            self._share = Fraction(min(max(needed, _LEAST_SHARE), _MOST_SHARE), 1000)
        return found

    def _finer(self, axis: _Axis, middles: Floats) -> Zoom:
        low, high = reach(middles, axis.coarse_edges)
        near = low - axis.coarse, high + axis.coarse
        # Every bin brings its own noise. People spread evenly over this many still stand out.
        bins = max(self._clarity**2 / 40, 12)
        if high - low <= 2 * axis.coarse:  # They are likely to fill only a small part.
            bins = max(5 * bins, axis.fewest_bins)
        return Zoom.on(near, axis.whole, bins)

    def _reach(self, axis: _Axis, vote: Vote, zoom: Zoom) -> tuple[int, int]:
        votes = self._measure(axis, vote, zoom.edges)
        found = clear_of_noise(votes)
        if found.sum() < _MOST_FOUND * self._people:
            found = np.maximum(found, likeliest_run(votes, self._people, zoom.even_bins))
        return reach(with_tails(votes, found), zoom.edges)

    def _measure(self, axis: _Axis, vote: Vote, edges: Ints) -> Measurement:
        return self.session.measure(
            f"area/{axis.name}/{vote}", axis.votes(vote, edges), self._share
        )

    @property
    def _clarity(self) -> float:
        price = self.session.price
        moved = 2 if price.unit is Unit.PERSON_DAY else 1  # Without one day, a vote may move.
        variance = price.budget.forecast(self._share, moved, moved).variance
        return self._people / math.sqrt(max(variance, 1e-9))

    def _midnight(self, day: int) -> int:
        return int(datetime.combine(date.fromordinal(day), time(), self.request.zone).timestamp())

    def _too_few(self) -> InputError:
        options = ", ".join(f"--{name}" for name in self.request.missing)
        return InputError(
            f"There are too few people to choose {options} privately at this ε, or they are spread "
            "too thinly. Give these from what you know, not from the traces. For example: "
            "--bbox=-122.53,37.60,-122.35,37.83 --grid 1km --start 2008-05-19 --end 2008-05-26"
        )
