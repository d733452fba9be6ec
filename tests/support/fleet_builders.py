"""Two small fleets in the town of `builders`."""

import numpy as np
from builders import fix


def fleet(mode, vehicles, shares, hours=range(12), seed=0):
    """One to four fixes an hour for each vehicle, in cells drawn by `shares`."""
    rng, chances = np.random.default_rng(seed), np.divide(shares, sum(shares))
    return [
        fix(f"{mode} {vehicle}", hour + rng.random(), cell) | {"mode": mode}
        for vehicle in range(vehicles)
        for hour in hours
        for cell in rng.choice(6, rng.integers(1, 5), p=chances)
    ]


def taxis(vehicles=30, **options):
    return fleet("taxi", vehicles, [12, 8, 4, 2, 1, 0], **options)


def buses(vehicles=20, **options):
    return fleet("bus", vehicles, [12, 1, 6, 0, 2, 0], seed=1, **options)
