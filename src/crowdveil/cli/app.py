"""The root command. Each one under it calls the function of its name and prints the result."""

from collections.abc import Callable
from importlib.metadata import version as installed_version
from typing import Annotated, Any, TypeVar

import typer

from crowdveil.cli.config import configurable
from crowdveil.cli.groups import ungrouped

_Command = TypeVar("_Command", bound=Callable[..., Any])


class _App(typer.Typer):
    def command(self, *arguments: Any, **keywords: Any) -> Callable[[_Command], _Command]:
        """Every command takes --config, and may take groups of options."""
        register = super().command(*arguments, **keywords)

        def decorate(function: _Command) -> _Command:
            register(configurable(ungrouped(function)))
            return function

        return decorate


app = _App(
    help="Publish where crowds are without revealing where people are.",
    no_args_is_help=True,
    add_completion=False,
    # A decorated traceback would print local variables, and those may hold raw traces.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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
