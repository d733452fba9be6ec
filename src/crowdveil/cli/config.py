"""`--config FILE`: a command's options, from a TOML file. See docs/config.md."""

import inspect
import os
import tomllib
from collections.abc import Callable
from datetime import date
from difflib import get_close_matches
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

import crowdveil
from crowdveil.cli.groups import with_parameters

_PATH_KINDS = {"FILE", "DIR", "PATH", "LEDGER", "MODEL", "TRACE"}
# Its --epsilon, --bbox and --grid describe a table of counts, and not a release to be made.
_OWN_TABLE_ONLY = {"hotspots"}


def configurable(command: Callable[..., Any]) -> Callable[..., Any]:
    """The same command with `--config`, whose values stand in for the defaults."""

    @wraps(command)
    def run(*, config: str | None, **given: Any) -> Any:
        return command(**given)

    text = "Options from a TOML file. Those typed here come first."
    option = typer.Option(help=text, metavar="FILE", is_eager=True, callback=_load)
    kind = Annotated[str | None, option]
    added = inspect.Parameter(
        "config", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind
    )
    return with_parameters(run, [*inspect.signature(command).parameters.values(), added])


def _load(context: typer.Context, file: str | None) -> None:
    if file is None:
        return
    path = Path(file)
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise crowdveil.InputError(f"--config {file} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise crowdveil.InputError(f"--config {file} is not TOML in UTF-8: {error}") from None
    commands = _commands(context)
    sharing = (command for name, command in commands.items() if name not in _OWN_TABLE_ONLY)
    anywhere = {key for command in sharing for key in _parameters(command)}
    shared = {
        key: value for key, value in document.items() if not _is_table_of(key, value, commands)
    }
    _refuse_unknown(shared, anywhere, f"{file} sets")
    for name in document.keys() - shared.keys():
        _refuse_unknown(
            document[name], set(_parameters(commands[name])), f"[{name}] in {file} sets"
        )
    own = {} if context.info_name in shared else document.get(str(context.info_name), {})
    if context.info_name in _OWN_TABLE_ONLY:
        shared = {}
    parameters = _parameters(context.command)
    context.default_map = {
        parameters[_key(key)].name: _as_typed(value, parameters[_key(key)], path.parent)
        for key, value in [*shared.items(), *own.items()]
        if _key(key) in parameters
    }


def _commands(context: typer.Context) -> dict[str, Any]:
    commands: dict[str, Any] = vars(context.find_root().command)["commands"]
    return {name: each for name, each in commands.items() if not hasattr(each, "commands")}


def _is_table_of(key: str, value: object, commands: dict[str, Any]) -> bool:
    return key in commands and isinstance(value, dict)


def _parameters(command: Any) -> dict[str, Any]:
    """By the names that they have on the command line."""
    named = {
        _key(name): each for each in command.params for name in each.opts if len(_key(name)) > 1
    }
    return {key: each for key, each in named.items() if key != "config"}


def _key(name: str) -> str:
    return name.lstrip("-").replace("_", "-")


def _refuse_unknown(table: dict[str, Any], known: set[str], where: str) -> None:
    """A misspelt `ledger` or `unit` must not pass in silence."""
    for key in table:
        if _key(key) != key and _key(key) in table:
            raise crowdveil.InputError(f"{where} {_key(key)} twice. Keep one of them.")
        if _key(key) not in known:
            near = "".join(f" Did you mean {name}?" for name in get_close_matches(key, known, 1))
            raise crowdveil.InputError(f"{where} {key!r}, which is not an option there.{near}")


def _as_typed(value: Any, parameter: Any, folder: Path) -> Any:
    """What would be typed, so that it is checked as typed options are."""

    def text(item: Any) -> str:
        if item == "":
            raise crowdveil.InputError(f"{parameter.name} in --config is empty. Leave it out.")
        if isinstance(item, date):
            return item.isoformat()
        kind = (parameter.metavar or "").strip("[].")
        is_path = kind in _PATH_KINDS or kind.startswith("TRACES")
        if isinstance(item, str) and (is_path or (kind == "CELLS" and (folder / item).exists())):
            return str(folder / os.path.expanduser(item))  # noqa: PTH111 (Path's own may raise)
        return str(item)

    if isinstance(value, dict):
        if parameter.name != "columns":
            raise crowdveil.InputError(f"{parameter.name} in --config takes a value, not a table.")
        return ",".join(f"{field}={column}" for field, column in value.items())
    items = [text(item) for item in (value if isinstance(value, list) else [value])]
    return items if parameter.multiple or parameter.nargs != 1 else ",".join(items)
