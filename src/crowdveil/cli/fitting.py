"""`crowdveil fit-model`."""

from typing import Annotated

import typer

import crowdveil
from crowdveil.cli import options
from crowdveil.cli.app import app, arguments


@app.command()
def fit_model(
    traces: options.Traces,
    output: Annotated[str, options.option("Output", "A .json file.", "FILE", "--output", "-o")],
    places: Annotated[int, typer.Option(help="The busiest cells to follow.")] = 3,
    people: Annotated[
        int | None, typer.Option(help="The group's size; everyone if left out.")
    ] = None,
    order: Annotated[int, typer.Option(help="The earlier places that a move depends on.")] = 1,
    bbox: options.Bbox = None,
    grid: options.Grid = None,
    start: options.Start = None,
    end: options.End = None,
    every: options.Every = "1h",
    tz: options.Zone = None,
    zone_id: options.ZoneId = None,
    columns: options.Columns = None,
    time_format: options.TimeFormat = None,
    encoding: options.Encoding = "utf-8",
    crs: options.Crs = None,
) -> None:
    """Write a finite model of how people move, for `solve` (confidential)."""
    crowdveil.fit_model(**arguments(locals()))
    print(f"Wrote {output}. It has no noise, so it is as confidential as the traces.")
