"""The ledger under real processes: killed outright, short of disk, and twenty at once.

They are forked from one server that has the libraries loaded, which saves seconds on each.
"""

import itertools
import json
import multiprocessing
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from builders import town_options

import crowdveil
import crowdveil.cli
from crowdveil.ledger.allowance import Cost
from crowdveil.ledger.book import Entry, Ledger
from crowdveil.releases import result

pytestmark = pytest.mark.slow

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["crowdveil.api.release", "crowdveil.cli", "pandas", "pytest"])


@pytest.fixture
def folder(tmp_path):
    rows = (f"p{person},2024-05-13T10:00,45.005,5.005\n" for person in range(9))
    (tmp_path / "traces.csv").write_text("person,time,lat,lon\n" + "".join(rows))
    crowdveil.budget_init(tmp_path / "ledger", epsilon=1, delta=0)
    return tmp_path


def release(folder, output, epsilon=1, before=None, *given):
    """Runs in a process of its own."""
    os.chdir(folder)
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
    result.render_counts = lambda *_: {"report.html": "page " * 20_000}  # It takes time.
    if before:
        before(*given)
    terms = [f"--epsilon={epsilon}", "--delta=0", "--ledger=ledger", "--allow-empty", "-o", output]
    sys.argv = ["crowdveil", "release", "traces.csv", *town_options(every="1d"), *terms]
    crowdveil.cli.main()


def statuses(*calls, target=release):
    processes = [PROCESSES.Process(target=target, args=call) for call in calls]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def charges(folder):
    found = Ledger(folder / "ledger").charges()
    with closing(sqlite3.connect(folder / "ledger")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return found


def draws(folder):
    """Every set of noisy counts that has reached the disk, in hidden drafts too."""
    files = (file for file in folder.rglob("counts.csv") if file.stat().st_size)
    return {file.read_bytes() for file in files}


def wait(barrier):
    barrier.wait()


def test_twenty_requests_at_once_get_only_what_there_is(folder):
    barrier = PROCESSES.Barrier(20)
    found = statuses(*((folder, f"out{number}", 0.3, wait, barrier) for number in range(20)))
    assert sorted(found) == [0] * 3 + [3] * 17
    assert len(charges(folder)) == len(list(folder.glob("*out*"))) == 3


def test_one_request_twenty_times_at_once_is_charged_and_drawn_once(folder):
    barrier = PROCESSES.Barrier(20)
    assert statuses(*[(folder, "out", 1, wait, barrier)] * 20) == [0] * 20
    assert len(charges(folder)) == len(draws(folder)) == 1


def die_at(moment):
    """Counts each write to the ledger, each commit and each step that puts the folder in place."""
    moments, connect = itertools.count(), sqlite3.connect

    def tick(counts):
        if counts and next(moments) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **keywords):
        database = connect(*arguments, **keywords)
        writes = ("BEGIN IMMEDIATE", "INSERT", "UPDATE")
        database.set_trace_callback(
            lambda sql: tick(sql.startswith(writes) or (sql == "COMMIT" and database.total_changes))
        )
        return database

    sqlite3.connect = traced
    steps = ("os.mkdir", "os.rename")
    sys.addaudithook(lambda event, paths: tick(event in steps and ".partial" in str(paths[0])))


def test_sigkill_at_every_step(folder):
    blank, states = (folder / "ledger").read_bytes(), []
    for moment in itertools.count():
        (place := folder / str(moment)).mkdir()
        (place / "ledger").write_bytes(blank)
        (place / "traces.csv").symlink_to(folder / "traces.csv")
        (status,) = statuses((place, "out", 1, die_at, moment))
        if status == 0:
            break
        assert status == -signal.SIGKILL
        assert not (place / "out").exists()
        states.append([charge.finished for charge in charges(place)])
        assert states[-1] == [True] or not draws(place)
        assert statuses((place, "out")) == [0]
        assert len(charges(place)) == len(draws(place)) == 1
    assert [state for state, _ in itertools.groupby(states)] == [[], [False], [True]]


def charge_for_ever(folder, started):
    ledger = Ledger(folder / "ledger")
    with (folder / "published").open("ab", buffering=0) as published:
        started.set()
        while True:
            entry = Entry("key", "traces", "test", "", Cost(Fraction(1, 10**6)), None, True, False)
            ledger.finish(ledger.charge(entry)[0], bytes(200_000), entry.cost)
            published.write(b".")


def test_sigkill_in_the_middle_of_commits(folder):
    for pause in np.random.default_rng(0).uniform(0, 0.03, 12):
        started = PROCESSES.Event()
        process = PROCESSES.Process(target=charge_for_ever, args=(folder, started))
        process.start()
        assert started.wait(120)
        time.sleep(pause)
        process.kill()
        process.join()
        finished = sum(charge.finished for charge in charges(folder))
        assert finished >= (folder / "published").stat().st_size
        with closing(sqlite3.connect(folder / "ledger")) as database:
            stored = database.execute("SELECT total(length(bytes)) FROM results").fetchone()
        assert stored == (200_000 * finished,)


def fill_disk_at(size):
    """The system then refuses every write past this size, as it does on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_full_disk_at_each_stage(folder):
    size, states = (folder / "ledger").stat().st_size, []
    for room in (100, size, size + 50_000):
        assert statuses((folder, "out", 1, fill_disk_at, room)) == [2]
        assert not list(folder.glob("*out*"))
        states.append([charge.finished for charge in charges(folder)])
    assert (states[0], states[-1]) == ([], [True])
    (folder / "traces.csv").unlink()
    assert statuses((folder, "out")) == [0]
    assert len(charges(folder)) == len(draws(folder)) == 1


def test_a_disk_that_is_really_full(tmp_path):
    mount = 'mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@"'
    on_a_small_disk = ["unshare", "-Urm", "sh", "-c", mount, tmp_path]
    if not shutil.which("unshare") or subprocess.call([*on_a_small_disk, "true"]):
        pytest.skip("this system does not let a user mount a small disk")
    script = [sys.executable, Path(__file__).parents[1] / "support" / "full_disk.py", tmp_path]
    attempts = json.loads(subprocess.check_output([*on_a_small_disk, *script]))
    for message, (_, folders), with_room in attempts:
        assert folders == ([] if message else ["out"])
        assert not message or "full" in message or "No space" in message
        assert with_room == [[True], ["out"]]
    when_full = [state for _, state, _ in attempts]
    assert (when_full[0], when_full[-1]) == ([[], []], [[True], ["out"]])
    assert [[True], []] in when_full


def start_ledger(path, epsilon, barrier):
    barrier.wait()
    try:
        crowdveil.budget_init(path, epsilon=epsilon, delta=0)
    except crowdveil.InputError:
        sys.exit(2)


def test_of_several_that_start_one_ledger_one_does(tmp_path):
    path, barrier = tmp_path / "ledger", PROCESSES.Barrier(5)
    found = statuses(*((path, epsilon, barrier) for epsilon in range(1, 6)), target=start_ledger)
    assert sorted(found) == [0, 2, 2, 2, 2]
    assert crowdveil.budget_show(path).epsilon == found.index(0) + 1
