"""`crowdveil budget init` and `crowdveil budget show`."""

import json
from typing import Annotated

import typer

import crowdveil
from crowdveil.cli import options
from crowdveil.cli.app import app

budget = typer.Typer(help="Keep one budget across runs, in a ledger.", no_args_is_help=True)
app.add_typer(budget, name="budget")

_Ledger = Annotated[str, typer.Argument(metavar="LEDGER", help="The ledger's file.")]


@budget.command()
def init(
    ledger: _Ledger,
    epsilon: Annotated[float, options.option("Privacy", "For all requests together.", "E")],
    delta: Annotated[float, options.option("Privacy", "0 allows pure DP only.", "D")] = 1e-6,
    unit: options.Unit = "person",
    tz: Annotated[str | None, options.option("Privacy", "IANA zone of days (UTC).", "ZONE")] = None,
) -> None:
    """Start a ledger, which --ledger then charges. Its terms never change."""
    print(crowdveil.budget_init(**locals()))


@budget.command()
def show(
    ledger: _Ledger,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything, as JSON.")] = False,
) -> None:
    """Show what a ledger has spent, on what, and what is left (confidential)."""
    balance = crowdveil.budget_show(ledger)
    print(json.dumps(vars(balance), indent=2) if as_json else balance)
