"""The lay of the land: where homes, jobs and evenings out are. Positions are km from the centre."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crowdveil.model.arrays import Floats
from crowdveil.model.grid import metres_per_degree

# Open sea near the prime meridian: nobody can take it for a real city, and local time is UTC.
_CENTRE_LAT, _CENTRE_LON = 45.5, -5.0
BBOX = (-5.1, 45.43, -4.9, 45.57)
_HALF_WIDTH_KM = 7.6

STADIUM = np.array([3.1, -3.9])
AIRPORT = np.array([-5.6, -5.4])


@dataclass(frozen=True)
class Districts:
    """A mixture of round neighbourhoods."""

    centres: Floats
    radii: Floats
    shares: Floats

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        which = rng.choice(len(self.shares), size, p=self.shares / self.shares.sum())
        places = self.centres[which] + self.radii[which, None] * rng.normal(size=(size, 2))
        astray = np.flatnonzero(~_on_land(places))
        if len(astray):
            places[astray] = self.sample(rng, len(astray))
        return places


@dataclass(frozen=True)
class City:
    homes: Districts
    jobs: Districts
    outings: Districts
    bus_lines: Floats  # (lines, 3, 2): a suburb, a stop downtown, and the suburb opposite

    @classmethod
    def lay_out(cls, rng: np.random.Generator) -> Self:
        angles = np.linspace(0, 2 * np.pi, 12, endpoint=False) + rng.uniform(-0.2, 0.2, 12)
        suburbs = rng.uniform(2.4, 5.2, (12, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
        downtown = np.zeros((1, 2))
        homes = Districts(
            np.vstack([downtown, suburbs]),
            np.r_[1.8, rng.uniform(0.5, 0.9, 12)],
            np.r_[3, rng.uniform(0.5, 1.5, 12)],
        )
        jobs = Districts(
            np.vstack([downtown, [[-3.0, 2.2], [2.2, -1.4]], AIRPORT, downtown]),
            np.array([0.6, 0.45, 0.35, 0.3, 3.0]),
            np.array([45.0, 14, 12, 4, 25]),
        )
        outings = Districts(
            np.vstack([[[0.7, 0.8], [-1.6, -1.2]], suburbs[::3]]),
            np.r_[0.45, 0.35, np.full(4, 0.3)],
            np.r_[5.0, 2, np.full(4, 0.7)],
        )
        lines = np.stack([suburbs[:6], rng.normal(0, 0.3, (6, 2)), suburbs[6:]], axis=1)
        return cls(homes, jobs, outings, lines)


def to_degrees(places: Floats) -> tuple[Floats, Floats]:
    """Latitudes and longitudes."""
    northward, eastward = metres_per_degree(_CENTRE_LAT)
    return (
        _CENTRE_LAT + places[..., 1] * 1000 / northward,
        _CENTRE_LON + places[..., 0] * 1000 / eastward,
    )


def _on_land(places: Floats) -> np.ndarray:
    """The city ends at its box, and at a bay in the north-east."""
    in_bay = np.hypot(*(places - [7.0, 7.0]).T) < 5.2
    on_land: np.ndarray = (np.abs(places) < _HALF_WIDTH_KM).all(axis=1) & ~in_bay
    return on_land
