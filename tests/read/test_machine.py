"""Reading obeys signals, keeps off the network and takes only the cores that it may."""

import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pytest
from builders import table
from saved import ROWS, saver, text

from crowdveil.model.period import time_zone
from crowdveil.read.database import connect
from crowdveil.read.fixes import open_fixes
from crowdveil.read.options import ReadOptions

STOPS = [(signal.default_int_handler, KeyboardInterrupt), (lambda *_: sys.exit(143), SystemExit)]


@pytest.fixture(params=STOPS, ids=["Ctrl-C", "exit"])
def stop(request):
    handler, raised = request.param
    before = signal.signal(signal.SIGINT, handler)
    yield raised
    assert signal.signal(signal.SIGINT, before) is handler


def reading(traces, work, **columns):
    with open_fixes(traces, ReadOptions(columns), time_zone("UTC")) as fixes:
        work(fixes)


def test_a_signal_inside_duckdb(stop):
    def work(fixes):
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
        fixes.run("Waiting", f"SELECT max(hash(range)) FROM range({10**13})")

    with pytest.raises(stop):
        reading(table(ROWS), work)


@pytest.mark.parametrize("columns", [{}, {"person": "@file"}])
def test_a_signal_inside_arrow(columns, stop, tmp_path, monkeypatch):
    def work(fixes):
        fixes.database.execute("SET threads = 1")  # so that it is this thread that reads
        monkeypatch.setattr(pa, "input_stream", lambda *_: signal.raise_signal(signal.SIGINT))
        fixes.run("Reading", fixes.sql())

    with pytest.raises(stop):
        reading(saver(tmp_path)(text()), work, **columns)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs processor affinity")
def test_threads_follow_the_cores_that_the_process_may_use():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        with connect() as database:
            assert database.sql("SELECT current_setting('threads')").fetchall() == [(1,)]
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.slow
def test_proj_fetches_no_grid(tmp_path):
    asked = []

    class Grids(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    file = saver(tmp_path)("user,time,x,y\na,1715558400,530000,180000\n")
    script = "import crowdveil, sys; print(crowdveil.inspect(sys.argv[1], crs=27700).rows)"
    with HTTPServer(("127.0.0.1", 0), Grids) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        settings = {
            "PROJ_NETWORK": "ON",
            "PROJ_NETWORK_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "PROJ_USER_WRITABLE_DIRECTORY": str(tmp_path),
            "no_proxy": "127.0.0.1",
        }
        line = [sys.executable, "-c", script, file]
        ran = subprocess.run(line, env=os.environ | settings, capture_output=True, check=False)
        server.shutdown()
    assert (asked, ran.stdout.strip()) == ([], b"1")
