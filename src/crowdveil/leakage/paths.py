"""Where each person of a prior was."""

from dataclasses import dataclass

import numpy as np

from crowdveil.model.arrays import Ints


@dataclass(frozen=True, eq=False)
class Paths:
    """One entry for each person and step at which they were present. People count from 0."""

    person: Ints
    step: Ints
    cell: Ints
    steps: int
    cells: int

    @property
    def people(self) -> int:
        return int(self.person.max(initial=-1)) + 1

    def among(self, cells: Ints) -> Ints:
        """(people, steps): a position in `cells`, or their number for elsewhere or absent."""
        place_of_cell = np.full(self.cells, len(cells))
        place_of_cell[cells] = np.arange(len(cells))
        places = np.full((self.people, self.steps), len(cells), np.int32)
        places[self.person, self.step] = place_of_cell[self.cell]
        return places  # type: ignore[return-value]

    def busiest(self) -> tuple[Ints, Ints]:
        """The cells that anyone visited, the busiest first, and their visits."""
        visits = np.bincount(self.cell, minlength=self.cells)
        cells = np.argsort(-visits, kind="stable")[: np.count_nonzero(visits)]
        return cells, visits[cells]
