import os
import signal
import subprocess
import sys
import textwrap
import zipfile

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")

START = """
import os, signal, sys, tempfile, time
from pathlib import Path
import crowdveil, crowdveil.cli
from crowdveil.model.output import staged
number = int(os.environ["SIGNAL"])
signal.signal(signal.SIGINT, signal.default_int_handler)  # even if the tests run in the background
signal.signal(signal.SIGHUP, signal.SIG_DFL)
def send():
    os.kill(os.getpid(), number)
"""
# Each stands in for `inspect`, once a scratch file and a draft have been written.
MOMENTS = {
    "plain": "send(); time.sleep(60)",
    "turned into bad input": """
        try: send(); time.sleep(60)
        except BaseException: raise crowdveil.InputError("bad")""",
    "turned into a fault": """
        try: send(); time.sleep(60)
        except BaseException: raise ImportError("numpy")""",
    "swallowed": """
        class Held:
            def __del__(self): send(); time.sleep(60)
        Held(); [time.sleep(0.05) for _ in range(60)]; print("went on", flush=True)""",
    "again during the clean-up": """
        try: send(); time.sleep(60)
        finally:
            send(); os.kill(os.getpid(), signal.SIGINT); time.sleep(0.25)
            Path("../saved").touch()""",
    "with a child that holds the output open": """
        import subprocess
        subprocess.Popen([sys.executable, "-c", "import time; time.sleep(9); print('lives on')"])
        send(); time.sleep(60)""",
    "in native code": """
        import hashlib, threading
        threading.Timer(0.1, send).start()
        hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)""",
}


def stopped(tmp_path, number, script, *words):
    (scratch := tmp_path / "scratch").mkdir()
    (folder := tmp_path / "work").mkdir()
    ran = subprocess.run(
        [sys.executable, "-c", f"{START}\n{script}\ncrowdveil.cli.main()", *words],
        env={**os.environ, "TMPDIR": str(scratch), "SIGNAL": str(int(number))},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=50,
        check=False,
    )
    assert [*scratch.iterdir(), *folder.iterdir()] == []
    return ran.returncode, ran.stdout + ran.stderr


def in_place_of_inspect(body):
    return f"""
def inspect(**given):
    Path(tempfile.mkdtemp(), "traces.csv").touch()
    with staged(Path("out.csv")) as draft:
        draft.touch()
{textwrap.indent(textwrap.dedent(body), " " * 8)}
crowdveil.inspect = inspect"""


@pytest.mark.parametrize(
    ("name", "moment"),
    [
        *((name, "plain") for name in ("SIGHUP", "SIGINT", "SIGTERM")),
        ("SIGINT", "turned into bad input"),
        ("SIGTERM", "turned into a fault"),
        ("SIGINT", "swallowed"),
        ("SIGHUP", "again during the clean-up"),
        ("SIGTERM", "with a child that holds the output open"),
        pytest.param("SIGTERM", "in native code", marks=pytest.mark.slow),
    ],
)
def test_a_signal_leaves_nothing_and_says_nothing(name, moment, tmp_path):
    number, script = signal.Signals[name], in_place_of_inspect(MOMENTS[moment])
    assert stopped(tmp_path, number, script, "inspect", "a.csv") == (128 + number, "")
    assert (tmp_path / "saved").exists() == ("saved" in script)


@pytest.mark.parametrize(
    "event",
    [
        "event == 'import' and given[0] == 'typer'",
        "event == 'import' and given[0] == 'duckdb'",
        pytest.param(
            "event == 'open' and str(given[0]).startswith(os.environ['TMPDIR'] + '/crowdveil-')",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["starting", "importing", "unpacking"],
)
def test_a_hangup_during_a_real_command(event, tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "a.zip", "w") as packed:
        packed.writestr("a.csv", "person,time,lat,lon\nann,1715558400,45,5\n")
    script = f"sys.addaudithook(lambda event, given: {event} and send())"
    assert stopped(tmp_path, signal.SIGHUP, script, "inspect", archive) == (129, "")


def test_an_ignored_signal_stays_ignored(tmp_path):
    script = "signal.signal(number, signal.SIG_IGN)\n"
    script += "crowdveil.inspect = lambda **_: send() or time.sleep(0.2) or 'done'"
    assert stopped(tmp_path, signal.SIGHUP, script, "inspect", "a.csv") == (0, "done\n")
