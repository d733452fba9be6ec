"""`crowdveil solve`."""

import json
from typing import Annotated

import typer

import crowdveil
from crowdveil.cli.app import app


@app.command()
def solve(
    model: Annotated[str, typer.Argument(help="A finite model, as JSON.")],
    distortion: Annotated[
        float, typer.Option(help="The expected distance of a step's counts from the truth.")
    ],
    steps: Annotated[int, typer.Option(help="The horizon.")] = 30,
    objective: Annotated[
        str, typer.Option(help="aggregate, worst-user, average-user or joint.")
    ] = "aggregate",
    solver: Annotated[
        str, typer.Option(help="auto, tilted, greedy, myopic, gradient, eopdpr or dmlm.")
    ] = "auto",
    each_step: Annotated[
        bool, typer.Option("--each-step", help="Meet the distortion at every step.")
    ] = False,
    seed: Annotated[int | None, typer.Option(help="Makes the figures repeatable.")] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", help="Save the policy.", metavar="FILE")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Find the mechanism that leaks least for a finite model, and its leakage."""
    given = {name: value for name, value in locals().items() if name != "as_json"}
    solution = crowdveil.solve(**given)
    print(json.dumps(solution.to_dict(), indent=2) if as_json else solution)
