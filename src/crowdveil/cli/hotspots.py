"""`crowdveil hotspots`."""

from pathlib import Path
from typing import Annotated

import typer

import crowdveil
from crowdveil.cli import options
from crowdveil.cli.app import app
from crowdveil.cli.options import option

_WHEN, _USUAL, _SEARCH, _TABLE = "When (all times, if left out)", "Baseline", "Search", "Tables"

Counts = Annotated[
    str,
    typer.Argument(
        metavar="DIR_OR_TABLE",
        help="A release, a table of counts, or a SaTScan or FleXScan case file.",
    ),
]
Output = Annotated[str | None, option("Output", "A new folder.", "DIR", "--output", "-o")]
At = Annotated[str | None, option(_WHEN, "Test one step, or one date.", "TIME")]
Start = Annotated[str | None, option(_WHEN, "Test the window from here.", "TIME")]
End = Annotated[str | None, option(_WHEN, "The window's end, not included.", "TIME")]
MaxDuration = Annotated[int | None, option(_WHEN, "Try every run of up to N steps (6).", "N")]
Expected = Annotated[
    str | None, option(_USUAL, "Per cell and step: a number, a file, or even.", "VALUE")
]
Population = Annotated[str | None, option(_USUAL, "Counts follow this population.", "FILE")]
Model = Annotated[str | None, option(_USUAL, "poisson, overdispersed or gaussian.", "NAME")]
Dispersion = Annotated[
    float | None, option(_USUAL, "A in the variance m + Am²; estimated if left out.", "A")
]
Effect = Annotated[
    str | None, option(_USUAL, "A cluster multiplies (ratio), adds (extra), or either.", "NAME")
]
Method = Annotated[
    str, option(_SEARCH, "bayes, profile, pscluster, eventtree or edgelasso.", "NAME")
]
MaxSize = Annotated[int | None, option(_SEARCH, "The most cells in a cluster.", "N")]
MaxClusters = Annotated[int, option(_SEARCH, "The most clusters to list.", "N")]
Penalty = Annotated[
    float | None, option(_SEARCH, "Log-likelihood per cell; 0 for a plain scan statistic.", "X")
]
Replicates = Annotated[int, option(_SEARCH, "Simulated maps for the p-values.", "N")]
Seed = Annotated[int | None, option(_SEARCH, "Makes the search repeatable.", "S")]
Epsilon = Annotated[
    float | None, option(_TABLE, "The counts have Laplace noise of scale 1/E.", "E")
]
Sigma = Annotated[float | None, option(_TABLE, "The counts have Gaussian noise of scale S.", "S")]
Neighbours = Annotated[
    str | None,
    option(
        _TABLE, "Pairs of ids, or FleXScan's matrix file.", "FILE", "--neighbours", "--neighbors"
    ),
]
Coordinates = Annotated[str | None, option(_TABLE, "Each id's latitude and longitude.", "FILE")]
Planar = Annotated[bool, option(_TABLE, "The coordinates are x and y.", "", "--planar")]
Grid = Annotated[
    str | None,
    option(_TABLE, "A file of zones, or a size with --bbox.", "CELLS", "--grid", "--zones"),
]
Bbox = Annotated[str | None, option(_TABLE, "In degrees; write --bbox=W,S,E,N.", "W,S,E,N")]
ZoneId = Annotated[str | None, option(_TABLE, "The field that identifies a zone.", "FIELD")]
ZoneCrs = Annotated[str | None, option(_TABLE, "Of zones whose file does not say.", "CODE")]
Columns = Annotated[
    str | None,
    option(_TABLE, "cell=,count=,time=,expected=,population= by name or position.", "MAP"),
]


@app.command()
def hotspots(
    counts: Counts,
    output: Output = None,
    at: At = None,
    start: Start = None,
    end: End = None,
    max_duration: MaxDuration = None,
    expected: Expected = None,
    population: Population = None,
    model: Model = None,
    dispersion: Dispersion = None,
    effect: Effect = None,
    method: Method = "bayes",
    max_size: MaxSize = None,
    max_clusters: MaxClusters = 5,
    penalty: Penalty = None,
    replicates: Replicates = 999,
    seed: Seed = None,
    epsilon: Epsilon = None,
    sigma: Sigma = None,
    neighbours: Neighbours = None,
    coordinates: Coordinates = None,
    planar: Planar = False,
    grid: Grid = None,
    bbox: Bbox = None,
    zone_id: ZoneId = None,
    zone_crs: ZoneCrs = None,
    columns: Columns = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Find connected clusters of raised counts, with p-values. It spends no budget."""
    print(crowdveil.hotspots(**locals()))
    if output is not None:
        print(f"Open {Path(output, 'report.html')}")
