"""`--config FILE`: a command's options, from a TOML file."""

import os
import tomllib
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import typer

import crowdveil
from crowdveil.cli.commands import COMMANDS, GROUPS

_PATHS = {"FILE", "DIR", "PATH", "LEDGER", "MODEL", "TRACE", "TRACES", "TRACES_A", "TRACES_B"}
_PATHS_IF_THERE = {"CELLS", "VALUE", "DIR_OR_TABLE"}


def load(context: typer.Context, file: str | None) -> None:
    """The file's values stand in for the defaults."""
    if file is None:
        return
    path = Path(file)
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise crowdveil.InputError(f"--config {file} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise crowdveil.InputError(f"--config {file} is not TOML in UTF-8: {error}") from None
    commands = {name: _parameters(context, name) for name in COMMANDS}
    tables = {name: _take_table(document, name) for name in COMMANDS}
    shared = {key: value for key, value in document.items() if value != {} or key not in GROUPS}
    sharing = {name: _shared_with(name, set(known)) for name, known in commands.items()}
    _refuse_unknown(shared, set().union(*sharing.values()), f"{file} sets")
    for name, table in tables.items():
        _refuse_unknown(table, set(commands[name]), f"[{name.replace(' ', '.')}] in {file} sets")
    name = context.command_path.removeprefix(context.find_root().command_path).strip()
    applying = [(key, value) for key, value in shared.items() if _key(key) in sharing[name]]
    parameters = commands[name]
    context.default_map = {
        parameters[_key(key)].name: _as_typed(value, parameters[_key(key)], path.parent)
        for key, value in [*applying, *tables[name].items()]
    }


def _take_table(document: dict[str, Any], command: str) -> dict[str, Any]:
    """Removes a command's own table, such as `[release]` or `[budget.init]`."""
    group, _, last = command.rpartition(" ")
    outer = document.get(group) if group else document
    return outer.pop(last) if isinstance(outer, dict) and isinstance(outer.get(last), dict) else {}


def _shared_with(command: str, keys: set[str]) -> set[str]:
    apart = COMMANDS[command].not_shared.split()
    return set() if apart == ["*"] else keys - set(map(_key, apart))


def _parameters(context: typer.Context, name: str) -> dict[str, Any]:
    """By the names that they have on the command line."""
    command: Any = context.find_root().command
    for word in name.split():
        command = command.commands[word]
    named = {
        _key(name): each for each in command.params for name in each.opts if len(_key(name)) > 1
    }
    return {key: each for key, each in named.items() if key not in ("config", "further")}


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
    kind = parameter.metavar

    def text(item: Any) -> str:
        if item == "":
            raise crowdveil.InputError(f"{parameter.name} in --config is empty. Leave it out.")
        if isinstance(item, date):
            return item.isoformat()
        if isinstance(item, str) and "://" not in item:
            path = folder / os.path.expanduser(item)  # noqa: PTH111 (Path's own may raise)
            if kind in _PATHS or (kind in _PATHS_IF_THERE and path.exists()):
                return str(path)
        return str(item)

    if isinstance(value, dict):
        if kind != "MAP":
            raise crowdveil.InputError(f"{parameter.name} in --config takes a value, not a table.")
        return ",".join(f"{field}={column}" for field, column in value.items())
    items = [text(item) for item in (value if isinstance(value, list) else [value])]
    return items if parameter.multiple or parameter.nargs != 1 else ",".join(items)
