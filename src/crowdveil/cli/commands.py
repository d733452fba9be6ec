"""Each command parses its options, calls the function of the same name, and prints the result."""

from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Annotated, Any

import typer

import crowdveil
from crowdveil.cli import options

app = typer.Typer(
    help="Publish where crowds are without revealing where people are.",
    no_args_is_help=True,
    add_completion=False,
    # A decorated traceback would print local variables, and those may hold raw traces.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_AREA = ("bbox", "grid", "start", "end", "every", "tz", "zone_id")


def _arguments(given: dict[str, Any]) -> dict[str, Any]:
    """A command's options as its function's arguments, which have the same names."""
    rest = {name: value for name, value in given.items() if name not in _AREA}
    return {"area": crowdveil.Area(**{name: given[name] for name in _AREA}), **rest}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"crowdveil {installed_version('crowdveil')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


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
) -> None:
    """Show how traces are understood, and the rows that would be dropped (confidential)."""
    if bbox or grid or start or end:
        found = crowdveil.inspect(**_arguments(locals()))
    else:
        found = crowdveil.inspect(
            traces, tz=tz, columns=columns, time_format=time_format, encoding=encoding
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
) -> None:
    """Show the noise to expect and the smallest crowd that would show. Reads no data."""
    arguments = _arguments(locals())
    print(crowdveil.plan(**arguments))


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
    columns: options.Columns = None,
    time_format: options.TimeFormat = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Write the true counts, without noise (confidential)."""
    arguments = _arguments(locals())
    typer.echo(crowdveil.aggregate(**arguments), err=True)
    print(f"Wrote {output}. It has no noise: do not publish it.")


@app.command()
def release(
    traces: options.Traces,
    output: options.OutputFolder,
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
    mechanism: options.Mechanism = "dp",
    sampler: options.Sampler = "builtin",
    prior: options.Prior = None,
    prior_is_public: options.PriorIsPublic = False,
    prior_start: options.PriorStart = None,
    prior_end: options.PriorEnd = None,
    rmse: options.Rmse = None,
    distortion: options.Distortion = None,
    columns: options.Columns = None,
    time_format: options.TimeFormat = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Write a folder of noisy counts that may be published, with a page to look at."""
    arguments = _arguments(locals())
    print(crowdveil.release(**arguments))
    print(f"Open {Path(output, 'report.html')}")
