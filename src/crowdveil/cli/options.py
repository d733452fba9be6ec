"""A function's parameters as the arguments and options of a command."""

import ast
import inspect
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Annotated, Any

import typer

from crowdveil.cli import config
from crowdveil.cli.commands import COMMANDS, HELP, METAVARS, OTHER_FLAGS, PANELS
from crowdveil.cli.signatures import Parameter, parameters


def function_of(command: str) -> str:
    return re.sub("[ -]", "_", command)


def signature(name: str) -> inspect.Signature:
    """What Typer reads. Each default is None, so that the function's own applies."""
    command = COMMANDS[name]
    declared = dict(parameters(function_of(name)))
    area = declared.pop("area", None)
    if "output" in declared:
        default = None if command.needs_output else declared["output"].default
        declared["output"] = replace(declared["output"], default=default, positional=False)
    if command.as_json:
        text = "Print the result as JSON."
        declared["json"] = Parameter("json", frozenset({"bool"}), ast.Constant(False), help=text)
    # A function that takes its area as a dict fills in what is missing in its own way.
    unsure = area is not None and "Mapping" in area.types
    return inspect.Signature(list(_all(name, declared, unsure)))


def _all(name: str, declared: dict[str, Parameter], unsure: bool) -> Iterator[inspect.Parameter]:
    command = COMMANDS[name]
    named = command.named.split()
    arguments = [key for key, each in declared.items() if each.positional and key not in named]
    metavars = dict(pair.split("=", 1) for pair in f"{METAVARS} {command.metavars}".split())
    panels = [*PANELS.items(), *command.panels.items()]
    panel_of = {key: panel for panel, keys in panels for key in keys.split()}
    for key, each in declared.items():
        flag, default = _flag(key), each.literal_default
        metavar = metavars.get(key, _metavar(each))
        text = HELP.get(key) or _for_a_terminal(each.help, declared)
        if key in arguments:
            many = each.repeatable and len(arguments) == 1
            info = typer.Argument(help=text, metavar=metavar)
        else:
            many = each.repeatable
            others = OTHER_FLAGS.get(f"{name} {key}", OTHER_FLAGS.get(key, []))
            shown = default is not None and each.kind is not bool and not (each.of_area and unsure)
            info = typer.Option(
                f"{flag}/--no-{flag[2:]}" if default is True else flag,
                *others,
                help=text + " Repeatable." * many + f" [dim]Default: {default}.[/]" * shown,
                metavar=metavar,
                rich_help_panel=panel_of.get(key),
            )
        kind: Any = each.kind
        yield _keyword(key, list[kind] if many else kind, info, required=each.default is None)
    if command.takes_further:
        yield _keyword("further", list[str], typer.Argument(hidden=True, metavar=""))
    text = "Options from a TOML file. Those typed here come first."
    info = typer.Option(help=text, metavar="FILE", is_eager=True, callback=config.load)
    yield _keyword("config", str, info)


def _keyword(name: str, kind: Any, info: Any, *, required: bool = False) -> inspect.Parameter:
    default = inspect.Parameter.empty if required else None
    annotation = Annotated[kind | None, info]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _metavar(parameter: Parameter) -> str:
    if "PathLike" in parameter.types:
        return "FILE"
    return {bool: "", int: "N", float: "X"}.get(parameter.kind, "TEXT")


def _for_a_terminal(text: str, options: Collection[str]) -> str:
    """`max_steps` becomes --max-steps, and `"dp"` becomes dp."""

    def typed(code: re.Match[str]) -> str:
        return _flag(code[1]) if code[1] in options else code[1].strip('"')

    return re.sub(r"`([^`]+)`", typed, text).replace("[", r"\[")
