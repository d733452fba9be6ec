"""One day in the life of residents, taxis and buses: where each is at the hours asked for."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crowdveil.model.arrays import Floats, Mask
from crowdveil.simulation.city import AIRPORT, STADIUM, City

CROWD_HOURS = (19.0, 22.0)
_CROWD_SHARE = 0.05
_KM_PER_HOUR = 22.0


@dataclass(frozen=True)
class Day:
    weekend: bool
    has_crowd: bool


@dataclass(frozen=True)
class Residents:
    homes: Floats
    jobs: Floats
    haunts: Floats
    employed: Mask
    starts_work: Floats

    @classmethod
    def settle(cls, city: City, rng: np.random.Generator, size: int) -> Self:
        shift = rng.choice([6.0, 8.5, 13.5], size, p=[0.1, 0.8, 0.1])
        return cls(
            city.homes.sample(rng, size),
            city.jobs.sample(rng, size),
            city.outings.sample(rng, size),
            rng.random(size) < 0.72,
            shift + rng.normal(0, 0.6, size),
        )

    def move(
        self, city: City, rng: np.random.Generator, day: Day, hours: Floats
    ) -> tuple[Floats, Mask]:
        """Home, then work or an errand, perhaps an evening out, and home again."""
        size = len(self.homes)
        works = self.employed & (rng.random(size) < (0.15 if day.weekend else 0.93))
        errand = ~works & (rng.random(size) < 0.65)
        evening = rng.random(size) < (0.35 if day.weekend else 0.18)
        fan = rng.random(size) < _CROWD_SHARE * day.has_crowd

        somewhere = city.outings.sample(rng, size)
        by_day = _pick(works, self.jobs, _pick(errand, somewhere, self.homes))
        outing = _pick(rng.random(size) < 0.6, self.haunts, somewhere)
        seat = STADIUM + rng.normal(0, 0.05, (size, 2))
        by_night = _pick(fan, seat, _pick(evening, outing, self.homes))

        morning = np.where(
            works, self.starts_work + rng.normal(-0.3, 0.2, size), rng.normal(12, 1.8, size)
        )
        afternoon = morning + np.where(works, rng.normal(8.8, 0.6, size), rng.uniform(1.5, 4, size))
        going_out = np.where(
            fan,
            CROWD_HOURS[0] - rng.uniform(0.3, 0.7, size),
            np.maximum(afternoon, rng.normal(18.8, 0.9, size)),
        )
        going_home = np.where(
            fan,
            CROWD_HOURS[1] + rng.uniform(0, 0.3, size),
            np.minimum(going_out + rng.uniform(1.5, 4, size), 23.6),
        )
        departures = np.column_stack([morning, afternoon, going_out, going_home])
        stops = np.stack([self.homes, by_day, self.homes, by_night, self.homes], axis=1)
        # Phones report less while people sleep.
        asleep = (hours < 6) | (hours > 23.5)
        return _travel(stops, departures, hours), rng.random(hours.shape) < np.where(
            asleep, 0.6, 0.9
        )


def drive_taxis(
    city: City, rng: np.random.Generator, day: Day, hours: Floats
) -> tuple[Floats, Mask]:
    """A fare every half hour through an eleven-hour shift, to where people go at that hour."""
    size, fares = len(hours), 48
    departures = (np.arange(fares) + rng.random((size, fares))) / 2
    stops = city.homes.sample(rng, size * (fares + 1)).reshape(size, fares + 1, 2)
    clock = np.broadcast_to(np.arange(fares + 1) / 2, stops.shape[:2])
    chance = rng.random(clock.shape)
    to_work = (chance < 0.55) & (clock > 6) & (clock < 18) & (not day.weekend)
    going_out = (chance < 0.5) & ~to_work
    stops[to_work] = city.jobs.sample(rng, int(to_work.sum()))
    stops[going_out] = city.outings.sample(rng, int(going_out.sum()))
    stops[chance > 0.92] = AIRPORT
    if day.has_crowd:
        stops[(chance < 0.3) & (np.abs(clock - CROWD_HOURS[1]) <= 0.5)] = STADIUM
    shift_starts = np.where(np.arange(size) % 3 == 0, 17.0, 6.5 + np.arange(size) % 5)
    return _travel(stops, departures, hours), (hours - shift_starts[:, None]) % 24 < 11


def drive_buses(city: City, day: Day, hours: Floats) -> tuple[Floats, Mask]:
    """To and fro along a line, evenly spaced. Half of them rest at the weekend."""
    buses = np.arange(len(hours))
    lines = city.bus_lines[buses % len(city.bus_lines)]
    # The golden ratio spreads any number of buses evenly over the 80-minute round trip.
    lap = (hours * 0.75 + buses[:, None] * 0.618) % 1
    along = 2 * np.abs(2 * lap - 1)[..., None]  # 0 to 2, with downtown at 1
    start, middle, end = (lines[:, None, stop] for stop in range(3))
    places = np.where(
        along < 1, start + (middle - start) * along, middle + (end - middle) * (along - 1)
    )
    in_service = (buses // len(city.bus_lines) % 2 == 0) | (not day.weekend)
    return places, (hours > 5.5) & in_service[:, None]


def _travel(stops: Floats, departures: Floats, hours: Floats) -> Floats:
    """Each leaves stop i for stop i + 1 at departure i, from wherever they have got to."""
    people = np.arange(len(stops))[:, None]
    departures = np.minimum.accumulate(departures[:, ::-1], axis=1)[:, ::-1]
    origins = stops[:, :-1].copy()
    for leg in range(1, departures.shape[1]):
        spent = departures[:, leg] - departures[:, leg - 1]
        origins[:, leg] = _towards(origins[:, leg - 1], stops[:, leg], spent)
    legs = np.maximum((hours[:, :, None] >= departures[:, None, :]).sum(axis=2) - 1, 0)
    return _towards(
        origins[people, legs], stops[people, legs + 1], hours - departures[people, legs]
    )


def _towards(origins: Floats, targets: Floats, hours: Floats) -> Floats:
    distances = np.maximum(np.linalg.norm(targets - origins, axis=-1), 1e-9)
    progress = np.clip(hours * _KM_PER_HOUR / distances, 0, 1)
    reached: Floats = origins + (targets - origins) * progress[..., None]
    return reached


def _pick(condition: Mask, chosen: Floats, otherwise: Floats) -> Floats:
    return np.where(condition[:, None], chosen, otherwise)
