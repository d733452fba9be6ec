"""A private DuckDB session with bounded memory."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from crowdveil.model.errors import CrowdveilError

_LEAST_MEGABYTES = 1200
_MEGABYTES_PER_CORE = 300
_MOST_CORES = 8  # so that a run stays within 4 GB on any machine


@contextmanager
def connect(cores: int | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """What does not fit in memory goes to a folder that only this user can read, then deleted."""
    cores = cores or min(os.cpu_count() or 1, _MOST_CORES)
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
            database.execute(
                "SET enable_progress_bar = true; SET enable_progress_bar_print = false"
            )
            # Its own rules for zones are never used: see `local_time`.
            database.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
            try:
                yield database
            except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
                raise CrowdveilError(
                    f"Counting ran out of memory or disk space. Point TMPDIR at a larger disk. "
                    f"({str(error).splitlines()[0]})"
                ) from error
            except RuntimeError as error:
                if str(error) == "Query interrupted":  # All that DuckDB leaves of a Ctrl-C.
                    raise KeyboardInterrupt from None
                raise
