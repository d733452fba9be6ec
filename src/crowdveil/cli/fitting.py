"""`crowdveil fit-model`."""

from typing import Annotated

import typer

import crowdveil
from crowdveil.cli import options
from crowdveil.cli.app import app
from crowdveil.cli.groups import arguments


@app.command()
def fit_model(
    *,
    traces: options.Traces,
    output: Annotated[str, options.option("Output", "A .json file.", "FILE", "--output", "-o")],
    places: Annotated[int, typer.Option(help="The busiest cells to follow.")] = 3,
    people: Annotated[
        int | None, typer.Option(help="The group's size; everyone if left out.")
    ] = None,
    order: Annotated[int, typer.Option(help="The earlier places that a move depends on.")] = 1,
    area: options.Area,
    reading: options.Reading,
) -> None:
    """Write a finite model of how people move, for `solve` (confidential)."""
    crowdveil.fit_model(**arguments(locals()))
    print(f"Wrote {output}. It has no noise, so it is as confidential as the traces.")
