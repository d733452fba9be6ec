"""`crowdveil query`."""

from typing import Annotated

import crowdveil
from crowdveil.cli import options
from crowdveil.cli.app import app, arguments
from crowdveil.cli.options import option

RelativeError = Annotated[float | None, option("Accuracy", "Such as 0.05 for 5%.", "R")]
Confidence = Annotated[float, option("Accuracy", "The chance that the interval is right.", "P")]
AtLeast = Annotated[
    float | None,
    option("Accuracy", "A public lower bound. An infeasible request is then free.", "N"),
]
Delta = Annotated[float, option("Privacy", "Changes nothing: pure DP satisfies any δ.", "D")]
Json = Annotated[bool, option("Output", "Print the answer as JSON.", "", "--json")]


@app.command()
def query(
    traces: options.Traces,
    bbox: options.Bbox = None,
    grid: options.Grid = None,
    start: options.Start = None,
    end: options.End = None,
    every: options.Every = "1d",
    tz: options.Zone = None,
    zone_id: options.ZoneId = None,
    relative_error: RelativeError = None,
    confidence: Confidence = 0.95,
    at_least: AtLeast = None,
    epsilon: options.Epsilon = None,
    delta: Delta = 0,
    unit: options.Unit = "person",
    sampler: options.Sampler = "builtin",
    ledger: options.Ledger = None,
    name: options.Name = None,
    fresh: options.Fresh = False,
    json: Json = False,
    columns: options.Columns = None,
    time_format: options.TimeFormat = None,
    encoding: options.Encoding = "utf-8",
    crs: options.Crs = None,
) -> None:
    """Count the people in an area and period, with the accuracy certified or not."""
    grid = "360deg" if bbox and grid is None else grid  # One count needs no cells.
    given = arguments(locals())
    del given["json"]
    answer = crowdveil.query(**given)
    print(answer.to_json() if json else answer)
