"""Each command calls the function of its name and prints the result."""

import atexit
import gc
import io
import json
import logging
import sys
import traceback
import warnings
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

import crowdveil
from crowdveil import BudgetError, CrowdveilError, TooFew
from crowdveil.cli import signals
from crowdveil.cli.commands import COMMANDS, GROUPS
from crowdveil.cli.options import function_of, signature
from crowdveil.cli.signatures import parameters, summary
from crowdveil.model.printable import printable

_log = logging.getLogger("crowdveil")
_OUTCOMES = {BudgetError: "over_budget", TooFew: "too_few"}


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because a progress bar stands in for sys.stderr while it shows.
        label = "Warning: " if record.levelno >= logging.WARNING else ""
        print(label + record.getMessage(), file=sys.stderr)


def run() -> None:
    _log.handlers, _log.propagate = [_ToStandardError()], False
    _log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal has an ε.
    try:
        root_command()(prog_name="crowdveil")
    except (CrowdveilError, OSError) as error:
        _fail(str(error), 3 if isinstance(error, BudgetError) else 2)
    except MemoryError:
        _fail("Out of memory. Use fewer cells or steps.", 2)


class _WithoutPandas:
    """Arrow imports pandas wherever it is installed, which takes 0.2 s. Only Spark may need it."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas" and "pyspark" not in sys.modules:
            raise ModuleNotFoundError("The command line does without pandas.", name=name)


def set_up_process() -> None:
    sys.meta_path.insert(0, _WithoutPandas())
    _escape_what_python_prints()
    # Importing makes many objects and little garbage, and none need be looked for at the end.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _escape_what_python_prints() -> None:
    """A library's warning, or the traceback of a fault, may quote a file too."""

    def show_traceback(_: object, error: BaseException, __: object) -> None:
        lines = "".join(traceback.format_exception(error)).split("\n")
        sys.stderr.write("\n".join(map(printable, lines)))

    sys.excepthook = show_traceback
    warnings.showwarning = lambda message, *_, **__: _log.warning("%s", message)


def _fail(message: str, status: int) -> None:
    if not signals.received():  # A library may have turned the interruption into an error.
        print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(status)


@cache
def root_command() -> Any:
    root = typer.Typer(
        help="Publish where crowds are without revealing where people are.",
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode="rich",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    groups = {name: typer.Typer(help=text, no_args_is_help=True) for name, text in GROUPS.items()}
    for name, group in groups.items():
        root.add_typer(group, name=name)
    for name, command in COMMANDS.items():
        group_name, _, last = name.rpartition(" ")
        text = f"{summary(function_of(name))}\n\n{command.note}".replace("`", "")
        groups.get(group_name, root).command(last, help=text)(_callback(name))
    return typer.main.get_command(root)


def _callback(name: str) -> Any:
    def callback(**typed: Any) -> None:
        _call(name, {key: value for key, value in typed.items() if value not in (None, [])})

    found = vars(callback)["__signature__"] = signature(name)
    callback.__annotations__ = {key: each.annotation for key, each in found.parameters.items()}
    return callback


def _call(name: str, given: dict[str, Any]) -> None:
    command, declared = COMMANDS[name], parameters(function_of(name))
    given.pop("config", None)
    as_json = command.as_json if given.pop("json", False) else None
    if "area" in declared:
        parts = [key for key, each in declared.items() if each.of_area and key in given]
        given["area"] = {key: given.pop(key) for key in parts}
        if "lookup" in parts and "encoding" in given:
            given["area"].setdefault("lookup_encoding", given["encoding"])
    command.prepare(given)
    if "area" in given and "Mapping" not in declared["area"].types:
        given["area"] = crowdveil.Area(**given["area"])
    try:
        result = getattr(crowdveil, function_of(name))(**given)
    except CrowdveilError as error:
        # For a scheduler. The cause may be confidential, so it is left out.
        if as_json and command.after and not signals.received():
            print(json.dumps({"outcome": _OUTCOMES.get(type(error), "refused")}))
        raise
    exact = given.get("no_privacy", False)
    if text := (as_json or command.shown)(result):
        print(text, file=sys.stderr if command.confidential or (exact and not as_json) else None)
    if command.after and "output" in given and not as_json:
        caution = ". It has no noise: do not publish it." * exact
        report = Path(getattr(result, "folder", None) or given["output"], "report.html")
        text = command.after.format(**given, report=report) + caution
        print(printable(text))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"crowdveil {version('crowdveil')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass
