"""Finds clusters one after another, outlines them, and tests them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from crowdveil.clusters.scan import bayes
from crowdveil.clusters.scan.background import Background
from crowdveil.clusters.scan.evidence import Evidence
from crowdveil.clusters.scan.likelihood import Law
from crowdveil.clusters.scan.profile import profile
from crowdveil.clusters.scan.pscluster import pscluster
from crowdveil.clusters.scan.rivals import edgelasso, eventtree
from crowdveil.clusters.scan.search import Find, Method, Search
from crowdveil.clusters.scan.significance import p_values
from crowdveil.clusters.scan.windows import promising_windows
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

    def best(self, evidence: Evidence) -> tuple[slice, Find] | None:
        windows, first = [self.steps], self.steps.start
        if self.longest is not None:
            runs = promising_windows(evidence.during(self.steps), self.search, self.longest)
            windows = [slice(first + run.start, first + run.stop) for run in runs]
        finds = [
            (window, METHODS[self.method](part, self.search))
            for window in windows
            if (part := evidence.during(window)).free.any()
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
    law: Law
    replicates_used: int


def detect(counts: Floats, background: Background, scan: Scan) -> Detection:
    """`counts` is shaped (steps, cells), and holds 0 where the background says none is present."""
    for_chains, for_replicates = np.random.SeedSequence(scan.seed).spawn(2)
    with working("Searching"):
        evidence = background.evidence(counts)
        finds = _finds(evidence, scan)
        clusters = _outlined(finds, counts, evidence, background, scan, for_chains)
    clusters.sort(key=lambda cluster: -cluster.score)
    if not (clusters and scan.replicates):
        return Detection(clusters, evidence.law, 0)
    simulate = background.simulator(counts, evidence.law)

    def replicate(rng: np.random.Generator) -> float:
        # Whatever was estimated from the real map is estimated again.
        best = scan.best(background.evidence(simulate(rng)))
        return best[1].score if best else -math.inf

    scores = [cluster.score for cluster in clusters]
    values, used = p_values(scores, replicate, scan.replicates, for_replicates, counts.size)
    tested = [replace(cluster, p_value=p) for cluster, p in zip(clusters, values, strict=True)]
    return Detection(tested, evidence.law, used)


def _finds(evidence: Evidence, scan: Scan) -> list[tuple[slice, Find]]:
    finds: list[tuple[slice, Find]] = []
    while len(finds) < scan.max_clusters and (best := scan.best(evidence)):
        steps, find = best
        if finds:
            if scan.penalised(evidence.during(steps).within(find.cells)) < scan.worth_listing:
                break
            # Only the first score is distributed as the replicates' are. None may exceed it.
            find = replace(find, score=min(find.score, finds[0][1].score))
        finds.append((steps, find))
        if find.alone and scan.longest is None:
            break
        evidence = evidence.without(steps, find.cells)
    return finds


def _outlined(
    finds: list[tuple[slice, Find]],
    counts: Floats,
    evidence: Evidence,
    background: Background,
    scan: Scan,
    seed: np.random.SeedSequence,
) -> list[Cluster]:
    """The test needs a baseline fitted to every cell. Outlines leave the clusters out."""
    taken = [(steps, find.cells) for steps, find in finds]
    ordinary = _without(evidence, taken).usable
    refitted = background.is_swayed_by_clusters and bool(
        (2 * ordinary.sum(axis=1) >= background.present.sum(axis=1)).all()
    )
    evidence = background.evidence(counts, ordinary) if refitted else evidence
    rng, clusters = np.random.default_rng(seed), []
    for number, (steps, find) in enumerate(finds):
        rest = _without(evidence, taken[:number] + taken[number + 1 :]).during(steps)
        start = METHODS[scan.method](rest, scan.search) if refitted else find
        start = start if find.overlaps(start.cells) else find
        cells, chances = start.cells, None
        if scan.method == "bayes":
            likeliest, chances = bayes.outline(rest, scan.search, start, rng)
            # No penalty asks for the greatest likelihood ratio, which the scan has found. And a
            # mere fragment of the scan's cluster must not carry the p-value of the whole.
            is_fragment = start.overlaps(likeliest) and 3 * len(likeliest) < len(cells)
            cells = cells if scan.search.penalty == 0 or is_fragment else likeliest
        cells, score, whole = np.sort(cells), find.score, evidence.during(steps)
        if not find.overlaps(cells):  # The chains preferred another place.
            score = min(score, scan.penalised(whole.within(cells)))
        taken[number] = steps, cells
        ratio, risk = whole.within(cells).best_rise()
        if ratio > 1e-9:
            observed = np.where(whole.free, counts[steps].sum(axis=0), np.nan)
            figures = (observed, whole.mean.sum(axis=0), whole.z_scores, chances)
            clusters.append(Cluster(cells, steps, score, ratio, risk, *figures))
    return clusters


def _without(evidence: Evidence, clusters: list[tuple[slice, Ints]]) -> Evidence:
    for steps, cells in clusters:
        evidence = evidence.without(steps, cells)
    return evidence
