"""A private DuckDB session with bounded memory."""

import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

import duckdb

from crowdveil.model.cores import usable_cores
from crowdveil.model.errors import CrowdveilError

_LEAST_MEGABYTES = 1200
_MEGABYTES_PER_CORE = 300
_MOST_CORES = 8  # so that a run stays within 4 GB on any machine


@contextmanager
def connect(cores: int | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """What does not fit in memory goes to a folder that only this user can read, then deleted."""
    cores = cores or min(usable_cores(), _MOST_CORES)
    megabytes = max(_LEAST_MEGABYTES, _MEGABYTES_PER_CORE * cores)
    with tempfile.TemporaryDirectory(prefix="crowdveil-") as spill:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "memory_limit": f"{megabytes}MB",
            "threads": cores,
            "temp_directory": spill,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        }
        with duckdb.connect(config=settings) as database:
            # DuckDB tracks progress only while its own bar is on, so it is on but not printed.
            # In a notebook without ipywidgets it refuses, and our bar then shows no share.
            with suppress(duckdb.InvalidInputException):
                database.execute(
                    "SET enable_progress_bar = true; SET enable_progress_bar_print = false"
                )
            # Its own rules for zones are never used: see `times.zones`.
            database.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
            try:
                with interruptible(database):
                    yield database
            except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
                raise CrowdveilError(
                    f"Counting ran out of memory or disk space. Point TMPDIR at a larger disk. "
                    f"({str(error).splitlines()[0]})"
                ) from error


@contextmanager
def interruptible(database: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """What a signal's handler raises in the block comes out of it as itself.

    DuckDB and Arrow would turn it into an error of their own, which reads as bad input, or lose it.
    """
    raised: list[BaseException] = []

    def handle(number: int, frame: FrameType | None) -> None:
        try:
            handlers[signal.Signals(number)](number, frame)
        except BaseException as error:
            raised.append(error)
            database.interrupt()  # or its other threads would first finish the query
            raise

    numbers = signal.Signals if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: own for number in numbers if callable(own := signal.getsignal(number))}
    try:
        for number in handlers:
            signal.signal(number, handle)
        yield
    finally:
        for number, own in handlers.items():
            if signal.getsignal(number) is handle:
                signal.signal(number, own)
        if raised:
            raise raised[0] from None
