"""A search for hot spots in plain words."""

from datetime import datetime

from crowdveil.clusters.maps.study import Study
from crowdveil.clusters.scan.detection import Cluster

LEVEL = 0.05


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def is_significant(cluster: Cluster) -> bool:
    return cluster.p_value is not None and cluster.p_value <= LEVEL


def verdict(study: Study) -> str:
    clusters = study.found.clusters
    where = " in simulated data" * (study.map.source == "simulated")
    if clusters and not study.scan.replicates:
        return f"{counted(len(clusters), 'cluster')}{where}, not tested"
    if found := sum(map(is_significant, clusters)):
        return f"{counted(found, 'hot spot')}{where} (p ≤ {LEVEL})"
    return f"No hot spot{where} stands out from chance"


def when(study: Study, steps: slice) -> str:
    timeline = study.map.timeline
    start, end = timeline.edge(steps.start), timeline.edge(steps.stop)
    if not (isinstance(start, datetime) and isinstance(end, datetime)):
        last = timeline.edge(steps.stop - 1)
        if start is None:
            return ""
        return f"step {start}" if start == last else f"steps {start} to {last}"
    if start.hour or start.minute or end.hour or end.minute:
        day = "" if start.date() == end.date() else f"{end:%a %Y-%m-%d} "
        return f"{start:%a %Y-%m-%d %H:%M} to {day}{end:%H:%M %Z}"
    final = datetime.fromordinal(end.toordinal() - 1)
    return f"{start:%a %Y-%m-%d}" + f" to {final:%a %Y-%m-%d}" * (final.date() != start.date())


def risk(cluster: Cluster) -> str:
    """Against a baseline of next to nothing, the digits would mean nothing."""
    value = cluster.relative_risk
    return "over 1,000" if value > 1000 else f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def p_value(cluster: Cluster) -> str:
    return "not tested" if cluster.p_value is None else f"{cluster.p_value:.3g}"


def totals(study: Study, cluster: Cluster) -> tuple[float, float]:
    """The count and its baseline."""
    scale, cells = study.scale(cluster), cluster.cells
    return scale * cluster.observed[cells].sum(), scale * cluster.expected[cells].sum()


def summary(study: Study, cluster: Cluster) -> str:
    observed, expected = totals(study, cluster)
    parts = [
        counted(len(cluster.cells), "cell"),
        when(study, cluster.steps),
        f"{observed:,.0f} against {expected:,.1f} expected",
        f"risk {risk(cluster)}",
        f"log-likelihood ratio {cluster.log_likelihood_ratio:,.2f}",
        f"p = {p_value(cluster)}" * (cluster.p_value is not None),
    ]
    return ", ".join(filter(None, parts))


def _counts(study: Study) -> str:
    scatter, kind = study.found.scatter, "Gaussian" if study.gaussian else ""
    if not (scatter.linear or scatter.square):
        return kind or "Poisson"
    linear = f"{1 + scatter.linear:.2g}m".removeprefix("1" * (scatter.linear < 0.05))
    words = f"{kind or 'overdispersed'}, variance {linear} + {scatter.square:.2g}m²"
    return words + ", correlated in time" * (scatter.memory > 0.1)


def settings(study: Study) -> dict[str, str]:
    scan, places = study.scan, study.map.places
    steps = when(study, scan.steps)
    if scan.longest is not None:
        steps = f"every run of up to {counted(scan.longest, 'step')}, {steps}"
    used, limit = study.found.replicates_used, scan.search.max_size
    facts = {
        "Searched": ", ".join(filter(None, [counted(places.graph.size, "cell"), steps])),
        "Neighbours": places.neighbours_from,
        "Baseline": study.baseline,
        "Counts": _counts(study),
        "Noise": "; ".join(dict.fromkeys(map(str, study.map.noises))),
        "Method": scan.method + (f", at most {counted(limit, 'cell')}" if limit else ""),
    }
    if used:
        early = f" of {scan.replicates:,}: the rest could not make it significant"
        facts["Replicates"] = f"{used:,}" + early * (used < scan.replicates)
    return facts
