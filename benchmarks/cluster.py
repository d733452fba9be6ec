"""A standalone Spark master with two workers on loopback, one of which is killed mid-job."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import crowdveil
from benchmarks.figure import Figure
from benchmarks.scale import write_fixes

FIXES = 5_000_000
_LOOPBACK = "127.0.0.1"


def killed_worker(data):
    with tempfile.TemporaryDirectory(dir=data.work) as scratch:
        case = write_fixes(Path(scratch, "fixes"), FIXES, fixes_each=1000)
        truth = crowdveil.aggregate(case.traces, case.area).to_numpy()
        with _cluster(Path(scratch)) as (session, workers):
            tracker, finished = session.sparkContext.statusTracker(), threading.Event()
            killer = threading.Thread(target=_kill_mid_job, args=(tracker, workers[0], finished))
            killer.start()
            began = time.perf_counter()
            try:
                counts = crowdveil.aggregate(case.traces, case.area, engine="spark").to_numpy()
            finally:
                finished.set()
                killer.join()
            seconds = time.perf_counter() - began
        lost = _lost_tasks(Path(scratch, "events"))
    yield Figure("tasks lost with the worker", lost, at_least=1)
    yield Figure("counts that differ from DuckDB's", (counts != truth).sum(), at_most=0)
    yield Figure("seconds", seconds)


def _lost_tasks(logs):
    """From Spark's event log, since its status tracker does not count these among the failed."""
    (log,) = logs.glob("app-*")
    ends = (json.loads(line).get("Task End Reason", {}) for line in log.read_bytes().splitlines())
    return sum(end.get("Reason") == "ExecutorLostFailure" for end in ends)


def _kill_mid_job(tracker, worker, finished):
    """Once the traces have been read, so that rows which the worker was holding are lost too.

    It is frozen first, or the kill might fall between two of its tasks.
    """
    while not finished.wait(0.05):
        for stage in map(tracker.getStageInfo, tracker.getActiveStageIds()):
            if stage and stage.stageId > 0 and stage.numTasks > 2 and stage.numActiveTasks >= 2:
                os.killpg(worker.pid, signal.SIGSTOP)
                time.sleep(3)
                os.killpg(worker.pid, signal.SIGKILL)
                return


@contextmanager
def _cluster(scratch):
    import pyspark
    from pyspark.sql import SparkSession

    with socket.create_server((_LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    url, home = f"spark://{_LOOPBACK}:{port}", Path(pyspark.__file__).parent
    os.environ.update(SPARK_LOCAL_IP=_LOOPBACK, PYSPARK_PYTHON=sys.executable)
    environment = os.environ | {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_DIRS": str(scratch.absolute()),
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }

    def start(role, *arguments):
        line = [home / "bin" / "spark-class", f"org.apache.spark.deploy.{role}", *arguments]
        process = subprocess.Popen(
            [*map(str, line), "--host", _LOOPBACK, "--webui-port", "0"],
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # so that its executor dies with it
        )
        running.callback(_kill, process)
        return process

    with ExitStack() as running:
        start("master.Master", "--port", port)
        workers = [
            start("worker.Worker", url, "-c", 1, "-m", "2g", "-d", scratch.absolute() / name)
            for name in ("one", "two")
        ]
        (scratch / "events").mkdir()
        settings = {
            "spark.eventLog.enabled": "true",
            "spark.eventLog.dir": (scratch / "events").absolute().as_uri(),
            "spark.eventLog.compress": "false",
            "spark.eventLog.rolling.enabled": "false",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.cores.max": "2",
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
        }
        session = SparkSession.builder.master(url).config(map=settings).getOrCreate()
        running.callback(session.stop)
        yield session, workers


def _kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


ROWS = {"spark-cluster": killed_worker}
