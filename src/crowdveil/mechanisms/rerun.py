"""Runs a stored release's mechanism again on other counts, for attacks. Never for publishing."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from crowdveil.domain.arrays import Floats, Ints
from crowdveil.domain.publication import Publication
from crowdveil.leakage.finite.stored_group import StoredGroup

Rerun: TypeAlias = Callable[[Ints, np.random.Generator], Floats]


def rerunner(publication: Publication) -> Rerun:
    """For a release that is not DP: from true counts, (steps, cells), to published ones.

    A group keeps its head count: whoever is missing from the counts is elsewhere.
    """
    group = StoredGroup.from_arrays(publication.model)
    fresh = replace(group, released=group.released[:0])

    def rerun(counts: Ints, rng: np.random.Generator) -> Floats:
        if counts[:, group.layout.followed].sum(axis=1).max() > group.policy.model.people:
            raise ValueError("The counts hold more people than the release's model.")
        return group.layout.by_cell(fresh.extended(counts, rng.random).released)

    return rerun
