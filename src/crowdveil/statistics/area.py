"""Chooses the box, the period, the cell size and the step from noisy votes.

Along each axis, a coarse histogram of each person's middle finds the crowd. Two finer ones, of
each person's own two ends, then give the edges. Every bin is fixed in advance or follows from
earlier noisy results, and the empty ones get noise too.
"""

import math
from collections.abc import Callable, Sequence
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
from crowdveil.model.measurement import Measurement, Sensitivity
from crowdveil.model.period import DAY, HOUR, WHOLE, Period, step_seconds
from crowdveil.model.publication import Measured
from crowdveil.model.unit import Unit
from crowdveil.statistics.counts import People
from crowdveil.statistics.extents import (
    Zoom,
    clear_of_noise,
    likeliest_run,
    reach,
    round_size,
    sure_end,
    with_tails,
)
from crowdveil.statistics.flows import Flows

# A histogram takes the share at which the people come to so many standard deviations of one bin's
# noise, between a least and a most in thousandths.
_AMPLE, _BARELY = (120, 1, 25), (6, 1, 45)  # A fine one takes the larger of these.
_TO_FIND_THEM = 10, 1, 100  # for a coarse one, in which they must stand out from all the rest
_BLIND = Fraction(3, 100)  # the same, where --allow-empty has skipped the check
# At the most that is ample: below the first, votes need Gaussian noise. Below the second, people's
# own edges and habits cannot be seen, and the budget goes to finding them at all.
_CLEAR_IF_PURE, _FEW = 50, 9
_MOST_FOUND = 0.75  # If fewer of the people stand out, the rest are looked for.
_DAYS = date(1900, 1, 2).toordinal(), date(2199, 12, 31).toordinal()
_COARSE_DAYS = 64
_FEWEST_CELLS, _MOST_CELLS, _MOST_CELL_STEPS = 4, 10_000, 2_000_000
_MOST_STEPS = _MOST_CELL_STEPS // 60
_LEAST_METRES = 100
_STEPS = ("1h", "6h", "1d", "1w")
_CELLS_OF_A_MAP = 60  # A step is long enough if it leaves people for so many cells.
_NIGHT = 6 * HOUR  # A day on which the traces end this early is left out.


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
        outline = session.outline(wanted.zone, box, start, end)
        people = session.require_someone(outline.people)
        chooser = _Chooser(wanted, outline, session, people)
        if chooser.clarity() < _CLEAR_IF_PURE:
            session.choose(session.budgets[-1])
        if box is None:
            box = chooser.box()
            self.chosen["bbox"] = ",".join(map(str, box.degrees))
        if not wanted.zone_is_known:
            chooser.request = local = AreaRequest(wanted.given | self.chosen)
            self.chosen["tz"] = local.zone.key
            if local.missing:
                chooser.outline = session.outline(local.zone, None, local.start, local.end)
        days, start, end = chooser.period()
        self.chosen |= days
        steps = _STEPS if wanted.leaves_the_step else (wanted.every,)
        if wanted.leaves_the_step or "grid" in wanted.missing:
            grid = None
            if "grid" not in wanted.missing:
                grid, _ = unpack(wanted.complete(**self.chosen, every="1w"))
            every, cells = chooser.step(box, start, end, steps, grid)
            self.chosen |= {"every": every} if wanted.leaves_the_step else {}
            self.chosen |= {} if grid else {"grid": cell_size(box, cells)}
        statistic = self._counting(*unpack(wanted.complete(**self.chosen)))
        if self.price.of_person is None:
            session.settle(statistic.price)
        (rows,) = session.contributions(statistic.grid, statistic.period, statistic.rule)
        measured = statistic.spend(rows, session, people)
        share = float(sum(s for name, s in session.shares.items() if name.startswith("area/")))
        chosen = wanted.missing + ["every"] * wanted.leaves_the_step
        choice = AreaChoice.model_validate({"chosen": chosen, "budget_share": share})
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
    _people: float  # as the check and the coarse histograms show them

    def period(self) -> tuple[dict[str, str], int, int]:
        """The missing dates, and both ends."""
        start, end = self.request.start, self.request.end
        if start is not None and end is not None:
            return {}, start, end

        def votes(vote: Vote, days: Ints) -> Any:
            midnights = np.array([*map(self._midnight, days.tolist())])
            return self.outline.times(vote, midnights + _NIGHT * (vote == "high"))

        axis, days = _Axis("time", _DAYS, _COARSE_DAYS, 400, votes), {}
        zoom = self._finer(axis, self._middles(axis))
        if start is None:
            days["start"] = self._reach(axis, "low", zoom)[0]
            start = self._midnight(days["start"])
        if end is None:
            first = datetime.fromtimestamp(start, self.request.zone).toordinal()
            days["end"] = max(self._last_day(axis, zoom), first + 1)
            end = self._midnight(days["end"])
        return {name: date.fromordinal(day).isoformat() for name, day in days.items()}, start, end

    def step(
        self, box: Box, start: int, end: int, steps: Sequence[str], grid: Grid | None
    ) -> tuple[str, float]:
        """The first of these steps that leaves enough people for a map, and the cells they fill."""
        by_day = self.session.price.unit is Unit.PERSON_DAY
        if len(steps) > 1:  # A week needs others to follow it, and is too long for a person-day.
            weeks = not by_day and end - start >= 28 * DAY
            fit = (each for each in steps if (end - start) / step_seconds(each) <= _MOST_STEPS)
            steps = [each for each in fit if weeks or each != "1w"] or ["1d"]
            if 0 < self.clarity() < _FEW:
                steps = ["1d" if by_day else WHOLE]
        for every in steps:
            cells = self._cells(box, Period.between(start, end, every, self.request.zone))
            if cells >= min(_CELLS_OF_A_MAP, grid.size if grid else math.inf):
                break
        return every, max(cells, _FEWEST_CELLS)

    def _cells(self, box: Box, period: Period) -> float:
        """As many as leave an average one's level, over the whole period, near its noise.

        With K of the T steps kept, a person adds K/T to the level. Its noise grows as √K under
        Gaussian noise, and as K under Laplace noise. Nor should a step's counts be mere chance.
        """
        session, unit, people = self.session, self.session.price.unit, self._people
        roots = people / 2  # Σ √(K/T). One step has no others to lean on, so it is held lower.
        if period.steps > 1 or not people:
            exact = self.outline.activity(box, period.start, period.end, period.step_seconds)
            share = self._share((math.sqrt(people), 10, 25)) if people else Fraction(1, 100)
            seen = session.measure(f"area/activity in {period.every}", exact, share)
            roots = min(max(seen.noisy[0] / ACTIVITY_WEIGHT, 0), people or math.inf)
        budget, people = session.budgets[-1], max(people or roots, 1)
        left, spans = float(session.left * budget.amount), unit.span_of_step(period)[-1] + 1
        clear = roots * math.sqrt(2 * left)
        if budget.is_pure:
            clear = people * left / math.sqrt(2 * unit.most_steps(period))
        most = min(_MOST_CELLS, _MOST_CELL_STEPS / period.steps)
        return float(min(2 * clear * math.sqrt(spans), roots**2 / people, most))

    def clarity(self, share: Fraction = Fraction(_AMPLE[2], 1000)) -> float:
        """The people, in standard deviations of one bin's noise."""
        moved = 2 if self.session.price.unit is Unit.PERSON_DAY else 1  # Without a day, votes move.
        variance = self.session.forecast(share, Sensitivity(moved, moved)).variance
        return self._people / math.sqrt(max(variance, 1e-9))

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
        if self.clarity() < _FEW:
            return int(zoom.edges[0]), int(zoom.edges[-1])
        ends = [*self._reach(axis, "low", zoom), *self._reach(axis, "high", zoom)]
        low, high = min(ends), max(ends)
        # One bin at least, or a station that lies on an edge would fall outside.
        bins = max(
            round(min(0.03 + 2 / self.clarity(self._fine_share), 0.25) * (high - low) / zoom.width),
            1,
        )
        margin = bins * zoom.width
        return max(low - margin, axis.whole[0]), min(high + margin, axis.whole[1])

    def _last_day(self, axis: _Axis, zoom: Zoom) -> int:
        """Days without traces would be published as days without people, so it errs early."""
        votes, found = self._ends(axis, "high", zoom)
        last = sure_end(votes, found)
        first, end = zoom.edges[max(last - 1, 0)], zoom.edges[last + 1]
        if zoom.edges[last] == end - 1 or self.clarity() < _FEW:
            return int(end)
        days = np.unique(np.linspace(first, end, 41).astype(np.int64))
        closer = axis.votes("high", np.unique(np.r_[axis.whole, days]))
        votes = self.session.measure("area/time/last", closer, 2 * self._fine_share)
        votes = replace(votes, noisy=votes.noisy[int(first > axis.whole[0]) :][: len(days) - 1])
        if not (near := clear_of_noise(votes, 0.01)).any():
            near += 2 * found[last] / len(near)
        return int(days[sure_end(votes, near) + 1])

    def _middles(self, axis: _Axis) -> Floats:
        share = max(self._share(_TO_FIND_THEM), self._fine_share)
        votes = self._measure(axis, "middle", axis.coarse_edges, share if self._people else _BLIND)
        if not (found := clear_of_noise(votes)).any():
            raise self._too_few()
        self._people = (found.sum() + (self._people or found.sum())) / 2
        return found

    def _finer(self, axis: _Axis, middles: Floats) -> Zoom:
        low, high = reach(middles, axis.coarse_edges)
        if self.clarity() < _FEW:  # A few bins at a time, as each could pass for the people.
            edges = np.unique(np.linspace(low, high, 9).astype(np.int64))
            votes = axis.votes("middle", edges)
            seen = self.session.measure(f"area/{axis.name}/closer", votes, self._fine_share)
            low, high = reach(likeliest_run(seen, self._people, np.arange(len(edges) - 1)), edges)
            more = int(edges[1] - edges[0])
            near = max(low - more, axis.whole[0]), min(high + more, axis.whole[1])
            return Zoom.on(near, near, 30)
        near = low - axis.coarse, high + axis.coarse
        # Every bin brings its own noise. People spread evenly over this many still stand out.
        bins = max(self.clarity(self._fine_share) ** 2 / 40, 12)
        if high - low <= 2 * axis.coarse:  # They are likely to fill only a small part.
            bins = max(5 * bins, axis.fewest_bins)
        return Zoom.on(near, axis.whole, bins)

    def _reach(self, axis: _Axis, vote: Vote, zoom: Zoom) -> tuple[int, int]:
        return reach(with_tails(*self._ends(axis, vote, zoom)), zoom.edges)

    def _ends(self, axis: _Axis, vote: Vote, zoom: Zoom) -> tuple[Measurement, Floats]:
        votes = self._measure(axis, vote, zoom.edges, self._fine_share)
        found = clear_of_noise(votes)
        if found.sum() < _MOST_FOUND * self._people:
            found = np.maximum(found, likeliest_run(votes, self._people, zoom.even_bins))
        return votes, found

    def _measure(self, axis: _Axis, vote: Vote, edges: Ints, share: Fraction) -> Measurement:
        return self.session.measure(f"area/{axis.name}/{vote}", axis.votes(vote, edges), share)

    @property
    def _fine_share(self) -> Fraction:
        return max(self._share(_AMPLE), self._share(_BARELY))

    def _share(self, aim: tuple[float, int, int]) -> Fraction:
        clarity, least, most = aim
        power = 1 if self.session.budgets[0].is_pure else 2
        needed = 10 * (clarity / max(self.clarity(Fraction(1, 100)), 1e-3)) ** power
        return Fraction(min(max(math.ceil(needed), least), most), 1000)

    def _midnight(self, day: int) -> int:
        return int(datetime.combine(date.fromordinal(day), time(), self.request.zone).timestamp())

    def _too_few(self) -> InputError:
        options = ", ".join(f"--{name}" for name in self.request.missing)
        return InputError(
            f"There are too few people to choose {options} privately at this ε, or they are spread "
            "too thinly. Give these from what you know, not from the traces. For example: "
            "--bbox=-122.53,37.60,-122.35,37.83 --grid 1km --start 2008-05-19 --end 2008-05-26"
        )


def cell_size(box: Box, cells: float) -> str:
    northward, eastward = metres_per_degree(box.middle_latitude)
    height, width = box.height * northward, box.width * eastward
    side = max(math.sqrt(height * width / cells), max(height, width) / cells)
    metres = round_size(max(side / UNITS_PER_DEGREE, _LEAST_METRES), (1, 1.5, 2, 3, 5, 7.5))
    return f"{metres}m" if metres < 1000 else f"{metres / 1000:g}km"
