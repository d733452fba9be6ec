"""Unusual days: whether estimates follow them and intervals hold, at ε = 1 and δ = 1e-6."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

import crowdveil
from benchmarks.figure import Figure
from crowdveil.model.area import unpack

RUNS = 20


@dataclass(frozen=True)
class Town:
    """Who is in which cell at each step. A change returns the new town and its block."""

    area: crowdveil.Area
    starts: np.ndarray  # of the steps
    lat: np.ndarray
    lon: np.ndarray
    person: np.ndarray
    step: np.ndarray
    cell: np.ndarray

    @classmethod
    def of(cls, case, **options):
        """On another grid, people move to the nearest centre."""
        area = crowdveil.Area(**{k: v for k, v in (case.options | options).items() if v})
        (grid, period), squares = unpack(area), unpack(case.area)[0]
        (lat, lon), was = grid.centres(), np.array(squares.centres())[..., None]
        west, south, east, north = grid.box.degrees
        outside = (lon < west) | (lon > east) | (lat < south) | (lat > north)
        lat = np.where(outside, 1e6, lat)  # Nobody is put in a hexagon whose centre is cut off.
        nearest = np.hypot(was[0] - lat, was[1] - lon).argmin(axis=1)
        person, step, cell = case.presence
        starts = period.edges[:-1].astype("datetime64[s]").astype("datetime64[us]")
        return cls(area, starts, lat, lon, person, step, nearest[cell])

    @cached_property
    def counts(self):
        counts = np.zeros((self.area.steps, self.area.cells))
        np.add.at(counts, (self.step, self.cell), 1)
        return counts

    def release(self, unit):
        time = pa.array(self.starts[self.step], pa.timestamp("us", "UTC"))
        fixes = {"person": self.person, "lat": self.lat[self.cell], "lon": self.lon[self.cell]}
        return crowdveil.release(pa.table(fixes | {"time": time}), self.area, epsilon=1, unit=unit)

    def around(self, middle, cells):
        apart = np.maximum(abs(self.lat - self.lat[middle]), abs(self.lon - self.lon[middle]))
        return np.argsort(apart, kind="stable")[:cells]

    def block(self, steps, cells=slice(None)):
        block = np.zeros(self.counts.shape, bool)
        block[np.array(steps)[:, None], np.arange(self.area.cells)[cells]] = True
        return block

    def only(self, rows):
        return replace(self, person=self.person[rows], step=self.step[rows], cell=self.cell[rows])

    def plus(self, person, step, cell):
        """More people, numbered from 0."""
        person = np.append(self.person, person + self.person.max() + 1)
        return replace(
            self, person=person, step=np.append(self.step, step), cell=np.append(self.cell, cell)
        )


class Changes:
    """Each at a random time and place. A day is 24 steps."""

    def __init__(self, town, rng):
        self.town, self.rng, self.steps = town, rng, town.area.steps
        self.dawn = 24 * rng.integers(1, self.steps // 24 - 1)
        self.hour = self.dawn + rng.integers(18)
        self.busy = rng.choice(np.argsort(-town.counts.sum(axis=0))[:3])
        self.anywhere = rng.choice(np.flatnonzero(town.lat < 90))
        self.lots = rng.random(town.person.max() + 1)[town.person]

    def absence(self, first, steps, cells=slice(None), share=1.0):
        town = self.town
        block = town.block(range(first, first + steps), cells)
        return town.only(~block[town.step, town.cell] | (self.lots > share)), block

    def crowd(self, people, first, steps, cells):
        person, step = np.indices((people, steps)).reshape(2, -1)
        changed = self.town.plus(person, first + step, self.rng.choice(cells, len(step)))
        return changed, self.town.block(range(first, first + steps), cells)

    def closure(self):
        return self.absence(self.dawn, 24, self.town.around(self.busy, 9))

    def early_end(self):
        return self.absence(self.steps - 24, 24)

    def day_at_home(self):
        return self.absence(self.dawn, 24, share=0.8)

    def lockdown(self):
        return self.absence(self.steps - 72, 72, share=0.7)

    def outage_of_a_source(self):
        return self.absence(self.hour, 8, share=0.5)

    def stadium(self):
        return self.crowd(1000, self.hour, 3, [self.rng.choice([self.busy, self.anywhere])])

    def festival(self):
        return self.crowd(2000, self.hour, 4, self.town.around(self.anywhere, 25))

    def camp(self):
        return self.crowd(150, self.dawn, 48, self.town.around(self.anywhere, 9))

    def residents(self):
        return self.crowd(60, 0, self.steps, [self.rng.choice([self.busy, self.anywhere])])

    def new_quarter(self):
        return self.crowd(200, 0, self.steps, self.town.around(self.anywhere, 9))

    def wide_quarter(self):
        return self.crowd(300, 0, self.steps, self.town.around(self.anywhere, 25))

    def parade(self):
        cells = self.town.around(self.anywhere, 25)
        route = cells[np.lexsort((self.town.lon[cells], self.town.lat[cells]))][:8]
        person, step = np.indices((300, 8)).reshape(2, -1)
        block = np.zeros(self.town.counts.shape, bool)
        block[self.hour + np.arange(8), route] = True
        return self.town.plus(person, self.hour + step, route[step]), block

    def district_doubles(self):
        town = self.town
        block = town.block(range(self.dawn, self.dawn + 24), town.around(self.busy, 25))
        twins = town.only(block[town.step, town.cell])
        return town.plus(twins.person, twins.step, twins.cell), block

    def steady_growth(self):
        town = self.town
        return town.only(self.lots < 0.2 + 0.8 * town.step / self.steps), town.block(range(24))

    def holiday(self):
        """The third day goes as the last did, which is a Sunday."""
        town, (rest, _) = self.town, self.absence(48, 24)
        sunday = town.only(town.step >= self.steps - 24)
        changed = rest.plus(sunday.person, sunday.step - self.steps + 72, sunday.cell)
        return changed, town.block(range(48, 72), town.around(self.busy, 9))


KINDS = (
    "closure early_end day_at_home lockdown outage_of_a_source stadium festival camp parade "
    "district_doubles steady_growth holiday residents new_quarter"
)


def followed(town, unit="person-day", kinds=KINDS):
    rng, every = np.random.default_rng(0), []
    for kind in kinds.split():
        scores = [_score(town, *getattr(Changes(town, rng), kind)(), unit) for _ in range(RUNS)]
        shown, close, held, _ = 100 * np.mean(scores, axis=0)
        name = kind.replace("_", " ")
        yield Figure(f"{name}: % of the change that shows", shown)
        yield Figure(f"{name}: % of runs within 12% or three deviations", close, at_least=90)
        yield Figure(f"{name}: % of its counts' intervals that hold", held, at_least=75)
        every += scores
    yield Figure("% of the blocks' totals that hold", 100 * np.nanmean(every, 0)[3], at_least=85)


def _score(usual, changed, block, unit):
    release, truth = changed.release(unit), changed.counts[block]
    count, low, high = (release.table[name].to_numpy()[block.ravel()] for name in _COLUMNS)
    manifest = release.manifest
    noise = manifest["noise"]["counts"]
    sd = noise["scale"] * (2**0.5 if noise["distribution"] == "discrete_laplace" else 1)
    sd *= manifest["scale_factor"] / manifest["caps"]["weight"] * block.sum() ** 0.5
    change, error = truth.sum() - usual.counts[block].sum(), count.sum() - truth.sum()
    steps, cells, total_holds = block.any(axis=1), block.any(axis=0), np.nan
    if block.sum() == steps.sum() * cells.sum():
        ids = release.table["cell"].take(np.flatnonzero(cells)).to_pylist()
        total = release.total(ids, usual.starts[steps])
        total_holds = total.low <= truth.sum() <= total.high
    close = abs(error) <= max(0.12 * abs(change), 3 * sd)
    return 1 + error / change, close, np.mean((low <= truth) & (truth <= high)), total_holds


_COLUMNS = ("count", "low", "high")
_HEAVY = "residents new_quarter wide_quarter stadium festival camp"
_FEWER = "closure lockdown stadium festival parade"
ROWS = {
    "changes-cabs": lambda data: followed(Town.of(data.cab_week)),
    "changes-cabs-person": lambda data: followed(Town.of(data.cab_week), "person", _HEAVY),
    "changes-city": lambda data: followed(Town.of(data.commuters)),
    "changes-hexagons": lambda data: followed(
        Town.of(data.cab_days("2008-06-02", "2008-06-09"), grid="h3:8"), kinds=_FEWER
    ),
    "changes-zones": lambda data: followed(
        Town.of(data.cab_week, grid=data.file("zones/bay_area_zip_codes.geojson"), bbox=None),
        kinds=_FEWER,
    ),
    "changes-check-ins": lambda data: followed(Town.of(data.check_ins), "person", _HEAVY),
}
