"""`crowdveil solve`."""

import json
from typing import Annotated

import typer

import crowdveil
from crowdveil.cli.app import app
from crowdveil.cli.options import option

_PANEL = "Training, for a2c and a3c"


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
        str,
        typer.Option(
            help="auto, tilted, greedy, myopic, gradient, eopdpr, dmlm, a2c, a3c or adversarial."
        ),
    ] = "auto",
    each_step: Annotated[
        bool, typer.Option("--each-step", help="Meet the distortion at every step.")
    ] = False,
    seed: Annotated[int | None, typer.Option(help="Makes the figures repeatable.")] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", help="Save the policy.", metavar="FILE")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    preset: Annotated[
        str | None, option(_PANEL, "tuned (default), or paper for the published form.", "NAME")
    ] = None,
    updates: Annotated[int | None, option(_PANEL, "The length of the training.", "N")] = None,
    workers: Annotated[int | None, option(_PANEL, "The threads of a3c.", "N")] = None,
    time_limit: Annotated[
        float | None, option(_PANEL, "Stop training early. 270 by default.", "SECONDS")
    ] = None,
    checkpoint: Annotated[
        str | None, option(_PANEL, "Save the training as it goes.", "FILE")
    ] = None,
    resume: Annotated[bool, option(_PANEL, "Go on from the checkpoint.", "", "--resume")] = False,
    plot: Annotated[str | None, option(_PANEL, "Plot the convergence.", "FILE.html")] = None,
) -> None:
    """Find the mechanism that leaks least for a finite model, and its leakage."""
    given = {name: value for name, value in locals().items() if name != "as_json"}
    solution = crowdveil.solve(**given)
    print(json.dumps(solution.to_dict(), indent=2) if as_json else solution)
