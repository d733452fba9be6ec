"""Commands that make traces or look at them, and `plan`."""

from pathlib import Path
from typing import Annotated

import typer

import crowdveil
from crowdveil.cli import options
from crowdveil.cli.app import app
from crowdveil.cli.groups import arguments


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
    *,
    traces: options.Traces,
    area: options.Area,
    reading: options.Reading,
) -> None:
    """Show how traces are understood, and the rows that would be dropped (confidential)."""
    if area.bbox or area.grid or area.start or area.end:
        found = crowdveil.inspect(**arguments(locals()))
    else:
        found = crowdveil.inspect(traces, tz=area.tz, **vars(reading))
    print(found)


@app.command()
def plan(
    *,
    area: options.Area,
    epsilon: options.Epsilon = None,
    delta: options.Delta = 1e-6,
    unit: options.Unit = "person",
    max_steps: options.MaxSteps = None,
    count: options.Count = "people",
) -> None:
    """Show the noise to expect and the smallest crowd that would show. Reads no data."""
    print(crowdveil.plan(**arguments(locals())))


@app.command()
def aggregate(
    *,
    traces: options.Traces,
    output: options.OutputFile,
    area: options.Area,
    count: options.Count = "people",
    engine: options.Engine = "duckdb",
    reading: options.Reading,
) -> None:
    """Write the true counts, without noise (confidential)."""
    typer.echo(crowdveil.aggregate(**arguments(locals())), err=True)
    print(f"Wrote {output}. It has no noise: do not publish it.")
