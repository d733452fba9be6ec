"""Chooses where the traces are read and counted."""

from contextlib import AbstractContextManager
from importlib.util import find_spec
from zoneinfo import ZoneInfo

from crowdveil.engine.scanning import AnyFixes
from crowdveil.model.errors import InputError
from crowdveil.read.fixes import open_fixes
from crowdveil.read.formats.frames import is_spark_frame
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.read.sources import items


def open_on_engine(
    engine: str, traces: Traces, options: ReadOptions, zone: ZoneInfo
) -> AbstractContextManager[AnyFixes]:
    """A Spark DataFrame is counted where it is, whatever the engine."""
    check_engine(engine)
    if engine == "duckdb" and not any(map(is_spark_frame, items(traces))):
        return open_fixes(traces, options, zone)
    from crowdveil.engine.spark.fixes import open_spark_fixes

    return open_spark_fixes(traces, options, zone)


def check_engine(engine: str) -> None:
    if engine not in ("duckdb", "spark"):
        raise InputError(f"--engine must be duckdb or spark, not {engine!r}.")
    if engine == "spark" and not find_spec("pyspark"):
        raise InputError(
            "--engine spark needs the `spark` extra and Java 17 or later. In the checkout, run: "
            "pip install '.[spark]'"
        )
