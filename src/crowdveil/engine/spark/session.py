"""Finds or starts a Spark session, and puts its failures into words."""

import os
import re
import signal
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyspark
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from crowdveil.model.errors import CrowdveilError, InputError

_CLUSTER_VARIABLES = ("SPARK_REMOTE", "MASTER", "PYSPARK_SUBMIT_ARGS", "PYSPARK_GATEWAY_PORT")
_THIS_MACHINE_ONLY = {
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.maxResultSize": "0",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


@contextmanager
def spark_session(given: Any) -> Iterator[Any]:
    """The caller's own session is used as it is. One that is started here is stopped again."""
    with _explained(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PySpark .* pandas")  # None is used.
        if session := given or _running_session():
            yield session
            return
        with tempfile.TemporaryDirectory(prefix="crowdveil-", ignore_cleanup_errors=True) as spill:
            builder = SparkSession.builder.appName("crowdveil")
            if not _cluster_is_set_up():
                os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
                os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
                folders = {"spark.local.dir": spill, "spark.sql.warehouse.dir": spill}
                builder = builder.config(map={**_THIS_MACHINE_ONLY, **folders})
            handler = signal.getsignal(signal.SIGINT)
            session = builder.getOrCreate()
            with suppress(ValueError, TypeError):  # Only the main thread's handler is replaced.
                signal.signal(signal.SIGINT, handler)
            try:
                yield session
            finally:
                session.stop()


def _running_session() -> Any:
    """Also one that another thread started, which `getActiveSession` does not see."""
    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        return None


def _cluster_is_set_up() -> bool:
    folder = os.environ.get("SPARK_CONF_DIR") or Path(
        os.environ.get("SPARK_HOME", os.devnull), "conf"
    )
    return (
        any(map(os.environ.get, _CLUSTER_VARIABLES))
        or Path(folder, "spark-defaults.conf").is_file()
    )


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("pyspark", "py4j", "grpc")):
            raise
        text = str(error)
        if "JAVA_GATEWAY_EXITED" in text:
            raise InputError(
                "Spark did not start. It needs Java 17 or later, on PATH or in JAVA_HOME."
            ) from error
        if "No module named" in text:
            raise InputError(
                "Spark's executors cannot import crowdveil. Install the same version on each, and "
                "point PYSPARK_PYTHON at its Python."
            ) from error
        if re.search(r'S3AFileSystem not found|No FileSystem for scheme:? "?s3', text):
            jars = Path(pyspark.__file__).with_name("jars").glob("hadoop-client-api-*.jar")
            version = next((jar.stem.rpartition("-")[2] for jar in jars), "VERSION")
            raise InputError(
                "Spark reads S3 as s3a://, with Hadoop's package for it. Set PYSPARK_SUBMIT_ARGS="
                f"'--packages org.apache.hadoop:hadoop-aws:{version} pyspark-shell', or add that "
                "to the cluster's spark.jars.packages. Without --engine spark, none is needed."
            ) from error
        if "OutOfMemoryError" in text:
            raise CrowdveilError(
                "Spark ran out of memory. A file given by URL takes about five times its size: "
                "split it, give its path, or raise spark.executor.memory."
            ) from error
        if "PATH_NOT_FOUND" in text:
            raise InputError(f"{text.splitlines()[0]} Check the path.") from error
        raise CrowdveilError(f"Spark failed: {' '.join(text.split())[:600]}") from error
