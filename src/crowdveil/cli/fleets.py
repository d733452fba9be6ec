"""`crowdveil entropy` and `crowdveil correlate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

import crowdveil
from crowdveil.cli import options
from crowdveil.cli.app import app
from crowdveil.cli.groups import arguments
from crowdveil.cli.options import option

First = Annotated[str, typer.Argument(metavar="TRACES_A", help="A file, folder or quoted glob.")]
Second = Annotated[
    str | None, typer.Argument(metavar="[TRACES_B]", help="The other fleet, unless --split.")
]
Split = Annotated[
    str | None, option("Method", "Both fleets from one input: mode=taxi,bus.", "COLUMN=A,B")
]
Form = Annotated[
    str, option("Method", "distinct (log of the vehicles seen), or visits (of the fixes).", "NAME")
]
Components = Annotated[int, option("Method", "Canonical pairs in the heatmap.", "K")]
Ridge = Annotated[float, option("Method", "As a share of each fleet's mean variance.", "X")]
NoPrivacy = Annotated[
    bool, option("Privacy", "Write the exact, confidential version.", "", "--no-privacy")
]
MaxPairs = Annotated[
    int | None, option("Privacy", "(Cell, step) pairs per unit; chosen privately if left out.", "M")
]
MaxVisits = Annotated[
    int | None, option("Privacy", "For --form visits: fixes per vehicle and pair (10).", "C")
]
ColumnsB = Annotated[str | None, option("Reading", "--columns for TRACES_B, if it differs.", "MAP")]


@dataclass
class _Terms:
    form: Form = "distinct"
    epsilon: options.Epsilon = None
    no_privacy: NoPrivacy = False
    delta: options.Delta = 1e-6
    unit: options.Unit = "person"
    max_steps: MaxPairs = None
    max_visits: MaxVisits = None


@app.command()
def entropy(
    *,
    traces: options.Traces,
    output: options.OutputFolder,
    area: options.Area,
    terms: _Terms,
    spending: options.Spending,
    reading: options.Reading,
) -> None:
    """Rank the places that many different vehicles visit, by their location entropy."""
    _show(crowdveil.entropy(**arguments(locals())), output)


@app.command()
def correlate(
    *,
    traces_a: First,
    output: options.OutputFolder,
    traces_b: Second = None,
    area: options.Area,
    split: Split = None,
    components: Components = 1,
    ridge: Ridge = 1,
    terms: _Terms,
    spending: options.Spending,
    reading: options.Reading,
    columns_b: ColumnsB = None,
) -> None:
    """Map where two fleets move together, private for each vehicle."""
    _show(crowdveil.correlate(**arguments(locals())), output)


def _show(result: "crowdveil.Entropy | crowdveil.Correlation", output: str) -> None:
    typer.echo(result, err=result.confidential)
    caution = ". It has no noise: do not publish it." if result.confidential else ""
    print(f"Open {Path(output, 'report.html')}{caution}")
