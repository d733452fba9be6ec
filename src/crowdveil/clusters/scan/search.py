"""What every method is given, and what it gives back."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from crowdveil.clusters.scan.evidence import Evidence
from crowdveil.clusters.scan.graph import Graph
from crowdveil.model.arrays import Ints


@dataclass(frozen=True)
class Search:
    graph: Graph
    max_size: int | None = None
    penalty: float | None = None  # Its meaning, and its default, are the method's.

    @property
    def limit(self) -> int:
        return min(self.max_size or self.graph.size, self.graph.size)

    @property
    def is_plain(self) -> bool:
        return self.max_size is None and self.penalty is None

    @property
    def usual_cell_penalty(self) -> float:
        """About the least that keeps chance clusters to a few cells.

        More paths, from more neighbours or a larger map, need more.
        """
        branching, size = max(self.graph.branching, 1), max(self.graph.size, 400)
        return 0.75 + 0.25 * math.log(branching / 3) + 0.03 * math.log(size / 400)

    @property
    def cell_penalty(self) -> float:
        return self.usual_cell_penalty if self.penalty is None else self.penalty

    @property
    def cluster_price(self) -> float:
        """The best cluster of a map without any seldom scores more."""
        return math.inf if self.penalty == 0 else math.log(self.graph.size) + 2


@dataclass(frozen=True, eq=False)
class Find:
    score: float  # the statistic that replicates are compared on
    cells: Ints
    others: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # of separate clusters
    alone: bool = False  # The search saw that no other cluster is worth its price.

    def overlaps(self, cells: Ints) -> bool:
        return not set(self.cells.tolist()).isdisjoint(cells.tolist())


Method: TypeAlias = Callable[[Evidence, Search], Find]
