"""Counts by step and cell, with what is known of their noise and their baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from crowdveil.clusters.maps import adjacency
from crowdveil.clusters.maps.places import Places
from crowdveil.clusters.maps.timeline import Timeline
from crowdveil.clusters.scan.likelihood import AddedNoise
from crowdveil.clusters.scan.options import refuse_too_large
from crowdveil.model.arrays import Floats
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Manifest
from crowdveil.model.publication import Publication

STAYING = ("people", "visitors", "homes")  # What is counted again at the next step, if it stays.


@dataclass(frozen=True, eq=False)
class CountMap:
    """Arrays are shaped (steps, cells), and hold NaN where a value is missing."""

    counts: Floats
    places: Places
    timeline: Timeline
    noises: list[AddedNoise]  # by step
    scale_factors: Floats  # by step: they make up for what a cap dropped
    source: Literal["release", "simulated", "table"]
    stays: bool
    expected: Floats | None = None
    population: Floats | None = None
    variance: Floats | None = None
    manifest: Manifest | None = None  # of a release
    strata: Mapping[str, float] = field(default_factory=dict)  # the cases, by their covariates

    @classmethod
    def of_release(cls, publication: Publication) -> Self:
        manifest, grid, period = publication.manifest, publication.grid, publication.period
        if "counts" not in publication.measurements:
            raise InputError(
                f"This release was made by {manifest.mechanism}, which does not measure each cell "
                "with noise of its own. Its counts are a model's estimates, and p-values from "
                "them would be false. Hot spots need a release made with --mechanism dp."
            )
        refuse_too_large(period.steps, grid.size)
        parts, noises, factors = publication.parts, [], []
        for part in parts:
            noise, weight = part.measurements["counts"].noise, part.terms.caps.weight
            laplace = noise.distribution == "discrete_laplace"
            noises += [AddedNoise(noise.scale / weight, laplace, weight == 1)] * part.period.steps
            factors += [part.terms.scale_factor] * part.period.steps
        return cls(
            np.concatenate([part.noisy for part in parts], dtype=np.float64),
            places_of_grid(grid),
            Timeline(period),
            noises,
            np.array(factors),
            "simulated" if manifest.simulated else "release",
            stays=manifest.counted in STAYING,
            manifest=manifest,
        )

    @property
    def is_noisy(self) -> bool:
        return bool(self.noises[0].scale)


def places_of_grid(grid: Grid) -> Places:
    which = (
        "places with no other between" if grid.label == "places" else "cells that share a border"
    )
    return Places(grid.ids(), adjacency.of_grid(grid), which, grid)
