"""Commands that make traces or look at them, and `plan`."""

from pathlib import Path
from typing import Annotated

import typer

import crowdveil
from crowdveil.cli import options
from crowdveil.cli.app import app, arguments


@app.command()
def demo(output: options.OutputFolder) -> None:
    """Release a week of a simulated city, to see what crowdveil makes."""
    print(crowdveil.demo(output))
    print(f"Open {Path(output, 'report.html')}")


@app.command()
def simulate(
    output: options.OutputFile,
    people: Annotated[int, typer.Option(help="Residents, taxis and buses.")] = 5000,
    days: Annotated[int, typer.Option(help="From Monday 6 May 2024.")] = 7,
    seed: Annotated[int, typer.Option(help="The same seed gives the same city.")] = 0,
) -> None:
    """Write a simulated city's traces."""
    print(crowdveil.simulate(people=people, days=days, seed=seed, output=output))
    print(f"Wrote {output}")


@app.command()
def inspect(
    traces: options.Traces,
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
    """Show how traces are understood, and the rows that would be dropped (confidential)."""
    if bbox or grid or start or end:
        found = crowdveil.inspect(**arguments(locals()))
    else:
        found = crowdveil.inspect(
            traces, tz=tz, columns=columns, time_format=time_format, encoding=encoding, crs=crs
        )
    print(found)


@app.command()
def plan(
    bbox: options.Bbox = None,
    grid: options.Grid = None,
    start: options.Start = None,
    end: options.End = None,
    every: options.Every = "1h",
    tz: options.Zone = None,
    zone_id: options.ZoneId = None,
    epsilon: options.Epsilon = None,
    delta: options.Delta = 1e-6,
    unit: options.Unit = "person",
    max_steps: options.MaxSteps = None,
    count: options.Count = "people",
) -> None:
    """Show the noise to expect and the smallest crowd that would show. Reads no data."""
    given = arguments(locals())
    print(crowdveil.plan(**given))


@app.command()
def aggregate(
    traces: options.Traces,
    output: options.OutputFile,
    bbox: options.Bbox = None,
    grid: options.Grid = None,
    start: options.Start = None,
    end: options.End = None,
    every: options.Every = "1h",
    tz: options.Zone = None,
    zone_id: options.ZoneId = None,
    count: options.Count = "people",
    engine: options.Engine = "duckdb",
    columns: options.Columns = None,
    time_format: options.TimeFormat = None,
    encoding: options.Encoding = "utf-8",
    crs: options.Crs = None,
) -> None:
    """Write the true counts, without noise (confidential)."""
    given = arguments(locals())
    typer.echo(crowdveil.aggregate(**given), err=True)
    print(f"Wrote {output}. It has no noise: do not publish it.")
