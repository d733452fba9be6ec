"""`crowdveil obfuscate`."""

from pathlib import Path
from typing import Annotated

import typer

import crowdveil
from crowdveil.cli import options
from crowdveil.cli.app import app
from crowdveil.cli.groups import arguments


@app.command()
def obfuscate(
    *,
    trace: Annotated[str, typer.Argument(help="One person's fixes, such as CSV or GPX.")],
    prior: Annotated[
        list[str],
        typer.Option(
            help="Their earlier fixes, or public traces. Assumed known to the observer.",
            metavar="PATH",
        ),
    ],
    distortion: Annotated[
        str, typer.Option(help="The mean displacement, such as 500m.", metavar="LENGTH")
    ],
    output: Annotated[
        str, options.option("Output", "A .csv, .gpx or .parquet file.", "FILE", "--output", "-o")
    ],
    page: Annotated[
        str | None,
        options.option("Output", "Draws both tracks; NAME.confidential.html by default.", "FILE"),
    ] = None,
    grid: Annotated[
        str | None, typer.Option(help="The size of the grid's cells.", metavar="LENGTH")
    ] = None,
    tz: options.Zone = None,
    reading: options.Reading,
) -> None:
    """Distort one person's trace online, leaking as little as possible. Not DP."""
    page = page or str(Path(output).parent / f"{Path(output).stem}.confidential.html")
    typer.echo(crowdveil.obfuscate(**arguments(locals())), err=True)
    print(f"Wrote {output}, which may be shared. Its times are true.")
    print(f"The prior is assumed known to the observer. Keep {page} to yourself.")
