"""The command line. Results go to standard output, and facts about raw data to standard error."""

import io
import logging
import os
import signal
import sys
from importlib import import_module

import crowdveil
from crowdveil.cli.app import app

# Importing a module adds its commands, in the order in which `--help` lists them.
for _module in (
    "traces",
    "release",
    "budget",
    "solving",
    "query",
    "fleets",
    "audit",
    "fitting",
    "hotspots",
    "obfuscating",
):
    import_module(f"crowdveil.cli.{_module}")


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because a progress bar stands in for sys.stderr while it shows.
        label = "Warning: " if record.levelno >= logging.WARNING else ""
        print(label + record.getMessage(), file=sys.stderr)


def main() -> None:
    log = logging.getLogger("crowdveil")
    log.handlers, log.propagate = [_ToStandardError()], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal has an ε.
    # Leaving by an exception removes the scratch files, which hold raw data.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="crowdveil")
    except (crowdveil.CrowdveilError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(3 if isinstance(error, crowdveil.BudgetError) else 2)
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGINT and "jax" in sys.modules:
            os._exit(stop.code)  # Python crashes if it shuts down while JAX is still compiling.
        raise
    except MemoryError:
        print("Error: Out of memory. Use fewer cells or steps.", file=sys.stderr)
        sys.exit(2)
