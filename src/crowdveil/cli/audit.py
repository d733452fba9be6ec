"""Commands that attack counts. What they write is confidential."""

from pathlib import Path
from typing import Annotated

import typer

import crowdveil
from crowdveil.cli import options
from crowdveil.cli.app import app
from crowdveil.cli.groups import arguments

_ATTACKS = "Attacks"
History = Annotated[
    list[str] | None,
    options.option(
        _ATTACKS, "Earlier traces of the same people (repeatable); else those in TRACES.", "PATH"
    ),
]
Seed = Annotated[int, options.option(_ATTACKS, "Picks the targets and simulated noise.", "S")]


@app.command()
def audit(
    *,
    release: Annotated[str, typer.Argument(metavar="DIR", help="A release folder.")],
    traces: Annotated[
        list[str], options.option(_ATTACKS, "Those that it was made from (repeatable).", "TRACES")
    ],
    output: options.OutputFolder,
    more_traces: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    history: History = None,
    seed: Seed = 0,
    reading: options.Reading,
) -> None:
    """Attack a release and score its error (confidential)."""
    given = arguments(locals())
    # A shell turns `--traces *.csv` into one option and many arguments.
    if given.pop("more_traces"):
        if history:
            raise crowdveil.InputError(
                "It is unclear whether the extra files belong to --traces or to --history. Quote "
                "each glob, give a folder, or repeat the option for each file."
            )
        given["traces"] = traces + (more_traces or [])
    print(crowdveil.audit(**given))
    _say_where(output)


@app.command()
def compare(
    *,
    traces: options.Traces,
    output: options.OutputFolder,
    area: options.Area,
    epsilon: Annotated[
        list[float] | None, options.option("Privacy", "One to try dp at (repeatable).", "E")
    ] = None,
    unit: options.Unit = "person",
    mechanism: Annotated[
        list[str] | None,
        options.option(
            "Privacy",
            "Only dp, pamdrm-agg, pamdrm-user, adversarial, dmlm, suppression or eopdpr "
            "(repeatable).",
            "NAME",
        ),
    ] = None,
    history: History = None,
    seed: Seed = 0,
    reading: options.Reading,
) -> None:
    """Draw privacy against error for every mechanism (confidential)."""
    print(crowdveil.compare(**arguments(locals())))
    _say_where(output)


def _say_where(output: str) -> None:
    print(f"Open {Path(output, 'report.html')}. It is confidential: do not publish it.")
