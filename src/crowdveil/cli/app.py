"""The root command. Each one under it calls the function of its name and prints the result."""

from collections.abc import Callable
from importlib.metadata import version as installed_version
from typing import Annotated, Any, TypeVar

import typer

import crowdveil
from crowdveil.cli.config import configurable

_Command = TypeVar("_Command", bound=Callable[..., Any])


class _App(typer.Typer):
    def command(self, *arguments: Any, **keywords: Any) -> Callable[[_Command], _Command]:
        """Every command takes --config."""
        register = super().command(*arguments, **keywords)

        def decorate(function: _Command) -> _Command:
            register(configurable(function))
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

_AREA = ("bbox", "grid", "start", "end", "every", "tz", "zone_id")


def arguments(given: dict[str, Any]) -> dict[str, Any]:
    """A command's options as its function's arguments, which have the same names."""
    rest = {name: value for name, value in given.items() if name not in _AREA}
    return {"area": crowdveil.Area(**{name: given[name] for name in _AREA}), **rest}


def open_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """The same for a function that fills in whatever the area lacks."""
    rest = {name: value for name, value in given.items() if name not in _AREA}
    return {"area": {name: given[name] for name in _AREA}, **rest}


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
