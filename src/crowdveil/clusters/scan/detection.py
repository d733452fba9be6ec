"""Finds clusters one after another, outlines them, and tests them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from crowdveil.clusters.scan import bayes
from crowdveil.clusters.scan.background import Background
from crowdveil.clusters.scan.evidence import Evidence
from crowdveil.clusters.scan.profile import profile
from crowdveil.clusters.scan.pscluster import pscluster
from crowdveil.clusters.scan.rivals import edgelasso, eventtree
from crowdveil.clusters.scan.scatter import Scatter
from crowdveil.clusters.scan.search import Find, Method, Search
from crowdveil.clusters.scan.series import Series
from crowdveil.clusters.scan.significance import p_values
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.progress import working

# What finds and tests a cluster. `bayes` then outlines it afresh.
METHODS: dict[str, Method] = {
    "bayes": profile,
    "profile": profile,
    "pscluster": pscluster,
    "eventtree": eventtree,
    "edgelasso": edgelasso,
}


@dataclass(frozen=True)
class Scan:
    method: str
    search: Search
    steps: slice
    longest: int | None  # Runs of up to so many of `steps` are tried, or all of them as one.
    max_clusters: int
    replicates: int
    seed: int | None

    @property
    def length(self) -> int:
        return self.longest or self.steps.stop - self.steps.start

    def best(self, series: Series) -> tuple[slice, Find] | None:
        windows = [self.steps]
        if self.longest is not None:
            windows = series.promising(self.steps, self.search, self.longest)
        finds = [
            (window, METHODS[self.method](part, self.search))
            for window in windows
            if (part := series.during(window)).free.any()
        ]
        return max(finds, key=lambda pair: pair[1].score, default=None)

    def penalised(self, cluster: Evidence) -> float:
        search = self.search
        is_rival = self.method in ("eventtree", "edgelasso")
        penalty = search.usual_cell_penalty if is_rival else search.cell_penalty
        return cluster.best_rise()[0] - penalty * len(cluster.free)

    @property
    def worth_listing(self) -> float:
        """Chance seldom gives a second cluster this much penalised likelihood."""
        windows = 1 if self.longest is None else self.steps.stop - self.steps.start
        return math.log(self.search.graph.size * windows) + 2


@dataclass(frozen=True, eq=False)
class Cluster:
    cells: Ints
    steps: slice
    score: float
    log_likelihood_ratio: float
    relative_risk: float
    observed: Floats  # over the steps, in every cell of the map
    expected: Floats
    z_scores: Floats
    chances: Floats | None
    p_value: float | None = None


@dataclass(frozen=True, eq=False)
class Detection:
    clusters: list[Cluster]
    scatter: Scatter
    replicates_used: int


def detect(counts: Floats, background: Background, scan: Scan) -> Detection:
    """`counts` is shaped (steps, cells), and holds 0 where the background says none is present."""
    for_chains, for_replicates = np.random.SeedSequence(scan.seed).spawn(2)
    with working("Searching"):
        series = background.series(counts)
        if background.fits_scatter and len(counts) > 1:
            # Without the strongest cluster, which would otherwise hide in its own scatter.
            best = scan.best(series)
            rest = series.without(best[0], best[1].cells) if best else series
            background = background.with_scatter_of(counts, rest, scan.search.graph, scan.length)
            series = background.series(counts)
        clusters = _outlined(_finds(series, scan), counts, series, background, scan, for_chains)
    clusters.sort(key=lambda cluster: -cluster.score)
    scatter = replace(background.scatter, square=series.law.dispersion)
    if not (clusters and scan.replicates):
        return Detection(clusters, scatter, 0)
    simulate = background.replicator(counts, series.law)

    def replicate(rng: np.random.Generator) -> float:
        best = scan.best(simulate(rng))
        return best[1].score if best else -math.inf

    scores = [cluster.score for cluster in clusters]
    values, used = p_values(scores, replicate, scan.replicates, for_replicates, counts.size)
    tested = [replace(cluster, p_value=p) for cluster, p in zip(clusters, values, strict=True)]
    return Detection(tested, scatter, used)


def _finds(series: Series, scan: Scan) -> list[tuple[slice, Find]]:
    finds: list[tuple[slice, Find]] = []
    while len(finds) < scan.max_clusters and (best := scan.best(series)):
        steps, find = best
        if finds:
            if scan.penalised(series.during(steps).within(find.cells)) < scan.worth_listing:
                break
            # Only the first score is distributed as the replicates' are. None may exceed it.
            find = replace(find, score=min(find.score, finds[0][1].score))
        if scan.longest:
            steps = series.timed(steps, find.cells, scan.steps, scan.longest)
        finds.append((steps, find))
        if find.alone and scan.longest is None:
            break
        series = series.without(steps, find.cells)
    return finds


def _outlined(
    finds: list[tuple[slice, Find]],
    counts: Floats,
    series: Series,
    background: Background,
    scan: Scan,
    seed: np.random.SeedSequence,
) -> list[Cluster]:
    """The test needs a baseline fitted to every cell. Outlines leave the clusters out."""
    taken = [(steps, find.cells) for steps, find in finds]
    ordinary = _without(series, taken).usable
    refitted = background.is_swayed_by_clusters and bool(
        (2 * ordinary.sum(axis=1) >= background.present.sum(axis=1)).all()
    )
    series = background.series(counts, ordinary) if refitted else series
    rng, clusters = np.random.default_rng(seed), []
    for number, (steps, find) in enumerate(finds):
        rest = _without(series, taken[:number] + taken[number + 1 :]).during(steps)
        start = METHODS[scan.method](rest, scan.search) if refitted else find
        start = start if find.overlaps(start.cells) else find
        cells, chances = start.cells, None
        if scan.method == "bayes":
            likeliest, chances = bayes.outline(rest, scan.search, start, rng)
            # No penalty asks for the greatest likelihood ratio, which the scan has found.
            cells = cells if scan.search.penalty == 0 else likeliest
        cells, score, whole = np.sort(cells), find.score, series.during(steps)
        if not find.overlaps(cells):  # The chains preferred another place.
            score = min(score, scan.penalised(whole.within(cells)))
        taken[number] = steps, cells
        ratio, risk = whole.within(cells).best_rise()
        if ratio > 1e-9:
            observed = np.where(whole.free, counts[steps].sum(axis=0), np.nan)
            expected = (series.mean / (1 + background.scatter.allowance))[steps].sum(axis=0)
            risk *= whole.mean[cells].sum() / expected[cells].sum()
            figures = (observed, expected, whole.z_scores, chances)
            clusters.append(Cluster(cells, steps, score, ratio, risk, *figures))
    return clusters


def _without(series: Series, clusters: list[tuple[slice, Ints]]) -> Series:
    for steps, cells in clusters:
        series = series.without(steps, cells)
    return series
