"""`crowdveil query`."""

from dataclasses import dataclass
from typing import Annotated

import crowdveil
from crowdveil.cli import options
from crowdveil.cli.app import app
from crowdveil.cli.groups import arguments
from crowdveil.cli.options import option

RelativeError = Annotated[float | None, option("Accuracy", "Such as 0.05 for 5%.", "R")]
Confidence = Annotated[float, option("Accuracy", "The chance that the interval is right.", "P")]
AtLeast = Annotated[
    float | None,
    option("Accuracy", "A public lower bound. An infeasible request is then free.", "N"),
]
Delta = Annotated[float, option("Privacy", "Changes nothing: pure DP satisfies any δ.", "D")]
Json = Annotated[bool, option("Output", "Print the answer as JSON.", "", "--json")]


@dataclass
class _Area(options.Area):
    every: options.Every = "1d"


@app.command()
def query(
    *,
    traces: options.Traces,
    area: _Area,
    relative_error: RelativeError = None,
    confidence: Confidence = 0.95,
    at_least: AtLeast = None,
    epsilon: options.Epsilon = None,
    delta: Delta = 0,
    unit: options.Unit = "person",
    spending: options.Spending,
    json: Json = False,
    reading: options.Reading,
    engine: options.Engine = "duckdb",
) -> None:
    """Count the people in an area and period, with the accuracy certified or not."""
    given = arguments(locals(), whole_area=False)
    del given["json"]
    answer = crowdveil.query(**given)
    print(answer.to_json() if json else answer)
